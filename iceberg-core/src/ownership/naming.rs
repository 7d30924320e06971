//! The names and places that Iceberg writers give their files.

use uuid::Uuid;

use crate::Result;
use crate::read::read_footer;
use crate::spec::TableMetadata;
use crate::storage::{Storage, finished_name, is_inside};
use crate::table::{FileName, data_folder, metadata_folder};

const UUID_LENGTH: usize = uuid::fmt::Hyphenated::LENGTH;
/// Writers pad their counters to this many digits.
const PADDED: usize = 5;

/// What its name says about who wrote a data or delete file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum DataFileName {
    /// An Iceberg writer: icesql, Iceberg Java or PyIceberg.
    Iceberg,
    /// icesql, for the table with this UUID. See [`data_file_prefix`].
    OfTable(Uuid),
    /// Trino or DuckDB, which name plain Parquet files the same way.
    Ambiguous,
    Other,
}

impl DataFileName {
    pub(crate) fn of(location: &str) -> Self {
        let name = finished_name(location);
        let pattern = pattern(name);
        let Some((stem, "parquet" | "orc" | "avro" | "puffin")) = pattern.rsplit_once('.') else {
            return Self::Other;
        };
        match stem.strip_suffix("-deletes").unwrap_or(stem) {
            "{uuid}-{uuid}-{padded}" => leading_uuid(name).map_or(Self::Other, Self::OfTable),
            "{uuid}-{padded}" => Self::Iceberg,
            "{uuid}" => Self::Ambiguous,
            stem => match stem.replace("{padded}", "{n}").as_str() {
                "{n}-{n}-{uuid}" | "{n}-{n}-{uuid}-{n}" | "{n}-{n}-{uuid}-{n}-{n}"
                    if stem.starts_with("{padded}") =>
                {
                    Self::Iceberg
                }
                query if query.starts_with("{n}_{n}_{n}_") && query.ends_with("-{uuid}") => {
                    Self::Ambiguous
                }
                _ => Self::Other,
            },
        }
    }
}

/// What the names of a table's new data files start with.
///
/// Files that do not lie beside their table's metadata carry its UUID, as nothing else there shows whose they are.
pub(crate) fn data_file_prefix(table: &TableMetadata) -> String {
    let location = table.location().trim_end_matches('/');
    let is_usual = data_folder(table) == format!("{location}/data")
        && metadata_folder(table) == format!("{location}/metadata");
    if is_usual { String::new() } else { format!("{}-", table.uuid) }
}

/// Whether this is a data or delete file that a writer of `table` could have made, or of any table if that is `None`.
pub(crate) async fn is_written_for(
    storage: &Storage,
    location: &str,
    table: Option<Uuid>,
) -> Result<bool> {
    match DataFileName::of(location) {
        DataFileName::Iceberg => Ok(true),
        DataFileName::OfTable(owner) => Ok(table.is_none_or(|table| table == owner)),
        DataFileName::Ambiguous if location.ends_with(".puffin") => Ok(true),
        DataFileName::Ambiguous if location.ends_with(".parquet") => {
            has_field_ids(storage, location).await
        }
        DataFileName::Ambiguous | DataFileName::Other => Ok(false),
    }
}

async fn has_field_ids(storage: &Storage, location: &str) -> Result<bool> {
    let footer = async { read_footer(storage, location, storage.head(location).await?.size).await };
    match footer.await {
        Ok(footer) => {
            let columns = footer.file_metadata().schema().get_fields();
            Ok(columns.iter().all(|column| column.get_basic_info().has_id()))
        }
        Err(crate::Error::Corrupt { .. }) => Ok(false),
        Err(error) if error.is_missing_file() => Ok(false),
        Err(error) => Err(error),
    }
}

/// Whether only partition folders, or those of the object storage layout, lie between a data folder and a file.
///
/// Both locations are canonical.
pub(crate) fn is_in_data_layout(file: &str, data_folder: &str) -> bool {
    is_inside(file, data_folder)
        && file[data_folder.len() + 1..].rsplit('/').skip(1).all(|folder| {
            folder.contains('=')
                || (folder.len() >= 4 && folder.bytes().all(|digit| matches!(digit, b'0' | b'1')))
        })
}

/// Whether writers give this name to a metadata file, manifest, manifest list, statistics file or version hint.
pub(crate) fn is_metadata_name(location: &str) -> bool {
    let name = finished_name(location);
    let pattern = pattern(name).replace("{padded}", "{n}");
    if let Some(stem) = FileName::stem(&pattern) {
        return matches!(stem, "v{n}" | "{n}-{uuid}" | "{uuid}");
    }
    match pattern.rsplit_once('.') {
        Some((stem, "avro")) if stem.starts_with("snap-") => stem.ends_with("-{uuid}"),
        Some((stem, "avro")) => matches!(stem, "{uuid}-m{n}" | "optimized-m-{uuid}"),
        Some((stem, "stats" | "puffin")) => stem.contains("{uuid}"),
        Some((stem, _)) if stem.starts_with("partition-stats-") => stem.contains("{uuid}"),
        _ => matches!(&*pattern, "version-hint.text" | "{uuid}.tmp" | "{uuid}-version-hint.temp"),
    }
}

fn leading_uuid(text: &str) -> Option<Uuid> {
    Uuid::try_parse(text.get(..UUID_LENGTH)?).ok().filter(|_| text.as_bytes()[8] == b'-')
}

/// A name with placeholders for its UUIDs and numbers, as in `{padded}-{n}-{uuid}.parquet`.
fn pattern(mut name: &str) -> String {
    let mut pattern = String::new();
    while let Some(first) = name.chars().next() {
        let digits = name.bytes().take_while(u8::is_ascii_digit).count();
        let (part, length) = match digits {
            _ if leading_uuid(name).is_some() => ("{uuid}", UUID_LENGTH),
            PADDED.. => ("{padded}", digits),
            1.. => ("{n}", digits),
            0 if first == '{' => ("?", 1),
            0 => (&name[..first.len_utf8()], first.len_utf8()),
        };
        pattern += part;
        name = &name[length..];
    }
    pattern
}
