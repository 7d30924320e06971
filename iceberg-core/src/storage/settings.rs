//! Reading the properties of a catalog or store.

use std::str::FromStr;

use crate::spec::Properties;

/// Looks a setting up under each of its names, since Iceberg's Java and Python libraries often differ.
pub(crate) trait Settings {
    /// The value under the first of `keys` that has one.
    fn text(&self, keys: &[&str]) -> Option<&str>;

    /// That value, parsed. The error is a message that names the key.
    fn parsed<T: FromStr>(&self, keys: &[&str]) -> Result<Option<T>, String> {
        let Some((key, text)) = keys.iter().find_map(|key| Some((key, self.text(&[key])?))) else {
            return Ok(None);
        };
        let value = text.trim().to_ascii_lowercase().parse();
        value.map(Some).map_err(|_| format!("'{text}' is not a valid value of {key}"))
    }

    fn is_on(&self, keys: &[&str]) -> Result<bool, String> {
        Ok(self.parsed(keys)?.unwrap_or(false))
    }
}

impl Settings for Properties {
    fn text(&self, keys: &[&str]) -> Option<&str> {
        keys.iter()
            .find_map(|key| self.get(*key).filter(|value| !value.is_empty()))
            .map(String::as_str)
    }
}
