//! Preparing a table to be copied to another place.

use std::collections::{BTreeSet, HashSet};

use async_trait::async_trait;
use bytes::Bytes;
use parking_lot::Mutex;
use uuid::Uuid;

use crate::ownership::reach;
use crate::relocation::{Destination, Rewriter, Rewritten};
use crate::spec::TableMetadata;
use crate::storage::{Storage, absolute, canonical, file_name, relative_to};
use crate::table::encode_table;
use crate::transaction::NewFiles;
use crate::{Error, Result, Table};

/// What [`rewrite_table_path`] rewrites, and where it puts that.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct TablePathOptions {
    /// The name or location of the metadata file that was copied last. By default nothing was.
    pub start_version: Option<String>,
    /// The name or location of the last metadata file to copy. By default, the current one.
    pub end_version: Option<String>,
    /// By default, a new folder among the table's metadata.
    pub staging_location: Option<String>,
    /// Writes no list of the files to copy.
    pub without_file_list: bool,
}

/// What [`rewrite_table_path`] has staged.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct RewrittenTablePath {
    /// The name of the metadata file to register at the target.
    pub latest_version: String,
    /// A CSV file with a source and a target on each line.
    pub file_list: Option<String>,
    /// Manifests that were rewritten.
    pub manifests: u64,
    /// Files of position deletes or deletion vectors that were rewritten.
    pub delete_files: u64,
}

struct Staging<'a> {
    storage: &'a Storage,
    source: &'a str,
    target: &'a str,
    folder: String,
    /// What the start version reaches, which the target has already.
    copied: HashSet<String>,
    staged: Mutex<Vec<(Option<Rewritten>, [String; 2])>>,
    unchanged: Mutex<BTreeSet<String>>,
    /// Deleted again unless all goes well.
    written: NewFiles,
}

impl Staging<'_> {
    fn under(&self, folder: &str, location: &str) -> Result<String> {
        let outside = || {
            Error::Invalid(format!("{location} is not under the source prefix, {}", self.source))
        };
        Ok(format!("{folder}{}", relative_to(location, self.source).ok_or_else(outside)?))
    }

    async fn stage(
        &self,
        kind: Option<Rewritten>,
        location: &str,
        suffix: &str,
        contents: Bytes,
    ) -> Result<String> {
        let [staged, target] = [self.folder.as_str(), self.target]
            .map(|folder| Ok::<_, Error>(self.under(folder, location)? + suffix));
        let (staged, target) = (staged?, target?);
        if !self.copied.contains(location) {
            self.written.adopt_file(&staged);
            self.storage.put(&staged, contents).await?;
            self.staged.lock().push((kind, [staged, target.clone()]));
        }
        Ok(target)
    }

    fn file_list(&self) -> Result<String> {
        let unchanged = self.unchanged.lock();
        let unchanged =
            unchanged.iter().map(|file| Ok([self.storage.actual_location(file), self.map(file)?]));
        let mut pairs: Vec<_> = unchanged.collect::<Result<_>>()?;
        pairs.extend(self.staged.lock().iter().map(|(_, pair)| pair.clone()));
        let cell = |text: &str| {
            if text.contains([',', '"', '\r', '\n']) {
                format!("\"{}\"", text.replace('"', "\"\""))
            } else {
                text.to_owned()
            }
        };
        Ok(pairs.iter().map(|[from, to]| format!("{},{}\n", cell(from), cell(to))).collect())
    }
}

#[async_trait]
impl Destination for Staging<'_> {
    fn map(&self, location: &str) -> Result<String> {
        self.under(self.target, location)
    }

    fn note_unchanged(&self, location: &str) {
        if !self.copied.contains(location) {
            self.unchanged.lock().insert(location.to_owned());
        }
    }

    async fn store(&self, kind: Rewritten, location: &str, contents: Bytes) -> Result<String> {
        let changes_format = kind == Rewritten::PositionDeletes && !location.ends_with(".parquet");
        self.stage(Some(kind), location, if changes_format { ".parquet" } else { "" }, contents)
            .await
    }
}

