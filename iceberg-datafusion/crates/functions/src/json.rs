//! Semi-structured values as JSON text.

use std::sync::Arc;

use arrow::array::{Array, AsArray, BinaryArray, StringArray};
use arrow::datatypes::{DataType, Field};
use arrow::error::ArrowError;
use datafusion::common::DFSchema;
use datafusion::logical_expr::{Expr, ExprSchemable};
use datafusion_functions_json::udfs::{json_as_text_udf, json_get_udf, json_union_to_text_udf};
use datafusion_functions_json::{JSON_UNION_DATA_TYPE, JsonUnionEncoder, JsonUnionValue};
use serde_json::Value;

use super::variant;
use crate::definition::Definition;

/// The JSON of a column of variants or of `json_get`'s results. `None` for any other column.
pub fn json_text(field: &Field, array: &dyn Array) -> Result<Option<StringArray>, ArrowError> {
    if field.extension_type_name() == Some(variant::EXTENSION)
        && variant::is_variant(array.data_type())
    {
        return variant::to_json(array).map(Some);
    }
    let Some(values) = values_of(array) else {
        return Ok(None);
    };
    Ok(Some((0..values.len()).map(|row| json_of(values.get_value(row))).collect()))
}

fn values_of(array: &dyn Array) -> Option<JsonUnionEncoder> {
    array.as_union_opt().cloned().and_then(JsonUnionEncoder::from_union)
}

fn json_of(value: JsonUnionValue<'_>) -> Option<String> {
    match value {
        JsonUnionValue::JsonNull => None,
        JsonUnionValue::Bool(value) => Some(value.to_string()),
        JsonUnionValue::Int(value) => Some(value.to_string()),
        JsonUnionValue::Float(value) => Some(Value::from(value).to_string()),
        JsonUnionValue::Str(value) => Some(Value::from(value).to_string()),
        // Valid JSON has line breaks only between tokens, and they would split a line of output.
        JsonUnionValue::Array(json) | JsonUnionValue::Object(json) => {
            Some(json.replace(['\n', '\r'], " "))
        }
    }
}

/// What `->>` gives for the value that `->` has found.
pub static AS_TEXT: Definition = Definition {
    names: &["json_value_as_text"],
    takes: "a JSON value",
    returns: |types, _| matches!(types, [only] if is_value(only)).then_some(DataType::Utf8),
    run: |call| {
        let array = call.array(0)?;
        let values = values_of(&array);
        let text = |row| match values.as_ref()?.get_value(row) {
            JsonUnionValue::Str(text) => Some(text.to_owned()),
            other => json_of(other),
        };
        Ok(Arc::new((0..array.len()).map(text).collect::<StringArray>()))
    },
};

/// Bytes that sort as such values should: numbers by size, whether whole or not, and then the rest by their text.
pub static SORT_KEY: Definition = Definition {
    names: &["json_sort_key"],
    returns: |types, _| matches!(types, [only] if is_value(only)).then_some(DataType::Binary),
    run: |call| {
        let array = call.array(0)?;
        let values = values_of(&array);
        // The integer tells apart those that round to one float.
        let number = |float: f64, whole: i64| {
            let bits = (float + 0.0).to_bits();
            let ordered = if float < 0.0 { !bits } else { bits | 1 << 63 };
            [&[0][..], &ordered.to_be_bytes(), &(whole ^ i64::MIN).to_be_bytes()].concat()
        };
        let key = |row| match values.as_ref()?.get_value(row) {
            JsonUnionValue::Int(whole) => Some(number(whole as f64, whole)),
            JsonUnionValue::Float(float) => Some(number(float, float as i64)),
            JsonUnionValue::Str(text) => Some([&[1], text.as_bytes()].concat()),
            other => Some([&[2], json_of(other)?.as_bytes()].concat()),
        };
        Ok(Arc::new((0..array.len()).map(key).collect::<BinaryArray>()))
    },
    ..AS_TEXT
};

/// Whether `expr` gives such a value.
pub fn gives_value(expr: &Expr, schema: &DFSchema) -> bool {
    expr.get_type(schema).is_ok_and(|it| is_value(&it))
}

/// If `key` is such a value, makes it its [`SORT_KEY`].
pub fn make_sortable(key: &mut Expr, schema: &DFSchema) {
    if gives_value(key, schema) {
        *key = SORT_KEY.call("UTC", vec![std::mem::take(key)]);
    }
}

/// Whether this is the type of `json -> key`.
pub fn is_value(data_type: &DataType) -> bool {
    *data_type == *JSON_UNION_DATA_TYPE
}

/// Such a value as JSON text, in which a string has quotes.
pub fn to_json(value: Expr) -> Expr {
    json_union_to_text_udf().call(vec![value])
}

/// Such a value as plain text. Arrow's cast would keep only the values that already have the type asked for.
pub fn to_text(value: Expr) -> Expr {
    match value.unalias() {
        Expr::ScalarFunction(call) if call.func == json_get_udf() => {
            json_as_text_udf().call(call.args)
        }
        other => AS_TEXT.call("UTC", vec![other]),
    }
}
