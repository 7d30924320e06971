//! Choosing a catalog by its URI.

use std::sync::Arc;

use super::Catalog;
use super::hadoop::HadoopCatalog;
use super::memory::Memory;
use super::pointer::PointerCatalog;
use super::rest::RestCatalog;
use super::sql::Sql;
use super::traced::Traced;
use crate::commit::TableDefaults;
use crate::spec::Properties;
use crate::storage::{Settings, Storage, absolute, check_supported};
use crate::{Error, Result};

/// Opens a catalog. Nothing is contacted or created until it is used.
///
/// | `uri` | Catalog |
/// | --- | --- |
/// | a folder | SQLite in `catalog.db` there, with the tables beside it |
/// | `memory:` | lasts as long as the process |
/// | `hadoop:LOCATION` | folders alone |
/// | `sqlite:FILE`, `postgresql://…`, `mysql://…` | the layout of Iceberg's JDBC catalog |
/// | `http://…`, `https://…` | REST |
/// | `thrift://HOST:PORT` | Hive Metastore, with the `hive` feature |
/// | `glue:` | AWS Glue, with the `glue` feature |
///
/// `properties` are Iceberg's usual ones, such as `warehouse`, `credential` and `s3.endpoint`.
pub fn connect(name: &str, uri: &str, properties: Properties) -> Result<Arc<dyn Catalog>> {
    let storage = Storage::new(properties.clone());
    connect_with_storage(name, uri, properties, storage)
}

/// Like [`connect`], with the given storage in place of one made from the properties.
pub fn connect_with_storage(
    name: &str,
    uri: &str,
    properties: Properties,
    storage: Storage,
) -> Result<Arc<dyn Catalog>> {
    let catalog = open(name, uri.trim(), &properties, storage)
        .map_err(|cause| Error::Catalog { catalog: name.to_owned(), cause })?;
    Ok(Arc::new(Traced { inner: catalog }))
}

/// Errors never repeat the URI, which may hold a password.
fn open(
    name: &str,
    uri: &str,
    properties: &Properties,
    storage: Storage,
) -> Result<Arc<dyn Catalog>, String> {
    check_supported(properties)?;
    let warehouse = properties.text(&["warehouse"]);
    let defaults = TableDefaults::of(properties);
    let uri = uri.strip_prefix("jdbc:").unwrap_or(uri);
    let (scheme, rest) = uri.split_once(':').unwrap_or(("", uri));
    let scheme = scheme.split('+').next().unwrap_or_default().to_ascii_lowercase();
    Ok(match scheme.as_str() {
        _ if scheme == "memory" || (scheme == "sqlite" && rest.ends_with(":memory:")) => {
            Arc::new(PointerCatalog::new(
                name,
                Memory::default(),
                warehouse.or(Some("memory://warehouse")),
                storage,
                defaults,
            ))
        }
        "hadoop" => {
            let warehouse = Some(rest).filter(|rest| !rest.is_empty()).or(warehouse);
            Arc::new(HadoopCatalog::new(
                name,
                warehouse.ok_or("give a location, as in hadoop:/data/warehouse")?,
                storage,
                defaults,
            ))
        }
        "sqlite" | "postgresql" | "postgres" | "mysql" | "mariadb" => {
            let sql = Sql::at(name, uri, properties)?;
            let warehouse = warehouse.or(sql.home()).map(str::to_owned);
            Arc::new(PointerCatalog::new(name, sql, warehouse.as_deref(), storage, defaults))
        }
        "http" | "https" => Arc::new(RestCatalog::new(name, uri, properties, storage)),
        #[cfg(feature = "hive")]
        "thrift" => Arc::new(PointerCatalog::new(
            name,
            super::hive::Hive::new(name, uri, properties)?,
            warehouse,
            storage,
            defaults,
        )),
        #[cfg(not(feature = "hive"))]
        "thrift" => return Err("this build lacks the `hive` cargo feature".into()),
        "glue" if !rest.is_empty() => {
            return Err("write glue: alone, and set glue.region, glue.id or glue.endpoint".into());
        }
        #[cfg(feature = "glue")]
        "glue" => Arc::new(PointerCatalog::new(
            name,
            super::glue::Glue::new(name, properties),
            warehouse,
            storage,
            defaults,
        )),
        #[cfg(not(feature = "glue"))]
        "glue" => return Err("this build lacks the `glue` cargo feature".into()),
        _ if uri.is_empty() => return Err("its URI is empty".into()),
        _ if scheme != "file" && rest.starts_with("//") && !scheme.is_empty() => {
            return Err(format!(
                "{scheme}:// is not a kind of catalog. Use a folder, memory:, hadoop:LOCATION (for tables on an \
                 object store), sqlite:, postgresql://, mysql://, http(s)://, thrift:// or glue:"
            ));
        }
        _ => {
            let folder = absolute(uri);
            Arc::new(PointerCatalog::new(
                name,
                Sql::in_folder(name, &folder, properties),
                warehouse.or(Some(&folder)),
                storage,
                defaults,
            ))
        }
    })
}
