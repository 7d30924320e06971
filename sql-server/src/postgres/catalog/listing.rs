//! One statement's view of the current catalog: all its names, and the tables that it asks about.

use std::collections::{HashMap, HashSet};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;

use futures::{FutureExt, StreamExt, TryStreamExt};
use iceberg_core::Table;
use iceberg_core::catalog::{Catalog, Namespace, TableIdent};
use iceberg_core::spec::Schema;
use iceberg_datafusion::{SqlError, listing};
use parking_lot::Mutex;
use tokio::sync::OnceCell;

use crate::postgres::error::{PgError, Result};

pub(super) const CONCURRENT_LOADS: usize = 8;
pub(super) const PG_CATALOG_OID: u32 = 11;
pub(super) const TEMPORARY_SCHEMA: &str = "pg_temp_1";
/// The first that PostgreSQL does not keep for itself.
const FIRST_OID: u32 = 16_384;

/// The current catalog, and that of the temporary tables.
type Catalogs = [Option<Arc<dyn Catalog>>; 2];

#[derive(Default)]
pub(in crate::postgres) struct Snapshots {
    current: Mutex<Arc<(Catalogs, OnceCell<Arc<Listing>>)>>,
    /// For the functions of a query that is still being read.
    last: Mutex<Arc<Listing>>,
}

impl Snapshots {
    pub(super) fn renew(&self, catalogs: Catalogs) {
        *self.current.lock() = Arc::new((catalogs, OnceCell::new()));
    }

    pub(super) async fn listing(&self) -> Result<Arc<Listing>> {
        let current = Arc::clone(&self.current.lock());
        let listing = current
            .1
            .get_or_try_init(|| Listing::read(&current.0).map(|listing| listing.map(Arc::new)))
            .await?;
        *self.last.lock() = Arc::clone(listing);
        Ok(Arc::clone(listing))
    }

    pub(super) fn last(&self) -> Arc<Listing> {
        Arc::clone(&self.last.lock())
    }
}

#[derive(Default)]
pub(super) struct Listing {
    /// Each with its OID.
    pub(super) schemas: Vec<(u32, String)>,
    pub(super) relations: Vec<Relation>,
    by_oid: HashMap<u32, usize>,
}

/// A table or view.
pub(super) struct Relation {
    pub(super) oid: u32,
    pub(super) schema_oid: u32,
    pub(super) schema: String,
    pub(super) is_view: bool,
    ident: TableIdent,
    catalog: Arc<dyn Catalog>,
    details: OnceCell<Details>,
}

/// What only loading it tells.
pub(super) struct Details {
    pub(super) schema: Schema,
    pub(super) comment: Option<String>,
    /// The query of a view.
    pub(super) definition: Option<String>,
}

/// A name has the same OID in every connection, unless it collides with another's.
pub(super) fn oid_of(name: impl Hash) -> u32 {
    let mut hasher = DefaultHasher::new();
    name.hash(&mut hasher);
    // Some clients keep OIDs as signed numbers.
    FIRST_OID + (hasher.finish() % u64::from(i32::MAX as u32 - 2 * FIRST_OID)) as u32
}

impl Listing {
    async fn read([current, temporary]: &Catalogs) -> Result<Self> {
        let mut places = Vec::new();
        if let Some(catalog) = current {
            let namespaces = listing::all_namespaces(catalog.as_ref()).await?;
            places.extend(
                namespaces
                    .into_iter()
                    .map(|namespace| (Arc::clone(catalog), namespace.to_string(), namespace)),
            );
        }
        places.extend(temporary.iter().map(|catalog| {
            (Arc::clone(catalog), TEMPORARY_SCHEMA.to_owned(), Namespace::new(["default"]))
        }));
        let list = |(catalog, schema, namespace): (Arc<dyn Catalog>, String, Namespace)| {
            async move {
                let names = futures::try_join!(
                    listing::tables(catalog.as_ref(), &namespace),
                    listing::views(catalog.as_ref(), &namespace)
                )?;
                Ok::<_, PgError>((catalog, schema, names))
            }
            .boxed()
        };
        let lists: Vec<_> = places.into_iter().map(list).collect();
        let lists: Vec<_> =
            futures::stream::iter(lists).buffered(CONCURRENT_LOADS).try_collect().await?;
        let schemas = vec![
            (PG_CATALOG_OID, "pg_catalog".to_owned()),
            (FIRST_OID - 1, "information_schema".to_owned()),
        ];
        let (mut all, mut taken) = (Self { schemas, ..Self::default() }, HashSet::new());
        let mut free = |oid: u32| (oid..).find(|&oid| taken.insert(oid)).unwrap_or(oid);
        for (catalog, schema, (tables, views)) in lists {
            let schema_oid = free(oid_of(&schema));
            for (ident, is_view) in tables
                .into_iter()
                .map(|ident| (ident, false))
                .chain(views.into_iter().map(|ident| (ident, true)))
            {
                let (oid, catalog) = (free(oid_of((&schema, ident.name()))), Arc::clone(&catalog));
                all.by_oid.insert(oid, all.relations.len());
                all.relations.push(Relation {
                    oid,
                    schema_oid,
                    schema: schema.clone(),
                    is_view,
                    ident,
                    catalog,
                    details: OnceCell::new(),
                });
            }
            all.schemas.push((schema_oid, schema));
        }
        Ok(all)
    }

    pub(super) fn with_oid(&self, oid: u32) -> Option<&Relation> {
        self.relations.get(*self.by_oid.get(&oid)?)
    }

    /// The relation with this name or, as in SQL, else with one that differs only in case.
    pub(super) fn named(&self, schema: &str, name: &str) -> Option<&Relation> {
        let exact = self.relations.iter().find(|it| it.schema == schema && it.name() == name);
        exact.or_else(|| {
            self.relations.iter().find(|it| {
                it.schema.eq_ignore_ascii_case(schema) && it.name().eq_ignore_ascii_case(name)
            })
        })
    }
}

impl Relation {
    pub(super) fn name(&self) -> &str {
        self.ident.name()
    }

    pub(super) fn is_temporary(&self) -> bool {
        self.schema == TEMPORARY_SCHEMA
    }

    pub(super) fn is_loaded(&self) -> bool {
        self.details.initialized()
    }

    pub(super) async fn load(&self) -> Result<&Details, SqlError> {
        let load = async {
            if self.is_view {
                let view = self.catalog.load_view(&self.ident).await?;
                let definition = view.representations().next().map(|(_, sql)| sql.to_owned());
                return Ok(Details {
                    schema: view.schema().clone(),
                    comment: view.properties().get("comment").cloned(),
                    definition,
                });
            }
            let table = Table::load(Arc::clone(&self.catalog), &self.ident).await?;
            let metadata = table.metadata();
            Ok(Details {
                schema: Schema::clone(metadata.schema()),
                comment: metadata.properties().get("comment").cloned(),
                definition: None,
            })
        };
        self.details.get_or_try_init(|| load).await
    }
}
