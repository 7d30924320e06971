//! Text as values of a given type, by the rules for the declared columns of a file.

use std::sync::Arc;

use arrow::array::{ArrayRef, new_null_array};
use arrow::datatypes::{DataType, Field, FieldRef};
use icesql_common::zones::Zone;
use icesql_functions::type_name;
use serde::de::IgnoredAny;

use crate::declared;
use crate::json::Types;
use crate::values::Notation;

/// Numbers, times and UUIDs. `None` if one of them does not fit.
pub fn scalars<'a>(
    texts: impl Iterator<Item = Option<&'a str>>,
    data_type: &DataType,
    zone: Zone,
) -> Option<ArrayRef> {
    declared::convert(texts, data_type, &Notation::default(), zone).ok()
}

/// Structs, lists and maps from JSON. Any part of the result may be null. An error is the reason.
pub fn nested(texts: &[Option<&str>], field: &Field, zone: Zone) -> Result<ArrayRef, String> {
    if texts.iter().all(Option::is_none) {
        return Ok(new_null_array(optional(field).data_type(), texts.len()));
    }
    if !declared::is_readable(field.data_type(), true) {
        return Err(format!("{} cannot be read from JSON", type_name(field.data_type())));
    }
    for text in texts.iter().flatten() {
        serde_json::from_str::<IgnoredAny>(text)
            .map_err(|cause| format!("invalid JSON: {cause}"))?;
    }
    let texts: Vec<_> =
        texts.iter().map(|text| text.map(str::trim).filter(|text| *text != "null")).collect();
    Types::Declared(zone).convert(&texts, &optional(field))
}

fn optional(field: &Field) -> FieldRef {
    let data_type = match field.data_type() {
        DataType::Struct(fields) => {
            DataType::Struct(fields.iter().map(|field| optional(field)).collect())
        }
        DataType::List(element) => DataType::List(optional(element)),
        DataType::Map(entry, sorted) if let DataType::Struct(pair) = entry.data_type() => {
            let pair = DataType::Struct([Arc::clone(&pair[0]), optional(&pair[1])].into());
            DataType::Map(Arc::new(Field::clone(entry).with_data_type(pair)), *sorted)
        }
        other => other.clone(),
    };
    Arc::new(field.clone().with_data_type(data_type).with_nullable(true))
}
