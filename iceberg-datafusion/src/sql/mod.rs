//! The SQL front door.
//!
//! A statement is parsed ([`parse`]), and then each query in it goes through four steps:
//!
//! 1. `relations` finds the tables, views and files that it reads, and loads them. This is the only
//!    step that waits for a catalog.
//! 2. `bind` gives each name its exact spelling, and adds the metadata columns that are asked for.
//! 3. `planner` has DataFusion make a logical plan.
//! 4. `coercion` settles the mixes of types in which DataFusion would lose digits or range. On its way
//!    through the plan it also applies `checked` and `multisets`.

pub(crate) mod ast;
mod bind;
pub(crate) mod checked;
mod coercion;
pub(crate) mod constant;
mod context;
pub(crate) mod error;
pub(crate) mod lookup;
mod multisets;
pub(crate) mod names;
pub(crate) mod parse;
pub(crate) mod planner;
mod relations;
pub(crate) mod table_functions;
pub(crate) mod to_timestamp;
mod types;
pub(crate) mod uuids;
mod values;
mod versions;
mod views;

pub(crate) use self::context::{StatementContext, Target};
