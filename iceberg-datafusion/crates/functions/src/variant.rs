//! Functions over variant values, named as in Spark.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, StringArray, StructArray};
use arrow::compute::{CastOptions, cast, cast_with_options};
use arrow::datatypes::{DECIMAL128_MAX_PRECISION, DataType, Field, FieldRef, Fields, TimeUnit};
use arrow::error::ArrowError;
use datafusion::common::{Result, ScalarValue, plan_datafusion_err, plan_err};
use datafusion::logical_expr::{
    ColumnarValue, ReturnFieldArgs, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature,
    Volatility,
};
use parquet::variant::{
    Variant, VariantArrayBuilder, VariantPath, json_to_variant, variant_to_json,
};

pub const EXTENSION: &str = "arrow.parquet.variant";

pub(crate) fn functions() -> impl Iterator<Item = ScalarUDF> {
    let kinds = [Kind::Get, Kind::TryGet, Kind::ToJson, Kind::ParseJson];
    kinds.into_iter().map(|kind| {
        Function { kind, signature: Signature::variadic_any(Volatility::Immutable) }.into()
    })
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Kind {
    Get,
    /// NULL, instead of an error, for a value that is not of the type asked for.
    TryGet,
    ToJson,
    ParseJson,
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Function {
    kind: Kind,
    signature: Signature,
}

impl ScalarUDFImpl for Function {
    fn name(&self) -> &str {
        match self.kind {
            Kind::Get => "variant_get",
            Kind::TryGet => "try_variant_get",
            Kind::ToJson => "variant_to_json",
            Kind::ParseJson => "parse_json",
        }
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        plan_err!("the type of {} depends on the values of its arguments", self.name())
    }

    fn return_field_from_args(&self, arguments: ReturnFieldArgs) -> Result<FieldRef> {
        let name = self.name();
        let input = arguments.arg_fields.first().map_or(&DataType::Null, |field| field.data_type());
        let variant = || {
            let metadata = [("ARROW:extension:name".to_owned(), EXTENSION.to_owned())];
            Field::new_struct(name, storage(), true).with_metadata(metadata.into())
        };
        let texts: Vec<_> = arguments
            .scalar_arguments
            .iter()
            .map(|value| value.and_then(|value| value.try_as_str()?))
            .collect();
        Ok(Arc::new(match (self.kind, &texts[..]) {
            (Kind::ParseJson, [_]) if input.is_string() || input.is_null() => variant(),
            (Kind::ParseJson, _) => {
                return plan_err!("parse_json takes one argument, the JSON text");
            }
            _ if !is_variant(input) => {
                return plan_err!("the first argument of {name} must be a variant");
            }
            (Kind::ToJson, [_]) => Field::new(name, DataType::Utf8, true),
            (Kind::ToJson, _) => return plan_err!("variant_to_json takes one argument"),
            (_, [_, Some(path)]) => parse_path(path).map(|_| variant())?,
            (_, [_, Some(path), Some(type_name)]) => {
                Field::new(name, parse_path(path).and(parse_type(type_name))?, true)
            }
            _ => {
                return plan_err!(
                    "expected {name}(variant, '$.path' [, 'type']), with the path and type as literals"
                );
            }
        }))
    }

    fn invoke_with_args(&self, arguments: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let input = arguments.args[0].to_array(arguments.number_rows)?;
        let path = match arguments.args.get(1) {
            Some(ColumnarValue::Scalar(path)) => {
                ScalarValue::try_as_str(path).flatten().unwrap_or("$")
            }
            Some(ColumnarValue::Array(_)) => {
                return plan_err!("the path of {} must be a literal", self.name());
            }
            None => "$",
        };
        Ok(ColumnarValue::Array(match (self.kind, arguments.return_type()) {
            (Kind::ParseJson, _) => from_json(&input)?,
            (Kind::ToJson, _) => Arc::new(to_json(&input)?),
            (_, DataType::Struct(_)) => extract(&input, &parse_path(path)?)?,
            (_, data_type) => {
                let options =
                    CastOptions { safe: self.kind == Kind::TryGet, ..CastOptions::default() };
                cast_with_options(
                    &to_text(&extract(&input, &parse_path(path)?)?)?,
                    data_type,
                    &options,
                )?
            }
        }))
    }
}

/// The variants that JSON texts spell.
pub fn from_json(texts: &dyn Array) -> Result<ArrayRef> {
    Ok(stored(json_to_variant(&cast(texts, &DataType::Utf8)?)?.inner())?)
}

fn storage() -> Fields {
    ["metadata", "value"]
        .into_iter()
        .map(|name| Field::new(name, DataType::Binary, false))
        .collect()
}

/// Whether this is how a variant is stored.
pub fn is_variant(data_type: &DataType) -> bool {
    let DataType::Struct(fields) = data_type else { return false };
    fields.len() == 2
        && storage()
            .iter()
            .all(|part| fields.find(part.name()).is_some_and(|(_, f)| f.data_type().is_binary()))
}

/// The same variants in the one layout that the functions return.
fn stored(variants: &StructArray) -> Result<ArrayRef, ArrowError> {
    let part = |part: &FieldRef| match variants.column_by_name(part.name()) {
        Some(column) => cast(column, part.data_type()),
        None => {
            Err(ArrowError::InvalidArgumentError(format!("a variant lacks its {}", part.name())))
        }
    };
    let parts = storage().iter().map(part).collect::<Result<_, _>>()?;
    Ok(Arc::new(StructArray::try_new(storage(), parts, variants.nulls().cloned())?))
}

/// Calls `visit` with each value, fully validated, since the bytes come from files.
fn for_each(array: &dyn Array, mut visit: impl FnMut(Option<Variant>)) -> Result<(), ArrowError> {
    let array = stored(array.as_struct())?;
    let array = array.as_struct();
    let (metadata, values) =
        (array.column(0).as_binary::<i32>(), array.column(1).as_binary::<i32>());
    for row in 0..array.len() {
        visit(
            array
                .is_valid(row)
                .then(|| Variant::try_new(metadata.value(row), values.value(row)))
                .transpose()?,
        );
    }
    Ok(())
}

fn extract(variants: &dyn Array, path: &VariantPath) -> Result<ArrayRef, ArrowError> {
    let mut found = VariantArrayBuilder::new(variants.len());
    for_each(variants, |variant| {
        match variant.as_ref().and_then(|variant| variant.get_path(path)) {
            Some(part) => found.append_variant(part),
            None => found.append_null(),
        }
    })?;
    stored(found.build().inner())
}

pub(crate) fn to_json(variants: &dyn Array) -> Result<StringArray, ArrowError> {
    variant_to_json(&extract(variants, &VariantPath::default())?)
}

/// Strings, dates and times without their quotes, a variant null as NULL, and the rest as JSON.
fn to_text(variants: &ArrayRef) -> Result<StringArray, ArrowError> {
    let json = variant_to_json(variants)?;
    let text = |json: &str| {
        serde_json::from_str::<Option<String>>(json).unwrap_or_else(|_| Some(json.to_owned()))
    };
    Ok(json.iter().map(|json| json.and_then(text)).collect())
}

fn parse_path(path: &str) -> Result<VariantPath<'_>> {
    let steps =
        path.strip_prefix('$').map_or(path, |steps| steps.strip_prefix('.').unwrap_or(steps));
    VariantPath::try_from(steps)
        .map_err(|_| plan_datafusion_err!("'{path}' is not a path such as '$.items[0].name'"))
}

fn parse_type(name: &str) -> Result<DataType> {
    let utc = || Some("UTC".into());
    Ok(match name.to_lowercase().as_str() {
        "boolean" => DataType::Boolean,
        "int" | "integer" => DataType::Int32,
        "long" | "bigint" => DataType::Int64,
        "float" => DataType::Float32,
        "double" => DataType::Float64,
        "date" => DataType::Date32,
        "time" => DataType::Time64(TimeUnit::Microsecond),
        "timestamp" => DataType::Timestamp(TimeUnit::Microsecond, None),
        "timestamptz" => DataType::Timestamp(TimeUnit::Microsecond, utc()),
        "timestamp_ns" => DataType::Timestamp(TimeUnit::Nanosecond, None),
        "timestamptz_ns" => DataType::Timestamp(TimeUnit::Nanosecond, utc()),
        "string" | "varchar" | "text" => DataType::Utf8,
        other => parse_decimal(other).ok_or_else(|| {
            plan_datafusion_err!("'{name}' is not a text, number, boolean or time type")
        })?,
    })
}

fn parse_decimal(name: &str) -> Option<DataType> {
    let (precision, scale) = name.strip_prefix("decimal(")?.strip_suffix(')')?.split_once(',')?;
    let (precision, scale): (u8, u8) = (precision.trim().parse().ok()?, scale.trim().parse().ok()?);
    let fits = (1..=DECIMAL128_MAX_PRECISION).contains(&precision) && scale <= precision;
    fits.then_some(DataType::Decimal128(precision, scale.cast_signed()))
}
