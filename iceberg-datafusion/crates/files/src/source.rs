//! Finds the files that a location names, and opens them as text.

use std::io::{self, BufRead, BufReader, Read};
use std::path::PathBuf;
use std::sync::Arc;

use bytes::{Buf, Bytes};
use datafusion::common::{Result, exec_datafusion_err, exec_err, plan_datafusion_err, plan_err};
use datafusion::datasource::file_format::file_compression_type::FileCompressionType;
use encoding_rs::Encoding;
use encoding_rs_io::DecodeReaderBytesBuilder;
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};
use glob::{MatchOptions, Pattern};
use icesql_common::progress::Stage;
use itertools::Itertools;
use object_store::path::Path;
use object_store::{ObjectStore, ObjectStoreExt};
use tempfile::NamedTempFile;
use tokio::runtime::Handle;

use super::Stores;

const WILDCARDS: [char; 3] = ['*', '?', '['];
const GLOB: MatchOptions = MatchOptions {
    case_sensitive: true,
    require_literal_separator: true,
    require_literal_leading_dot: true,
};

/// What a file's name says about it: `trips.CSV.gz` is `csv`, in gzip.
pub(super) fn extension_and_compression(name: &str) -> (String, FileCompressionType) {
    let name = name.rsplit('/').next().unwrap_or(name).to_lowercase();
    let mut extensions = name.split('.').skip(1).collect::<Vec<_>>().into_iter().rev();
    let last = extensions.next().unwrap_or_default();
    match last.parse::<FileCompressionType>() {
        Ok(compression) if compression.is_compressed() => {
            (extensions.next().unwrap_or_default().to_owned(), compression)
        }
        _ => (last.to_owned(), FileCompressionType::UNCOMPRESSED),
    }
}

/// The path of a location on this machine, with `~` spelled out.
pub fn local_path(location: &str) -> Option<PathBuf> {
    let path = ["file://", "file:"].iter().find_map(|scheme| location.strip_prefix(scheme));
    let path = path.or((!location.contains("://")).then_some(location))?;
    let in_home = path.strip_prefix("~/").and_then(|rest| Some(std::env::home_dir()?.join(rest)));
    Some(in_home.unwrap_or_else(|| path.into()))
}

enum Origin {
    Local(PathBuf),
    /// A pipe can be read only once, and a file is read twice, so this holds a copy.
    Piped(NamedTempFile),
    Remote(Arc<dyn ObjectStore>, Path, Handle),
}

pub(super) struct SourceFile {
    name: String,
    origin: Origin,
    size: u64,
    extension: String,
    compression: FileCompressionType,
}

impl SourceFile {
    fn new(name: String, origin: Origin, size: u64) -> Self {
        let (extension, compression) = extension_and_compression(&name);
        Self { name, origin, size, extension, compression }
    }

    pub(super) fn with_compression(self, compression: Option<FileCompressionType>) -> Self {
        Self { compression: compression.unwrap_or(self.compression), ..self }
    }

    pub(super) fn name(&self) -> &str {
        &self.name
    }

    pub(super) fn extension(&self) -> &str {
        &self.extension
    }

    /// The store and key, for readers that seek.
    pub(super) fn object(&self, storage: &dyn Stores) -> Result<(Arc<dyn ObjectStore>, Path)> {
        match &self.origin {
            Origin::Local(path) => storage.resolve(&path.canonicalize()?.to_string_lossy()),
            Origin::Remote(store, path, _) => Ok((store.clone(), path.clone())),
            Origin::Piped(_) => {
                exec_err!("{} is a pipe, which only read_csv and read_json can read", self.name)
            }
        }
    }

    /// The contents in UTF-8, from `encoding` or what a byte-order mark announces. This blocks.
    ///
    /// Each stored byte that is read is a step of `stage`.
    pub(super) fn text(
        &self,
        encoding: Option<&'static Encoding>,
        stage: &Stage,
    ) -> Result<impl Read + use<>> {
        let open = || -> io::Result<Box<dyn Read + Send>> {
            Ok(match &self.origin {
                Origin::Local(path) => Box::new(std::fs::File::open(path)?),
                Origin::Piped(copy) => Box::new(copy.reopen()?),
                Origin::Remote(store, path, runtime) => {
                    let chunks = runtime.block_on(store.get(path))?.into_stream();
                    Box::new(Download { chunks, chunk: Bytes::new(), runtime: runtime.clone() })
                }
            })
        };
        let stored = open().map_err(|error| unreadable(&self.name, error))?;
        let mut stored = BufReader::new(Metered(stored, stage.clone()));
        // No codec takes an empty file, whatever its name says.
        let is_empty = stored.fill_buf().map_err(|error| unreadable(&self.name, error))?.is_empty();
        let compression =
            if is_empty { FileCompressionType::UNCOMPRESSED } else { self.compression };
        let bytes = compression.convert_read(stored)?;
        let encoding = encoding.filter(|&encoding| encoding != encoding_rs::UTF_8);
        Ok(DecodeReaderBytesBuilder::new()
            .encoding(encoding)
            .bom_override(true)
            .utf8_passthru(true)
            .strip_bom(true)
            .build(bytes))
    }
}

