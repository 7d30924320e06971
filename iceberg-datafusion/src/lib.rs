//! x

mod files;
pub mod optimizer;
pub use arrow;
pub use datafusion;
#[doc(hidden)]
pub use files::encode;
