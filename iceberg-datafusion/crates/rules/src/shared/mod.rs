//! Plans that are computed once and read in several places.
//!
//! Such a plan becomes a table, so that no rule can treat its readers differently, and any session can plan it.
//!
//! | Module | Job |
//! | --- | --- |
//! | `table`, `exec` | Compute the rows, and hold them in memory or on disk |
//! | `ctes` | Chooses the WITH queries to share for speed |

mod ctes;
mod exec;
mod table;

pub use self::ctes::MAY_BE_SHARED;
pub(crate) use self::ctes::SharedCtes;
pub(crate) use self::exec::{SharedExec, ShowSharedPlans};
pub(crate) use self::table::SharedTable;
