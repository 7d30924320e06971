//! Rewrites a table's files into fewer or better ones, which hold the same rows.

pub(crate) mod data;
pub(crate) mod deletes;
mod groups;
mod moves;
mod options;
mod order;
pub(crate) mod unattended;

pub(crate) use self::options::Options;
pub(crate) use self::order::Strategy;
