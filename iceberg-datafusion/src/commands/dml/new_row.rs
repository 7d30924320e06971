//! The values of an inserted or updated row, one for each of the table's columns.

use datafusion::common::{DFSchema, ScalarValue};
use datafusion::error::Result;
use datafusion::functions::core::expr_fn::{get_field, named_struct};
use datafusion::logical_expr::{Expr, ExprSchemable, lit};
use datafusion::sql::sqlparser::ast::{self, Ident};
use datafusion::sql::sqlparser::tokenizer::Span;
use iceberg_core::columnar::{Layout, type_to_arrow};
use iceberg_core::spec::{Field, Type};
use iceberg_core::write::match_by_name;
use icesql_common::zones::Zone;
use icesql_functions::kernels::spark_cast;
use icesql_functions::{Dialect, json, time_zone};

use super::target::{TargetRows, scalar};
use crate::error::{error_at, external, locate};
use crate::names;
use crate::planner::StatementContext;
use crate::provider::write::{assign, default_value};
use crate::syntax::ast::Assignment;

/// Whether an expression is the keyword DEFAULT, which the parser takes for a name.
pub(super) fn is_default(expr: &ast::Expr) -> bool {
    matches!(expr, ast::Expr::Identifier(Ident { value, quote_style: None, .. }) if value.eq_ignore_ascii_case("default"))
}

/// The position of the column that `name` means.
pub(super) fn position(fields: &[Field], name: &Ident) -> Result<usize> {
    let found = names::require("column", name, fields.iter().map(Field::name))?;
    Ok(fields.iter().take_while(|field| field.name() != found).count())
}

/// `value` as the type of `field`. In Spark's dialect, text and instants are made as its casts make them.
pub(crate) fn stored(
    context: &StatementContext,
    mut value: Expr,
    schema: &DFSchema,
    field: &Field,
) -> Result<Expr> {
    if json::is_value(&value.get_type(schema)?) {
        value =
            if *field.ty() == Type::String { json::to_json(value) } else { json::to_text(value) };
    }
    if context.dialect() == Dialect::Spark {
        let (zone, from, to) = (
            time_zone(context.state().config_options()),
            value.get_type(schema)?,
            type_to_arrow(field.ty(), Layout::Views),
        );
        let is_sparks = matches!(field.ty(), Type::String | Type::Timestamptz)
            && !from.is_nested()
            && !from.is_binary();
        if is_sparks && spark_cast::differs(&from, &to, Zone::named(&zone)?) {
            value = spark_cast::CAST.call(&zone, vec![value, lit(ScalarValue::try_new_null(&to)?)]);
        }
    }
    assign(value, schema, field)
}

/// In Spark's dialect, INSERT by position pairs the fields of structs by position too.
pub(super) fn by_position(
    context: &StatementContext,
    value: Expr,
    schema: &DFSchema,
    field: &Field,
) -> Result<Expr> {
    if context.dialect() != Dialect::Spark {
        return Ok(value);
    }
    let (from, to) = (value.get_type(schema)?, type_to_arrow(field.ty(), Layout::Plain));
    spark_cast::with_fields_of(&time_zone(context.state().config_options()), value, &from, &to)
}

/// Converts the values that are given, and fills the other columns with their defaults.
pub(super) fn with_defaults(
    context: &StatementContext,
    fields: &[Field],
    given: Vec<Option<Expr>>,
    schema: &DFSchema,
) -> Result<Vec<Expr>> {
    let value = |(field, given): (&Field, Option<Expr>)| match given {
        Some(value) => stored(context, value, schema, field),
        None if field.is_required() && field.write_default().is_none() => Err(error_at(
            Span::empty(),
            format!("column {} is required, and has no default", field.name()),
        )),
        None => default_value(field),
    };
    fields.iter().zip(given).map(value).collect()
}

/// For each field, the column of `source` that has its name. Fails on a column that no field has a use for.
pub(super) fn by_name(fields: &[Field], source: &DFSchema) -> Result<Vec<Option<Expr>>> {
    let names = source.fields().iter().map(|field| field.name().as_str());
    let sources = match_by_name(names, fields, "the table").map_err(external)?;
    Ok(sources
        .into_iter()
        .map(|index| index.map(|index| Expr::from(source.qualified_field(index))))
        .collect())
}

/// The row that `SET *` and `INSERT *` make. The source may have other columns too.
pub(super) fn from_source(
    context: &StatementContext,
    fields: &[Field],
    source: &DFSchema,
    lacking: impl Fn(&Field) -> Result<Expr>,
) -> Result<Vec<Expr>> {
    let names = || source.fields().iter().map(|field| field.name().as_str());
    let value = |field: &Field| {
        let Some(name) = names::find(&Ident::new(field.name()), names())? else {
            return lacking(field);
        };
        stored(
            context,
            Expr::from(source.qualified_field_with_unqualified_name(name)?),
            source,
            field,
        )
    };
    fields.iter().map(value).collect()
}

