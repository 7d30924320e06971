//! Renames the fields in a Parquet footer, so that code that goes by name follows field ids.

use std::sync::Arc;

use arrow::datatypes::{DataType, FieldRef, Schema as ArrowSchema, TimeUnit};
use parquet::arrow::{ARROW_SCHEMA_META_KEY, encode_arrow_schema, parquet_to_arrow_schema};
use parquet::basic::{ConvertedType, Repetition, Type as PhysicalType};
use parquet::errors::ParquetError;
use parquet::file::metadata::{FileMetaData, KeyValue, ParquetMetaData, ParquetMetaDataBuilder};
use parquet::schema::types::{SchemaDescriptor, Type as Node, TypePtr};

use super::matching::{Members, Stored, Target};
use crate::spec::{FieldId, NameMapping, Schema, Type};
use crate::{Error, Result};

type ParquetResult<T> = Result<T, ParquetError>;

/// A Parquet footer whose fields carry the names of a table schema.
#[derive(Clone, Debug)]
pub struct RenamedFooter {
    metadata: Arc<ParquetMetaData>,
    /// What each top-level field holds, and whether it carries that id itself.
    columns: Vec<Option<(FieldId, bool)>>,
}

impl RenamedFooter {
    /// The footer, to decode the file with.
    pub fn metadata(&self) -> &Arc<ParquetMetaData> {
        &self.metadata
    }

    /// Whether the file has this top-level column, by id or through the name mapping.
    pub fn has_field(&self, id: FieldId) -> bool {
        self.columns.iter().flatten().any(|column| column.0 == id)
    }

    /// Whether the file has this top-level column by id. Only then does it outrank a partition value.
    pub fn has_field_id(&self, id: FieldId) -> bool {
        self.columns.contains(&Some((id, true)))
    }

    /// The positions of the top-level fields that are wanted.
    pub(super) fn wanted_roots(&self) -> impl Iterator<Item = usize> {
        self.columns.iter().enumerate().filter_map(|(index, column)| column.map(|_| index))
    }
}

/// Gives each field of a footer, at every depth, the name that `schema` has for it.
///
/// No other field keeps a name that `schema` uses. The writer's Arrow schema is dropped, and a file
/// with INT96 timestamps gets a new one that decodes them in their column's unit, since nanoseconds
/// overflow after 2262. A footer that needs none of this is shared, not copied.
pub fn rename_footer(
    raw: &Arc<ParquetMetaData>,
    schema: &Schema,
    mapping: Option<&NameMapping>,
) -> Result<RenamedFooter> {
    let root = raw.file_metadata().schema_descr().root_schema_ptr();
    let stored = stored_fields(&root);
    let members = Members::of_row(schema.fields(), mapping, &stored)?;
    let targets = members.targets(&stored);
    let columns = targets
        .iter()
        .zip(&stored)
        .map(|(target, field)| Some(((*target)?.field.id, field.id.is_some())));

    let mut renamer = Renamer::default();
    let metadata = renamer
        .members(&root, members)
        .and_then(|fields| rebuild(&root, root.name(), fields))
        .and_then(|root| with_schema(raw, root, &renamer.int96_units))
        .map_err(Error::invalid)?;
    Ok(RenamedFooter { metadata, columns: columns.collect() })
}

fn children(node: &Node) -> &[TypePtr] {
    if node.is_group() { node.get_fields() } else { &[] }
}

fn stored_fields(group: &Node) -> Vec<Stored<'_>> {
    let infos = children(group).iter().map(|field| field.get_basic_info());
    infos.map(|info| Stored { name: info.name(), id: info.has_id().then(|| info.id()) }).collect()
}

fn is_repeated(node: &Node) -> bool {
    let info = node.get_basic_info();
    info.has_repetition() && info.repetition() == Repetition::REPEATED
}

#[derive(Default)]
struct Renamer {
    /// For each leaf visited, the unit to decode it in if it is a wanted INT96.
    int96_units: Vec<Option<TimeUnit>>,
}

impl Renamer {
    fn members(&mut self, group: &Node, members: Members<'_>) -> ParquetResult<Vec<TypePtr>> {
        let stored = stored_fields(group);
        let targets = members.targets(&stored);
        let names = members.names(&stored, &targets);
        let fields = children(group).iter().zip(names).zip(targets);
        fields.map(|((node, name), target)| self.field(node, &name, target)).collect()
    }

    fn field(
        &mut self,
        node: &TypePtr,
        name: &str,
        target: Option<Target<'_>>,
    ) -> ParquetResult<TypePtr> {
        // A repeated field outside a LIST group is a list of itself.
        self.value(
            node,
            name,
            if is_repeated(node) { target.and_then(Target::element) } else { target },
        )
    }

