//! The faults.

mod absent_map_key;
mod aggregate_dynamic_filter;
mod aggregate_filter;
mod aggregate_nullability;
mod aggregate_order_by;
pub(crate) mod conflicting_orders;
mod derived_properties;
pub(crate) mod distinct_aggregates;
mod early_optimization;
pub(crate) mod extremes;
mod filter_routing;
mod functional_dependencies;
pub mod ignored_clauses;
mod in_list_expressions;
mod leaf_expression_pushdown;
mod logarithms;
pub(crate) mod moments;
mod null_peers;
mod range_frames;
mod set_operation_all;
pub(crate) mod sliding_frames;
pub(crate) mod sum_overflow;
mod volatile_operands;
mod window_reversal;

use crate::Workaround;

/// Every workaround, in the order in which they apply.
pub const ALL: &[Workaround] = &[
    absent_map_key::WORKAROUND,
    aggregate_dynamic_filter::WORKAROUND,
    aggregate_filter::WORKAROUND,
    aggregate_nullability::WORKAROUND,
    aggregate_order_by::WORKAROUND,
    conflicting_orders::WORKAROUND,
    derived_properties::WORKAROUND,
    distinct_aggregates::WORKAROUND,
    early_optimization::WORKAROUND,
    extremes::WORKAROUND,
    filter_routing::WORKAROUND,
    functional_dependencies::WORKAROUND,
    ignored_clauses::WORKAROUND,
    in_list_expressions::WORKAROUND,
    leaf_expression_pushdown::WORKAROUND,
    logarithms::WORKAROUND,
    moments::WORKAROUND,
    null_peers::WORKAROUND,
    range_frames::WORKAROUND,
    set_operation_all::WORKAROUND,
    sliding_frames::WORKAROUND,
    sum_overflow::WORKAROUND,
    volatile_operands::WORKAROUND,
    window_reversal::WORKAROUND,
];
