//! What the expressions of one SELECT can see, and finding a column there by name.

use std::cell::{OnceCell, RefCell};
use std::collections::HashMap;
use std::rc::Rc;
use std::sync::Arc;

use datafusion::arrow::datatypes::{Field, FieldRef};
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::common::{DFSchema, DFSchemaRef, TableReference};
use datafusion::error::{DataFusionError, Result};
use datafusion::logical_expr::{Expr, ExprSchemable, LogicalPlan, Subquery};
use datafusion::sql::sqlparser::ast::{Ident, Query, WindowSpec};
use icesql_functions::Dialect;
use icesql_rules::type_resolution;
use itertools::Itertools;

use super::columns::{Binding, Bound, Visibility};
use super::outputs::Output;
use super::{Binder, contains, exprs, subqueries, volatile};
use crate::error::{error_at, hinted};
use crate::names;

/// A table's name has at most this many parts where it qualifies a column.
const MAX_QUALIFIER_PARTS: usize = 3;

#[derive(Clone)]
pub(super) struct Scope {
    pub(super) columns: Rc<[Binding]>,
    pub(super) schema: DFSchemaRef,
    /// The plans that give the rows, and their schema once types are resolved.
    pub(super) inputs: Rc<(Vec<LogicalPlan>, OnceCell<DFSchema>)>,
    /// The items of the select list so far that have an alias, for later ones and for WHERE.
    pub(super) aliases: Rc<RefCell<Vec<Output>>>,
    /// The select list, for the clauses that come after it.
    pub(super) outputs: Rc<[Output]>,
    /// Whether an output wins over a column of its name, outside aggregates.
    pub(super) prefers_outputs: bool,
    /// Those of the WINDOW clause, by name.
    pub(super) windows: Rc<[(String, WindowSpec)]>,
    /// Those bound so far. One that is written again must be equal, to be found among the keys of GROUP BY.
    pub(super) subqueries: Rc<RefCell<HashMap<Query, Subquery>>>,
}

impl Scope {
    fn new(columns: Rc<[Binding]>, schema: DFSchemaRef) -> Self {
        Self {
            columns,
            schema,
            inputs: Rc::default(),
            aliases: Rc::default(),
            outputs: Rc::default(),
            prefers_outputs: false,
            windows: Rc::default(),
            subqueries: Rc::default(),
        }
    }

    pub(super) fn empty() -> Self {
        Self::of_schema(Arc::new(DFSchema::empty()))
    }

    pub(super) fn of(input: &Bound) -> Self {
        let inputs = Rc::new((vec![input.plan.clone()], OnceCell::new()));
        Self {
            inputs,
            ..Self::new(input.columns.as_slice().into(), Arc::clone(input.plan.schema()))
        }
    }

    pub(super) fn of_all(inputs: &[&Bound]) -> Result<Self> {
        let mut schemas = inputs.iter().map(|input| input.plan.schema());
        let schema = schemas.try_fold(DFSchema::empty(), |all, next| all.join(next))?;
        let columns = inputs.iter().flat_map(|input| &input.columns).cloned().collect();
        let inputs =
            Rc::new((inputs.iter().map(|input| input.plan.clone()).collect(), OnceCell::new()));
        Ok(Self { inputs, ..Self::new(columns, Arc::new(schema)) })
    }

    pub(super) fn of_schema(schema: DFSchemaRef) -> Self {
        Self::new(Binding::all_of(&schema).into(), schema)
    }

    /// What an expression over these columns gives once types are resolved.
    pub(super) fn final_field(&self, expr: &Expr, zone: &str) -> Result<FieldRef> {
        let (plans, resolved) = self.inputs.as_ref();
        let schema = match resolved.get() {
            _ if plans.is_empty() => self.schema.as_ref(),
            Some(schema) => schema,
            None => {
                let add = |all: DFSchema, plan: &LogicalPlan| {
                    all.join(type_resolution::resolve_query(zone, plan.clone())?.schema())
                };
                let schema = plans.iter().try_fold(DFSchema::empty(), add)?;
                resolved.get_or_init(|| schema)
            }
        };
        Ok(type_resolution::resolve_expr(zone, volatile::untagged(expr.clone()), schema)?
            .to_field(schema)?
            .1)
    }

    /// The earlier item of the select list that has this alias.
    fn alias(&self, name: &Ident) -> Result<Option<Output>> {
        let aliases = self.aliases.borrow();
        let found = aliases.iter().filter(|it| names::matches(name, &it.name)).at_most_one();
        let found = found.map_err(|_| {
            error_at(name.span, format!("several columns of the select list are called {name}"))
        })?;
        let varies = |part: &Expr| {
            subqueries::subquery_of(part).is_some_and(|it| {
                !matches!(subqueries::has(&it.subquery, Expr::is_volatile_node), Ok(false))
            })
        };
        if found.is_some_and(|it| contains(&it.expr, varies)) {
            return Err(error_at(
                name.span,
                format!(
                    "{name} could have another value each time that it is computed; select it in a subquery"
                ),
            ));
        }
        Ok(found.cloned())
    }

