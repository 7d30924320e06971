//! Commits, evolution and maintenance, on tables whose data files are only placeholders.

mod check;
mod evolution;
mod expiry;
mod fixture;
mod isolation;
mod manifests;
mod orphans;
mod outcomes;
mod refs;
mod snapshots;
