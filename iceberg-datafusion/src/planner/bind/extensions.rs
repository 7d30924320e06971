//! The relation planners of an application, which may add to what a FROM clause can hold.

use std::sync::Arc;

use datafusion::common::{DFSchema, TableReference};
use datafusion::error::Result;
use datafusion::logical_expr::planner::{
    ContextProvider, RelationPlannerContext, RelationPlanning,
};
use datafusion::logical_expr::{Expr, LogicalPlan};
use datafusion::sql::planner::object_name_to_table_reference;
use datafusion::sql::sqlparser::ast::{self, Ident, ObjectName, TableFactor};
use icesql_workarounds::ignored_clauses;

use super::columns::Bound;
use super::scope::Scope;
use super::{Binder, from, volatile};

impl Binder<'_> {
    /// The item as one of the planners made it, or else the item.
    pub(super) fn extension(
        &mut self,
        mut factor: TableFactor,
        beside: &[&Bound],
    ) -> Result<Result<Bound, TableFactor>> {
        let is_plain = matches!(
            factor,
            TableFactor::Table { args: None, .. }
                | TableFactor::Derived { .. }
                | TableFactor::NestedJoin { .. }
        );
        if is_plain && ignored_clauses::check(&factor).is_ok() {
            return Ok(Err(factor));
        }
        // The binder has a meaning for some of the clauses that a stock session refuses.
        let planners = self.planner.state().relation_planners().iter();
        for planner in planners.filter(|planner| !Arc::ptr_eq(planner, &ignored_clauses::PLANNER)) {
            let planned =
                match planner.plan_relation(factor, &mut Context { binder: self, beside })? {
                    RelationPlanning::Planned(planned) => planned,
                    RelationPlanning::Original(original) => {
                        factor = *original;
                        continue;
                    }
                };
            let rows = self.with_unique_names(Bound::of(planned.plan))?;
            return Ok(Ok(match planned.alias {
                Some(alias) => from::aliased(rows, &alias)?,
                None => rows,
            }));
        }
        Ok(Err(factor))
    }
}

struct Context<'c, 'a> {
    binder: &'c mut Binder<'a>,
    beside: &'c [&'c Bound],
}

impl RelationPlannerContext for Context<'_, '_> {
    fn context_provider(&self) -> &dyn ContextProvider {
        self.binder.planner
    }

    fn plan(&mut self, relation: TableFactor) -> Result<LogicalPlan> {
        self.binder.factor(relation, self.beside)?.with_written_names()
    }

    fn sql_to_expr(&mut self, expr: ast::Expr, schema: &DFSchema) -> Result<Expr> {
        self.binder.expr(expr, &Scope::of_schema(Arc::new(schema.clone()))).map(volatile::untagged)
    }

    fn sql_expr_to_logical_expr(&mut self, expr: ast::Expr, schema: &DFSchema) -> Result<Expr> {
        self.sql_to_expr(expr, schema)
    }

    fn normalize_ident(&self, ident: Ident) -> String {
        self.binder.planner.normalize(ident)
    }

    fn object_name_to_table_reference(&self, name: ObjectName) -> Result<TableReference> {
        let options = self.binder.planner.options();
        object_name_to_table_reference(name, options.sql_parser.enable_ident_normalization)
    }
}