/// The row that MERGE's `INSERT (columns) VALUES (values)` makes from the columns of `schema`.
pub(super) async fn inserted(
    target: &TargetRows<'_>,
    columns: &[Vec<Ident>],
    values: &[ast::Expr],
    schema: &DFSchema,
) -> Result<Vec<Expr>> {
    let fields = target.fields();
    if columns.is_empty() && values.len() != fields.len() {
        let message = format!(
            "INSERT has {} values, but the table has {} columns",
            values.len(),
            fields.len()
        );
        return Err(error_at(Span::empty(), message));
    }
    let (mut given, mut named) = (vec![None; fields.len()], vec![false; fields.len()]);
    for (index, value) in values.iter().enumerate() {
        let index = match columns.get(index).map(|path| unqualified(target, path)) {
            None => index,
            Some([column]) => position(fields, column)?,
            Some(path) => {
                return Err(error_at(
                    names::span(path),
                    "INSERT takes whole columns of the target",
                ));
            }
        };
        if std::mem::replace(&mut named[index], true) {
            return Err(error_at(
                Span::empty(),
                format!("column {} is given twice", fields[index].name()),
            ));
        }
        expect_parameter(target.context, value, &fields[index]);
        if !is_default(value) {
            given[index] = Some(scalar(target.context, value, schema).await?);
        }
    }
    with_defaults(target.context, fields, given, schema)
}

/// The target's row after `assignments`, which read the columns of `schema`.
pub(super) async fn updated(
    target: &TargetRows<'_>,
    assignments: &[Assignment],
    schema: &DFSchema,
) -> Result<Vec<Expr>> {
    let mut edits = Vec::new();
    for Assignment { path, value } in assignments {
        let mut names = unqualified(target, path).iter();
        let column = names.next().and_then(|name| position(target.fields(), name).ok());
        let child = |parent: &'_ Field, name| {
            parent.ty().children().iter().position(|it| names::matches(name, it.name()))
        };
        let field = column.and_then(|at| {
            names.try_fold(&target.fields()[at], |parent, name| {
                Some(parent.ty().children()[child(parent, name)?])
            })
        });
        field.into_iter().for_each(|field| expect_parameter(target.context, value, field));
        let value = if is_default(value) {
            None
        } else {
            Some(scalar(target.context, value, schema).await?)
        };
        edits.push(Edit { path: unqualified(target, path), value });
    }
    edited(target.context, target.fields(), edits, &|field| target.column(field.name()), schema)
}

/// An assignment to what `path` names. No value means the default.
struct Edit<'a> {
    path: &'a [Ident],
    value: Option<Expr>,
}

/// The new value of each of `fields`, which are a table's columns or a struct's members.
fn edited(
    context: &StatementContext,
    fields: &[Field],
    edits: Vec<Edit<'_>>,
    old: &dyn Fn(&Field) -> Expr,
    schema: &DFSchema,
) -> Result<Vec<Expr>> {
    let mut by_field: Vec<Vec<Edit<'_>>> = fields.iter().map(|_| Vec::new()).collect();
    for edit in edits {
        by_field[position(fields, &edit.path[0])?].push(edit);
    }
    let value = |(field, edits): (&Field, Vec<Edit<'_>>)| {
        let Some(last) = edits.last() else { return Ok(old(field)) };
        let span = names::span(last.path);
        let value = match (edits.iter().any(|edit| edit.path.len() == 1), field.ty()) {
            (true, _) if edits.len() > 1 => {
                return Err(error_at(span, format!("{} is set twice", field.name())));
            }
            (true, _) => last.value.clone().map_or_else(|| default_value(field), Ok)?,
            (false, Type::Struct(members)) => {
                let inner =
                    edits.into_iter().map(|edit| Edit { path: &edit.path[1..], ..edit }).collect();
                let values = edited(
                    context,
                    members,
                    inner,
                    &|member| get_field(old(field), member.name()),
                    schema,
                )?;
                named_struct(
                    members
                        .iter()
                        .zip(values)
                        .flat_map(|(member, value)| [lit(member.name()), value])
                        .collect(),
                )
            }
            (false, ty) => {
                return Err(error_at(
                    span,
                    format!("{} is {ty}, which has no fields to set", field.name()),
                ));
            }
        };
        stored(context, value, schema, field).map_err(|error| locate(error, span))
    };
    fields.iter().zip(by_field).map(value).collect()
}

/// A path to a column, without the table's name or alias before it.
fn unqualified<'a>(target: &TargetRows<'_>, path: &'a [Ident]) -> &'a [Ident] {
    let qualifier = target.qualifier.to_vec();
    let names_target = |length: &usize| {
        let written = path[..*length].iter().zip(&qualifier[qualifier.len() - length..]);
        written.into_iter().all(|(ident, name)| names::matches(ident, name))
            && target.fields().iter().any(|field| names::matches(&path[*length], field.name()))
    };
    &path[(1..path.len().min(qualifier.len() + 1)).rev().find(names_target).unwrap_or(0)..]
}

/// Notes the type of `value`, if it is a parameter that is stored in `field`.
pub(super) fn expect_parameter(context: &StatementContext, value: &ast::Expr, field: &Field) {
    context.parameters().expect(value, Some(type_to_arrow(field.ty(), Layout::Plain)));
}
