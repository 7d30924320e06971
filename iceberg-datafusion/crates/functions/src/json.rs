//! Semi-structured values as JSON text.

use arrow::array::{Array, AsArray, StringArray};
use arrow::datatypes::Field;
use arrow::error::ArrowError;
use datafusion_functions_json::{JsonUnionEncoder, JsonUnionValue};
use serde_json::Value;

use super::variant;

/// The JSON of a column of variants or of `json_get`'s results. `None` for any other column.
pub fn json_text(field: &Field, array: &dyn Array) -> Result<Option<StringArray>, ArrowError> {
    if field.extension_type_name() == Some(variant::EXTENSION)
        && variant::is_variant(array.data_type())
    {
        return variant::to_json(array).map(Some);
    }
    let Some(values) = array.as_union_opt().cloned().and_then(JsonUnionEncoder::from_union) else {
        return Ok(None);
    };
    let json = |row| match values.get_value(row) {
        JsonUnionValue::JsonNull => None,
        JsonUnionValue::Bool(value) => Some(value.to_string()),
        JsonUnionValue::Int(value) => Some(value.to_string()),
        JsonUnionValue::Float(value) => Some(Value::from(value).to_string()),
        JsonUnionValue::Str(value) => Some(Value::from(value).to_string()),
        // Valid JSON has line breaks only between tokens, and they would split a line of output.
        JsonUnionValue::Array(json) | JsonUnionValue::Object(json) => {
            Some(json.replace(['\n', '\r'], " "))
        }
    };
    Ok(Some((0..values.len()).map(json).collect()))
}
