//! The settings of every runtime that runs statements.

use std::io;
use std::time::Duration;

use tokio::runtime::{Builder, Runtime};

/// Planning recurses as deep as the SQL nests. Only the pages that get used cost memory.
pub const STACK_SIZE: usize = 64 << 20;

/// How long a thread for blocking work may be idle.
///
/// A burst of file reads starts hundreds, and the allocator holds megabytes for each. They are woken in turn, so under a
/// steady load none would be idle for seconds. Their number cannot be capped, as some wait for others.
const KEEP_ALIVE: Duration = Duration::from_millis(100);

/// A runtime with a worker thread for each core.
pub fn new_runtime() -> io::Result<Runtime> {
    Builder::new_multi_thread()
        .thread_stack_size(STACK_SIZE)
        .thread_keep_alive(KEEP_ALIVE)
        .enable_all()
        .build()
}
