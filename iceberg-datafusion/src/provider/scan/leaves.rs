//! Takes the struct fields that a scan does not want out of a Parquet footer, so that they are not fetched.

use std::sync::Arc;

use iceberg_core::spec::{Field, Type};
use itertools::Itertools;
use parquet::basic::{ConvertedType, Repetition};
use parquet::errors::Result;
use parquet::file::metadata::{
    FileMetaData, ParquetMetaData, ParquetMetaDataBuilder, RowGroupMetaData,
};
use parquet::schema::types::{SchemaDescriptor, Type as Node, TypePtr};

/// `footer` has the names of `columns`. Its top-level fields keep their positions.
pub(super) fn only_wanted(
    footer: &Arc<ParquetMetaData>,
    columns: &[Field],
) -> Result<Arc<ParquetMetaData>> {
    let file = footer.file_metadata();
    // An Arrow schema in the footer would have to match.
    let has_hint = file
        .key_value_metadata()
        .into_iter()
        .flatten()
        .any(|it| it.key == parquet::arrow::ARROW_SCHEMA_META_KEY);
    if has_hint || !columns.iter().any(|column| matches!(column.ty(), Type::Struct(_))) {
        return Ok(Arc::clone(footer));
    }
    let mut is_kept = Vec::new();
    let fields = file
        .schema()
        .get_fields()
        .iter()
        .map(|node| narrowed(node, named(columns, node), &mut is_kept));
    let root = Node::group_type_builder(file.schema().name())
        .with_fields(fields.try_collect()?)
        .build()?;
    if is_kept.iter().all(|is_kept| *is_kept) {
        return Ok(Arc::clone(footer));
    }

    let schema = Arc::new(SchemaDescriptor::new(Arc::new(root)));
    let row_group = |(group, ordinal): (&RowGroupMetaData, i16)| {
        RowGroupMetaData::builder(Arc::clone(&schema))
            .set_num_rows(group.num_rows())
            .set_ordinal(group.ordinal().unwrap_or(ordinal))
            .set_column_metadata(kept(group.columns(), &is_kept))
            .build()
    };
    let groups =
        footer.row_groups().iter().zip(0..=i16::MAX).map(row_group).collect::<Result<Vec<_>>>()?;
    if groups.len() < footer.num_row_groups() {
        return Ok(Arc::clone(footer));
    }
    let (created_by, orders) = (file.created_by().map(str::to_owned), file.column_orders());
    let orders = orders.map(|orders| kept(orders, &is_kept));
    let file = FileMetaData::new(file.version(), file.num_rows(), created_by, None, schema, orders);
    let narrow = ParquetMetaDataBuilder::new(file)
        .set_row_groups(groups)
        .set_column_index(
            footer.column_index().map(|it| it.iter().map(|it| kept(it, &is_kept)).collect()),
        )
        .set_offset_index(
            footer.offset_index().map(|it| it.iter().map(|it| kept(it, &is_kept)).collect()),
        );
    Ok(Arc::new(narrow.build()))
}

fn named<'a>(fields: &'a [Field], node: &Node) -> Option<&'a Field> {
    fields.iter().find(|field| field.name() == node.name())
}

fn kept<T: Clone>(of_leaves: &[T], is_kept: &[bool]) -> Vec<T> {
    of_leaves
        .iter()
        .zip(is_kept)
        .filter(|(_, is_kept)| **is_kept)
        .map(|(it, _)| it.clone())
        .collect()
}

fn count_leaves(node: &Node) -> usize {
    if node.is_group() { node.get_fields().iter().map(|it| count_leaves(it)).sum() } else { 1 }
}

/// Notes for each leaf of `node` whether it stays.
fn narrowed(node: &TypePtr, wanted: Option<&Field>, is_kept: &mut Vec<bool>) -> Result<TypePtr> {
    let info = node.get_basic_info();
    let is_struct = node.is_group()
        && info.converted_type() == ConvertedType::NONE
        && info.logical_type_ref().is_none()
        && info.has_repetition()
        && info.repetition() != Repetition::REPEATED;
    let (true, Some(Type::Struct(fields))) = (is_struct, wanted.map(Field::ty)) else {
        is_kept.extend(std::iter::repeat_n(true, count_leaves(node)));
        return Ok(Arc::clone(node));
    };
    // Some field must stay, to tell where the struct is NULL.
    let mut needs_any = node.get_fields().iter().all(|child| named(fields, child).is_none());
    let mut children = Vec::new();
    for child in node.get_fields() {
        let wanted = named(fields, child);
        if wanted.is_some() || std::mem::take(&mut needs_any) {
            children.push(narrowed(child, wanted, is_kept)?);
        } else {
            is_kept.extend(std::iter::repeat_n(false, count_leaves(child)));
        }
    }
    let group = Node::group_type_builder(node.name()).with_repetition(info.repetition());
    Ok(Arc::new(group.with_id(info.has_id().then(|| info.id())).with_fields(children).build()?))
}
