//! SQL as text: from text to a syntax tree, and from a table's definition back to text.

pub(crate) mod ast;
pub(crate) mod parse;
pub(crate) mod render;
