//! An Avro object container file: a header, then compressed blocks of records.

use std::collections::HashMap;
use std::io::Read;

use bytes::Bytes;
use flate2::{Decompress, FlushDecompress, Status};

use super::{Cursor, Decoded, Node};

pub(crate) const MAGIC: &[u8] = b"Obj\x01";
const MAX_BLOCK_BYTES: usize = 512 << 20;
/// Snappy's densest element copies 64 bytes with 3.
const MAX_SNAPPY_RATIO: usize = 22;
const CUT_SHORT: &str = "a compressed block is cut short";

#[derive(Debug)]
pub(crate) struct Container {
    metadata: HashMap<Bytes, Bytes>,
    sync: Bytes,
    blocks: Bytes,
}

impl Container {
    pub(crate) fn open(file: &Bytes) -> Decoded<Self> {
        let mut cursor = Cursor(file.strip_prefix(MAGIC).ok_or("it is not an Avro file")?);
        let mut metadata = HashMap::new();
        cursor.items(|cursor| {
            metadata.insert(file.slice_ref(cursor.bytes()?), file.slice_ref(cursor.bytes()?));
            Ok(())
        })?;
        Ok(Self {
            metadata,
            sync: file.slice_ref(cursor.take(16)?),
            blocks: file.slice_ref(cursor.0),
        })
    }

    pub(crate) fn metadata(&self, key: &str) -> Option<&[u8]> {
        self.metadata.get(key.as_bytes()).map(AsRef::as_ref)
    }

    pub(crate) fn schema(&self) -> Decoded<Node> {
        Node::parse(self.metadata("avro.schema").ok_or("its header has no Avro schema")?)
    }

    /// Calls `read` with each block's records and their number. It must consume them exactly.
    pub(crate) fn for_each_block(
        &self,
        mut read: impl FnMut(&mut Cursor<'_>, u64) -> Decoded<()>,
    ) -> Decoded<()> {
        let mut inflater = Inflater {
            codec: self.metadata("avro.codec").unwrap_or(b"null"),
            deflate: None,
            buffer: Vec::new(),
        };
        let mut file = Cursor(&self.blocks);
        while !file.0.is_empty() {
            let (count, compressed) = (file.long()?, file.bytes()?);
            if file.take(16)? != self.sync {
                return Err(
                    "a block does not end in the file's sync marker, so it is damaged".into()
                );
            }
            let mut records = Cursor(inflater.inflate(compressed)?);
            read(
                &mut records,
                count.try_into().map_err(|_| "a block has a negative number of records")?,
            )?;
            if !records.0.is_empty() {
                return Err("a block holds more than its records, so it is damaged".into());
            }
        }
        Ok(())
    }
}

/// Keeps its state and buffer between blocks, since some writers make a block of each record.
struct Inflater<'a> {
    codec: &'a [u8],
    deflate: Option<Decompress>,
    buffer: Vec<u8>,
}

impl Inflater<'_> {
    fn inflate<'b>(&'b mut self, block: &'b [u8]) -> Decoded<&'b [u8]> {
        let length = match self.codec {
            b"null" => return Ok(block),
            b"deflate" => self.deflate(block)?,
            b"snappy" => {
                let (data, checksum) =
                    block.split_last_chunk().ok_or("a snappy block has no checksum")?;
                let claimed = within_limit(snap::raw::decompress_len(data)?)?;
                if claimed > data.len() * MAX_SNAPPY_RATIO {
                    return Err(CUT_SHORT.into());
                }
                self.buffer.resize(claimed, 0);
                let length = snap::raw::Decoder::new().decompress(data, &mut self.buffer)?;
                if crc32fast::hash(&self.buffer) != u32::from_be_bytes(*checksum) {
                    return Err("a block fails its checksum".into());
                }
                length
            }
            b"zstandard" => {
                self.buffer.clear();
                let mut decoder =
                    zstd::Decoder::with_buffer(block)?.take(MAX_BLOCK_BYTES as u64 + 1);
                within_limit(decoder.read_to_end(&mut self.buffer)?)?
            }
            other => {
                return Err(format!(
                    "the Avro codec {} is not supported",
                    String::from_utf8_lossy(other)
                )
                .into());
            }
        };
        Ok(&self.buffer[..length])
    }

    fn deflate(&mut self, block: &[u8]) -> Decoded<usize> {
        let state = self.deflate.get_or_insert_with(|| Decompress::new(false));
        state.reset(false);
        loop {
            let (read, written) = (state.total_in() as usize, state.total_out() as usize);
            if written == self.buffer.len() {
                self.buffer.resize(within_limit((written * 2).max(1 << 17))?, 0);
            }
            match state.decompress(
                &block[read..],
                &mut self.buffer[written..],
                FlushDecompress::None,
            )? {
                Status::StreamEnd => return Ok(state.total_out() as usize),
                _ if (state.total_out() as usize) < self.buffer.len() => {
                    return Err(CUT_SHORT.into());
                }
                _ => {}
            }
        }
    }
}

fn within_limit(length: usize) -> Decoded<usize> {
    if length > MAX_BLOCK_BYTES {
        return Err(
            format!("a block inflates past the limit of {} MiB", MAX_BLOCK_BYTES >> 20).into()
        );
    }
    Ok(length)
}
