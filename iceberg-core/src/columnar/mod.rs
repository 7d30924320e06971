//! Conversions between Iceberg's schemas and values and Arrow's.

mod from_arrow;
mod to_arrow;
mod transform;
mod values;

pub use from_arrow::schema_from_arrow;
#[cfg_attr(feature = "internal", visibility::make(pub), doc(hidden))]
pub(crate) use from_arrow::type_from_arrow;
pub use to_arrow::schema_to_arrow;
#[cfg_attr(feature = "internal", visibility::make(pub), doc(hidden))]
pub(crate) use to_arrow::{Layout, field_to_arrow, type_to_arrow};
#[cfg_attr(feature = "internal", visibility::make(pub), doc(hidden))]
pub(crate) use transform::transform_array;
#[cfg_attr(feature = "internal", visibility::make(pub), doc(hidden))]
pub(crate) use values::{
    DefaultKind, datum_at, datums_to_array, default_array, nested_column, repeat,
};

const EXTENSION_KEY: &str = "ARROW:extension:name";
const UUID_EXTENSION: &str = "arrow.uuid";
const VARIANT_EXTENSION: &str = "arrow.parquet.variant";
const EXTENSION_DETAILS_KEY: &str = "ARROW:extension:metadata";
const WKB_EXTENSION: &str = "geoarrow.wkb";
