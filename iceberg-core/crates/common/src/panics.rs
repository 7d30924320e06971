//! Some decoders panic on damaged input.

use std::panic::AssertUnwindSafe;

use futures::{Stream, StreamExt, TryStreamExt};

/// Ends a file's stream with the reason, for a message about that file, if its decoder panics.
pub fn catch_panics<S: Stream>(stream: S) -> impl Stream<Item = Result<S::Item, String>> {
    AssertUnwindSafe(stream).catch_unwind().map_err(|panic| {
        let message = panic.downcast_ref::<String>().map(String::as_str);
        let message = message.or_else(|| panic.downcast_ref::<&str>().copied());
        format!("it is damaged, and its decoder gave up: {}", message.unwrap_or("no cause given"))
    })
}
