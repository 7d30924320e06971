//! The settings under `icesql.`.

use datafusion::common::extensions_options;
use datafusion::config::{ConfigExtension, ConfigOptions};

extensions_options! {
    /// What `SET icesql.name = value` changes.
    pub(super) struct Options {
        /// If false, a query is planned with only the rules that it needs to run. It must give the same rows.
        pub optional_rewrites: bool, default = true
    }
}

impl ConfigExtension for Options {
    const PREFIX: &'static str = "icesql";
}

pub(super) fn rewrites_are_on(config: &ConfigOptions) -> bool {
    config.extensions.get::<Options>().is_none_or(|options| options.optional_rewrites)
}

/// Undoes `SET icesql.optional_rewrites = false`.
pub fn use_optional_rewrites(config: &mut ConfigOptions) {
    config.extensions.insert(Options::default());
}
