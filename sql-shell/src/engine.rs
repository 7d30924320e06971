//! The engine that the flags describe.

use iceberg_datafusion::{Engine, SessionOptions};
use sql_server::User;

use crate::args::EngineArgs;
use crate::config::Sources;
use crate::demo::Demo;
use crate::error::Result;

/// Its temporary folders last as long as this value.
pub(crate) struct Opened {
    pub(crate) engine: Engine,
    /// Those in the configuration file.
    pub(crate) users: Vec<User>,
    _demo: Option<Demo>,
}

impl Opened {
    pub(crate) async fn new(args: &EngineArgs) -> Result<Self> {
        let demo = if args.demo { Some(Demo::create().await?) } else { None };
        let mut sources = Sources::gather(&args.sources, demo.as_ref().map(Demo::warehouse))?;
        let mut options = SessionOptions::default().with_read_only(args.read_only);
        if let Some(bytes) = args.memory_limit {
            options = options.with_memory_limit(bytes);
        }
        if let Some(bytes) = args.data_cache {
            options = options.with_data_cache(bytes);
        }
        let (engine, users) = (Engine::new(options)?, std::mem::take(&mut sources.users));
        sources.attach_to(&engine)?;
        Ok(Self { engine, users, _demo: demo })
    }
}

/// A task that is still winding down would keep the spill folders past the exit.
impl Drop for Opened {
    fn drop(&mut self) {
        for folder in self.engine.spill_folders() {
            let _ = std::fs::remove_dir_all(folder);
        }
    }
}
