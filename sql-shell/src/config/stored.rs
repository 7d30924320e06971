//! Catalogs and users kept in files and environment variables: icesql's own, and PyIceberg's, in the same layout.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use iceberg_core::spec::Properties;
use sql_server::User;

use super::{Source, yaml};
use crate::error::{Error, Result};
use crate::text;

#[derive(Default)]
pub(super) struct Stored {
    pub(super) default_catalog: Option<String>,
    pub(super) catalogs: Vec<Source>,
    pub(super) users: Vec<User>,
}

/// Reads PyIceberg's file and variables, then ours. Later settings win.
pub(super) fn load(own_file: Option<&Path>) -> Result<Stored> {
    let mut settings = Settings::default();
    if let Some(path) = pyiceberg_file() {
        settings.add_file(&path, Unknown::Ignore)?;
    }
    settings.add_variables("pyiceberg_");
    // Only our own settings let anybody in.
    settings.users.clear();
    if let Some(path) = own_file.map(Path::to_owned).or_else(default_file) {
        settings.add_file(&path, Unknown::Refuse)?;
    }
    settings.add_variables("icesql_");
    let catalogs =
        settings.catalogs.into_iter().map(|(name, properties)| source(name, properties)).collect();
    let users = settings.users.into_iter().map(user).collect::<Result<_>>()?;
    Ok(Stored { default_catalog: settings.default_catalog, catalogs, users })
}

fn pyiceberg_file() -> Option<PathBuf> {
    let folders =
        [std::env::var_os("PYICEBERG_HOME").map(PathBuf::from), dirs::home_dir(), Some(".".into())];
    folders
        .into_iter()
        .flatten()
        .map(|folder| folder.join(".pyiceberg.yaml"))
        .find(|path| path.is_file())
}

fn default_file() -> Option<PathBuf> {
    let folder =
        std::env::var_os("XDG_CONFIG_HOME").filter(|folder| !folder.is_empty()).map(PathBuf::from);
    let folder = folder.or_else(|| Some(dirs::home_dir()?.join(".config")))?;
    Some(folder.join("icesql").join("config.yaml")).filter(|path| path.exists())
}

/// What to do with a setting that is about no catalog.
#[derive(PartialEq)]
enum Unknown {
    Ignore,
    Refuse,
}

#[derive(Default)]
struct Settings {
    default_catalog: Option<String>,
    catalogs: BTreeMap<String, Properties>,
    users: BTreeMap<String, Properties>,
}

impl Settings {
    fn add_file(&mut self, path: &Path, unknown: Unknown) -> Result<()> {
        let invalid =
            |cause: &dyn std::fmt::Display| Error::Usage(format!("{}: {cause}", path.display()));
        let text = text::read_file(path).map_err(|error| invalid(&error))?;
        let mut file = Self::default();
        for (keys, value) in yaml::settings(&text).map_err(|error| invalid(&error))? {
            let Some(value) = value else {
                // Leaving out a blank `read-only` would let the user write.
                if unknown == Unknown::Refuse && keys[0] == "users" && keys.len() > 1 {
                    return Err(invalid(&format!("{} has no value", keys.join("."))));
                }
                continue;
            };
            if !file.add(&keys, &value) && (unknown == Unknown::Refuse || keys[0] == "catalog") {
                let expected = "expected default-catalog, or catalog, then a name, then its properties; or users, then a name, then password or read-only";
                return Err(invalid(&format!("unknown setting {}; {expected}", keys.join("."))));
            }
        }
        self.default_catalog = file.default_catalog.or(self.default_catalog.take());
        // Whole catalogs, not single properties: one file's credentials must not go to another's URI.
        self.catalogs.extend(file.catalogs);
        self.users.extend(file.users);
        Ok(())
    }

    /// `PREFIX_CATALOG__PROD__S3__ACCESS_KEY_ID` is `s3.access-key-id` of catalog `prod`.
    fn add_variables(&mut self, prefix: &str) {
        for (name, value) in std::env::vars_os() {
            let name = name.to_string_lossy().to_lowercase();
            let Some(name) = name.strip_prefix(prefix) else { continue };
            let keys: Vec<_> = name.split("__").map(|part| part.replace('_', "-")).collect();
            self.add(&keys, &value.to_string_lossy());
        }
    }

    fn add(&mut self, keys: &[String], value: &str) -> bool {
        match keys {
            [key] if key == "default-catalog" => self.default_catalog = Some(value.to_owned()),
            [section, name, key @ ..] if section == "catalog" && !key.is_empty() => {
                // A variable's name cannot tell `my_lake` from `my-lake`.
                let known = self.catalogs.keys().find(|known| known.replace('_', "-") == *name);
                let name =
                    known.filter(|_| !self.catalogs.contains_key(name)).unwrap_or(name).clone();
                self.catalogs.entry(name).or_default().insert(key.join("."), value.to_owned());
            }
            [section, name, key]
                if section == "users" && ["password", "read-only"].contains(&key.as_str()) =>
            {
                self.users.entry(name.clone()).or_default().insert(key.clone(), value.to_owned());
            }
            _ => return false,
        }
        true
    }
}

fn source(name: String, mut properties: Properties) -> Source {
    let uri = properties.remove("uri").unwrap_or_default();
    let uri = match properties.remove("type").map(|kind| kind.to_lowercase()).as_deref() {
        Some("glue") => "glue:".to_owned(),
        Some("in-memory") => "memory:".to_owned(),
        Some("hadoop") if uri.is_empty() => {
            properties.get("warehouse").map_or(uri, |folder| format!("hadoop:{folder}"))
        }
        _ => uri,
    };
    Source { name, uri, properties }
}

fn user((name, mut settings): (String, Properties)) -> Result<User> {
    let read_only = match settings.get("read-only").map(|flag| flag.to_lowercase()).as_deref() {
        Some("true" | "yes") => true,
        Some("false" | "no") | None => false,
        Some(_) => {
            return Err(Error::Usage(format!("read-only of user {name} must be true or false")));
        }
    };
    Ok(User { name, password: settings.remove("password").unwrap_or_default(), read_only })
}
