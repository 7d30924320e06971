//! Iceberg's tables and catalogs as DataFusion's, for any session. Nothing here knows of SQL.

mod catalog;
pub(crate) mod changes;
pub(crate) mod convert;
pub mod listing;
pub(crate) mod memory;
pub(crate) mod pinned;
pub(crate) mod read_only;
pub(crate) mod scan;
pub(crate) mod system;
pub(crate) mod table;
pub(crate) mod transaction;
pub(crate) mod transforms;
pub(crate) mod turns;
pub(crate) mod wap;
pub(crate) mod write;

pub use self::catalog::IcebergCatalogProvider;
pub use self::scan::DataCache;
pub use self::table::IcebergTableProvider;
