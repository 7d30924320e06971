//! Conversions between Iceberg's schemas and values and Arrow's.

mod from_arrow;
mod nulls;
mod time_text;
mod to_arrow;
mod transform;
mod values;
#[doc(hidden)]
pub mod zones;

pub use from_arrow::schema_from_arrow;
#[doc(hidden)]
pub use from_arrow::type_from_arrow;
pub(crate) use nulls::masked;
#[doc(hidden)]
pub use nulls::spread_nulls;
pub use to_arrow::schema_to_arrow;
#[doc(hidden)]
pub use to_arrow::{Layout, field_to_arrow, type_to_arrow};
#[doc(hidden)]
pub use transform::transform_array;
#[doc(hidden)]
pub use values::{DefaultKind, datum_at, datums_to_array, default_array, nested_column, repeat};

const EXTENSION_KEY: &str = "ARROW:extension:name";
const UUID_EXTENSION: &str = "arrow.uuid";
const VARIANT_EXTENSION: &str = "arrow.parquet.variant";
