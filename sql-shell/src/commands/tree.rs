//! `\tree`: the files that make up a table's current snapshot.

use bytesize::ByteSize;
use futures::{StreamExt, TryStreamExt};
use iceberg_core::Table;
use iceberg_core::manifest::{DataFile, FileContent, ManifestContent, ManifestFile, Metrics};
use iceberg_core::spec::TableMetadata;

use crate::error::Result;
use crate::shell::Shell;
use crate::text::{self, Colors};

const CONCURRENT_READS: usize = 8;

struct Node {
    label: String,
    children: Vec<Node>,
    /// How many more children there are.
    left_out: usize,
}

pub(super) fn print(shell: &mut Shell, table: &str) -> Result<()> {
    let (colors, limit) = (shell.output.colors(), shell.output.row_limit());
    let root = shell.wait_for(async |session, _, _| {
        Tree { table: session.load_table(table).await?, colors, limit }.root().await
    })?;
    let mut out = String::new();
    draw(&root, "", colors, &mut out);
    shell.output.write(&out)
}

fn draw(node: &Node, indent: &str, colors: Colors, out: &mut String) {
    out.extend([&node.label, "\n"]);
    for (index, child) in node.children.iter().enumerate() {
        let is_last = index + 1 == node.children.len() && node.left_out == 0;
        let (branch, below) = if is_last { ("└─ ", "   ") } else { ("├─ ", "│  ") };
        out.extend([indent, branch]);
        draw(child, &format!("{indent}{below}"), colors, out);
    }
    if node.left_out > 0 {
        out.extend([
            indent,
            "└─ ",
            &colors.dim(&format!("{} more; \\rows N shows more", node.left_out)),
            "\n",
        ]);
    }
}

struct Tree {
    table: Table,
    colors: Colors,
    /// About how many files to show in all.
    limit: usize,
}

impl Tree {
    async fn root(&self) -> Result<Node> {
        let metadata = self.table.metadata();
        let mut children = Vec::new();
        if let Some(snapshot) = metadata.current_snapshot() {
            let manifests = self.table.manifests(snapshot).await?;
            let shown = &manifests[..manifests.len().min(self.limit.div_ceil(2))];
            let files_each = (self.limit / shown.len().max(1)).max(1);
            let nodes =
                futures::stream::iter(shown).map(|manifest| self.manifest(manifest, files_each));
            children.push(Node {
                label: self
                    .stored(&format!("snapshot {}", snapshot.id()), snapshot.manifest_list())
                    .await?,
                children: nodes.buffered(CONCURRENT_READS).try_collect().await?,
                left_out: manifests.len() - shown.len(),
            });
        }
        Ok(Node {
            label: self.stored("metadata", self.table.metadata_file()).await?,
            children,
            left_out: 0,
        })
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
            label: self.label(kind, manifest.path(), manifest.length(), &contents),
            children: files.iter().take(limit).map(|file| self.file(file)).collect(),
            left_out: files.len().saturating_sub(limit),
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
        Node {
            label: self.label(kind, file.path(), file.file_size_in_bytes(), &contents),
            children: Vec::new(),
            left_out: 0,
        }
    }

    /// The label of a file whose size no other file records.
    async fn stored(&self, kind: &str, location: Option<&str>) -> Result<String> {
        let Some(location) = location else { return Ok(self.colors.bold(kind)) };
        Ok(self.label(kind, location, self.table.storage().head(location).await?.size, ""))
    }

    fn label(&self, kind: &str, location: &str, size: u64, contents: &str) -> String {
        let name = location.rsplit('/').next().unwrap_or(location);
        let details = [ByteSize(size).to_string(), text::escape(contents).into_owned()].join(", ");
        format!(
            "{} {}  {}",
            self.colors.bold(kind),
            details.trim_end_matches(", "),
            self.colors.dim(&text::escape(name))
        )
    }
}

fn partition(metadata: &TableMetadata, file: &DataFile) -> String {
    let Ok(spec) = metadata.spec_by_id(file.spec_id()) else { return String::new() };
    let fields = metadata.partition_type(spec);
    let values = fields.iter().zip(file.partition()).map(|(field, value)| {
        format!(
            ", {}={}",
            field.name(),
            value.as_ref().map_or_else(|| "NULL".to_owned(), |value| value.display(field.ty()))
        )
    });
    values.collect()
}