    /// The columns of the tables that `qualifier` can mean. An empty one means all.
    pub(super) fn columns_of(&self, qualifier: &[Ident]) -> Vec<&Binding> {
        if qualifier.is_empty() {
            let is_visible = |column: &&Binding| column.visibility != Visibility::Merged;
            return self.columns.iter().filter(is_visible).collect();
        }
        let named = |same: fn(&Ident, &str) -> bool| {
            let answers = |table: &TableReference| {
                let own = [Some(table.table()), table.schema(), table.catalog()];
                qualifier.len() <= own.len()
                    && (qualifier.iter().rev().zip(own))
                        .all(|(written, own)| own.is_some_and(|own| same(written, own)))
            };
            let columns = self.columns.iter();
            columns.filter(|column| column.table.as_ref().is_some_and(answers)).collect_vec()
        };
        let exact = named(|written, own| written.value == own);
        if exact.is_empty() { named(names::matches) } else { exact }
    }

    /// The output of this name. Several are ambiguous unless they are the same.
    pub(super) fn output(&self, name: &Ident) -> Result<Option<&Output>> {
        // The key of USING wins over the copies that each side has.
        let is_key =
            |it: &Binding| it.visibility == Visibility::Merged && names::matches(name, &it.name);
        let is_merged = |it: &&Output| it.table.is_none() && names::matches(name, &it.name);
        if self.columns.iter().any(is_key)
            && let Ok(merged) = self.outputs.iter().filter(is_merged).exactly_one()
        {
            return Ok(Some(merged));
        }
        let spelling = names::find(name, self.outputs.iter().map(|output| output.name.as_str()))?;
        let named = self.outputs.iter().filter(|output| Some(output.name.as_str()) == spelling);
        let mut named = named.collect_vec();
        // A subquery only borrows the name of its column, so that yields to any other.
        let is_own = |output: &&Output| !matches!(output.expr, Expr::ScalarSubquery(_));
        if named.iter().any(is_own) {
            named.retain(is_own);
        }
        let mut distinct = named.into_iter().dedup_by(|first, second| first.expr == second.expr);
        match (distinct.next(), distinct.next()) {
            (_, Some(_)) => {
                let message = format!("several columns of the select list are called {name}");
                Err(hinted(name.span, message, Some("give one of them an alias".to_owned())))
            }
            (only, None) => Ok(only),
        }
    }

    fn find(
        &self,
        qualifier: &[Ident],
        name: &Ident,
        prefers_outputs: bool,
    ) -> Result<Option<Output>> {
        let output = || -> Result<_> {
            match qualifier {
                [] => Ok(self.output(name)?.cloned()),
                _ => Ok(None),
            }
        };
        if prefers_outputs && let Some(output) = output()? {
            return Ok(Some(output));
        }
        let (hidden, stored): (Vec<_>, Vec<_>) = (self.columns_of(qualifier).into_iter())
            .partition(|column| column.visibility == Visibility::Hidden);
        match column_among(name, &stored) {
            Ok(Some(column)) => Ok(Some(column.into())),
            Ok(None) => match output()? {
                None => Ok(column_among(name, &hidden)?.map(Output::from)),
                output => Ok(output),
            },
            Err(ambiguous) => output()?.map(Some).ok_or(ambiguous),
        }
    }

    /// An expression over this scope's columns, as a subquery refers to it.
    pub(super) fn seen_from_subquery(&self, expr: Expr, name: &Ident) -> Result<Expr> {
        let is_tied_here = |part: &Expr| {
            matches!(part, Expr::WindowFunction(_) | Expr::Unnest(_))
                || matches!(part, Expr::AggregateFunction(_)) && !part.any_column_refs()
                || part.is_volatile_node()
                || subqueries::subquery_of(part).is_some()
        };
        if contains(&expr, is_tied_here) {
            let message = format!("a subquery cannot refer to {name} in the select list around it");
            return Err(error_at(name.span, message));
        }
        let outer = expr.transform_up(|part| {
            let Expr::Column(column) = part else { return Ok(Transformed::no(part)) };
            // An outer join or a grouping set may yet make it NULL.
            let (_, field) = self.schema.qualified_field_from_column(&column)?;
            let field = Arc::new(Field::clone(field).with_nullable(true));
            Ok(Transformed::yes(Expr::OuterReferenceColumn(field, column)))
        });
        outer.data()
    }
}

