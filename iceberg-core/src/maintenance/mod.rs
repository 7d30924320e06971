//! Keeping a table's metadata small, and its storage free of files that nothing refers to.
//!
//! Whatever deletes files does so only after the commit that lets go of them, only where no snapshot
//! still reaches them, and only inside the table's own folders.

mod check;
mod expire;
mod manifests;
mod migrate;
mod old_versions;
mod orphans;
mod overwrite;
mod purge;
mod retention;
mod table_path;
mod unlisted_metadata;

pub use self::check::{Problem, ProblemKind, check_table};
#[cfg_attr(feature = "internal", visibility::make(pub), doc(hidden))]
pub(crate) use self::expire::expire_sparing;
pub use self::expire::{ExpireOptions, Expired, expire_snapshots};
pub use self::manifests::{RewriteManifestsOptions, RewrittenManifests, rewrite_manifests};
#[cfg_attr(feature = "internal", visibility::make(pub), doc(hidden))]
pub(crate) use self::migrate::Migration;
pub use self::old_versions::remove_old_metadata;
pub(crate) use self::old_versions::{UnloggedVersions, keeps_old_versions};
pub use self::orphans::{OrphanOptions, PrefixMismatch, remove_orphan_files};
#[cfg_attr(feature = "internal", visibility::make(pub), doc(hidden))]
pub(crate) use self::overwrite::check_overwritable;
pub use self::purge::drop_and_purge;
pub(crate) use self::retention::count_expirable;
pub use self::table_path::{RewrittenTablePath, TablePathOptions, rewrite_table_path};
pub use crate::ownership::claim_files;