pub(super) fn unreadable(
    name: &str,
    cause: impl std::fmt::Display,
) -> datafusion::error::DataFusionError {
    exec_datafusion_err!("cannot read {name}: {cause}")
}

/// The stored size of all these files.
pub(super) fn total_size(files: &[SourceFile]) -> u64 {
    files.iter().map(|file| file.size).sum()
}

struct Metered<R>(R, Stage);

impl<R: Read> Read for Metered<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read(buffer).inspect(|&length| self.1.advance(length))
    }
}

struct Download {
    chunks: BoxStream<'static, object_store::Result<Bytes>>,
    chunk: Bytes,
    runtime: Handle,
}

impl Read for Download {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.chunk.is_empty() {
            let Some(chunk) = self.runtime.block_on(self.chunks.next()) else { return Ok(0) };
            self.chunk = chunk?;
        }
        (&mut self.chunk).reader().read(buffer)
    }
}

/// The files of each location in turn. Never none.
pub(super) async fn list(storage: &dyn Stores, locations: &[String]) -> Result<Vec<SourceFile>> {
    let mut files = Vec::new();
    for location in locations {
        files.extend(list_one(storage, location).await?);
    }
    if let Some(name) = files.iter().map(SourceFile::name).duplicates().next() {
        return plan_err!("the list names {name} twice");
    }
    if files.is_empty() { plan_err!("the list of files is empty") } else { Ok(files) }
}

/// One file, or those that a glob matches, in the order of their names.
async fn list_one(storage: &dyn Stores, location: &str) -> Result<Vec<SourceFile>> {
    let mut files = match local_path(location) {
        Some(path) => {
            // Here a wildcard could stand for `..`.
            let as_parent = |name: &str| name.starts_with('.') && name.contains(WILDCARDS);
            let pattern = path.to_string_lossy().into_owned();
            storage.check_path(&pattern)?;
            if pattern.split('/').any(as_parent) {
                storage.check_path(
                    &pattern
                        .split('/')
                        .map(|name| if as_parent(name) { ".." } else { name })
                        .join("/"),
                )?;
            }
            let files = super::blocking(move || list_local(path)).await?;
            files.iter().try_for_each(|file| storage.check_path(&file.name))?;
            files
        }
        None => list_remote(storage, location).await?,
    };
    if files.is_empty() {
        return exec_err!("no file matches {location}");
    }
    files.sort_by(|left, right| left.name.cmp(&right.name));
    Ok(files)
}

fn list_local(path: PathBuf) -> Result<Vec<SourceFile>> {
    let name = path.to_string_lossy().into_owned();
    let (origin, size) = match path.metadata() {
        // Reading every file of a table's folder would bring back deleted rows.
        Ok(found) if found.is_dir() => {
            return exec_err!(
                "{name} is a folder; use a glob such as '{name}/*.csv', or iceberg_scan for an Iceberg table"
            );
        }
        Ok(found) if found.is_file() => (Origin::Local(path), found.len()),
        Ok(_) => {
            let mut copy = NamedTempFile::new()?;
            let size = std::fs::File::open(path)
                .and_then(|mut pipe| io::copy(&mut pipe, &mut copy))
                .map_err(|error| unreadable(&name, error))?;
            (Origin::Piped(copy), size)
        }
        Err(_) if name.contains(WILDCARDS) => {
            let matches = glob::glob_with(&name, GLOB)
                .map_err(|error| plan_datafusion_err!("{name}: {error}"))?;
            let paths =
                matches.collect::<Result<Vec<_>, _>>().map_err(|error| unreadable(&name, error))?;
            let files = paths.into_iter().filter(|path| !path.is_dir());
            return Ok(files
                .map(|path| {
                    // One that cannot be measured is reported when it is opened.
                    let size = path.metadata().map_or(0, |found| found.len());
                    SourceFile::new(path.to_string_lossy().into_owned(), Origin::Local(path), size)
                })
                .collect());
        }
        Err(error) => return Err(unreadable(&name, error)),
    };
    Ok(vec![SourceFile::new(name, origin, size)])
}

async fn list_remote(storage: &dyn Stores, location: &str) -> Result<Vec<SourceFile>> {
    let remote = |name, store, path, size| {
        SourceFile::new(name, Origin::Remote(store, path, Handle::current()), size)
    };
    let Some(end) = location.find(WILDCARDS).and_then(|wildcard| location[..wildcard].rfind('/'))
    else {
        let (store, path) = storage.resolve(location)?;
        let object = store.head(&path).await.map_err(|error| unreadable(location, error))?;
        return Ok(vec![remote(location.to_owned(), store, path, object.size)]);
    };
    let (folder, pattern) = location.split_at(end + 1);
    let (store, prefix) = storage.resolve(folder)?;
    let pattern =
        Pattern::new(pattern).map_err(|error| plan_datafusion_err!("{location}: {error}"))?;
    let objects: Vec<_> =
        store.list(Some(&prefix)).try_collect().await.map_err(|error| unreadable(folder, error))?;
    let matching = objects.into_iter().filter_map(|object| {
        let rest = object.location.as_ref().strip_prefix(prefix.as_ref())?.trim_start_matches('/');
        pattern.matches_with(rest, GLOB).then(|| {
            remote(format!("{folder}{rest}"), store.clone(), object.location.clone(), object.size)
        })
    });
    Ok(matching.collect())
}
