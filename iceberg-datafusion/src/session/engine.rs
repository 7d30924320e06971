//! What the sessions of one process share.

use std::fmt;
use std::sync::Arc;

use datafusion::execution::object_store::DefaultObjectStoreRegistry;
use datafusion::execution::runtime_env::{RuntimeEnv, RuntimeEnvBuilder};
use datafusion::execution::{FunctionRegistry, SessionStateBuilder};
use datafusion::prelude::{SessionConfig, SessionContext};
use iceberg_core::catalog::{Catalog, connect_with_storage};
use iceberg_core::spec::Properties;
use iceberg_core::storage::Storage;
use parking_lot::RwLock;

use super::memory::{self, LimitedPool};
use super::{IcebergSession, SessionOptions};
use crate::planner::AttachedTable;
use crate::provider::memory::MemoryBudget;
use crate::{DataCache, SqlError, optimizer};

const MAX_DEFAULT_DATA_CACHE: usize = if usize::BITS < 64 { 256 << 20 } else { 2 << 30 };
/// Rows in a batch. Larger batches than DataFusion's default make scans and joins faster.
const BATCH_ROWS: usize = 32_768;
/// A sort cannot spill less than a few batches, so under a low memory limit they have one row for this many bytes of it.
const LIMIT_PER_BATCH_ROW: usize = 32 << 10;

/// Catalogs, caches and one memory limit, for any number of [sessions](IcebergSession). Cheap to clone.
///
/// ```
/// # #[tokio::main]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// use iceberg_datafusion::{Engine, SessionOptions};
///
/// let engine = Engine::new(SessionOptions::default().with_memory_limit(1 << 30))?;
/// engine.attach("demo", "memory:", Default::default())?;
/// let (writer, reader) = (engine.session()?, engine.read_only_session()?);
/// writer.execute("CREATE TABLE trips AS SELECT 1 AS id").await?;
/// assert_eq!(reader.query("SELECT * FROM trips").await?.count().await?, 1);
/// # Ok(())
/// # }
/// ```
#[derive(Clone)]
pub struct Engine(Arc<Shared>);

struct Shared {
    options: SessionOptions,
    runtime: Arc<RuntimeEnv>,
    storage: Storage,
    data_cache: Arc<DataCache>,
    batch_rows: usize,
    budget: Arc<MemoryBudget>,
    catalogs: RwLock<Vec<Arc<dyn Catalog>>>,
    tables: RwLock<Vec<Arc<AttachedTable>>>,
}

impl Engine {
    /// An engine with no catalog yet.
    pub fn new(options: SessionOptions) -> Result<Self, SqlError> {
        Self::on_runtime(options, None)
    }

    /// An application's runtime keeps its own memory pool, unless the options have a limit.
    fn on_runtime(
        options: SessionOptions,
        runtime: Option<Arc<RuntimeEnv>>,
    ) -> Result<Self, SqlError> {
        let limit = options.memory_limit.unwrap_or_else(memory::default_limit);
        let cache_bytes = options.data_cache.unwrap_or(MAX_DEFAULT_DATA_CACHE.min(limit / 4));
        let data_cache = Arc::new(DataCache::new(cache_bytes));
        let runtime = match runtime {
            Some(runtime) if options.memory_limit.is_none() => runtime,
            runtime => {
                let with_cache = match options.memory_limit.and(options.data_cache) {
                    Some(cache) => limit.saturating_add(cache),
                    None => limit.max(cache_bytes),
                };
                let is_given = options.memory_limit.is_some();
                let pool = Arc::new(LimitedPool::new(
                    limit,
                    is_given,
                    Arc::clone(&data_cache),
                    with_cache,
                ));
                let runtime = RuntimeEnvBuilder::from_runtime_env(&runtime.unwrap_or_default());
                let runtime = runtime.with_memory_pool(pool).build_arc()?;
                // Left alone, one sort's merge takes the whole pool, and the sorts beside it fail.
                runtime.disk_manager.set_max_spill_merge_fan_in(4);
                runtime
            }
        };
        Ok(Self(Arc::new(Shared {
            runtime,
            storage: options.storage.clone().unwrap_or_default(),
            data_cache,
            batch_rows: (limit / LIMIT_PER_BATCH_ROW).clamp(1024, BATCH_ROWS),
            budget: Arc::default(),
            catalogs: RwLock::default(),
            tables: RwLock::default(),
            options,
        })))
    }

    /// Like [`IcebergSession::attach`], for each session that is made from now on.
    pub fn attach(&self, name: &str, uri: &str, properties: Properties) -> Result<(), SqlError> {
        let storage = self.0.storage.with_properties(properties.clone());
        self.attach_catalog(connect_with_storage(name, uri, properties, storage)?)
    }

    /// Like [`IcebergSession::attach_catalog`], for each session that is made from now on.
    pub fn attach_catalog(&self, catalog: Arc<dyn Catalog>) -> Result<(), SqlError> {
        let mut catalogs = self.0.catalogs.write();
        if catalogs.iter().any(|other| other.name() == catalog.name()) {
            let name = catalog.name().to_owned();
            return Err(iceberg_core::Error::AlreadyExists { kind: "catalog", name }.into());
        }
        catalogs.push(catalog);
        Ok(())
    }

