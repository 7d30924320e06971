//! The functions that give queries their meaning here, where DataFusion's differ or are missing.

pub(crate) mod definition;
pub(crate) mod replacements;
pub(crate) mod time;
