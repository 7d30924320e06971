//! Keeping a table's metadata small, and its storage free of files that nothing refers to.
//!
//! Whatever deletes files does so only after the commit that lets go of them, only where no snapshot
//! still reaches them, and only inside the table's own folders.

mod check;
mod expire;
mod manifests;
mod orphans;
mod purge;
mod reach;
mod retention;
mod survey;
mod territory;

pub use self::check::{Problem, ProblemKind, check_table};
pub use self::expire::{ExpireOptions, Expired, expire_snapshots};
pub use self::manifests::{RewriteManifestsOptions, RewrittenManifests, rewrite_manifests};
pub use self::orphans::{OrphanOptions, PrefixMismatch, remove_orphan_files};
pub use self::purge::drop_and_purge;
pub(crate) use self::purge::foreign_file;
pub(crate) use self::reach::referenced_files;
pub(crate) use self::retention::count_expirable;
pub(crate) use self::territory::{Territory, check_collectable};
#[doc(hidden)]
pub use crate::ownership::check_overwritable;
pub use crate::ownership::claim_files;
