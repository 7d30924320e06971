//! Files in a FROM clause: a quoted name, `read_csv`, `read_json` or `read_parquet`.

use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef};
use datafusion::arrow::datatypes::{FieldRef, Fields};
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{ScalarValue, plan_datafusion_err, plan_err};
use datafusion::datasource::{provider_as_source, source_as_provider};
use datafusion::error::Result;
use datafusion::logical_expr::{self, LogicalPlan, LogicalPlanBuilder, lit};
use datafusion::sql::sqlparser::ast::{Expr, Ident, Spanned};
use datafusion::sql::sqlparser::tokenizer::Token;
use iceberg_core::columnar::{Layout, field_to_arrow};
use iceberg_core::spec::{Field, Type};
use iceberg_core::storage::Storage;
use icesql_files::{Opened, Request};
use icesql_functions::Dialect;
use itertools::Itertools;
use object_store::ObjectStore;
use object_store::path::Path;

use super::relations::Source;
use super::table_functions::unique_name;
use super::{StatementContext, constant};
use crate::SqlError;
use crate::error::{error_at, external, locate};
use crate::names;
use crate::provider::write::assign;
use crate::syntax::parse::{Words, ddl, parse_all};

pub(super) async fn open(
    context: &StatementContext,
    name: &Ident,
    function: Option<&str>,
    arguments: Vec<(Option<Ident>, Expr)>,
) -> Result<Source> {
    let mut locations = function.is_none().then(|| vec![name.value.clone()]);
    let (mut options, mut columns, mut hive_types) = (Vec::new(), None, None);
    for (option, value) in arguments {
        let span = value.span();
        let value = context.evaluate_argument(value).await?;
        let Some(option) = option else {
            if locations.is_some() {
                return Err(error_at(
                    span,
                    "after the location, each argument needs a name, as in header => true",
                ));
            }
            locations = Some(texts(&value)?);
            continue;
        };
        let key = option.value.to_lowercase();
        let declaration = match key.as_str() {
            "columns" => &mut columns,
            "hive_types" => &mut hive_types,
            _ => {
                options.push((key, value));
                continue;
            }
        };
        if declaration
            .replace(
                declared(&key, &value, context.dialect())
                    .map_err(|error| locate(error, option.span))?,
            )
            .is_some()
        {
            return Err(error_at(option.span, format!("option {key} is given twice")));
        }
    }
    let locations = locations
        .ok_or_else(|| error_at(name.span, format!("{name} needs the location of a file")))?;
    if context.is_in_view() {
        return Err(error_at(name.span, "a view can only read the tables of a catalog, not files"));
    }
    locations.iter().try_for_each(|location| context.sources().check_allowed(location))?;
    let is_pipe = |location| {
        std::fs::metadata(location).is_ok_and(|found| !found.is_file() && !found.is_dir())
    };
    if locations.iter().any(is_pipe) {
        context.note_reads_once();
    }
    let in_arrow = |fields: &Vec<Field>| {
        Fields::from_iter(fields.iter().map(|field| field_to_arrow(field, Layout::Views)))
    };
    let request = Request {
        function,
        locations,
        options,
        columns: columns.as_ref().map(in_arrow),
        hive_types: hive_types.as_ref().map(in_arrow),
        // A later statement may load from a temporary view.
        keeps_null_type: context.is_load() || context.is_kept(),
    };
    let connect = |properties| context.sources().storage(properties).map(FileStores);
    let Opened { table, path_columns, unconverted } =
        icesql_files::open(context.state(), request, connect).await?;
    let mut rows = LogicalPlanBuilder::scan(
        unique_name(function.unwrap_or("file")),
        provider_as_source(table),
        None,
    )?;
    if let Some(columns) = columns.filter(|_| unconverted) {
        rows = converted(rows, &columns, path_columns)?;
    }
    Ok(Source::Plan(Box::new(rows.build()?)))
}

/// A column of `plan` as a new table has it. What is null in every row of a file becomes text, also through a
/// temporary view.
pub(crate) fn stored_field(plan: &LogicalPlan, field: &FieldRef) -> FieldRef {
    let as_text = icesql_files::text_for_nulls(field.data_type());
    let reads_file = || {
        let search = plan.apply_with_subqueries(|node| match node {
            LogicalPlan::TableScan(scan)
                if icesql_files::may_keep_null_type(source_as_provider(&scan.source)?.as_ref()) =>
            {
                Ok(TreeNodeRecursion::Stop)
            }
            _ => Ok(TreeNodeRecursion::Continue),
        });
        matches!(search, Ok(TreeNodeRecursion::Stop))
    };
    match as_text != *field.data_type() && reads_file() {
        true => Arc::new(field.as_ref().clone().with_data_type(as_text)),
        false => Arc::clone(field),
    }
}

