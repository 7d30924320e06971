//! Row filters, and what metadata alone says about them.
//!
//! One evaluator answers whether none, some or all rows match. Manifests, partitions and files
//! differ only in the evidence they offer: each is reduced to a range of values for a column.
//! A partition's range is found by inverting its transform, so filters are never projected.

mod evidence;
mod predicate;
mod range;

pub(crate) use evidence::{Evidence, MetricsView, PartitionEvidence};
pub use predicate::{Column, Comparison, Predicate};
pub(crate) use predicate::{Condition, Test};
pub use range::Rows;
pub(crate) use range::ValueRange;
