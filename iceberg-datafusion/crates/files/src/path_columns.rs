//! The columns that come from a file's path: its `name=value` folders, and its own name.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, RecordBatch, RecordBatchOptions, StringViewArray};
use arrow::datatypes::{DataType, Field, Fields, Schema, SchemaRef};
use datafusion::catalog::Session;
use datafusion::common::{DFSchema, Result, ScalarValue, exec_datafusion_err, exec_err, plan_err};
use datafusion::logical_expr::expr_rewriter::unnormalize_col;
use datafusion::logical_expr::{Expr, TableProviderFilterPushDown};
use icesql_common::zones::Zone;
use itertools::Itertools;

use crate::options::Options;
use crate::source::SourceFile;
use crate::values::{Evidence, Kind, Misfit, Notation};
use crate::{declared, hive};

/// Their values, in a row for each file.
#[derive(Debug)]
pub(super) struct PathColumns(RecordBatch);

impl PathColumns {
    /// `types` are those that are declared for folders.
    pub(super) fn new(
        files: &[SourceFile],
        options: &Options,
        types: Option<&Fields>,
        zone: Zone,
    ) -> Result<Self> {
        let mut columns = match (options.flag("hive_partitioning")?, types) {
            (Some(false), Some(_)) => {
                return plan_err!("hive_types cannot go with hive_partitioning => false");
            }
            (Some(false) | None, None) => Vec::new(),
            (_, types) => folder_columns(files, types.unwrap_or(&Fields::empty()), zone)?,
        };
        if let Some(name) = options.name_or_flag("filename")? {
            let names = StringViewArray::from_iter_values(files.iter().map(SourceFile::name));
            columns.push((Field::new(name, DataType::Utf8View, true), Arc::new(names)));
        }
        let (fields, arrays): (Vec<_>, Vec<_>) = columns.into_iter().unzip();
        let rows = RecordBatchOptions::new().with_row_count(Some(files.len()));
        Ok(Self(RecordBatch::try_new_with_options(Arc::new(Schema::new(fields)), arrays, &rows)?))
    }

    pub(super) fn file_count(&self) -> usize {
        self.0.num_rows()
    }

    pub(super) fn fields(&self) -> &Fields {
        self.0.schema_ref().fields()
    }

    /// The schema of a table that has these columns after those of its files.
    pub(super) fn after(&self, contents: &Fields) -> Result<SchemaRef> {
        let mut fields = contents.to_vec();
        for field in self.fields() {
            let name = field.name();
            if fields.iter().any(|other| other.name().to_lowercase() == name.to_lowercase()) {
                return plan_err!(
                    "the path would add a second column called {name}; choose another name with filename => 'name', \
                     or, for a folder, leave the column out of columns => … or turn hive_partitioning off"
                );
            }
            fields.push(field.clone());
        }
        Ok(Arc::new(Schema::new(fields)))
    }

    pub(super) fn values(&self, file: usize) -> Result<Vec<ScalarValue>> {
        self.0.columns().iter().map(|column| ScalarValue::try_from_array(column, file)).collect()
    }

    /// Asks for the filters that can rule out whole files.
    pub(super) fn pushdown(&self, filters: &[&Expr]) -> Vec<TableProviderFilterPushDown> {
        let support = |filter: &&Expr| {
            let is_ours = filter
                .column_refs()
                .iter()
                .all(|column| self.fields().find(&column.name).is_some());
            match is_ours && filter.any_column_refs() && !filter.is_volatile() {
                true => TableProviderFilterPushDown::Inexact,
                false => TableProviderFilterPushDown::Unsupported,
            }
        };
        filters.iter().map(support).collect()
    }

    /// The files whose rows may pass `filters`.
    pub(super) fn matching(&self, state: &dyn Session, filters: &[Expr]) -> Vec<usize> {
        let evaluate = |filter: &Expr| -> Result<ArrayRef> {
            let schema = DFSchema::try_from(self.0.schema())?;
            let filter = state.create_physical_expr(unnormalize_col(filter.clone()), &schema)?;
            filter.evaluate(&self.0)?.into_array(self.0.num_rows())
        };
        let mut files: Vec<_> = (0..self.0.num_rows()).collect();
        // The rows are filtered again, so a filter that fails here just rules nothing out.
        for verdicts in filters.iter().filter_map(|filter| evaluate(filter).ok()) {
            if let Some(verdicts) = verdicts.as_boolean_opt() {
                let passes: Vec<_> = verdicts.iter().collect();
                files.retain(|&file| passes[file] == Some(true));
            }
        }
        files
    }
}

fn folder_columns(
    files: &[SourceFile],
    types: &Fields,
    zone: Zone,
) -> Result<Vec<(Field, ArrayRef)>> {
    declared::check("hive_types", types, false)?;
    let folders: Vec<_> = files.iter().map(|file| hive::folders(file.name())).collect();
    let names = |file: usize| folders[file].iter().map(|(name, _)| name.as_str()).collect_vec();
    let (first, expected) = (files[0].name(), names(0));
    if let Some(other) = (1..files.len()).find(|&file| names(file) != expected) {
        return exec_err!(
            "{first} has folders for ({}), but {} for ({})",
            expected.join(", "),
            files[other].name(),
            names(other).join(", ")
        );
    }
    if expected.is_empty() {
        return exec_err!(
            "hive_partitioning: {first} is in no folder with a name such as dt=2025-03-01"
        );
    }
    let is_for = |field: &Field, name: &str| field.name().to_lowercase() == name.to_lowercase();
    if let Some(field) = types.iter().find(|field| !expected.iter().any(|name| is_for(field, name)))
    {
        return plan_err!("hive_types: {first} has no folder for {}", field.name());
    }
    let column = |(level, name): (usize, &&str)| {
        let values = folders.iter().map(|folders| folders[level].1.as_deref());
        let field = match types.iter().find(|field| is_for(field, name)) {
            Some(field) => field.as_ref().clone().with_name(*name),
            None => Field::new(*name, inferred_type(values.clone().flatten()), true),
        };
        let array = declared::convert(values, field.data_type(), &Notation::default(), zone)
            .map_err(|Misfit(file)| {
                let value = format!("{:?}", folders[file][level].1.as_deref().unwrap_or_default());
                let reason = declared::misfit(&value, &format!("column {name}"), field.data_type());
                exec_datafusion_err!("{}: {reason}", files[file].name())
            })?;
        Ok((field, array))
    };
    expected.iter().enumerate().map(column).collect()
}

/// A date or an integer, if each value is written just as that would be.
fn inferred_type<'a>(values: impl Iterator<Item = &'a str>) -> DataType {
    let mut seen = Evidence::default();
    for value in values {
        let is_exact = value.trim() == value && value.is_ascii() && value != "-0";
        let kinds = if is_exact { Kind::Date as u8 | Kind::Integer as u8 } else { 0 };
        seen.observe(value, kinds, &Notation::default());
    }
    seen.data_type()
}
