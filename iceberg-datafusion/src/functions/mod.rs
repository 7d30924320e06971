//! The functions that give queries their meaning here, where DataFusion's differ or are missing.

pub(crate) mod comparison;
pub(crate) mod decimal;
pub(crate) mod definition;
pub(crate) mod float;
pub(crate) mod replacements;
pub(crate) mod time;
