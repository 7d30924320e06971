//! A plan's columns: their unique names, and the names that a query knows them by.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode, TreeNodeRecursion};
use datafusion::common::{Column, DFSchema, TableReference};
use datafusion::error::Result;
use datafusion::logical_expr::{Aggregate, Expr, LogicalPlan, Projection, ident};
use itertools::Itertools;

use super::Binder;

/// Gives out names that no other column of a statement has.
pub(super) struct UniqueNames(HashMap<String, usize>);

impl Default for UniqueNames {
    fn default() -> Self {
        Self(HashMap::from([(Aggregate::INTERNAL_GROUPING_ID.to_owned(), 1)]))
    }
}

impl UniqueNames {
    /// `wanted` the first time, and then `wanted#2` and so on.
    pub(super) fn unique(&mut self, wanted: &str) -> String {
        let uses = self.0.entry(wanted.to_owned()).or_default();
        *uses += 1;
        match *uses {
            1 => wanted.to_owned(),
            number => self.unique(&format!("{wanted}#{number}")),
        }
    }

    /// The expression under a new name, and the column that it then is.
    pub(super) fn alias(&mut self, expr: Expr) -> (Expr, Expr) {
        let name = self.unique(match &expr {
            Expr::Column(column) => &column.name,
            Expr::AggregateFunction(call) => call.func.name(),
            Expr::WindowFunction(call) => call.fun.name(),
            Expr::ScalarFunction(call) => call.name(),
            _ => "value",
        });
        (expr.alias(&name), ident(name))
    }
}

/// How a query can refer to a column.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Visibility {
    Shown,
    /// One side's copy of a key that USING has merged. It needs its table's name.
    Merged,
    /// A metadata column, which `*` leaves out.
    Hidden,
}

/// A column as the query names it.
#[derive(Clone)]
pub(super) struct Binding {
    pub(super) table: Option<TableReference>,
    pub(super) name: String,
    pub(super) visibility: Visibility,
    /// The same column in the plan.
    pub(super) column: Column,
}

impl Binding {
    pub(super) fn new(table: Option<TableReference>, name: String, column: Column) -> Self {
        Self { table, name, visibility: Visibility::Shown, column }
    }

    /// The columns of `schema`, under the names that they have there.
    pub(super) fn all_of(schema: &DFSchema) -> Vec<Self> {
        let binding = |own: Column| Self::new(own.relation.clone(), own.name.clone(), own);
        schema.columns().into_iter().map(binding).collect()
    }

    pub(super) fn expr(&self) -> Expr {
        Expr::Column(self.column.clone())
    }

    pub(super) fn is_shown(&self) -> bool {
        self.visibility == Visibility::Shown
    }
}

/// A query or a FROM item. The plan of a query has exactly these columns, and that of an item may have more.
#[derive(Clone)]
pub(super) struct Bound {
    pub(super) plan: LogicalPlan,
    pub(super) columns: Vec<Binding>,
}

impl Bound {
    pub(super) fn of(plan: LogicalPlan) -> Self {
        Self { columns: Binding::all_of(plan.schema()), plan }
    }

    /// The same names for the columns of another plan, by position.
    pub(super) fn over(mut columns: Vec<Binding>, plan: LogicalPlan) -> Self {
        for (binding, column) in columns.iter_mut().zip(plan.schema().columns()) {
            binding.column = column;
        }
        Self { plan, columns }
    }

    pub(super) fn qualified(mut self, table: Option<&TableReference>) -> Self {
        self.columns.iter_mut().for_each(|column| column.table = table.cloned());
        self
    }

    /// The plan, with the names that the query gave its columns. A schema can repeat a name only under
    /// different tables, so one is made up where that is needed.
    pub(super) fn with_written_names(self) -> Result<LogicalPlan> {
        let shown = || self.columns.iter().filter(|column| column.is_shown());
        let uses = shown().counts_by(|column| column.name.as_str());
        let mut taken = HashSet::new();
        let exprs = shown().enumerate().map(|(position, binding)| {
            let is_distinct = uses[binding.name.as_str()] == 1
                || binding.table.is_some() && taken.insert((&binding.table, &binding.name));
            let table = match is_distinct {
                true => binding.table.clone(),
                false => Some(TableReference::bare(format!("#{}", position + 1))),
            };
            match binding.column.relation == table && binding.column.name == binding.name {
                true => binding.expr(),
                false => binding.expr().alias_qualified(table, &binding.name),
            }
        });
        project(self.plan, exprs.collect())
    }
}

impl Binder<'_> {
    /// Gives new names to those columns of a table, view or WITH query whose own are taken.
    pub(super) fn with_unique_names(&mut self, source: Bound) -> Result<Bound> {
        let exprs = source.columns.iter().map(|binding| match self.names.unique(&binding.name) {
            name if name == binding.column.name => binding.expr(),
            name => binding.expr().alias(name),
        });
        let plan = project(source.plan, exprs.collect())?;
        Ok(Bound::over(source.columns, plan))
    }

    /// Has the plan compute each expression that is not a column yet, and replaces it by that column.
    pub(super) fn compute<'e>(
        &mut self,
        plan: LogicalPlan,
        exprs: impl IntoIterator<Item = &'e mut Expr>,
    ) -> Result<LogicalPlan> {
        let mut all = plan.schema().iter().map(Expr::from).collect_vec();
        let mut computed = HashMap::new();
        for expr in exprs.into_iter().filter(|expr| !matches!(expr, Expr::Column(_))) {
            let column = computed.entry(std::mem::take(expr)).or_insert_with_key(|value| {
                let (alias, column) = self.names.alias(super::volatile::untagged(value.clone()));
                all.push(alias);
                column
            });
            expr.clone_from(column);
        }
        project(plan, all)
    }
}

/// A projection, unless it would change nothing.
pub(super) fn project(plan: LogicalPlan, exprs: Vec<Expr>) -> Result<LogicalPlan> {
    if plan.schema().iter().map(Expr::from).eq(exprs.iter().cloned()) {
        return Ok(plan);
    }
    Projection::try_new(exprs, Arc::new(plan)).map(LogicalPlan::Projection)
}

/// Replaces each part that is one of `parts` by the column at its position.
pub(super) fn replace<'e>(
    exprs: impl IntoIterator<Item = &'e mut Expr>,
    parts: &[Expr],
    columns: &[Expr],
) -> Result<()> {
    for expr in exprs.into_iter().filter(|_| !parts.is_empty()) {
        let replaced = std::mem::take(expr).transform_down(|part| {
            Ok(match parts.iter().position(|known| *known == part) {
                Some(at) => Transformed::new(columns[at].clone(), true, TreeNodeRecursion::Jump),
                None => Transformed::no(part),
            })
        });
        *expr = replaced.data()?;
    }
    Ok(())
}

/// The parts of the expressions that pass `test`, but not those inside another.
pub(super) fn find<'e>(
    exprs: impl IntoIterator<Item = &'e mut Expr>,
    test: impl Fn(&Expr) -> bool,
) -> Result<Vec<Expr>> {
    let mut found = Vec::new();
    for expr in exprs {
        expr.apply(|part| {
            if !test(part) {
                return Ok(TreeNodeRecursion::Continue);
            }
            found.push(part.clone());
            Ok(TreeNodeRecursion::Jump)
        })?;
    }
    Ok(found)
}