/// Stages the table's metadata and position deletes with `target_prefix` in place of `source_prefix` in every
/// location, and lists the files to copy. It copies nothing, and the table stays as it is.
pub async fn rewrite_table_path(
    table: &Table,
    source_prefix: &str,
    target_prefix: &str,
    options: TablePathOptions,
) -> Result<RewrittenTablePath> {
    table.check_no_transaction("rewrite a table's path")?;
    let (source, target) =
        (source_prefix.trim_end_matches('/'), target_prefix.trim_end_matches('/'));
    if source_prefix.is_empty()
        || target.is_empty()
        || relative_to(target, source).is_some_and(|rest| rest.is_empty())
    {
        return Err(Error::invalid(
            "the source and target prefixes must be two different locations",
        ));
    }
    let target = if target.contains(":/") || target.starts_with('/') {
        target.to_owned()
    } else {
        absolute(target)
    };
    let log = table.metadata().metadata_log().iter().map(|entry| entry.metadata_file.as_str());
    let versions: Vec<_> = log.chain(table.metadata_file()).collect();
    let position = |asked: &String| {
        let found = versions.iter().position(|file| file_name(file) == file_name(asked));
        found.ok_or_else(|| {
            Error::NoSuchVersion(format!(
                "{asked} is not among the metadata_log_entries of {}",
                table.name()
            ))
        })
    };
    let start = options.start_version.as_ref().map(position).transpose()?;
    let end = options
        .end_version
        .as_ref()
        .map(position)
        .transpose()?
        .unwrap_or(versions.len().saturating_sub(1));
    if versions.is_empty() || start.is_some_and(|start| start > end) {
        return Err(Error::invalid("the start version must come before the end version"));
    }
    let read = async |file: &str| {
        Ok::<_, Error>(
            table.with_metadata(TableMetadata::parse(file, &table.storage().read(file).await?)?),
        )
    };
    let last = read(versions[end]).await?;
    let copied = match start {
        Some(start) => reach::referenced_files(&read(versions[start]).await?)
            .await?
            .into_iter()
            .filter(|file| !versions[start + 1..].contains(&file.as_str()))
            .chain([versions[start].to_owned()])
            .collect(),
        None => HashSet::new(),
    };
    let folder = staging_folder(table, source, options.staging_location.as_deref())?;
    let staging = Staging {
        storage: table.storage(),
        source,
        target: &target,
        folder,
        copied,
        staged: Mutex::default(),
        unchanged: Mutex::default(),
        written: NewFiles::in_storage(table.storage().clone()),
    };
    staging.map(last.metadata().location())?;

    let mut snapshots = last.metadata().snapshots().to_vec();
    snapshots.retain(|snapshot| {
        snapshot.manifest_list().is_none_or(|list| !staging.copied.contains(list))
    });
    let rewriter = Rewriter::run(&last, &snapshots, &staging).await?;
    reach::statistics(last.metadata()).for_each(|(_, file, _)| staging.note_unchanged(file));
    for file in &versions[start.map_or(0, |start| start + 1)..=end] {
        // The table may delete its old versions.
        if let Some(version) = reach::IfMissing::Skip.handle(read(file).await)? {
            let is_gzipped = file_name(file).contains(".gz");
            staging
                .stage(
                    None,
                    file,
                    "",
                    encode_table(&rewriter.metadata(version.metadata())?, is_gzipped)?,
                )
                .await?;
        }
    }

    let file_list = (!options.without_file_list).then(|| format!("{}/file-list", staging.folder));
    if let Some(file) = &file_list {
        staging.written.adopt_file(file);
        table.storage().put(file, staging.file_list()?.into()).await?;
    }
    staging.written.release();
    let count = |kinds: &[Rewritten]| {
        staging
            .staged
            .lock()
            .iter()
            .filter(|(kind, _)| kind.is_some_and(|kind| kinds.contains(&kind)))
            .count() as u64
    };
    Ok(RewrittenTablePath {
        latest_version: file_name(versions[end]).to_owned(),
        file_list,
        manifests: count(&[Rewritten::Manifest]),
        delete_files: count(&[Rewritten::PositionDeletes, Rewritten::DeletionVectors]),
    })
}

/// Staged files keep their names, so in the source's own folder they would replace the table's.
fn staging_folder(table: &Table, source: &str, asked: Option<&str>) -> Result<String> {
    let Some(asked) = asked else {
        table.check_writable()?;
        return Ok(format!("{}/copy-table-staging-{}", table.metadata_folder(), Uuid::new_v4()));
    };
    let (folder, actual) = (absolute(asked), canonical(&table.storage().actual_location(source)));
    if canonical(&folder) == actual {
        return Err(Error::invalid(
            "the staging location must not be the source prefix, where it would replace the table's files",
        ));
    }
    Ok(folder)
}
