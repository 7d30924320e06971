//! The memory that an engine's statements hold outside DataFusion's operators.
//!
//! Writers and the source of a MERGE decide for themselves when to flush or spill. So that several statements stay
//! within one limit, each kind has a fixed part of it, which all of that kind share.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use datafusion::execution::TaskContext;
use datafusion::execution::memory_pool::MemoryLimit;

/// Without a limit, what all writers hold, and the least for one.
const ALL_WRITERS: usize = 2 << 30;
const ONE_WRITER: usize = 128 << 20;
/// Without a limit, larger sources wait on disk.
const ALL_SPOOLS: usize = 1 << 30;

const FILE_LIST: usize = 64 << 20;

/// An extension of the session's configuration. A session without one budgets each statement alone.
#[derive(Debug, Default)]
pub(crate) struct MemoryBudget {
    writers: Arc<AtomicUsize>,
    spooled_bytes: Arc<AtomicUsize>,
}

impl MemoryBudget {
    /// The bytes past which a scan does not keep its list of files. Other processes need the whole list.
    pub(crate) fn for_file_list(session: &dyn datafusion::catalog::Session) -> usize {
        let config = session.config();
        let is_local =
            config.get_extension::<Self>().is_some() && !super::write::has_cluster(config);
        let share = limit(session.runtime_env()).map_or(usize::MAX, |limit| limit / 8);
        if is_local { share.min(FILE_LIST) } else { usize::MAX }
    }
}

pub(crate) fn limit(runtime: &datafusion::execution::runtime_env::RuntimeEnv) -> Option<usize> {
    match runtime.memory_pool.memory_limit() {
        MemoryLimit::Finite(limit) => Some(limit),
        MemoryLimit::Infinite | MemoryLimit::Unknown => None,
    }
}

/// Counts toward a total until it is dropped.
#[derive(Debug)]
pub(crate) struct Claim {
    total: Arc<AtomicUsize>,
    own: usize,
    /// The session's memory limit.
    limit: Option<usize>,
}

impl Claim {
    fn new(context: &TaskContext, total: fn(&MemoryBudget) -> &Arc<AtomicUsize>) -> Self {
        let budget = context.session_config().get_extension::<MemoryBudget>().unwrap_or_default();
        let limit = limit(&context.runtime_env());
        Self { total: Arc::clone(total(&budget)), own: 0, limit }
    }

    fn resize(&mut self, own: usize) -> usize {
        let change = own.wrapping_sub(std::mem::replace(&mut self.own, own));
        self.total.fetch_add(change, Ordering::Relaxed).wrapping_add(change)
    }

    /// The place of one writer of data files.
    pub(crate) fn of_writer(context: &TaskContext) -> Self {
        let mut claim = Self::new(context, |budget| &budget.writers);
        claim.resize(1);
        claim
    }

    /// The bytes that a writer may hold now, if its own statement has `planned` writers.
    pub(crate) fn writer_share(&self, planned: usize) -> usize {
        let writers = self.total.load(Ordering::Relaxed).max(planned);
        // Most of a limited pool is left to the queries that feed the writers.
        self.limit
            .map_or((ALL_WRITERS / writers).max(ONE_WRITER), |limit| limit / 3 / writers)
            .min(ALL_WRITERS)
    }

    /// The place of rows that a statement reads ahead, such as a MERGE's source. It holds nothing yet.
    pub(crate) fn of_spool(context: &TaskContext) -> Self {
        Self::new(context, |budget| &budget.spooled_bytes)
    }

    /// Records that it holds this many bytes, and tells whether it may.
    pub(crate) fn may_hold(&mut self, bytes: usize) -> bool {
        self.resize(bytes) <= self.limit.map_or(ALL_SPOOLS, |limit| limit / 4)
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        self.resize(0);
    }
}

#[cfg(test)]
mod tests {
    use datafusion::execution::runtime_env::RuntimeEnvBuilder;
    use datafusion::prelude::SessionConfig;

    use super::*;

    /// Two statements of one engine, with a limit of 1,200 bytes.
    fn statements() -> datafusion::error::Result<[TaskContext; 2]> {
        let config = SessionConfig::new().with_extension(Arc::new(MemoryBudget::default()));
        let runtime = RuntimeEnvBuilder::new().with_memory_limit(1200, 1.0).build_arc()?;
        Ok([(); 2].map(|()| {
            TaskContext::default()
                .with_session_config(config.clone())
                .with_runtime(Arc::clone(&runtime))
        }))
    }

    #[test]
    fn a_writer_gives_way_while_another_statement_writes() -> datafusion::error::Result<()> {
        let [first, second] = statements()?;
        let writer = Claim::of_writer(&first);
        assert_eq!((writer.writer_share(1), writer.writer_share(4)), (400, 100));
        let other = Claim::of_writer(&second);
        assert_eq!((writer.writer_share(1), other.writer_share(1)), (200, 200));
        drop(other);
        assert_eq!(writer.writer_share(1), 400);
        Ok(())
    }

    #[test]
    fn merge_sources_share_a_quarter() -> datafusion::error::Result<()> {
        let [mut first, mut second] = statements()?.each_ref().map(Claim::of_spool);
        assert!(first.may_hold(200) && second.may_hold(100));
        assert!(!second.may_hold(101));
        drop(first);
        assert!(second.may_hold(300));
        Ok(())
    }
}
