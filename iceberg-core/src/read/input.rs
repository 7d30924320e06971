//! Byte ranges of one file, fetched in few requests.

use std::ops::Range;

use bytes::Bytes;

use crate::manifest::DataFile;
use crate::storage::Storage;
use crate::{Error, Result};

/// The least that one request fetches. A file this small takes one request in all.
const WINDOW_BYTES: u64 = 4 << 20;

pub(super) struct Input {
    storage: Storage,
    path: String,
    size: u64,
    window_start: u64,
    window: Bytes,
}

impl Input {
    /// Fetches the end of the file, where footers are.
    pub(super) async fn open(storage: Storage, file: &DataFile) -> Result<Self> {
        let size = file.file_size_in_bytes;
        if file.key_metadata.is_some() {
            return Err(Error::Unsupported(format!("reading the encrypted file {}", file.path)));
        }
        if size == 0 {
            return Err(Error::corrupt(&file.path, "its manifest records it as empty"));
        }
        let mut input =
            Self { storage, path: file.path.clone(), size, window_start: 0, window: Bytes::new() };
        input.get(size.saturating_sub(WINDOW_BYTES)..size).await?;
        Ok(input)
    }

    pub(super) fn size(&self) -> u64 {
        self.size
    }

    pub(super) async fn get(&mut self, range: Range<u64>) -> Result<Bytes> {
        if range.start > range.end || range.end > self.size {
            return Err(Error::corrupt(
                &self.path,
                format!("it refers to bytes {range:?}, but has {}", self.size),
            ));
        }
        if range.is_empty() {
            return Ok(Bytes::new());
        }
        if range.start < self.window_start
            || range.end > self.window_start + self.window.len() as u64
        {
            let end = range.start.saturating_add(WINDOW_BYTES).clamp(range.end, self.size);
            let window = self.storage.read_range(&self.path, range.start..end).await?;
            if window.len() as u64 != end - range.start {
                let cause =
                    format!("it is shorter than the {} bytes that its manifest records", self.size);
                return Err(Error::corrupt(&self.path, cause));
            }
            (self.window_start, self.window) = (range.start, window);
        }
        Ok(self.window.slice(
            (range.start - self.window_start) as usize..(range.end - self.window_start) as usize,
        ))
    }

    /// What is cheap to get from `start` on: at least a byte, unless the file ends there.
    pub(super) async fn get_from(&mut self, start: u64) -> Result<Bytes> {
        self.get(start..start.saturating_add(WINDOW_BYTES).min(self.size)).await
    }
}
