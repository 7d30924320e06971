//! Between UUIDs and their text, which Arrow's casts know nothing of.

use std::sync::{Arc, LazyLock};

use datafusion::arrow::array::{AsArray, StringViewArray};
use datafusion::arrow::datatypes::DataType;
use datafusion::common::{ScalarValue, plan_datafusion_err};
use datafusion::error::Result;
use datafusion::logical_expr::{Expr, ScalarUDF, Volatility, create_udf, lit};
use uuid::Uuid;

use crate::convert::map_values;

pub(super) const UUID: DataType = DataType::FixedSizeBinary(16);

/// The UUID that `expr` spells, if it is a string literal.
pub(super) fn uuid_literal(expr: &Expr) -> Result<Option<Expr>> {
    let Some(text) = expr.as_literal().and_then(ScalarValue::try_as_str).flatten() else {
        return Ok(None);
    };
    let uuid = Uuid::try_parse(text).map_err(|_| plan_datafusion_err!("'{text}' is not a UUID"))?;
    Ok(Some(lit(ScalarValue::FixedSizeBinary(16, Some(uuid.as_bytes().to_vec())))))
}

/// The function behind `CAST(uuid AS STRING)`.
pub(super) static UUID_TEXT: LazyLock<ScalarUDF> = LazyLock::new(|| {
    let text = |bytes: Option<&[u8]>| Some(Uuid::from_slice(bytes?).ok()?.to_string());
    let function = Arc::new(move |arguments: &[_]| {
        map_values(&arguments[0], |uuids| {
            Ok(Arc::new(uuids.as_fixed_size_binary().iter().map(text).collect::<StringViewArray>()))
        })
    });
    create_udf("uuid_text", vec![UUID], DataType::Utf8View, Volatility::Immutable, function)
});
