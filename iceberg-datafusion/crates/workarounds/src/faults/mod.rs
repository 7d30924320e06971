//! The faults.

mod absent_map_key;
mod aggregate_dynamic_filter;
mod aggregate_filter;
mod aggregate_nullability;
mod aggregate_order_by;
pub mod cast_unwrapping;
mod collected_views;
mod conflicting_orders;
mod derived_properties;
mod distinct_aggregates;
mod early_optimization;
mod extremes;
mod filter_routing;
mod fixed_binary_case;
mod functional_dependencies;
pub mod hidden_elements;
pub mod ignored_clauses;
mod in_list_expressions;
mod leaf_expression_pushdown;
mod list_functions;
mod logarithms;
mod lost_sorts;
mod merge_join_filters;
mod moments;
mod negative_padding;
mod nested_extremes;
mod nested_loop_spilling;
mod null_peers;
pub mod null_struct_fields;
mod null_struct_results;
mod percentiles;
mod range_frames;
mod regex_arguments;
pub mod set_operation_all;
mod sliding_frames;
mod sort_expressions;
mod sum_overflow;
mod timestamp_literals;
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
    cast_unwrapping::WORKAROUND,
    collected_views::WORKAROUND,
    conflicting_orders::WORKAROUND,
    derived_properties::WORKAROUND,
    distinct_aggregates::WORKAROUND,
    early_optimization::WORKAROUND,
    extremes::WORKAROUND,
    filter_routing::WORKAROUND,
    fixed_binary_case::WORKAROUND,
    functional_dependencies::WORKAROUND,
    hidden_elements::WORKAROUND,
    ignored_clauses::WORKAROUND,
    in_list_expressions::WORKAROUND,
    leaf_expression_pushdown::WORKAROUND,
    list_functions::WORKAROUND,
    logarithms::WORKAROUND,
    lost_sorts::WORKAROUND,
    merge_join_filters::WORKAROUND,
    moments::WORKAROUND,
    negative_padding::WORKAROUND,
    nested_extremes::WORKAROUND,
    nested_loop_spilling::WORKAROUND,
    null_peers::WORKAROUND,
    null_struct_fields::WORKAROUND,
    null_struct_results::WORKAROUND,
    percentiles::WORKAROUND,
    range_frames::WORKAROUND,
    regex_arguments::WORKAROUND,
    set_operation_all::WORKAROUND,
    sliding_frames::WORKAROUND,
    sort_expressions::WORKAROUND,
    sum_overflow::WORKAROUND,
    timestamp_literals::WORKAROUND,
    volatile_operands::WORKAROUND,
    window_reversal::WORKAROUND,
];
