//! Bounds what a compressed chunk of an ORC file inflates to, which orc-rust does not.

use std::io::{self, Read};

use bytes::Bytes;
use futures::FutureExt;
use futures::future::BoxFuture;
use orc_rust::proto::{CompressionKind, PostScript};
use orc_rust::reader::AsyncChunkReader;

use super::input::Input;

const MAX_CHUNK_BYTES: u64 = 256 << 20;

/// A file whose stripes are checked as they are fetched.
pub(super) struct BoundedChunks {
    pub(super) input: Input,
    pub(super) postscript: PostScript,
    pub(super) stripes_end: u64,
}

impl AsyncChunkReader for BoundedChunks {
    fn len(&mut self) -> BoxFuture<'_, io::Result<u64>> {
        futures::future::ok(self.input.size()).boxed()
    }

    fn get_bytes(&mut self, offset: u64, length: u64) -> BoxFuture<'_, io::Result<Bytes>> {
        async move {
            let end = offset.saturating_add(length);
            let bytes = self.input.get(offset..end).await.map_err(io::Error::other)?;
            if end <= self.stripes_end {
                check(&bytes, &self.postscript)?;
            }
            Ok(bytes)
        }
        .boxed()
    }
}

/// Checks a stream of chunks. One that is damaged is left for the decoder to refuse.
pub(super) fn check(mut chunks: &[u8], postscript: &PostScript) -> io::Result<()> {
    let inflated = |decoder: &mut dyn Read| {
        io::copy(&mut decoder.take(MAX_CHUNK_BYTES + 1), &mut io::sink()).unwrap_or(0)
    };
    while let Some(&[low, middle, high]) = chunks.split_off(..3)
        && let Some(chunk) =
            chunks.split_off(..u32::from_le_bytes([low, middle, high, 0]) as usize / 2)
    {
        let length = chunk.len() as u64;
        // The factors are the most that each codec can inflate.
        let most = match postscript.compression() {
            CompressionKind::None => return Ok(()),
            _ if low & 1 == 1 => length,
            CompressionKind::Zlib if length * 1032 > MAX_CHUNK_BYTES => {
                inflated(&mut flate2::bufread::DeflateDecoder::new(chunk))
            }
            CompressionKind::Zstd if length * 32_768 > MAX_CHUNK_BYTES => {
                inflated(&mut zstd::Decoder::with_buffer(chunk)?)
            }
            CompressionKind::Zlib | CompressionKind::Zstd => length,
            CompressionKind::Snappy => snap::raw::decompress_len(chunk).unwrap_or(0) as u64,
            CompressionKind::Lzo => length * 255,
            CompressionKind::Lz4 => postscript.compression_block_size(),
        };
        if most > MAX_CHUNK_BYTES {
            return Err(io::Error::other(format!(
                "a compressed chunk inflates to more than {} MiB; write the file with a smaller orc.compress.size",
                MAX_CHUNK_BYTES >> 20
            )));
        }
    }
    Ok(())
}
