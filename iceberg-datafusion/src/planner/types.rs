//! The types that casts and typed literals in queries name, where they differ from DataFusion's.

use std::sync::Arc;

use datafusion::arrow::datatypes::{DataType, Field, FieldRef, TimeUnit};
use datafusion::common::plan_datafusion_err;
use datafusion::error::Result;
use datafusion::logical_expr::planner::TypePlanner;
use datafusion::sql::sqlparser::ast::{DataType as SqlType, ExactNumberInfo, TimezoneInfo};
use iceberg_core::columnar::{Layout, field_to_arrow, type_to_arrow};
use iceberg_core::spec::{self, Type};
use icesql_functions::Dialect;

use crate::SqlError;
use crate::syntax::parse::{ddl, parse_all};

/// Makes a type name mean in a query what it means in CREATE TABLE.
#[derive(Debug)]
pub(super) struct IcebergTypes {
    pub(super) zone: Arc<str>,
    pub(super) dialect: Dialect,
    /// The application's own planner, for the names that are not ours.
    pub(super) fallback: Option<Arc<dyn TypePlanner>>,
}

impl IcebergTypes {
    fn data_type(&self, sql_type: &SqlType) -> Option<DataType> {
        let timestamp =
            |unit, zoned: bool| DataType::Timestamp(unit, zoned.then(|| self.zone.clone()));
        let is_spark = self.dialect == Dialect::Spark;
        Some(match sql_type {
            SqlType::Timestamp(None, TimezoneInfo::None) if is_spark => {
                timestamp(TimeUnit::Microsecond, true)
            }
            SqlType::Decimal(ExactNumberInfo::None)
            | SqlType::Numeric(ExactNumberInfo::None)
            | SqlType::Dec(ExactNumberInfo::None)
                if is_spark =>
            {
                DataType::Decimal128(10, 0)
            }
            // Spark's casts ignore the length too.
            SqlType::Varchar(_) | SqlType::Char(_) if is_spark => DataType::Utf8View,
            SqlType::Timestamp(precision @ (None | Some(6 | 9)), zone) => {
                let unit = if *precision == Some(9) {
                    TimeUnit::Nanosecond
                } else {
                    TimeUnit::Microsecond
                };
                timestamp(unit, matches!(zone, TimezoneInfo::Tz | TimezoneInfo::WithTimeZone))
            }
            SqlType::TimestampNtz(None) | SqlType::Datetime(None) => {
                timestamp(TimeUnit::Microsecond, false)
            }
            SqlType::Time(None | Some(6), TimezoneInfo::None | TimezoneInfo::WithoutTimeZone) => {
                DataType::Time64(TimeUnit::Microsecond)
            }
            SqlType::Binary(None) | SqlType::Varbinary(None) | SqlType::Blob(None) => {
                DataType::Binary
            }
            SqlType::Float(ExactNumberInfo::Precision(25..)) => DataType::Float64,
            SqlType::CharacterVarying(None) => DataType::Utf8View,
            SqlType::Custom(name, modifiers) if modifiers.is_empty() => {
                match name.to_string().to_uppercase().as_str() {
                    "BYTE" => DataType::Int8,
                    "SHORT" => DataType::Int16,
                    "LONG" => DataType::Int64,
                    "TIMESTAMP_LTZ" => timestamp(TimeUnit::Microsecond, true),
                    "TIMESTAMP_NS" => timestamp(TimeUnit::Nanosecond, false),
                    "TIMESTAMPTZ_NS" => timestamp(TimeUnit::Nanosecond, true),
                    _ => return None,
                }
            }
            _ => return None,
        })
    }
}

impl TypePlanner for IcebergTypes {
    fn plan_type_field(&self, sql_type: &SqlType) -> Result<Option<FieldRef>> {
        let is_fixed = matches!(sql_type, SqlType::Custom(name, _) if name.to_string().eq_ignore_ascii_case("fixed"));
        if is_fixed || matches!(sql_type, SqlType::Uuid | SqlType::Map(..)) {
            let field = spec::Field::optional(0, "", column_type(sql_type, self.dialect)?);
            return Ok(Some(Arc::new(field_to_arrow(&field, Layout::Plain))));
        }
        match (self.data_type(sql_type), &self.fallback) {
            (Some(data_type), _) => Ok(Some(Arc::new(Field::new("", data_type, true)))),
            (None, Some(fallback)) => fallback.plan_type_field(sql_type),
            (None, None) => Ok(None),
        }
    }
}

/// The type that CREATE TABLE gives a column. A map prints otherwise than it is written, so it is taken apart here.
fn column_type(sql_type: &SqlType, dialect: Dialect) -> Result<Type> {
    let SqlType::Map(key, value) = sql_type else { return parsed(&sql_type.to_string(), dialect) };
    let key =
        Box::new(spec::Field::optional(0, "key", column_type(key, dialect)?).with_required(true));
    Ok(Type::Map {
        key,
        value: Box::new(spec::Field::optional(0, "value", column_type(value, dialect)?)),
    })
}

fn parsed(text: &str, dialect: Dialect) -> Result<Type> {
    parse_all(text, dialect, |parser| ddl::data_type_in(&mut parser.parser, dialect))
}

/// The type that a text spells. `a INT, b STRING` stands for a struct.
pub(super) fn spelled(text: &str, dialect: Dialect) -> Result<DataType> {
    let ty = parsed(text, dialect).or_else(|_| parsed(&format!("STRUCT<{text}>"), dialect));
    // A position would be in that text, and not in the statement.
    let ty = ty.map_err(|error| {
        plan_datafusion_err!("'{text}' is not a type: {}", SqlError::from(error))
    })?;
    Ok(without_ids(&type_to_arrow(&ty, Layout::Plain)))
}

fn without_ids(data_type: &DataType) -> DataType {
    let plain = |field: &FieldRef| {
        Arc::new(Field::new(field.name(), without_ids(field.data_type()), field.is_nullable()))
    };
    match data_type {
        DataType::List(element) => DataType::new_list(without_ids(element.data_type()), true),
        DataType::Map(entry, sorted) => DataType::Map(plain(entry), *sorted),
        DataType::Struct(fields) => DataType::Struct(fields.iter().map(plain).collect()),
        other => other.clone(),
    }
}
