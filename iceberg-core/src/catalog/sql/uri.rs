//! Database URIs as JDBC, SQLAlchemy and the databases' own tools write them.

use std::path::{Path, PathBuf};

use url::Url;

use super::database::Server;
use crate::spec::Properties;
use crate::storage::Settings;

pub(super) fn server(uri: &str, properties: &Properties) -> Result<Server, String> {
    let (scheme, rest) = uri.split_once(':').unwrap_or((uri, ""));
    // SQLAlchemy names its driver after a plus.
    match scheme.split('+').next().unwrap_or_default().to_ascii_lowercase().as_str() {
        "sqlite" => sqlite_file(rest).map(Server::Sqlite),
        "mysql" | "mariadb" => with_login("mysql", rest, properties).map(Server::MySql),
        _ => with_login("postgresql", rest, properties).map(Server::Postgres),
    }
}

/// SQLAlchemy reads `sqlite:///a/b.db` as relative and most others as absolute, so the folder that exists decides.
fn sqlite_file(rest: &str) -> Result<PathBuf, String> {
    let rest = rest.split('?').next().unwrap_or_default();
    let path = rest.strip_prefix("//").unwrap_or(rest);
    let is_here = |path: &&str| {
        Path::new(path).parent().is_some_and(|folder| Path::new(".").join(folder).is_dir())
    };
    let path = rest.strip_prefix("///").filter(is_here).unwrap_or(path);
    std::path::absolute(path).map_err(|_| "the URI names no SQLite file".to_owned())
}

fn with_login(scheme: &str, rest: &str, properties: &Properties) -> Result<String, String> {
    let mut url = Url::parse(&format!("{scheme}:{rest}")).map_err(|cause| {
        format!("the URI is not valid ({cause}); special characters in a password must be percent-encoded")
    })?;
    let mut query: Properties = url.query_pairs().into_owned().collect();
    let mut take = |key: &str| {
        let value = query
            .remove(key)
            .or_else(|| properties.text(&[&format!("jdbc.{key}")]).map(str::to_owned));
        value.map(|value| {
            percent_encoding::utf8_percent_encode(&value, percent_encoding::NON_ALPHANUMERIC)
                .to_string()
        })
    };
    let (user, password) = (take("user"), take("password"));
    if user.is_some_and(|user| url.set_username(&user).is_err())
        || password.is_some_and(|password| url.set_password(Some(&password)).is_err())
    {
        return Err("the URI needs a host to go with a user or password".into());
    }
    url.set_query(None);
    if !query.is_empty() {
        url.query_pairs_mut().extend_pairs(query);
    }
    Ok(url.into())
}
