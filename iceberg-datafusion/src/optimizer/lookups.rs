//! Correlated scalar subqueries without an aggregate, as in `SET price = (SELECT price FROM list WHERE id = t.id)`.

use std::sync::Arc;

use datafusion::arrow::array::AsArray;
use datafusion::arrow::datatypes::{DataType, Int64Type};
use datafusion::common::exec_err;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::config::ConfigOptions;
use datafusion::error::Result;
use datafusion::functions_aggregate::count::count_all;
use datafusion::functions_aggregate::expr_fn::first_value;
use datafusion::logical_expr::{
    ColumnarValue, Expr, LogicalPlan, LogicalPlanBuilder, ScalarFunctionArgs, ScalarUDF,
    ScalarUDFImpl, Signature, Subquery, Volatility,
};
use datafusion::optimizer::AnalyzerRule;

use super::logical::{map_named, mentions};

/// DataFusion joins such a subquery only if it aggregates. This makes two that do: for a value, and for the number
/// of rows, which must not be above one.
#[derive(Debug)]
pub(super) struct Lookups;

impl AnalyzerRule for Lookups {
    fn name(&self) -> &str {
        "lookups"
    }

    fn analyze(&self, plan: LogicalPlan, _: &ConfigOptions) -> Result<LogicalPlan> {
        let rewritten = plan.transform_up_with_subqueries(|plan| {
            let is_one =
                |part: &Expr| matches!(part, Expr::ScalarSubquery(subquery) if is_lookup(subquery));
            if !matches!(plan, LogicalPlan::Projection(_) | LogicalPlan::Filter(_))
                || !mentions(&plan, is_one)?
            {
                return Ok(Transformed::no(plan));
            }
            map_named(plan, |expr| expr.transform_up(aggregated))?
                .map_data(LogicalPlan::recompute_schema)
        });
        rewritten.data()
    }
}

fn is_lookup(subquery: &Subquery) -> bool {
    let mut plan = subquery.subquery.as_ref();
    while let (
        LogicalPlan::Projection(_) | LogicalPlan::SubqueryAlias(_) | LogicalPlan::Filter(_),
        [input],
    ) = (plan, plan.inputs().as_slice())
    {
        plan = input;
    }
    !subquery.outer_ref_columns.is_empty()
        && subquery.subquery.schema().fields().len() == 1
        && subquery.subquery.max_rows().is_none_or(|rows| rows > 1)
        && !matches!(plan, LogicalPlan::Aggregate(_))
}

fn aggregated(expr: Expr) -> Result<Transformed<Expr>> {
    let subquery = match expr {
        Expr::ScalarSubquery(subquery) if is_lookup(&subquery) => subquery,
        other => return Ok(Transformed::no(other)),
    };
    let over_rows = |aggregate: Expr| -> Result<Expr> {
        let plan = LogicalPlanBuilder::from(Arc::clone(&subquery.subquery))
            .aggregate(Vec::<Expr>::new(), [aggregate])?;
        Ok(Expr::ScalarSubquery(subquery.with_plan(Arc::new(plan.build()?))))
    };
    let value = Expr::from(subquery.subquery.schema().qualified_field(0));
    let arguments =
        vec![over_rows(first_value(value, Vec::new()))?, over_rows(count_all().unalias())?];
    Ok(Transformed::yes(only_value().call(arguments)))
}

pub(crate) fn only_value() -> ScalarUDF {
    OnlyValue(Signature::any(2, Volatility::Immutable)).into()
}

/// Its first argument, provided that its second, a count of rows, is at most one.
#[derive(Debug, PartialEq, Eq, Hash)]
struct OnlyValue(Signature);

impl ScalarUDFImpl for OnlyValue {
    fn name(&self) -> &str {
        "only_value"
    }

    fn signature(&self) -> &Signature {
        &self.0
    }

    fn return_type(&self, arguments: &[DataType]) -> Result<DataType> {
        Ok(arguments[0].clone())
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let counts = call.args[1].to_array(call.number_rows)?;
        if counts.as_primitive::<Int64Type>().iter().flatten().any(|rows| rows > 1) {
            return exec_err!("a subquery that stands for one value returned more than one row");
        }
        Ok(call.args[0].clone())
    }
}
