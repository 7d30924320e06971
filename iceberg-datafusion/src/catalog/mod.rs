//! Iceberg catalogs as DataFusion sees them.

pub(crate) mod information_schema;
pub(crate) mod listing;
mod provider;

pub use self::provider::IcebergCatalogProvider;