/// One text, or those of a list.
fn texts(value: &ScalarValue) -> Result<Vec<String>> {
    match value {
        ScalarValue::List(list) if list.is_valid(0) => {
            let items = list.value(0);
            (0..items.len())
                .map(|at| constant::text(&ScalarValue::try_from_array(&items, at)?))
                .collect()
        }
        _ => Ok(vec![constant::text(value)?]),
    }
}

/// Reads Spark's `'id BIGINT, tags ARRAY<STRING>'` or DuckDB's `{'id': 'BIGINT', 'tags': 'VARCHAR[]'}`.
fn declared(option: &str, value: &ScalarValue, dialect: Dialect) -> Result<Vec<Field>> {
    // A position would be in the text of the value.
    let reworded = |error| plan_datafusion_err!("{option}: {}", SqlError::from(error).message());
    let fields: Vec<Field> = match (value, value.try_as_str().flatten()) {
        (ScalarValue::Struct(types), _) if types.is_valid(0) && types.num_columns() > 0 => {
            let field = |(name, text): (&str, &ArrayRef)| -> Result<Field> {
                let text = constant::text(&ScalarValue::try_from_array(text, 0)?)?;
                Ok(Field::optional(
                    0,
                    name,
                    parse_all(&text, dialect, |outer| {
                        ddl::data_type_in(&mut outer.parser, dialect)
                    })?,
                ))
            };
            types
                .column_names()
                .into_iter()
                .zip(types.columns())
                .map(field)
                .try_collect()
                .map_err(reworded)?
        }
        (_, Some(text)) => parse_all(text, dialect, |outer| {
            outer.parser.commas(|parser| {
                let name = parser.parse_identifier()?;
                let _ = parser.consume_token(&Token::Colon);
                Ok(Field::optional(0, name.value, ddl::data_type_in(parser, dialect)?)
                    .with_required(parser.eat("NOT NULL")))
            })
        })
        .map_err(reworded)?,
        _ => {
            return plan_err!(
                "{option} must be names and types, such as 'id BIGINT, tags ARRAY<STRING>'"
            );
        }
    };
    check(option, &Type::Struct(fields.clone()))?;
    Ok(fields)
}

fn check(option: &str, ty: &Type) -> Result<()> {
    let fields = ty.children();
    if let Some(field) = fields.iter().duplicates_by(|field| field.name().to_lowercase()).next() {
        return plan_err!("{option} names {} twice", names::quote(field.name()));
    }
    // The key of a map comes first, and is always required.
    if fields
        .iter()
        .skip(usize::from(matches!(ty, Type::Map { .. })))
        .any(|field| field.is_required())
    {
        return plan_err!("{option} does not take NOT NULL");
    }
    fields.iter().try_for_each(|field| check(option, field.ty()))
}

/// The declared columns, converted as INSERT would, and then the last `path_columns`.
fn converted(
    rows: LogicalPlanBuilder,
    columns: &[Field],
    path_columns: usize,
) -> Result<LogicalPlanBuilder> {
    let schema = Arc::clone(rows.schema());
    let stored = schema.fields().len() - path_columns;
    let mut values = Vec::new();
    for field in columns {
        let names = schema.fields()[..stored].iter().map(|field| field.name().as_str());
        let value = match names::find(&Ident::new(field.name()), names)? {
            Some(name) => schema.qualified_field_with_unqualified_name(name)?.into(),
            None => lit(ScalarValue::Null),
        };
        let metadata = logical_expr::expr::FieldMetadata::from(
            field_to_arrow(field, Layout::Views).metadata(),
        );
        values.push(
            assign(value, &schema, field)?
                .alias_with_metadata(field.name(), Some(metadata).filter(|it| !it.is_empty())),
        );
    }
    rows.project(values.into_iter().chain(schema.iter().skip(stored).map(logical_expr::Expr::from)))
}

struct FileStores(Storage);

impl icesql_files::Stores for FileStores {
    fn resolve(&self, location: &str) -> Result<(Arc<dyn ObjectStore>, Path)> {
        self.0.resolve(location).map_err(external)
    }

    fn check_path(&self, path: &str) -> Result<()> {
        self.0.check_allowed(path).map_err(external)
    }
}
