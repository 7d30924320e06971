//! The memory pool of an engine that has a limit.

use std::any::Any;
use std::fmt;
use std::num::NonZeroUsize;

use datafusion::error::Result;
use datafusion::execution::SessionState;
use datafusion::execution::memory_pool::{
    FairSpillPool, MemoryConsumer, MemoryLimit, MemoryPool, MemoryReservation, TrackConsumersPool,
};

/// Shares memory fairly, but never refuses an exchange between partitions.
///
/// That would spill, and could then wait for ever (<https://github.com/apache/datafusion/pull/24891>).
/// It holds few batches, as its readers hold its writers back.
#[derive(Debug)]
pub(super) struct LimitedPool(TrackConsumersPool<FairSpillPool>);

impl LimitedPool {
    pub(super) fn new(bytes: usize) -> Self {
        // When memory runs out, the error names the largest user.
        Self(TrackConsumersPool::new(FairSpillPool::new(bytes), NonZeroUsize::MIN))
    }

    pub(super) fn serves(state: &SessionState) -> bool {
        (state.runtime_env().memory_pool.as_ref() as &dyn Any).is::<Self>()
    }
}

impl fmt::Display for LimitedPool {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(formatter)
    }
}

impl MemoryPool for LimitedPool {
    fn name(&self) -> &str {
        self.0.name()
    }

    fn register(&self, consumer: &MemoryConsumer) {
        self.0.register(consumer);
    }

    fn unregister(&self, consumer: &MemoryConsumer) {
        self.0.unregister(consumer);
    }

    fn grow(&self, reservation: &MemoryReservation, bytes: usize) {
        self.0.grow(reservation, bytes);
    }

    fn shrink(&self, reservation: &MemoryReservation, bytes: usize) {
        self.0.shrink(reservation, bytes);
    }

    fn try_grow(&self, reservation: &MemoryReservation, bytes: usize) -> Result<()> {
        if reservation.consumer().name().starts_with("RepartitionExec[")
            && reservation.consumer().can_spill()
        {
            self.grow(reservation, bytes);
            return Ok(());
        }
        self.0.try_grow(reservation, bytes)
    }

    fn reserved(&self) -> usize {
        self.0.reserved()
    }

    fn memory_limit(&self) -> MemoryLimit {
        self.0.memory_limit()
    }
}
