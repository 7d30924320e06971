//! An engine's memory limit, which its queries and its data cache share.

use std::any::Any;
use std::fmt;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use datafusion::common::{human_readable_size, resources_err};
use datafusion::error::Result;
use datafusion::execution::SessionState;
use datafusion::execution::memory_pool::{MemoryLimit, MemoryPool, MemoryReservation};
use sysinfo::{MemoryRefreshKind, ProcessRefreshKind, ProcessesToUpdate, System};

use crate::provider::scan::DataCache;

/// An operator is always granted this much, or a 32nd of the limit, so that it can go on at all.
const MAX_ALWAYS_GRANTED: usize = 16 << 20;

/// The limit of an engine that was given none. The rest is for what no pool counts, and for other programs.
pub(super) fn default_limit() -> usize {
    let mut system = System::new();
    system.refresh_memory_specifics(MemoryRefreshKind::nothing().with_ram());
    let mut bounds = vec![system.total_memory()];
    if let Ok(own) = sysinfo::get_current_pid()
        && system.total_memory() > 0
    {
        let nothing = ProcessRefreshKind::nothing().without_tasks();
        system.refresh_processes_specifics(ProcessesToUpdate::Some(&[own]), false, nothing);
        let groups =
            [system.cgroup_limits(), system.process(own).and_then(|it| it.cgroup_limits())];
        bounds.extend(groups.into_iter().flatten().map(|group| group.total_memory));
    }
    // These count what is mapped, of which stacks, code and the allocator's reserve take much.
    #[cfg(all(unix, not(any(target_os = "openbsd", target_os = "netbsd"))))]
    for resource in [rlimit::Resource::AS, rlimit::Resource::DATA] {
        bounds.extend(resource.get().ok().map(|(soft, _)| soft / 2));
    }
    let usable = bounds.into_iter().filter(|bytes| *bytes > 0).min().unwrap_or(u64::MAX);
    usize::try_from(usable).unwrap_or(usize::MAX) / 5 * 3
}

/// Grants an operator that can spill at most half of what then stays free, so that each leaves room for the next.
#[derive(Debug)]
pub(super) struct LimitedPool {
    limit: usize,
    /// Whether the limit was asked for.
    is_given: bool,
    reserved: AtomicUsize,
    cache: Arc<DataCache>,
    /// What queries and the cache may hold together.
    with_cache: usize,
}

impl LimitedPool {
    pub(super) fn new(
        limit: usize,
        is_given: bool,
        cache: Arc<DataCache>,
        with_cache: usize,
    ) -> Self {
        Self { limit, is_given, reserved: AtomicUsize::new(0), cache, with_cache }
    }

    /// Whether the session runs under a limit that was asked for.
    pub(super) fn binds(state: &SessionState) -> bool {
        let pool: &dyn Any = state.runtime_env().memory_pool.as_ref();
        pool.downcast_ref::<Self>().is_some_and(|pool| pool.is_given)
    }

    fn resize_cache(&self) {
        self.cache.fit_within(self.with_cache.saturating_sub(self.reserved()));
    }
}

/// What SQL calls the operator that DataFusion names so, such as `HashJoinInput[0]`.
fn operator(consumer: &str) -> &str {
    let known =
        [("Aggregate", "an aggregate"), ("Join", "a join"), ("Sort", "a sort"), ("TopK", "a sort")];
    known.into_iter().find(|(part, _)| consumer.contains(part)).map_or(consumer, |(_, name)| name)
}

impl fmt::Display for LimitedPool {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "a limit of {}", human_readable_size(self.limit))
    }
}

impl MemoryPool for LimitedPool {
    fn name(&self) -> &str {
        "icesql"
    }

    fn grow(&self, _: &MemoryReservation, bytes: usize) {
        self.reserved.fetch_add(bytes, Relaxed);
        self.resize_cache();
    }

    fn shrink(&self, _: &MemoryReservation, bytes: usize) {
        self.reserved.fetch_sub(bytes, Relaxed);
        self.resize_cache();
    }

    fn try_grow(&self, reservation: &MemoryReservation, bytes: usize) -> Result<()> {
        let (consumer, own) = (reservation.consumer(), reservation.size().saturating_add(bytes));
        // An exchange that spills can wait for ever (<https://github.com/apache/datafusion/pull/24891>). It holds
        // few batches, as its readers hold its writers back.
        let is_owed = own <= MAX_ALWAYS_GRANTED.min(self.limit / 32)
            || consumer.can_spill() && consumer.name().starts_with("RepartitionExec[");
        let left_free = if consumer.can_spill() { own.saturating_mul(2) } else { 0 };
        let granted = self.reserved.fetch_update(Relaxed, Relaxed, |reserved| {
            let total = reserved.saturating_add(bytes);
            (is_owed || total.saturating_add(left_free) <= self.limit).then_some(total)
        });
        if granted.is_err() {
            return resources_err!(
                "{} needs more than {self} leaves it",
                operator(consumer.name())
            );
        }
        self.resize_cache();
        Ok(())
    }

    fn reserved(&self) -> usize {
        self.reserved.load(Relaxed)
    }

    fn memory_limit(&self) -> MemoryLimit {
        MemoryLimit::Finite(self.limit)
    }
}
