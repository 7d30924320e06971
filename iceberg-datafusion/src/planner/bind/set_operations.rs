//! UNION, INTERSECT and EXCEPT.

use datafusion::arrow::datatypes::FieldRef;
use datafusion::common::{DFSchema, ScalarValue, TableReference, plan_err};
use datafusion::error::Result;
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder, cast, lit};
use datafusion::sql::sqlparser::ast::{Ident, SetOperator, SetQuantifier};
use iceberg_core::columnar::type_from_arrow;
use iceberg_core::spec::{FormatVersion, Type};
use icesql_functions::Dialect;
use itertools::Itertools;

use super::columns::{Binding, Bound, project};
use super::{Binder, refuse};
use crate::names;

impl Binder<'_> {
    pub(super) fn set_operation(
        &mut self,
        mut left: Bound,
        operator: SetOperator,
        quantifier: SetQuantifier,
        mut right: Bound,
    ) -> Result<Bound> {
        use SetQuantifier::{All, AllByName, ByName, DistinctByName};
        if matches!(quantifier, ByName | AllByName | DistinctByName) {
            refuse(operator != SetOperator::Union, "BY NAME after INTERSECT or EXCEPT")?;
            (left, right) = self.aligned_by_name(left, right)?;
        }
        check_widths(&left, operator, &right)?;
        check_spatial_types(left.plan.schema(), operator, right.plan.schema())?;
        if self.planner.dialect() == Dialect::Spark {
            (left, right) = self.unify_sides(left, right)?;
        }
        left.plan = with_nulls_typed(left.plan, right.plan.schema())?;
        let keeps_copies = matches!(quantifier, All | AllByName);
        let plan = match operator {
            SetOperator::Union => {
                let all = LogicalPlanBuilder::from(left.plan).union(right.plan)?;
                if keeps_copies { all } else { all.distinct()? }.build()
            }
            SetOperator::Intersect => {
                LogicalPlanBuilder::intersect(left.plan, right.plan, keeps_copies)
            }
            SetOperator::Except | SetOperator::Minus => {
                LogicalPlanBuilder::except(left.plan, right.plan, keeps_copies)
            }
        };
        Ok(Bound::over(left.columns, plan?).qualified(None))
    }

    /// Gives both sides the columns of the left and then the others of the right, NULL where one lacks them.
    fn aligned_by_name(&mut self, left: Bound, right: Bound) -> Result<(Bound, Bound)> {
        for side in [&left, &right] {
            if let Some(name) = side.columns.iter().map(|column| &column.name).duplicates().next() {
                return plan_err!("UNION BY NAME cannot tell apart the columns called {name}");
            }
        }
        let mut columns = left.columns.clone();
        let mut pairs = left.columns.iter().map(|column| [Some(column), None]).collect_vec();
        let is_exact = |name: &str| right.columns.iter().any(|column| column.name == name);
        for column in &right.columns {
            let known = left.columns.iter().map(|known| known.name.as_str());
            let free = known.filter(|name| *name == column.name || !is_exact(name));
            let name = names::find(&Ident::new(&column.name), free)?;
            let at = left.columns.iter().position(|known| Some(known.name.as_str()) == name);
            match at.filter(|&at| pairs[at][1].is_none()) {
                Some(at) => pairs[at][1] = Some(column),
                None => {
                    pairs.push([None, Some(column)]);
                    columns.push(column.clone());
                }
            }
        }
        let mut side = |index: usize, rows: &Bound| -> Result<Bound> {
            let value = |pair: &[Option<&Binding>; 2]| match pair[index] {
                Some(column) => column.expr(),
                None => self.names.alias(lit(ScalarValue::Null)).0,
            };
            let plan = project(rows.plan.clone(), pairs.iter().map(value).collect())?;
            Ok(Bound::over(columns.clone(), plan))
        };
        Ok((side(0, &left)?, side(1, &right)?))
    }
}

pub(super) fn check_widths(left: &Bound, operator: SetOperator, right: &Bound) -> Result<()> {
    let (left, right) = (left.columns.len(), right.columns.len());
    if left != right {
        return plan_err!(
            "the queries of {operator} have different numbers of columns: {left} and {right}"
        );
    }
    Ok(())
}

/// All are binary to DataFusion, which would label every row with one side's reference system.
fn check_spatial_types(left: &DFSchema, operator: SetOperator, right: &DFSchema) -> Result<()> {
    let spatial = |field: &FieldRef| {
        type_from_arrow(field, FormatVersion::V3)
            .ok()
            .filter(|ty| matches!(ty, Type::Geospatial(_)))
    };
    let mut pairs = left.fields().iter().zip(right.fields());
    match pairs
        .find_map(|(left, right)| spatial(left).zip(spatial(right)).filter(|it| it.0 != it.1))
    {
        Some((left, right)) => plan_err!("{operator} cannot combine {left} with {right}"),
        None => Ok(()),
    }
}

/// The result has the types of the left side until it is resolved, so an untyped NULL there takes the right's.
fn with_nulls_typed(left: LogicalPlan, right: &DFSchema) -> Result<LogicalPlan> {
    let column = |((table, own), other): ((Option<&TableReference>, &FieldRef), &FieldRef)| {
        let column = Expr::from((table, own));
        match own.data_type().is_null() && !other.data_type().is_null() {
            true => {
                cast(column, other.data_type().clone()).alias_qualified(table.cloned(), own.name())
            }
            false => column,
        }
    };
    let columns = left.schema().iter().zip(right.fields()).map(column).collect();
    project(left, columns)
}
