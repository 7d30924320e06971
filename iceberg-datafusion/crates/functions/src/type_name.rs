//! Arrow's types under the names that SQL has for them.

use arrow::datatypes::{DataType, TimeUnit};
use itertools::Itertools;

/// The type as it is written in a cast, in lower case.
pub fn type_name(data_type: &DataType) -> String {
    use DataType::*;
    let name = match data_type {
        Null => "void",
        Boolean => "boolean",
        Int8 => "tinyint",
        Int16 | UInt8 => "smallint",
        Int32 | UInt16 => "int",
        Int64 | UInt32 | UInt64 => "bigint",
        Float16 | Float32 => "float",
        Float64 => "double",
        Date32 | Date64 => "date",
        Time32(_) | Time64(_) => "time",
        Timestamp(TimeUnit::Nanosecond, None) => "timestamp_ns",
        Timestamp(TimeUnit::Nanosecond, Some(_)) => "timestamptz_ns",
        Timestamp(_, None) => "timestamp",
        Timestamp(_, Some(_)) => "timestamptz",
        Duration(_) | Interval(_) => "interval",
        Utf8 | Utf8View | LargeUtf8 => "string",
        FixedSizeBinary(16) => "uuid",
        Binary | BinaryView | LargeBinary | FixedSizeBinary(_) => "binary",
        Union(..) => "json",
        Struct(_) if crate::variant::is_variant(data_type) => "variant",
        Decimal128(precision, scale) | Decimal256(precision, scale) => {
            return format!("decimal({precision},{scale})");
        }
        List(item) | LargeList(item) | FixedSizeList(item, _) => {
            return format!("array<{}>", type_name(item.data_type()));
        }
        Map(entry, _) if let Struct(pair) = entry.data_type() => {
            let parts = pair.iter().map(|part| type_name(part.data_type()));
            return format!("map<{}>", parts.format(","));
        }
        Struct(fields) => {
            let fields =
                fields.iter().map(|it| format!("{}:{}", it.name(), type_name(it.data_type())));
            return format!("struct<{}>", fields.format(","));
        }
        Dictionary(_, values) => return type_name(values),
        other => return other.to_string(),
    };
    name.to_owned()
}
