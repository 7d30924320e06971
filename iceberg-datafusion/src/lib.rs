//! x

pub mod optimizer;
pub use arrow;
pub use datafusion;
