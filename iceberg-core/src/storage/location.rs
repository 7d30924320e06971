//! The many spellings of a file's location.

use std::fmt;
use std::path::{Component, PathBuf};

use object_store::path::Path;

use super::client::failure;

/// A location, split where the choice of store ends and the key begins.
pub(super) enum Location<'a> {
    Local(&'a str),
    Remote { scheme: String, authority: &'a str, key: &'a str },
}

impl<'a> Location<'a> {
    pub(super) fn parse(location: &'a str) -> Self {
        if let Some(path) = location.strip_prefix("file:") {
            // PyIceberg writes `file://warehouse/t` for a relative path.
            let path =
                path.strip_prefix("//localhost/").map_or(path, |_| &path["//localhost".len()..]);
            return Self::Local(path.strip_prefix("//").unwrap_or(path));
        }
        // Hadoop prints a path on the default file system with one slash.
        if let Some((scheme @ ("hdfs" | "viewfs"), key)) = location.split_once(":/")
            && !key.starts_with('/')
        {
            return Self::Remote { scheme: scheme.to_owned(), authority: "", key };
        }
        let is_scheme = |text: &str| {
            !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || c == '+')
        };
        let Some((scheme, rest)) =
            location.split_once("://").filter(|(scheme, _)| is_scheme(scheme))
        else {
            return Self::Local(location);
        };
        let (authority, key) = rest.split_once('/').unwrap_or((rest, ""));
        let scheme = match scheme.to_ascii_lowercase().as_str() {
            "s3a" | "s3n" => "s3".to_owned(),
            "gcs" => "gs".to_owned(),
            "abfs" => "abfss".to_owned(),
            "wasb" => "wasbs".to_owned(),
            other => other.to_owned(),
        };
        Self::Remote { scheme, authority, key }
    }

    pub(super) fn key(&self) -> object_store::Result<Path> {
        match self {
            Self::Remote { key, .. } => Ok(Path::parse(key)?),
            Self::Local(path) => {
                let mut path =
                    std::path::absolute(path).map_err(|cause| failure("local", cause))?;
                if path.components().any(|part| part == Component::ParentDir) {
                    path = real_path(&path);
                }
                Ok(Path::parse(path.to_string_lossy().trim_start_matches('/'))?)
            }
        }
    }
}

impl fmt::Display for Location<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Local(path) => write!(f, "file://{path}"),
            Self::Remote { scheme, authority, key } => write!(f, "{scheme}://{authority}/{key}"),
        }
    }
}

/// The path of a location on local disk.
pub(crate) fn local_path(location: &str) -> Option<PathBuf> {
    match Location::parse(location) {
        Location::Local(path) => Some(path.into()),
        Location::Remote { .. } => None,
    }
}

/// Whether a folder there exists by itself, with no file in it.
pub(crate) fn has_folders(location: &str) -> bool {
    match Location::parse(location) {
        Location::Local(_) => true,
        Location::Remote { scheme, .. } => matches!(scheme.as_str(), "hdfs" | "viewfs"),
    }
}

/// One spelling for all the locations of a file or folder, whether or not it exists.
///
/// It unifies the aliases of a scheme, and follows symbolic links on local disk.
pub fn canonical(location: &str) -> String {
    let spelled = match Location::parse(location) {
        Location::Local(path) => {
            Location::Local(&real_path(path.as_ref()).to_string_lossy()).to_string()
        }
        // Stores ignore a slash at the start of a key.
        Location::Remote { scheme, authority, key } => {
            Location::Remote { scheme, authority, key: key.trim_start_matches('/') }.to_string()
        }
    };
    spelled.trim_end_matches('/').to_owned()
}

/// What follows `folder` in a location that is that folder or lies in it, whichever aliases of a scheme they use.
pub(crate) fn relative_to(location: &str, folder: &str) -> Option<String> {
    let [location, folder] = [location, folder].map(|text| Location::parse(text).to_string());
    let rest = location.strip_prefix(folder.trim_end_matches('/'))?;
    (rest.is_empty() || rest.starts_with('/')).then(|| rest.to_owned())
}

/// A folder that a user typed, in a form that means the same to every process and engine.
pub(crate) fn absolute(folder: &str) -> String {
    // No shell expands this in `NAME=~/folder`, in SQL or in a configuration file.
    if let Some((rest, home)) = folder.strip_prefix("~/").zip(std::env::home_dir()) {
        return canonical(&home.join(rest).to_string_lossy());
    }
    match local_path(folder) {
        Some(_) => canonical(folder),
        None => folder.trim_end_matches('/').to_owned(),
    }
}

/// Compares canonical locations by whole names, so that `t` does not hold `t2`.
pub(crate) fn is_inside(file: &str, folder: &str) -> bool {
    file.strip_prefix(folder)
        .is_some_and(|rest| rest.starts_with('/') && !rest.split('/').any(|name| name == ".."))
}

pub(crate) fn parent(location: &str) -> &str {
    location.rsplit_once('/').map_or(".", |(parent, _)| parent)
}

/// The folders around a canonical location, from the innermost to its bucket or root.
pub(crate) fn ancestors(location: &str) -> impl Iterator<Item = &str> {
    std::iter::successors(Some(parent(location)), |folder| Some(parent(folder)))
        .take_while(|folder| folder.contains("://"))
}

pub(crate) fn file_name(location: &str) -> &str {
    location.rsplit_once('/').map_or(location, |(_, name)| name)
}

/// An absolute path with no link or `..` in it, even if its last parts do not exist.
fn real_path(path: &std::path::Path) -> PathBuf {
    if let Ok(real) = path.canonicalize() {
        return real;
    }
    let path = std::path::absolute(path).unwrap_or_else(|_| path.to_owned());
    let mut real = PathBuf::new();
    for part in path.components() {
        match part {
            Component::ParentDir => drop(real.pop()),
            part => real.push(part),
        }
        real = real.canonicalize().unwrap_or(real);
    }
    real
}

/// Where the files of a table lie now that it has been moved or copied.
#[derive(Debug, serde::Serialize, serde::Deserialize)]
pub(crate) struct Relocation {
    recorded: String,
    actual: String,
}

impl Relocation {
    pub(super) fn new(recorded: &str, actual: &str) -> Self {
        Self { recorded: bare(recorded).to_owned(), actual: actual.to_owned() }
    }

    /// The new location, if `location` is under the recorded one.
    pub(super) fn apply(&self, location: &str) -> Option<String> {
        let rest = bare(location).strip_prefix(&self.recorded)?;
        if self.recorded.is_empty() {
            return Some(format!("{}/{rest}", self.actual));
        }
        (rest.is_empty() || rest.starts_with('/')).then(|| format!("{}{rest}", self.actual))
    }
}

/// A location without its scheme, authority and outer slashes. One table's files often differ in those.
fn bare(location: &str) -> &str {
    let path = match Location::parse(location) {
        Location::Local(path) => path,
        Location::Remote { key, .. } => key,
    };
    path.trim_start_matches('/').trim_start_matches("./").trim_end_matches('/')
}
