//! `unnest`: a row for each element of a list, or a column for each field of a struct.

use std::sync::Arc;

use datafusion::arrow::datatypes::DataType;
use datafusion::common::{DFSchema, NullHandling, UnnestOptions, plan_err};
use datafusion::error::Result;
use datafusion::functions::core::expr_fn::get_field;
use datafusion::logical_expr::{Expr, ExprSchemable, LogicalPlan, Unnest};
use itertools::Itertools;

use super::columns::{find, project, replace};
use super::outputs::Output;
use super::volatile::untagged;
use super::{Binder, contains};

/// The outputs that one item of a select list gives: several if it unnests a struct.
pub(super) fn struct_fields(output: Output, schema: &DFSchema) -> Result<Vec<Output>> {
    let Expr::Unnest(call) = &output.expr else { return Ok(vec![output]) };
    let DataType::Struct(fields) = call.expr.get_type(schema)? else { return Ok(vec![output]) };
    let field = |name: &String| Output {
        table: None,
        name: name.clone(),
        expr: get_field(call.expr.as_ref().clone(), name.as_str()),
    };
    Ok(fields.iter().map(|own| field(own.name())).collect())
}

impl Binder<'_> {
    /// Has the plan unnest the lists in `exprs`. Those of one level go side by side, the shorter padded with NULL.
    pub(super) fn unnest(
        &mut self,
        mut plan: LogicalPlan,
        mut exprs: Vec<&mut Expr>,
    ) -> Result<LogicalPlan> {
        let is_innermost = |part: &Expr| match part {
            Expr::Unnest(call) => !contains(&call.expr, |part| matches!(part, Expr::Unnest(_))),
            _ => false,
        };
        loop {
            let calls = find(exprs.iter_mut().map(|expr| &mut **expr), is_innermost)?;
            let calls = calls.into_iter().unique().collect_vec();
            let mut all = plan.schema().iter().map(Expr::from).collect_vec();
            let (mut columns, mut keeps_empty) = (Vec::new(), Vec::new());
            for call in &calls {
                let Expr::Unnest(call) = call else { continue };
                if matches!(call.expr.get_type(plan.schema())?, DataType::Struct(_)) {
                    return plan_err!("unnest of a struct must be a whole item of the select list");
                }
                let (list, column) = self.names.alias(untagged(call.expr.as_ref().clone()));
                all.push(list);
                columns.push(column);
                keeps_empty.push(call.outer);
            }
            let nulls = match keeps_empty.iter().all_equal_value() {
                Ok(true) => NullHandling::PreserveAndExpandEmpty,
                Ok(false) => NullHandling::Drop,
                Err(None) => return Ok(plan),
                Err(Some(_)) => return plan_err!("one SELECT cannot mix unnest and unnest_outer"),
            };
            let lists = columns.iter().filter_map(Expr::try_as_col).cloned().collect();
            let options = UnnestOptions::new().with_null_handling(nulls);
            plan = LogicalPlan::Unnest(Unnest::try_new(
                Arc::new(project(plan, all)?),
                lists,
                options,
            )?);
            replace(exprs.iter_mut().map(|expr| &mut **expr), &calls, &columns)?;
        }
    }
}
