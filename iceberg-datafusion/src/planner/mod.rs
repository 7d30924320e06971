//! From a syntax tree to a logical plan. Each query goes through three steps:
//!
//! 1. `relations` finds the tables, views and files that it reads, and loads them through the statement's
//!    transaction. This is the only step that waits for a catalog.
//! 2. `bind` resolves its names and makes a logical plan, in which each column has a unique name.
//! 3. [`icesql_rules::type_resolution`] makes its types final, and replaces the operations that DataFusion gets wrong.

pub(crate) mod arguments;
mod bind;
pub(crate) mod constant;
mod context;
mod context_provider;
pub(crate) mod files;
pub(crate) mod functions;
mod information_schema;
pub(crate) mod lookup;
pub(crate) mod lossy_text;
mod operators;
mod parameters;
mod relations;
mod sources;
pub(crate) mod table_functions;
mod temporary_views;
mod types;
mod values;
mod variables;
mod versions;
mod views;

pub(crate) use self::context::{Environment, StatementContext, Target, query_in};
pub(crate) use self::parameters::Parameters;
pub(crate) use self::sources::{AttachedTable, CurrentNamespace, Sources};
pub(crate) use self::temporary_views::TemporaryViews;
pub(crate) use self::variables::Variables;
