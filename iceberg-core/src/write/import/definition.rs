//! The definition of a new table that holds a source's files.

use futures::{StreamExt, TryStreamExt, stream};
use itertools::Itertools;
use parquet::arrow::parquet_to_arrow_schema;

use super::source::{FileSource, Listed};
use super::{HIVE_NULL, refusal};
use crate::columnar::type_from_arrow;
use crate::commit::{PartitionTerm, TableCreation};
use crate::read::read_footer;
use crate::spec::{Datum, Field, FormatVersion, Properties, Schema, Transform, Type};
use crate::storage::Storage;
use crate::table::HiveTable;
use crate::{Error, Result};

const CONCURRENT_FOOTERS: usize = 16;

/// The columns, partitioning and properties of a source. A folder has the columns of all its files.
pub async fn describe_source(
    storage: &Storage,
    source: FileSource<'_>,
    version: FormatVersion,
) -> Result<TableCreation> {
    let files = source.list(storage).await?;
    let (fields, partition_columns, properties) = match source {
        FileSource::Hive(table) => of_hive(storage, table, files.first(), version).await?,
        FileSource::Location(_) if files.is_empty() => {
            return Err(Error::Invalid(format!("there are no files at {}", source.location())));
        }
        FileSource::Location(_) => of_folder(storage, &files, version).await?,
    };
    let creation = TableCreation::new(Schema::with_fresh_ids(fields)?).with_properties(properties);
    let terms = partition_columns
        .into_iter()
        .map(|name| PartitionTerm::new(vec![name], Transform::Identity));
    Ok(terms.fold(creation, TableCreation::with_partition_field))
}

type Definition = (Vec<Field>, Vec<String>, Properties);

async fn of_hive(
    storage: &Storage,
    table: &HiveTable,
    first: Option<&Listed>,
    version: FormatVersion,
) -> Result<Definition> {
    let mut fields = table.columns.clone();
    if let Some(file) = first {
        let stored = fields_in(storage, file, version).await?;
        respell(fields.iter_mut().collect(), stored.iter().collect());
    }
    fields.extend(table.partition_columns.iter().cloned());
    Ok((
        fields,
        table.partition_columns.iter().map(|column| column.name.clone()).collect(),
        table.properties.clone(),
    ))
}

/// A metastore keeps names in lower case, but files are read by their own spelling.
fn respell(fields: Vec<&mut Field>, stored: Vec<&Field>) {
    for field in fields {
        if let Ok(same) =
            stored.iter().filter(|other| other.name.eq_ignore_ascii_case(&field.name)).exactly_one()
        {
            field.name.clone_from(&same.name);
            respell(field.ty.children_mut(), same.ty.children());
        }
    }
}

async fn of_folder(
    storage: &Storage,
    files: &[Listed],
    version: FormatVersion,
) -> Result<Definition> {
    let names = |file: &Listed| file.own.iter().map(|(name, _)| name.clone()).collect_vec();
    let partition_columns = files.first().map(names).unwrap_or_default();
    if let Some(other) = files.iter().find(|file| names(file) != partition_columns) {
        return Err(refusal(
            &other.location,
            Error::invalid("its folders name other columns than those of the other files"),
        ));
    }
    let reads: Vec<_> = files.iter().map(|file| fields_in(storage, file, version)).collect();
    let (mut reads, mut fields) = (stream::iter(reads).buffered(CONCURRENT_FOOTERS), Vec::new());
    while let Some(stored) = reads.try_next().await? {
        merge(&mut fields, stored);
    }
    if let Some(twin) = fields.iter().duplicates_by(|field| field.name.to_lowercase()).next() {
        return Err(Error::Invalid(format!(
            "the files spell column {} in different letter cases",
            twin.name
        )));
    }
    // As in CREATE TABLE AS, what is null in every file becomes text.
    fields
        .iter_mut()
        .filter(|field| field.ty == Type::Unknown)
        .for_each(|field| field.ty = Type::String);
    for (position, name) in partition_columns.iter().enumerate() {
        if fields.iter().all(|field| field.name != *name) {
            let values = files
                .iter()
                .map(|file| file.own[position].1.as_str())
                .filter(|value| *value != HIVE_NULL);
            fields.push(Field::optional(0, name, narrowest_type(&values.unique().collect_vec())));
        }
    }
    Ok((fields, partition_columns, Properties::new()))
}

async fn fields_in(storage: &Storage, file: &Listed, version: FormatVersion) -> Result<Vec<Field>> {
    let footer = read_footer(storage, &file.location, file.size).await?;
    let schema = footer.file_metadata().schema_descr();
    let stored = parquet_to_arrow_schema(schema, None)
        .map_err(|cause| Error::corrupt(&file.location, cause))?;
    let field =
        |(stored, column): (&arrow::datatypes::FieldRef, &parquet::schema::types::TypePtr)| {
            // Spark writes its instants so.
            let is_int96 =
                column.is_primitive() && column.get_physical_type() == parquet::basic::Type::INT96;
            let ty = match stored.data_type().is_null() {
                true => Type::Unknown,
                false if is_int96 => Type::Timestamptz,
                false => type_from_arrow(stored, version)?,
            };
            Ok(Field::optional(0, stored.name(), ty))
        };
    stored
        .fields()
        .iter()
        .zip(schema.root_schema().get_fields())
        .map(field)
        .collect::<Result<_>>()
        .map_err(|cause| refusal(&file.location, cause))
}

/// Types that no column can hold both of stay as they came first, and importing then names the file.
fn merge(fields: &mut Vec<Field>, more: Vec<Field>) {
    for new in more {
        match fields.iter_mut().find(|field| field.name == new.name) {
            Some(field) => merge_field(field, new),
            None => fields.push(new),
        }
    }
}

fn merge_field(field: &mut Field, new: Field) {
    field.required &= new.required;
    match (&mut field.ty, new.ty) {
        (Type::Struct(members), Type::Struct(more)) => {
            members.iter_mut().for_each(|member| {
                member.required &= more.iter().any(|other| other.name == member.name)
            });
            let known: Vec<_> = members.iter().map(|member| member.name.clone()).collect();
            merge(
                members,
                more.into_iter()
                    .map(|new| Field { required: new.required && known.contains(&new.name), ..new })
                    .collect(),
            );
        }
        (Type::List(element), Type::List(new))
        | (Type::Map { value: element, .. }, Type::Map { value: new, .. }) => {
            merge_field(element, *new)
        }
        (old, new) if *old == Type::Unknown || crate::commit::is_wider(old, &new) => *old = new,
        _ => {}
    }
}

/// A value must read back as it is written, so `007` stays text.
fn narrowest_type(values: &[&str]) -> Type {
    let holds_all = |ty: &Type| {
        values
            .iter()
            .all(|text| Datum::parse(text, ty).is_ok_and(|value| value.display(ty) == *text))
    };
    [Type::Int, Type::Long, Type::Date]
        .into_iter()
        .find(|ty| !values.is_empty() && holds_all(ty))
        .unwrap_or(Type::String)
}
