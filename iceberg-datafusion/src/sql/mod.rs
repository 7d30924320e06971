//! The SQL front door.
//!
//! A statement is parsed ([`parse`]), and then each query in it goes through three steps:
//!
//! 1. `relations` finds the tables, views and files that it reads, and loads them. This is the only
//!    step that waits for a catalog.
//! 2. `bind` resolves its names and makes a logical plan, in which each column has a unique name.
//! 3. `settle` makes its types final, and replaces the operations that DataFusion gets wrong.

pub(crate) mod ast;
mod bind;
pub(crate) mod constant;
mod context;
pub(crate) mod error;
pub(crate) mod lookup;
pub(crate) mod names;
pub(crate) mod parse;
pub(crate) mod planner;
mod relations;
pub(crate) mod settle;
pub(crate) mod table_functions;
pub(crate) mod types;
mod values;
mod versions;
mod views;

pub(crate) use self::context::{StatementContext, Target};