    /// Like [`IcebergSession::attach_table`], for each session that is made from now on.
    pub fn attach_table(
        &self,
        name: &str,
        location: &str,
        properties: Properties,
    ) -> Result<(), SqlError> {
        let storage = self.0.storage.with_properties(properties);
        Ok(AttachedTable::new(name, location, storage).add_to(&mut self.0.tables.write())?)
    }

    /// The catalogs, in the order they were attached.
    pub fn catalogs(&self) -> Vec<Arc<dyn Catalog>> {
        self.0.catalogs.read().clone()
    }

    /// A new session, with its own settings, current namespace, temporary views and transaction.
    pub fn session(&self) -> Result<IcebergSession, SqlError> {
        self.new_session(self.0.options.read_only, self.catalogs())
    }

    /// A new session that refuses every statement that would write.
    pub fn read_only_session(&self) -> Result<IcebergSession, SqlError> {
        self.new_session(true, self.catalogs())
    }

    /// A session for a server's client, with these catalogs in place of the engine's.
    ///
    /// It reaches no file but those of their tables and of `allowed`, and can change no limit. Its commits pass `gate`.
    #[cfg(feature = "internal")]
    #[doc(hidden)]
    pub fn confined_session(
        &self,
        read_only: bool,
        catalogs: &[Arc<dyn Catalog>],
        allowed: iceberg_core::storage::AllowedFolders,
        gate: &iceberg_core::catalog::CommitGate,
    ) -> Result<IcebergSession, SqlError> {
        let catalogs = catalogs.iter().map(|catalog| gate.guard(catalog)).collect();
        let session = self.new_session(read_only || self.0.options.read_only, catalogs)?;
        session.context().state_ref().write().config_mut().set_extension(Arc::new(gate.clone()));
        session.0.attachments.write().sources.allowed = Some(allowed);
        Ok(session)
    }

    /// The temporary folders that hold what statements spill.
    #[cfg(feature = "internal")]
    #[doc(hidden)]
    pub fn spill_folders(&self) -> Vec<std::path::PathBuf> {
        self.0.runtime.disk_manager.temp_dir_paths()
    }

    /// The cache of decoded columns.
    pub fn data_cache(&self) -> &Arc<DataCache> {
        &self.0.data_cache
    }

    fn new_session(
        &self,
        read_only: bool,
        catalogs: Vec<Arc<dyn Catalog>>,
    ) -> Result<IcebergSession, SqlError> {
        let mut config = SessionConfig::new().with_batch_size(self.0.batch_rows);
        config.options_mut().execution.time_zone = Some("UTC".to_owned());
        // A statement registers the stores of its files, with their credentials, so each session has a registry.
        let runtime = RuntimeEnv {
            object_store_registry: Arc::new(DefaultObjectStoreRegistry::new()),
            cache_manager: RuntimeEnv::default().cache_manager,
            ..RuntimeEnv::clone(&self.0.runtime)
        };
        let builder = SessionStateBuilder::new().with_config(config).with_default_features();
        let mut state = self.configure_state(builder.with_runtime_env(Arc::new(runtime)))?.build();
        icesql_functions::register(&mut state)?;
        let session = IcebergSession::around(
            SessionContext::from(state),
            self.0.storage.clone(),
            read_only,
            None,
        );
        catalogs.into_iter().try_for_each(|catalog| session.attach_catalog(catalog))?;
        session.0.attachments.write().sources.tables = self.0.tables.read().clone();
        Ok(session)
    }

    /// The only session of an engine that is built around an application's `context`.
    pub(super) fn adopt(
        context: SessionContext,
        options: SessionOptions,
    ) -> Result<IcebergSession, SqlError> {
        let before = context.state();
        let engine = Self::on_runtime(options, Some(Arc::clone(before.runtime_env())))?;
        let functions: Vec<_> = before.scalar_functions().values().cloned().collect();
        let mut builder = SessionStateBuilder::new_from_existing(before)
            .with_session_id(context.session_id())
            .with_runtime_env(Arc::clone(&engine.0.runtime));
        let type_planner = builder.type_planner().clone();
        let mut state = engine.configure_state(builder)?.build();
        icesql_functions::register(&mut state)?;
        for function in functions {
            if state.scalar_functions().get(function.name()) != Some(&function) {
                state.register_udf(function)?;
            }
        }
        icesql_functions::replacements::register(&mut state)?;
        *context.state_ref().write() = state;
        let Shared { storage, options, .. } = &*engine.0;
        Ok(IcebergSession::around(context, storage.clone(), options.read_only, type_planner))
    }

    fn configure_state(
        &self,
        mut builder: SessionStateBuilder,
    ) -> Result<SessionStateBuilder, SqlError> {
        let config = builder.config().get_or_insert_default();
        if self.0.options.data_cache.is_some() || config.get_extension::<DataCache>().is_none() {
            config.set_extension(Arc::clone(&self.0.data_cache));
        }
        config.set_extension(Arc::clone(&self.0.budget));
        optimizer::try_install(&mut builder)?;
        Ok(builder)
    }
}

impl fmt::Debug for Engine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Engine").field("options", &self.0.options).finish_non_exhaustive()
    }
}
