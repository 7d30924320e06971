//! The `deletion-vector-v1` blob: a length, a magic number, a Roaring bitmap and a checksum.

use roaring::RoaringTreemap;

use crate::{Error, Result};

pub(super) const BLOB_TYPE: &str = "deletion-vector-v1";
const MAGIC: [u8; 4] = [0xd1, 0xd3, 0x39, 0x64];

pub(super) fn encode_deletion_vector(mut positions: RoaringTreemap) -> Result<Vec<u8>> {
    positions.optimize();
    let length = i32::try_from(MAGIC.len() + positions.serialized_size())
        .map_err(|_| Error::Unsupported("a deletion vector of more than 2 GiB".into()))?;
    let mut blob = [length.to_be_bytes(), MAGIC].concat();
    positions.serialize_into(&mut blob).map_err(|cause| Error::Internal(cause.to_string()))?;
    let checksum = crc32fast::hash(&blob[4..]);
    blob.extend(checksum.to_be_bytes());
    Ok(blob)
}

/// Decodes a blob that was read from `location`.
pub fn decode_deletion_vector(location: &str, blob: &[u8]) -> Result<RoaringTreemap> {
    let fault = |cause: &str| Error::corrupt(location, format!("a deletion vector {cause}"));
    let (length, rest) = blob.split_first_chunk().ok_or_else(|| fault("is cut short"))?;
    let (body, checksum) = rest.split_last_chunk().ok_or_else(|| fault("is cut short"))?;
    if u32::from_be_bytes(*length) as usize != body.len() {
        return Err(fault("does not have the length that its manifest records"));
    }
    let bitmap = body.strip_prefix(&MAGIC).ok_or_else(|| fault("lacks its magic number"))?;
    if u32::from_be_bytes(*checksum) != crc32fast::hash(body) {
        return Err(fault("fails its checksum"));
    }
    RoaringTreemap::deserialize_from(bitmap)
        .map_err(|cause| fault(&format!("is malformed: {cause}")))
}
