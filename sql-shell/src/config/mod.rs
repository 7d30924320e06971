//! Which catalogs and tables a session starts with, and who may use a server.

mod stored;
mod yaml;

use std::path::Path;

use iceberg_core::spec::Properties;
use iceberg_datafusion::Engine;
use sql_server::User;

use crate::args::SourceArgs;
use crate::error::{Error, Result};
use crate::text::{self, note};

const LOCAL: &str = "local";
const DEFAULT_WAREHOUSE: &str = "./warehouse";

/// A catalog or a table. It may hold secrets, so no message quotes anything but its name.
struct Source {
    name: String,
    uri: String,
    properties: Properties,
}

impl Source {
    fn new(name: &str, uri: &str) -> Self {
        Self { name: name.to_owned(), uri: uri.to_owned(), properties: Properties::new() }
    }

    /// Parses `NAME=URI`.
    fn parse(argument: &str, usage: &str) -> Result<Self> {
        match argument.split_once('=') {
            Some((name, uri)) if is_name(name) && !uri.is_empty() => Ok(Self::new(name, uri)),
            _ => Err(Error::Usage(format!("expected {usage}"))),
        }
    }
}

/// False for the start of a URI, which a message must not repeat.
fn is_name(text: &str) -> bool {
    !text.is_empty() && !text.contains([':', '/', '\\', '='])
}

pub(crate) struct Sources {
    /// The catalogs asked for, the current one first.
    chosen: Vec<Source>,
    /// The other catalogs in the configuration.
    others: Vec<Source>,
    tables: Vec<Source>,
    pub(crate) users: Vec<User>,
}

impl Sources {
    pub(crate) fn gather(args: &SourceArgs, demo: Option<&Path>) -> Result<Self> {
        let stored = match (demo, args.config.as_deref()) {
            (None, file) => stored::load(file)?,
            (Some(_), None) => stored::Stored::default(),
            (Some(_), file) => {
                stored::Stored { users: stored::load(file)?.users, ..Default::default() }
            }
        };
        let tables =
            args.table.iter().map(|argument| Source::parse(argument, "--table NAME=LOCATION"));
        let mut sources = Self {
            chosen: Vec::new(),
            others: stored.catalogs,
            tables: tables.collect::<Result<_>>()?,
            users: stored.users,
        };
        if let Some(folder) = demo {
            sources.choose(Source::new("demo", &folder.to_string_lossy()))?;
        }
        if let Some(folder) = &args.warehouse {
            sources.choose(Source::parse(
                &format!("{LOCAL}={folder}"),
                "a folder after --warehouse",
            )?)?;
        }
        for argument in &args.catalog {
            let source = if is_name(argument) {
                sources.take_configured(argument)?
            } else {
                Source::parse(argument, "--catalog NAME=URI")?
            };
            sources.choose(source)?;
        }
        if sources.chosen.is_empty() {
            sources.choose_default(stored.default_catalog.as_deref())?;
        }
        args.conf.iter().try_for_each(|argument| sources.set_property(argument))?;
        Ok(sources)
    }

    /// Replaces a configured catalog of the same name, whose credentials were meant for another URI.
    fn choose(&mut self, source: Source) -> Result<()> {
        if self.chosen.iter().any(|chosen| chosen.name == source.name) {
            return Err(Error::Usage(format!("catalog {} is given twice", source.name)));
        }
        self.others.retain(|other| !other.name.eq_ignore_ascii_case(&source.name));
        self.chosen.push(source);
        Ok(())
    }

    fn choose_default(&mut self, name: Option<&str>) -> Result<()> {
        if !self.others.iter().any(|other| other.name == LOCAL) {
            self.others.push(Source::new(LOCAL, DEFAULT_WAREHOUSE));
        }
        let source = match name {
            Some(name) => self.take_configured(name)?,
            None => self.take_configured("default").or_else(|_| self.take_configured(LOCAL))?,
        };
        self.choose(source)
    }

    fn take_configured(&mut self, name: &str) -> Result<Source> {
        if let Some(index) =
            self.others.iter().position(|other| other.name.eq_ignore_ascii_case(name))
        {
            return Ok(self.others.remove(index));
        }
        let known: Vec<_> = self.others.iter().map(|other| other.name.as_str()).collect();
        let known = if known.is_empty() { "none".to_owned() } else { known.join(", ") };
        Err(Error::Usage(format!(
            "no catalog named {name} is configured (there are: {known}); use --catalog {name}=URI"
        )))
    }

    fn set_property(&mut self, argument: &str) -> Result<()> {
        let usage = || {
            Error::Usage(
                "expected --conf NAME.KEY=VALUE, where NAME is a catalog or a --table".to_owned(),
            )
        };
        let (path, value) = argument.split_once('=').ok_or_else(usage)?;
        let (name, key) = path
            .split_once('.')
            .filter(|(name, key)| is_name(name) && !key.is_empty())
            .ok_or_else(usage)?;
        let sources = self.chosen.iter_mut().chain(&mut self.others).chain(&mut self.tables);
        let mut named: Vec<_> =
            sources.filter(|source| source.name.eq_ignore_ascii_case(name)).collect();
        match &mut named[..] {
            [source] if key == "uri" => source.uri = value.to_owned(),
            [source] => drop(source.properties.insert(key.to_owned(), value.to_owned())),
            [] => {
                return Err(Error::Usage(format!(
                    "--conf NAME.KEY=VALUE: there is no catalog or --table named {name}"
                )));
            }
            _ => {
                return Err(Error::Usage(format!(
                    "--conf: more than one catalog or --table is named {name}"
                )));
            }
        }
        Ok(())
    }

    /// The storage credentials of an executor.
    #[cfg(feature = "cluster")]
    pub(crate) fn into_codec(self) -> Result<iceberg_datafusion::cluster::IcebergCodec> {
        let mut codec = iceberg_datafusion::cluster::IcebergCodec::new();
        for Source { name, uri, properties } in self.others.into_iter().chain(self.chosen) {
            codec = codec.with_catalog(&name, &uri, properties)?;
        }
        Ok(self
            .tables
            .into_iter()
            .fold(codec, |codec, table| codec.with_location(&table.uri, table.properties)))
    }

    /// Connects to nothing: each catalog and table is opened on first use.
    pub(crate) fn attach_to(self, engine: &Engine) -> Result<()> {
        let attach = |Source { name, uri, properties }| {
            if uri.is_empty() {
                return Err(format!("catalog {name} has no uri in the configuration"));
            }
            engine.attach(&name, &uri, properties).map_err(|error| error.to_string())
        };
        self.chosen.into_iter().try_for_each(attach).map_err(Error::Usage)?;
        for problem in self.others.into_iter().filter_map(|source| attach(source).err()) {
            note(&format!("warning: {}", text::escape(&problem)));
        }
        self.tables.into_iter().try_for_each(|Source { name, uri, properties }| {
            engine
                .attach_table(&name, &uri, properties)
                .map_err(|error| Error::Usage(error.to_string()))
        })
    }
}