/// The one of `columns` that `name` means.
pub(super) fn column_among<'c>(
    name: &Ident,
    columns: &[&'c Binding],
) -> Result<Option<&'c Binding>> {
    let spelling = names::find(name, columns.iter().map(|column| column.name.as_str()))?;
    let named = columns.iter().filter(|column| Some(column.name.as_str()) == spelling);
    named.copied().at_most_one().map_err(|several| {
        let tables = several.filter_map(|column| column.table.as_ref()).unique().collect_vec();
        let choices = tables.iter().map(|table| format!("{}.{name}", names::quote(table.table())));
        let hint = match tables.len() {
            0 | 1 => "give one of them an alias".to_owned(),
            _ => format!("write {}", choices.format(" or ")),
        };
        hinted(name.span, format!("the column {name} is ambiguous"), Some(hint))
    })
}

/// What the first parts of a dotted name stand for. The others are fields of it.
pub(super) struct Resolved {
    pub(super) value: Output,
    pub(super) field: FieldRef,
    pub(super) parts: usize,
}

impl Binder<'_> {
    /// Resolves `[table.]column[.field..]` in `scope`, or else in the queries around it, or else as an earlier alias.
    pub(super) fn resolve(
        &self,
        parts: &[Ident],
        scope: &Scope,
        prefers_outputs: bool,
        needs_final_type: bool,
    ) -> Result<Resolved> {
        let mut without_fields = None;
        let mut places = self
            .scopes(scope)
            .enumerate()
            .map(|(depth, scope)| (depth, scope, false))
            .collect_vec();
        // Only in Spark does an alias hide a column of a query further out.
        places.insert(
            if self.planner.dialect() == Dialect::Spark { 1 } else { places.len() },
            (0, scope, true),
        );
        for (depth, scope, is_alias) in places {
            for length in
                (0..parts.len().min(if is_alias { 1 } else { MAX_QUALIFIER_PARTS + 1 })).rev()
            {
                let (qualifier, name) = (&parts[..length], &parts[length]);
                let found = if is_alias {
                    scope.alias(name)?
                } else {
                    scope.find(qualifier, name, prefers_outputs && depth == 0)?
                };
                let Some(mut value) = found else { continue };
                let field = match needs_final_type {
                    true => scope.final_field(&value.expr, &self.planner.time_zone())?,
                    false => value.expr.to_field(scope.schema.as_ref())?.1,
                };
                if let Expr::Column(column) = &mut value.expr {
                    let span = datafusion::common::Span::try_from_sqlparser_span(name.span);
                    span.into_iter().for_each(|span| column.spans_mut().add_span(span));
                }
                value.expr = exprs::as_final(value.expr, &field, &scope.schema);
                if depth > 0 {
                    value.expr = scope.seen_from_subquery(value.expr, name)?;
                }
                let resolved = Resolved { value, field, parts: length + 1 };
                if resolved.parts == parts.len() || resolved.field.data_type().is_nested() {
                    return Ok(resolved);
                }
                // In `region.id`, a column `region` that has no fields yields to a table further out.
                without_fields.get_or_insert(resolved);
            }
        }
        without_fields.ok_or_else(|| self.unknown(parts, scope))
    }

    fn scopes<'s>(&'s self, own: &'s Scope) -> impl Iterator<Item = &'s Scope> {
        [own].into_iter().chain(self.outer.iter().rev())
    }

    fn unknown(&self, parts: &[Ident], scope: &Scope) -> DataFusionError {
        for length in (0..parts.len()).rev() {
            let columns = self.scopes(scope).flat_map(|scope| scope.columns_of(&parts[..length]));
            let stored = columns.filter(|column| column.visibility != Visibility::Hidden);
            let mut known = stored.map(|column| column.name.as_str()).collect_vec();
            if parts.len() == 1 {
                known.extend(scope.outputs.iter().map(|output| output.name.as_str()));
            }
            if parts.len() == 1 || length > 0 && !known.is_empty() {
                return names::unknown("column", &parts[length], known);
            }
        }
        self.unknown_table("table, alias or column", &parts[..parts.len() - 1], scope)
    }

    pub(super) fn unknown_table(
        &self,
        kind: &str,
        name: &[Ident],
        scope: &Scope,
    ) -> DataFusionError {
        let columns = self.scopes(scope).flat_map(|scope| scope.columns.iter());
        let tables = columns.filter_map(|column| Some(column.table.as_ref()?.table()));
        let hint = name.last().and_then(|last| names::suggest(&last.value, tables));
        hinted(names::span(name), format!("unknown {kind} {}", names::dotted(name)), hint)
    }
}
