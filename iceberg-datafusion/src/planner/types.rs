//! The types that casts and typed literals in queries name, where they differ from DataFusion's.

use std::sync::Arc;

use datafusion::arrow::datatypes::{DataType, Field, FieldRef, TimeUnit};
use datafusion::error::Result;
use datafusion::logical_expr::planner::TypePlanner;
use datafusion::sql::sqlparser::ast::{DataType as SqlType, ExactNumberInfo, TimezoneInfo};
use iceberg_core::columnar::{Layout, field_to_arrow};
use iceberg_core::spec::{self, Type};

use crate::syntax::parse::parse_all;

/// Makes a type name mean in a query what it means in CREATE TABLE.
#[derive(Debug)]
pub(super) struct IcebergTypes {
    pub(super) zone: Arc<str>,
    /// The application's own planner, for the names that are not ours.
    pub(super) fallback: Option<Arc<dyn TypePlanner>>,
}

impl IcebergTypes {
    fn data_type(&self, sql_type: &SqlType) -> Option<DataType> {
        let timestamp =
            |unit, zoned: bool| DataType::Timestamp(unit, zoned.then(|| self.zone.clone()));
        Some(match sql_type {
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
            SqlType::Custom(name, modifiers) if modifiers.is_empty() => {
                match name.to_string().to_uppercase().as_str() {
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
            let field = spec::Field::optional(0, "", column_type(sql_type)?);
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
fn column_type(sql_type: &SqlType) -> Result<Type> {
    let SqlType::Map(key, value) = sql_type else {
        return parse_all(&sql_type.to_string(), |parser| {
            crate::syntax::parse::ddl::data_type(&mut parser.parser)
        });
    };
    let key = Box::new(spec::Field::optional(0, "key", column_type(key)?).with_required(true));
    Ok(Type::Map { key, value: Box::new(spec::Field::optional(0, "value", column_type(value)?)) })
}
