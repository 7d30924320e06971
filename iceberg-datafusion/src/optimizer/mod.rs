//! Optimizer rules for any DataFusion session. All but `sorted_scans` work on any table.
//!
//! | Rule for speed | Effect |
//! | --- | --- |
//! | `join_order` | Orders joins and picks build sides from estimated row counts |
//! | `narrow_decimals` | Does decimal arithmetic without overflow checks while the operands fit 64 bits |
//! | `adaptive_filters` | Drops rows that a join will reject right above their scan, also inside aggregated subqueries, and runs each filter's cheapest and most selective condition first |
//! | `sorted_scans` | Leaves out a sort that an Iceberg table's sort order makes needless |
//!
//! These are physical rules. They run once, address columns by position, and see each scan's statistics
//! after its files were pruned.
//!
//! | Other rule | Effect |
//! | --- | --- |
//! | `FilterPushdown` | DataFusion's rule, kept from confusing columns that share a name |
//! | `simplify_expressions` | DataFusion's rule, kept from the rewrites that change a value |
//! | `extract_equijoin_predicate`, `eliminate_cross_join` | DataFusion's rules, kept from confusing `=` with `IS NOT DISTINCT FROM` |
//! | `padded_constants` | Keeps a sort by a column that is constant only until an outer join or a `ROLLUP` adds NULLs |
//! | `null_structs` | Makes a field of a NULL struct NULL |
//! | `decorrelate` | Turns subqueries and `LATERAL` into joins, in place of DataFusion's rules |
//! | `yielding_joins` | Lets a join with much output be cancelled |

pub(crate) mod casts;
mod decimal;
pub(crate) mod decorrelate;
mod estimate;
mod expressions;
mod fence;
mod filter;
mod joins;
pub(crate) mod logical;
mod null_keys;
mod padding;
pub(crate) mod simplify;
mod sorts;
pub(crate) mod struct_fields;
mod yielding;

use std::sync::Arc;

use datafusion::execution::SessionStateBuilder;
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::ExecutionPlan;

type Plan = Arc<dyn ExecutionPlan>;
type Rule = Arc<dyn PhysicalOptimizerRule + Send + Sync>;

/// Adds this crate's optimizer rules to those that `builder` has, or to DataFusion's defaults.
///
/// Installing twice changes nothing. DataFusion's settings `optimizer.join_reordering` and
/// `optimizer.enable_join_dynamic_filter_pushdown` also switch off the join order and the join
/// key filters.
///
/// ```
/// use iceberg_datafusion::datafusion::execution::SessionStateBuilder;
/// use iceberg_datafusion::datafusion::prelude::SessionContext;
///
/// let builder = SessionStateBuilder::new().with_default_features();
/// let context = SessionContext::from(iceberg_datafusion::optimizer::install(builder).build());
/// ```
pub fn install(mut builder: SessionStateBuilder) -> SessionStateBuilder {
    let rules = &mut builder.physical_optimizers().get_or_insert_default().rules;
    if is_among(rules) {
        return builder;
    }
    for rule in std::mem::take(rules) {
        match rule.name() {
            "join_selection" => {
                rules.extend::<[Rule; 3]>([
                    rule,
                    Arc::new(joins::JoinOrder),
                    Arc::new(decimal::NarrowDecimals),
                ]);
            }
            "PushdownSort" => rules.extend::<[Rule; 2]>([Arc::new(sorts::SortedScans), rule]),
            name if name.starts_with("FilterPushdown") => rules.push(Arc::new(fence::Fenced(rule))),
            _ => rules.push(rule),
        }
    }
    rules.insert(0, Arc::new(padding::PaddedConstants));
    // Last, so that DataFusion's rules never meet operators that they do not know.
    rules.extend::<[Rule; 2]>([
        Arc::new(filter::AdaptiveFilters),
        Arc::new(yielding::YieldingJoins),
    ]);

    let logical = &mut builder.optimizer().get_or_insert_default().rules;
    for rule in logical.iter_mut() {
        *rule = match rule.name() {
            "simplify_expressions" => Arc::new(simplify::Guarded(Arc::clone(rule))),
            _ => null_keys::guard(Arc::clone(rule)),
        };
    }
    let analyzer = builder.analyzer().get_or_insert_default();
    analyzer.add_function_rewrite(Arc::new(struct_fields::NullStructs));
    builder.relation_planners().get_or_insert_default().push(Arc::new(decorrelate::LateralPlanner));
    builder.with_analyzer_rule(Arc::new(decorrelate::Decorrelate))
}

/// Whether [`install`] has added its rules to these.
pub(crate) fn is_among(rules: &[Rule]) -> bool {
    rules.iter().any(|rule| rule.name() == filter::AdaptiveFilters.name())
}
