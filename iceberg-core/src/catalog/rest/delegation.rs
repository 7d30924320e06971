//! Which kinds of access to a table's files a server is asked for. No one answer suits every server.

use std::sync::OnceLock;

use quick_cache::sync::Cache;

use super::refusal::Refusal;
use crate::catalog::TableIdent;

pub(super) const HEADER: &str = "x-iceberg-access-delegation";
const REMEMBERED_TABLES: usize = 1024;

/// In the order in which they are tried.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Mode {
    /// Nessie signs only if it is asked to.
    Either,
    /// Gravitino takes no list.
    Vended,
    /// Polaris and Gravitino refuse a table for which they cannot vend.
    None,
}

impl Mode {
    pub(super) fn header(self) -> Option<&'static str> {
        match self {
            Self::Either => Some("vended-credentials,remote-signing"),
            Self::Vended => Some("vended-credentials"),
            Self::None => None,
        }
    }
}

pub(super) struct Delegation {
    /// The first mode that the server accepted, other than none.
    understood: OnceLock<Mode>,
    undelegated: Cache<TableIdent, ()>,
}

impl Delegation {
    pub(super) fn new() -> Self {
        Self { understood: OnceLock::new(), undelegated: Cache::new(REMEMBERED_TABLES) }
    }

    pub(super) fn first(&self, table: &TableIdent) -> Mode {
        match self.undelegated.get(table) {
            Some(()) => Mode::None,
            None => self.understood.get().copied().unwrap_or(Mode::Either),
        }
    }

    /// What to try after `mode` was refused, if that may have been the reason.
    pub(super) fn next(&self, mode: Mode, refusal: &Refusal) -> Option<Mode> {
        let objection = refusal.objection()?.to_lowercase();
        let is_about_access =
            ["credential", "delegation", "vend"].iter().any(|word| objection.contains(word));
        match mode {
            Mode::Either if is_about_access || self.understood.get().is_none() => {
                Some(Mode::Vended)
            }
            Mode::Vended if is_about_access => Some(Mode::None),
            _ => None,
        }
    }

    pub(super) fn note_success(&self, table: TableIdent, mode: Mode) {
        if mode == Mode::None {
            self.undelegated.insert(table, ());
        }
        self.understood.get_or_init(|| if mode == Mode::Either { mode } else { Mode::Vended });
    }
}
