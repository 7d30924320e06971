//! `\tree`: the files that make up a table's current snapshot.

use bytesize::ByteSize;
use futures::{StreamExt, TryStreamExt};
use iceberg_core::Table;
use iceberg_core::manifest::{DataFile, FileContent, ManifestContent, ManifestFile, Metrics};
use iceberg_core::spec::TableMetadata;
use unicode_width::UnicodeWidthStr;

use crate::error::Result;
use crate::output::Output;
use crate::shell::Shell;
use crate::text;

const CONCURRENT_READS: usize = 8;

/// A file.
#[derive(Default)]
struct Node {
    kind: String,
    details: String,
    name: String,
    children: Vec<Node>,
    /// How many more children there are.
    left_out: usize,
}

impl Node {
    fn new(kind: &str, location: &str, size: u64, contents: &str) -> Self {
        let details = format!("{}, {}", ByteSize(size), text::escape(contents));
        let name = text::escape(location.rsplit('/').next().unwrap_or(location)).into_owned();
        Self {
            kind: kind.to_owned(),
            details: details.trim_end_matches(", ").to_owned(),
            name,
            ..Self::default()
        }
    }

    /// Names are cut at the start, since those of one commit differ at the end.
    fn draw(&self, indent: &str, output: &Output, out: &mut String) {
        let colors = output.colors();
        let used = indent.width() + self.kind.width() + self.details.width() + 3;
        let name = text::truncate_start(
            &self.name,
            output.width().map_or(usize::MAX, |width| width.saturating_sub(used)),
        );
        out.extend([&colors.bold(&self.kind), " ", &self.details, "  ", &colors.dim(&name), "\n"]);
        for (index, child) in self.children.iter().enumerate() {
            let is_last = index + 1 == self.children.len() && self.left_out == 0;
            let (branch, below) = if is_last { ("└─ ", "   ") } else { ("├─ ", "│  ") };
            out.extend([indent, branch]);
            child.draw(&format!("{indent}{below}"), output, out);
        }
        if self.left_out > 0 {
            out.extend([
                indent,
                "└─ ",
                &colors.dim(&format!("{} more; \\rows N shows more", self.left_out)),
                "\n",
            ]);
        }
    }
}

pub(super) fn print(shell: &mut Shell, table: &str) -> Result<()> {
    let limit = shell.output.row_limit();
    let root = shell.wait_for(async |session, _, _| {
        Tree { table: session.load_table(table).await?, limit }.root().await
    })?;
    let mut out = String::new();
    root.draw("", &shell.output, &mut out);
    shell.output.write(&out)
}

struct Tree {
    table: Table,
    /// About how many files to show in all.
    limit: usize,
}

impl Tree {
    async fn root(&self) -> Result<Node> {
        let mut root = self.measured("metadata", self.table.metadata_file()).await?;
        if let Some(snapshot) = self.table.metadata().current_snapshot() {
            let manifests = self.table.manifests(snapshot).await?;
            let shown = &manifests[..manifests.len().min(self.limit.div_ceil(2))];
            let files_each = (self.limit / shown.len().max(1)).max(1);
            let nodes =
                futures::stream::iter(shown).map(|manifest| self.manifest(manifest, files_each));
            root.children.push(Node {
                children: nodes.buffered(CONCURRENT_READS).try_collect().await?,
                left_out: manifests.len() - shown.len(),
                ..self.measured("manifest list", snapshot.manifest_list()).await?
            });
        }
        Ok(root)
    }

    async fn manifest(&self, manifest: &ManifestFile, limit: usize) -> Result<Node> {
        let entries = self.table.entries(manifest, Metrics::NONE).await?;
        let files: Vec<_> =
            entries.iter().filter(|entry| entry.is_live()).map(|entry| entry.file()).collect();
        let kind = if manifest.content() == ManifestContent::Data {
            "manifest"
        } else {
            "delete manifest"
        };
        let bytes = ByteSize(files.iter().map(|file| file.file_size_in_bytes()).sum());
        let contents = format!("{} ({bytes})", text::count(files.len() as u64, "file"));
        Ok(Node {
            children: files.iter().take(limit).map(|file| self.file(file)).collect(),
            left_out: files.len().saturating_sub(limit),
            ..Node::new(kind, manifest.path(), manifest.length(), &contents)
        })
    }

    fn file(&self, file: &DataFile) -> Node {
        let kind = match file.content() {
            _ if file.is_deletion_vector() => "deletion vector",
            FileContent::PositionDeletes => "position deletes",
            FileContent::EqualityDeletes => "equality deletes",
            _ => "data",
        };
        let contents =
            text::count(file.record_count(), "row") + &partition(self.table.metadata(), file);
        Node::new(kind, file.path(), file.file_size_in_bytes(), &contents)
    }

    /// A file whose size no other file records. Old snapshots have no manifest list.
    async fn measured(&self, kind: &str, location: Option<&str>) -> Result<Node> {
        Ok(match location {
            Some(location) => {
                Node::new(kind, location, self.table.storage().head(location).await?.size, "")
            }
            None => Node { kind: format!("no {kind}"), ..Node::default() },
        })
    }
}

fn partition(metadata: &TableMetadata, file: &DataFile) -> String {
    let Ok(spec) = metadata.spec_by_id(file.spec_id()) else { return String::new() };
    let fields = metadata.partition_type(spec);
    let values = fields.iter().zip(spec.fields()).zip(file.partition()).map(
        |((field, partition_field), value)| {
            format!(
                ", {}={}",
                field.name(),
                value.as_ref().map_or_else(
                    || "NULL".to_owned(),
                    |value| partition_field.transform().display_value(value, field.ty())
                )
            )
        },
    );
    values.collect()
}
