//! Lays out blobs and the footer that describes them.

use std::ops::Range;

use bytes::Bytes;
use roaring::RoaringTreemap;
use serde::Serialize;

use super::vector::{BLOB_TYPE, encode_deletion_vector};
use crate::spec::{BlobMetadata, MetadataColumn, Properties};
use crate::{Error, Result};

const MAGIC: &[u8; 4] = b"PFA1";
const NO_FLAGS: [u8; 4] = [0; 4];
const DATA_FILE: &str = "referenced-data-file";

/// Builds a Puffin file in memory. Nothing in it is compressed.
#[derive(Debug)]
pub struct PuffinWriter {
    bytes: Vec<u8>,
    blobs: Vec<PlacedBlob>,
}

/// A finished Puffin file.
#[derive(Debug)]
#[non_exhaustive]
pub struct PuffinFile {
    /// The whole file.
    pub bytes: Bytes,
    /// The length of the footer, with its framing.
    pub footer_size: u64,
}

#[derive(Debug, Serialize)]
struct PlacedBlob {
    #[serde(flatten)]
    metadata: BlobMetadata,
    offset: u64,
    length: u64,
}

impl PuffinWriter {
    /// A file with no blobs yet.
    pub fn new() -> Self {
        Self { bytes: MAGIC.to_vec(), blobs: Vec::new() }
    }

    /// The bytes written so far.
    pub fn len(&self) -> u64 {
        self.bytes.len() as u64
    }

    /// Whether it has no blobs.
    pub fn is_empty(&self) -> bool {
        self.blobs.is_empty()
    }

    /// Adds the deleted positions of a data file, and tells where in the Puffin file they lie.
    pub fn add_deletion_vector(
        &mut self,
        data_file: &str,
        positions: RoaringTreemap,
    ) -> Result<Range<u64>> {
        let properties = Properties::from([
            (DATA_FILE.into(), data_file.into()),
            ("cardinality".into(), positions.len().to_string()),
        ]);
        // The snapshot is not known until the commit, and the spec asks for -1 in its place.
        let metadata = BlobMetadata {
            kind: BLOB_TYPE.into(),
            snapshot_id: -1,
            sequence_number: -1,
            fields: vec![MetadataColumn::Pos.id()],
            properties,
        };
        Ok(self.add(metadata, &encode_deletion_vector(positions)?))
    }

    pub(crate) fn add(&mut self, metadata: BlobMetadata, blob: &[u8]) -> Range<u64> {
        let offset = self.len();
        self.bytes.extend_from_slice(blob);
        self.blobs.push(PlacedBlob { metadata, offset, length: blob.len() as u64 });
        offset..self.len()
    }

    /// Appends the footer.
    pub fn finish(mut self) -> Result<PuffinFile> {
        let created_by = concat!("icesql ", env!("CARGO_PKG_VERSION"));
        let payload =
            serde_json::json!({ "blobs": self.blobs, "properties": { "created-by": created_by } })
                .to_string();
        let footer = footer(&payload)?;
        self.bytes.extend_from_slice(&footer);
        Ok(PuffinFile { bytes: self.bytes.into(), footer_size: footer.len() as u64 })
    }
}

fn footer(payload: &str) -> Result<Vec<u8>> {
    let size = i32::try_from(payload.len())
        .map_err(|_| Error::Unsupported("a Puffin footer of more than 2 GiB".into()))?;
    Ok([MAGIC, payload.as_bytes(), &size.to_le_bytes(), &NO_FLAGS, MAGIC].concat())
}

/// The Puffin file at `location` with the same blobs in the same places, but with its vectors' data files renamed.
pub(crate) fn with_data_files(
    location: &str,
    file: &Bytes,
    rename: impl Fn(&str) -> Result<String>,
) -> Result<Bytes> {
    let split = || {
        let (rest, size) = file.strip_suffix(MAGIC)?.strip_suffix(&NO_FLAGS)?.split_last_chunk()?;
        let (rest, payload) =
            rest.split_at_checked(rest.len().checked_sub(u32::from_le_bytes(*size) as usize)?)?;
        Some((
            rest.strip_suffix(MAGIC)?,
            serde_json::from_slice::<serde_json::Value>(payload).ok()?,
        ))
    };
    // Readers go by the manifest, so a footer that is compressed or missing can stay so.
    let Some((blobs, mut payload)) = split() else { return Ok(file.clone()) };
    let described = payload.get_mut("blobs").and_then(|blobs| blobs.as_array_mut());
    for blob in described.ok_or_else(|| Error::corrupt(location, "its footer lists no blobs"))? {
        if let Some(serde_json::Value::String(path)) =
            blob.pointer_mut(&format!("/properties/{DATA_FILE}"))
        {
            *path = rename(path)?;
        }
    }
    Ok([blobs, &footer(&payload.to_string())?].concat().into())
}

impl Default for PuffinWriter {
    fn default() -> Self {
        Self::new()
    }
}
