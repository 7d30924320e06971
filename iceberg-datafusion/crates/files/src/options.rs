//! The named options of a file function or of `COPY`.

use datafusion::common::{Result, ScalarValue, plan_datafusion_err, plan_err};
use datafusion::datasource::file_format::file_compression_type::FileCompressionType;

use super::StorageProperties;

pub(super) struct Options(Vec<(String, ScalarValue)>);

impl Options {
    /// Refuses an option that is given twice or is not one of `known`. A name with a dot is a storage property.
    pub(super) fn new(
        owner: &str,
        given: Vec<(String, ScalarValue)>,
        known: &[&str],
    ) -> Result<Self> {
        let given: Vec<_> =
            given.into_iter().map(|(name, value)| (name.to_lowercase(), value)).collect();
        for (index, (name, _)) in given.iter().enumerate() {
            if name.starts_with("format.")
                || !(known.contains(&name.as_str()) || name.contains('.'))
            {
                let known: String = known.iter().flat_map(|name| [name, ", "]).collect();
                return plan_err!(
                    "{owner} has no option {name}; it takes {known}storage properties such as \"s3.region\""
                );
            }
            if given[..index].iter().any(|(earlier, _)| earlier == name) {
                return plan_err!("option {name} is given twice");
            }
        }
        Ok(Self(given))
    }

    pub(super) fn storage_properties(&self) -> StorageProperties {
        let properties = self.0.iter().filter(|(name, _)| name.contains('.'));
        properties.map(|(name, value)| (name.clone(), value.to_string())).collect()
    }

    fn get<T>(
        &self,
        name: &str,
        expected: &str,
        read: impl Fn(&ScalarValue) -> Option<T>,
    ) -> Result<Option<T>> {
        let value = self.0.iter().find(|(given, _)| given == name);
        value
            .map(|(_, value)| {
                read(value).ok_or_else(|| plan_datafusion_err!("{name} must be {expected}"))
            })
            .transpose()
    }

    pub(super) fn text(&self, name: &str) -> Result<Option<String>> {
        self.get(name, "text in single quotes", |value| Some(value.try_as_str()??.to_owned()))
    }

    pub(super) fn flag(&self, name: &str) -> Result<Option<bool>> {
        self.get(name, "true or false", |value| value.to_string().to_lowercase().parse().ok())
    }

    /// The name of a column to add: the option's text, or for `true` the option's own name.
    pub(super) fn name_or_flag(&self, name: &str) -> Result<Option<String>> {
        let choice = self.get(name, "true, false or the name of a column", |value| match value {
            ScalarValue::Boolean(flag) => Some((*flag)?.then(|| name.to_owned())),
            _ => value
                .try_as_str()?
                .filter(|text| !text.is_empty())
                .map(|text| Some(text.to_owned())),
        });
        choice.map(Option::flatten)
    }

    pub(super) fn count(&self, name: &str) -> Result<Option<usize>> {
        self.get(name, "a whole number, or 'all'", |value| match value.to_string().as_str() {
            "all" => Some(usize::MAX),
            number => number.parse().ok(),
        })
    }

    pub(super) fn compression(&self) -> Result<Option<FileCompressionType>> {
        self.get("compression", "gzip, zstd, bzip2, xz or uncompressed", |value| {
            value.try_as_str()??.parse().ok()
        })
    }

    pub(super) fn character(&self, name: &str) -> Result<Option<u8>> {
        self.get(name, "one ASCII character, or '\\t'", |value| {
            match value.try_as_str()??.as_bytes() {
                b"\\t" => Some(b'\t'),
                &[byte] if !matches!(byte, b'\n' | b'\r') => Some(byte),
                _ => None,
            }
        })
    }
}
