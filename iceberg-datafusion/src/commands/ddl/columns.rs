//! From columns as DDL writes them to the fields of a schema.

use datafusion::arrow::datatypes::DataType;
use datafusion::error::Result;
use datafusion::sql::sqlparser::ast::{Expr, Ident, Spanned, UnaryOperator};
use iceberg_core::columnar::{self, Layout};
use iceberg_core::commit::{PartitionTerm, SortTerm};
use iceberg_core::spec::{Datum, Field, Schema, Type};
use icesql_common::zones::{STRICT, Zone};
use icesql_functions::time_zone;

use crate::error::{ErrorKind, error_at, external, locate};
use crate::names;
use crate::planner::{StatementContext, constant};
use crate::syntax::ast::ddl::{ColumnType, PartitionField, SortKey};

/// The field that `path` leads to, and the exact names on the way.
pub(super) fn resolve<'a>(schema: &'a Schema, path: &[Ident]) -> Result<(Vec<String>, &'a Field)> {
    let (mut exact, mut found, mut siblings) =
        (Vec::new(), None, schema.fields().iter().collect::<Vec<_>>());
    for part in path {
        let kind = if exact.is_empty() { "column" } else { "field" };
        let name = names::require(kind, part, siblings.iter().map(|field| field.name()))?;
        found = siblings.iter().copied().find(|field| field.name() == name);
        exact.push(name.to_owned());
        siblings = found.map(|field| field.ty().children()).unwrap_or_default();
    }
    Ok((exact, found.ok_or_else(|| error_at(names::span(path), "a column is needed"))?))
}

/// Refuses a new name that an unquoted name could not tell from one of `siblings`.
pub(super) fn check_is_new<'a>(
    name: &Ident,
    mut siblings: impl Iterator<Item = &'a str>,
) -> Result<()> {
    if name.value.is_empty() {
        return Err(error_at(name.span, "the name of a column cannot be empty"));
    }
    match siblings.find(|sibling| names::matches(name, sibling)) {
        Some(taken) => Err(ErrorKind::DuplicateObject.mark(error_at(
            name.span,
            format!("there is already a column named {}", names::quote(taken)),
        ))),
        None => Ok(()),
    }
}

/// A new field, whose id is yet to be given. Its default serves old rows and new ones.
pub(super) async fn field(
    context: &StatementContext,
    name: &Ident,
    column: ColumnType,
) -> Result<Field> {
    let ColumnType { ty, required, comment, default } = column;
    let default = default_value(context, default, &ty).await?;
    let mut field = Field::optional(0, &name.value, ty).with_required(required);
    if let Some(comment) = comment {
        field = field.with_doc(comment);
    }
    match default {
        Some(value) => field
            .with_initial_default(&value)
            .and_then(|field| field.with_write_default(&value))
            .map_err(external),
        None => Ok(field),
    }
}

/// The value of a DEFAULT clause; `None` for NULL.
pub(super) async fn default_value(
    context: &StatementContext,
    default: Option<Expr>,
    ty: &Type,
) -> Result<Option<Datum>> {
    fn is_literal(expr: &Expr) -> bool {
        match expr {
            Expr::Value(_) | Expr::TypedString(_) => true,
            Expr::Nested(expr) | Expr::Cast { expr, .. } => is_literal(expr),
            Expr::UnaryOp { op: UnaryOperator::Minus | UnaryOperator::Plus, expr } => {
                is_literal(expr)
            }
            _ => false,
        }
    }
    let Some(default) = default else { return Ok(None) };
    let span = default.span();
    if !is_literal(&default) {
        return Err(error_at(
            span,
            "a default must be a literal, because Iceberg stores it as a value",
        ));
    }
    let value = context.evaluate(default).await?;
    if value.is_null() {
        return Ok(None);
    }
    let unfit = || {
        error_at(
            span,
            format!(
                "{value} cannot be the default of a column of type {}",
                crate::syntax::render::type_sql(ty)
            ),
        )
    };
    let datum = match (ty, value.data_type()) {
        _ if !ty.is_comparable() => return Err(unfit()),
        (
            Type::Uuid | Type::Fixed(_) | Type::Binary,
            DataType::Binary | DataType::FixedSizeBinary(_),
        )
        | (Type::Binary, _) => None,
        (
            Type::Date
            | Type::Time
            | Type::Timestamp
            | Type::Timestamptz
            | Type::TimestampNs
            | Type::TimestamptzNs,
            from,
        ) => {
            if from.is_numeric() {
                return Err(unfit());
            }
            None
        }
        (Type::Decimal { scale, .. }, _)
            if decimal_places(&constant::text(&value)?) > scale.unsigned_abs().into() =>
        {
            return Err(unfit());
        }
        // Through text, a number is neither rounded nor cut.
        _ => Some(Datum::parse(&constant::text(&value)?, ty).map_err(|_| unfit())?),
    };
    if datum.is_some() {
        return Ok(datum);
    }
    // As in INSERT, a time that names no zone is in the session's.
    let zone = Zone::named(&time_zone(context.state().config_options()))?;
    let array = zone.cast(&value.to_array()?, &columnar::type_to_arrow(ty, Layout::Plain), &STRICT);
    let array = array.map_err(|error| locate(error.into(), span))?;
    columnar::datum_at(&array, 0, ty).map_err(external)
}

fn decimal_places(number: &str) -> usize {
    number.split_once('.').map_or(0, |(_, places)| places.trim_end_matches('0').len())
}

pub(super) fn partition_term(schema: &Schema, field: PartitionField) -> Result<PartitionTerm> {
    let term = PartitionTerm::new(resolve(schema, &field.term.column)?.0, field.term.transform);
    Ok(match field.name {
        Some(name) => term.with_name(name.value),
        None => term,
    })
}

pub(crate) fn sort_term(schema: &Schema, key: SortKey) -> Result<SortTerm> {
    Ok(SortTerm::new(
        resolve(schema, &key.term.column)?.0,
        key.term.transform,
        key.direction,
        key.null_order,
    ))
}
