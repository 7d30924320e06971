//! A table that was created in place of being staged.

use std::fmt::Debug;

use async_trait::async_trait;

/// Dropping one that is pending abandons it in the background.
#[async_trait]
pub(crate) trait Provisional: Debug + Send + Sync {
    /// Whether it has been neither kept nor abandoned.
    fn is_pending(&self) -> bool;

    fn keep(&self);

    /// Drops the table from its catalog, if it is pending and has no snapshot.
    async fn abandon(&self);
}
