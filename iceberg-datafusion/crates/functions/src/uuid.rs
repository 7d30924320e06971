//! UUIDs as text. To Arrow's casts they are just 16 bytes.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, FixedSizeBinaryArray, StringViewArray};
use arrow::datatypes::DataType;
use datafusion::common::exec_datafusion_err;
use datafusion::error::Result;
use uuid::Uuid;

use crate::definition::Definition;

pub const UUID: DataType = DataType::FixedSizeBinary(16);

pub static TO_TEXT: Definition = Definition {
    names: &["uuid_text"],
    takes: "a UUID",
    returns: |types, _| (types == [UUID]).then_some(DataType::Utf8View),
    run: |call| to_text(&call.array(0)?),
};

/// With a second argument that is true, text that is no UUID gives NULL.
pub static FROM_TEXT: Definition = Definition {
    names: &["text_uuid"],
    takes: "text",
    returns: |_, _| Some(UUID),
    run: |call| {
        let parse = |text: &str| match Uuid::try_parse(text) {
            Ok(uuid) => Ok(Some(uuid.into_bytes())),
            Err(_) if call.is_true(1) => Ok(None),
            Err(_) => Err(exec_datafusion_err!("'{text}' is not a UUID")),
        };
        let uuids: Vec<_> = call
            .texts(0)?
            .iter()
            .map(|text| text.map_or(Ok(None), parse))
            .collect::<Result<_>>()?;
        Ok(Arc::new(FixedSizeBinaryArray::try_from_sparse_iter_with_size(uuids.into_iter(), 16)?))
    },
};

pub(crate) fn to_text(uuids: &ArrayRef) -> Result<ArrayRef> {
    let text = |bytes: Option<&[u8]>| Some(Uuid::from_slice(bytes?).ok()?.to_string());
    Ok(Arc::new(uuids.as_fixed_size_binary().iter().map(text).collect::<StringViewArray>()))
}