    /// Where the stored shape is not the wanted one, it is left for `conform` to refuse.
    fn value(
        &mut self,
        node: &TypePtr,
        name: &str,
        target: Option<Target<'_>>,
    ) -> ParquetResult<TypePtr> {
        if node.is_primitive() {
            let unit = match target.map(|target| &target.field.ty) {
                Some(Type::Timestamp | Type::Timestamptz) => Some(TimeUnit::Microsecond),
                _ => None,
            };
            self.int96_units.push(unit.filter(|_| node.get_physical_type() == PhysicalType::INT96));
            return rebuild(node, name, Vec::new());
        }
        let fields = match (
            node.get_basic_info().converted_type(),
            children(node),
            target.and_then(Target::members),
        ) {
            (ConvertedType::LIST, [repeated], _) => {
                vec![self.list_body(node.name(), repeated, target.and_then(Target::element))?]
            }
            (ConvertedType::MAP | ConvertedType::MAP_KEY_VALUE, [pair], _)
                if children(pair).len() == 2 =>
            {
                let targets =
                    target.and_then(Target::key_and_value).map_or([None; 2], |both| both.map(Some));
                let parts = children(pair)
                    .iter()
                    .zip(targets)
                    .map(|(part, target)| self.field(part, part.name(), target));
                vec![rebuild(pair, pair.name(), parts.collect::<ParquetResult<_>>()?)?]
            }
            (_, _, Some(members)) => self.members(node, members)?,
            (_, fields, None) => fields
                .iter()
                .map(|field| self.value(field, field.name(), None))
                .collect::<ParquetResult<_>>()?,
        };
        rebuild(node, name, fields)
    }

    /// Old writers made the repeated level the element itself; Parquet's rules tell which form it is.
    fn list_body(
        &mut self,
        list: &str,
        repeated: &TypePtr,
        element: Option<Target<'_>>,
    ) -> ParquetResult<TypePtr> {
        let named_as_element =
            repeated.name() == "array" || repeated.name() == format!("{list}_tuple");
        match children(repeated) {
            [item] if !named_as_element || is_repeated(item) => {
                let item = self.field(item, item.name(), element)?;
                rebuild(repeated, "list", vec![item])
            }
            // This name marks an element whatever the list comes to be called.
            _ => self.value(repeated, "array", element),
        }
    }
}

/// The node under another name and with other children, or the same node if neither differs.
fn rebuild(node: &TypePtr, name: &str, fields: Vec<TypePtr>) -> ParquetResult<TypePtr> {
    if node.name() == name
        && fields.iter().zip(children(node)).all(|(new, old)| Arc::ptr_eq(new, old))
    {
        return Ok(Arc::clone(node));
    }
    let info = node.get_basic_info();
    let (id, logical_type) = (info.has_id().then(|| info.id()), info.logical_type_ref().cloned());
    let rebuilt = match **node {
        Node::PrimitiveType { physical_type, type_length, scale, precision, basic_info: _ } => {
            Node::primitive_type_builder(name, physical_type)
                .with_repetition(info.repetition())
                .with_converted_type(info.converted_type())
                .with_logical_type(logical_type)
                .with_length(type_length)
                .with_precision(precision)
                .with_scale(scale)
                .with_id(id)
                .build()
        }
        Node::GroupType { .. } => {
            let group = Node::group_type_builder(name)
                .with_converted_type(info.converted_type())
                .with_logical_type(logical_type)
                .with_fields(fields)
                .with_id(id);
            if info.has_repetition() {
                group.with_repetition(info.repetition()).build()
            } else {
                group.build()
            }
        }
    };
    rebuilt.map(Arc::new)
}

/// Row groups keep their old descriptors: decoders find their columns by position.
fn with_schema(
    raw: &Arc<ParquetMetaData>,
    root: TypePtr,
    int96_units: &[Option<TimeUnit>],
) -> ParquetResult<Arc<ParquetMetaData>> {
    let file = raw.file_metadata();
    let has_int96 = int96_units.iter().any(Option::is_some);
    let has_hint = file
        .key_value_metadata()
        .into_iter()
        .flatten()
        .any(|pair| pair.key == ARROW_SCHEMA_META_KEY);
    if !has_int96 && !has_hint && Arc::ptr_eq(&root, &file.schema_descr().root_schema_ptr()) {
        return Ok(Arc::clone(raw));
    }
    let descriptor = Arc::new(SchemaDescriptor::new(root));
    let hint = if has_int96 {
        let mut units = int96_units.iter().copied();
        let natural = parquet_to_arrow_schema(&descriptor, None)?;
        let fields: Vec<_> =
            natural.fields().iter().map(|field| with_units(field, &mut units)).collect();
        Some(vec![KeyValue::new(
            ARROW_SCHEMA_META_KEY.into(),
            encode_arrow_schema(&ArrowSchema::new(fields)),
        )])
    } else {
        None
    };
    let created_by = file.created_by().map(str::to_owned);
    let file = FileMetaData::new(
        file.version(),
        file.num_rows(),
        created_by,
        hint,
        descriptor,
        file.column_orders().cloned(),
    );
    let renamed = ParquetMetaDataBuilder::new(file)
        .set_row_groups(raw.row_groups().to_vec())
        .set_column_index(raw.column_index().cloned())
        .set_offset_index(raw.offset_index().cloned());
    Ok(Arc::new(renamed.build()))
}

/// Takes one unit, or none, for each leaf of the field.
fn with_units(field: &FieldRef, units: &mut impl Iterator<Item = Option<TimeUnit>>) -> FieldRef {
    let data_type = match field.data_type() {
        DataType::Struct(fields) => {
            DataType::Struct(fields.iter().map(|field| with_units(field, units)).collect())
        }
        DataType::List(element) => DataType::List(with_units(element, units)),
        DataType::Map(entries, sorted) => DataType::Map(with_units(entries, units), *sorted),
        leaf => units
            .next()
            .flatten()
            .map_or_else(|| leaf.clone(), |unit| DataType::Timestamp(unit, None)),
    };
    Arc::new(field.as_ref().clone().with_data_type(data_type))
}
