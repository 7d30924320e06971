//! Names for new things, and folders for new tables. No two tables may share a folder.

use uuid::Uuid;

use super::Namespace;
use crate::spec::TableMetadata;
use crate::storage::Storage;
use crate::table::{metadata_files, metadata_folder};
use crate::{Error, Result};

/// The width of a name's column in the JDBC layout, and the limit of Hive and Glue.
const MAX_NAME_CHARACTERS: usize = 255;
/// Leaves room for a suffix within a file system's 255 bytes, at four bytes a character.
const MAX_FOLDER_CHARACTERS: usize = 60;

pub(super) fn check_name(name: &str) -> Result<()> {
    if name.is_empty()
        || name.chars().count() > MAX_NAME_CHARACTERS
        || name.contains(char::is_control)
    {
        let name = name.escape_debug();
        return Err(Error::Invalid(format!(
            "\"{name}\" is not a valid name: it needs 1 to {MAX_NAME_CHARACTERS} characters, and no control character"
        )));
    }
    Ok(())
}

/// Levels are stored joined by dots.
pub(super) fn check_namespace(namespace: &Namespace) -> Result<()> {
    if let Some(level) =
        namespace.levels().iter().find(|level| level.is_empty() || level.contains('.'))
    {
        return Err(Error::Invalid(format!(
            "\"{level}\" is not a valid level of a namespace: it is empty or has a dot"
        )));
    }
    check_name(&namespace.to_string())
}

/// One path segment that resembles `name`, and that every engine and store reads the same way.
pub(super) fn folder_name(name: &str) -> String {
    let keep = |(index, c): (usize, char)| {
        if c.is_alphanumeric() || c == '-' || (c == '.' && index > 0) { c } else { '_' }
    };
    name.chars().take(MAX_FOLDER_CHARACTERS).enumerate().map(keep).collect()
}

pub(super) fn namespace_folder_name(namespace: &Namespace) -> String {
    // A folder named `catalog.db-journal` would keep SQLite from opening the catalog beside it.
    folder_name(&namespace.to_string()).replace(".db-", "_db-")
}

/// Undoes [`with_suffix`].
pub(super) fn without_suffix(folder: &str) -> Option<&str> {
    let (plain, suffix) = folder.rsplit_once('-')?;
    (suffix.len() == 8 && suffix.bytes().all(|digit| digit.is_ascii_hexdigit())).then_some(plain)
}

pub(super) fn with_suffix(folder: &str) -> String {
    format!("{folder}-{:08x}", Uuid::new_v4().as_fields().0)
}

/// Whether there is a metadata file already where those of a new table would go.
pub(super) async fn holds_table(storage: &Storage, new: &TableMetadata) -> Result<bool> {
    let (chosen, usual) = (metadata_folder(new), format!("{}/metadata", new.location()));
    Ok(!metadata_files(storage, &usual).await?.is_empty()
        || (chosen != usual && !metadata_files(storage, &chosen).await?.is_empty()))
}

pub(super) fn occupied(location: &str) -> Error {
    Error::Invalid(format!(
        "{location} already holds a table's metadata: choose another LOCATION, or adopt that table with register_table"
    ))
}
