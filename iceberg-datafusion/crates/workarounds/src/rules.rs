//! Finding and changing a session's rules by name.
//!
//! A name that is missing is an error: the rule may have been renamed, and would then run unguarded.

use std::sync::Arc;

use datafusion::common::plan_datafusion_err;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::config::ConfigOptions;
use datafusion::error::Result;
use datafusion::execution::SessionStateBuilder;
use datafusion::logical_expr::LogicalPlan;
use datafusion::optimizer::{AnalyzerRule, ApplyOrder, OptimizerConfig, OptimizerRule};
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::ExecutionPlan;

pub(crate) type Plan = Arc<dyn ExecutionPlan>;
/// A rule over logical plans.
pub type LogicalRule = Arc<dyn OptimizerRule + Send + Sync>;
/// A rule over physical plans.
pub type PhysicalRule = Arc<dyn PhysicalOptimizerRule + Send + Sync>;

/// The builder's analyzer rules, which are DataFusion's if it has none yet.
pub fn analyzer(
    builder: &mut SessionStateBuilder,
) -> &mut Vec<Arc<dyn AnalyzerRule + Send + Sync>> {
    &mut builder.analyzer().get_or_insert_default().rules
}

/// Its logical optimizer rules, likewise.
pub fn logical(builder: &mut SessionStateBuilder) -> &mut Vec<LogicalRule> {
    &mut builder.optimizer().get_or_insert_default().rules
}

/// Its physical optimizer rules, likewise.
pub fn physical(builder: &mut SessionStateBuilder) -> &mut Vec<PhysicalRule> {
    &mut builder.physical_optimizers().get_or_insert_default().rules
}

/// A rule of either kind.
pub trait Named {
    /// The name that `EXPLAIN VERBOSE` shows.
    fn rule_name(&self) -> &str;
}

impl Named for LogicalRule {
    fn rule_name(&self) -> &str {
        self.name()
    }
}

impl Named for PhysicalRule {
    fn rule_name(&self) -> &str {
        self.name()
    }
}

/// The position of the first rule of this name.
pub fn position(rules: &[impl Named], name: &str) -> Result<usize> {
    rules.iter().position(|rule| rule.rule_name() == name).ok_or_else(|| {
        plan_datafusion_err!(
            "the session has no optimizer rule named {name}, which icesql must correct; keep DataFusion's default rules"
        )
    })
}

/// Replaces each rule of this name by what `wrapper` makes of it.
pub fn wrap<R: Named + Clone>(rules: &mut [R], name: &str, wrapper: impl Fn(R) -> R) -> Result<()> {
    position(rules, name)?;
    for rule in rules.iter_mut().filter(|rule| rule.rule_name() == name) {
        *rule = wrapper(rule.clone());
    }
    Ok(())
}

/// Runs in place of a logical rule, and decides whether and on what to call it.
pub type Guard =
    fn(&LogicalRule, LogicalPlan, &dyn OptimizerConfig) -> Result<Transformed<LogicalPlan>>;

/// The rule behind a guard, with its name and its order of visiting nodes.
pub fn guarded(rule: LogicalRule, guard: Guard) -> LogicalRule {
    Arc::new(Guarded(rule, guard))
}

#[derive(Debug)]
struct Guarded(LogicalRule, Guard);

impl OptimizerRule for Guarded {
    fn name(&self) -> &str {
        self.0.name()
    }

    fn apply_order(&self) -> Option<ApplyOrder> {
        self.0.apply_order()
    }

    fn rewrite(
        &self,
        plan: LogicalPlan,
        config: &dyn OptimizerConfig,
    ) -> Result<Transformed<LogicalPlan>> {
        self.1(&self.0, plan, config)
    }
}

type NodeRewrite = fn(Plan) -> Result<Transformed<Plan>>;

/// A physical rule that rewrites each operator, from the leaves up.
pub(crate) fn for_each_node(name: &'static str, rewrite: NodeRewrite) -> PhysicalRule {
    Arc::new(ForEachNode(name, rewrite))
}

#[derive(Debug)]
struct ForEachNode(&'static str, NodeRewrite);

impl PhysicalOptimizerRule for ForEachNode {
    fn optimize(&self, plan: Plan, _: &ConfigOptions) -> Result<Plan> {
        plan.transform_up(self.1).data()
    }

    fn name(&self) -> &str {
        self.0
    }

    fn schema_check(&self) -> bool {
        true
    }
}
