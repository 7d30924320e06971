//! PostgreSQL's types, and which of them stands for each of Arrow's.

mod arrays;
mod column;
mod decode;
mod encode;
mod numeric;
mod parameter;
mod time;

use iceberg_datafusion::arrow::datatypes::{DataType, Field};

pub(super) use self::arrays::split_array;
pub(super) use self::column::Column;
pub(super) use self::encode::Cells;
pub(super) use self::parameter::Parameter;
use super::error::{PgError, Result};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Format {
    Text,
    Binary,
}

impl Format {
    pub(super) fn list(codes: &[i16]) -> Result<Vec<Self>> {
        let format = |code: &i16| match code {
            0 => Ok(Self::Text),
            1 => Ok(Self::Binary),
            _ => Err(PgError::unsupported(format!("the format code {code}"))),
        };
        codes.iter().map(format).collect()
    }

    /// One format stands for all, and none for text.
    pub(super) fn at(formats: &[Self], index: usize) -> Self {
        formats.get(index).or(formats.first()).copied().unwrap_or(Self::Text)
    }
}

/// How values are written. Several types can share a kind.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    Bool,
    Bytea,
    Text,
    Int2,
    Int4,
    Int8,
    Oid,
    Float4,
    Float8,
    Numeric,
    Date,
    Time,
    Timestamp,
    Timestamptz,
    Interval,
    Uuid,
    Json,
    Jsonb,
}

/// A type that is no array, as `pg_type` has it.
#[derive(Debug, PartialEq, Eq)]
pub(super) struct Scalar {
    pub(super) kind: Kind,
    pub(super) oid: u32,
    pub(super) array_oid: u32,
    pub(super) name: &'static str,
    /// What `format_type` gives.
    pub(super) sql_name: &'static str,
    /// -1 if it varies.
    pub(super) bytes: i16,
    pub(super) category: char,
    /// What the names of its input and output functions start with. ADBC tells types apart by them.
    pub(super) routines: &'static str,
}

macro_rules! scalars {
    ($($constant:ident: $kind:ident, $oid:expr, $array:expr, $name:expr, $sql:expr, $bytes:expr, $category:expr, $routines:expr;)*) => {
        $(pub(super) const $constant: &Scalar = &Scalar {
            kind: Kind::$kind, oid: $oid, array_oid: $array, name: $name, sql_name: $sql, bytes: $bytes,
            category: $category, routines: $routines,
        };)*
        pub(super) const SCALARS: &[&Scalar] = &[$($constant),*];
    };
}

scalars! {
    BOOL: Bool, 16, 1000, "bool", "boolean", 1, 'B', "bool";
    BYTEA: Bytea, 17, 1001, "bytea", "bytea", -1, 'U', "bytea";
    CHAR: Text, 18, 1002, "char", "\"char\"", 1, 'Z', "char";
    NAME: Text, 19, 1003, "name", "name", 64, 'S', "name";
    INT8: Int8, 20, 1016, "int8", "bigint", 8, 'N', "int8";
    INT2: Int2, 21, 1005, "int2", "smallint", 2, 'N', "int2";
    INT4: Int4, 23, 1007, "int4", "integer", 4, 'N', "int4";
    TEXT: Text, 25, 1009, "text", "text", -1, 'S', "text";
    OID: Oid, 26, 1028, "oid", "oid", 4, 'N', "oid";
    JSON: Json, 114, 199, "json", "json", -1, 'U', "json_";
    FLOAT4: Float4, 700, 1021, "float4", "real", 4, 'N', "float4";
    FLOAT8: Float8, 701, 1022, "float8", "double precision", 8, 'N', "float8";
    BPCHAR: Text, 1042, 1014, "bpchar", "character", -1, 'S', "bpchar";
    VARCHAR: Text, 1043, 1015, "varchar", "character varying", -1, 'S', "varchar";
    DATE: Date, 1082, 1182, "date", "date", 4, 'D', "date_";
    TIME: Time, 1083, 1183, "time", "time without time zone", 8, 'D', "time_";
    TIMESTAMP: Timestamp, 1114, 1115, "timestamp", "timestamp without time zone", 8, 'D', "timestamp_";
    TIMESTAMPTZ: Timestamptz, 1184, 1185, "timestamptz", "timestamp with time zone", 8, 'D', "timestamptz_";
    INTERVAL: Interval, 1186, 1187, "interval", "interval", 16, 'T', "interval_";
    NUMERIC: Numeric, 1700, 1231, "numeric", "numeric", -1, 'N', "numeric_";
    UUID: Uuid, 2950, 2951, "uuid", "uuid", 16, 'U', "uuid_";
    JSONB: Jsonb, 3802, 3807, "jsonb", "jsonb", -1, 'U', "jsonb_";
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct PgType {
    pub(super) scalar: &'static Scalar,
    pub(super) is_array: bool,
}

impl From<&'static Scalar> for PgType {
    fn from(scalar: &'static Scalar) -> Self {
        Self { scalar, is_array: false }
    }
}

impl PgType {
    pub(super) fn all() -> impl Iterator<Item = Self> {
        [false, true]
            .into_iter()
            .flat_map(|is_array| SCALARS.iter().map(move |&scalar| Self { scalar, is_array }))
    }

    pub(super) fn with_oid(oid: u32) -> Option<Self> {
        Self::all().find(|ty| ty.oid() == oid)
    }

    /// A list of scalars is an array, and any other nested value is JSON.
    ///
    /// The tables of `pg_catalog` keep `oid` and `"char"` in two Arrow types that tables do not have.
    pub(super) fn of(field: &Field, in_catalog: bool) -> Self {
        use DataType as D;
        Self::from(match field.data_type() {
            D::UInt32 if in_catalog => OID,
            D::LargeUtf8 if in_catalog => CHAR,
            D::Boolean => BOOL,
            D::Int8 | D::UInt8 | D::Int16 => INT2,
            D::Int32 | D::UInt16 => INT4,
            D::Int64 | D::UInt32 => INT8,
            D::UInt64
            | D::Decimal32(..)
            | D::Decimal64(..)
            | D::Decimal128(..)
            | D::Decimal256(..) => NUMERIC,
            D::Float16 | D::Float32 => FLOAT4,
            D::Float64 => FLOAT8,
            D::Null | D::Utf8 | D::LargeUtf8 | D::Utf8View => TEXT,
            D::FixedSizeBinary(16) if field.extension_type_name() == Some("arrow.uuid") => UUID,
            D::Binary | D::LargeBinary | D::BinaryView | D::FixedSizeBinary(_) => BYTEA,
            D::Date32 | D::Date64 => DATE,
            D::Time32(_) | D::Time64(_) => TIME,
            D::Timestamp(_, None) => TIMESTAMP,
            D::Timestamp(_, Some(_)) => TIMESTAMPTZ,
            D::Duration(_) | D::Interval(_) => INTERVAL,
            D::Dictionary(_, values) => {
                return Self::of(&field.clone().with_data_type(D::clone(values)), in_catalog);
            }
            D::RunEndEncoded(_, values) => return Self::of(values, in_catalog),
            _ => match element(field).map(|element| Self::of(element, in_catalog)) {
                Some(Self { scalar, is_array: false }) if scalar != JSON => {
                    return Self { scalar, is_array: true };
                }
                _ => JSON,
            },
        })
    }

    pub(super) fn oid(self) -> u32 {
        if self.is_array { self.scalar.array_oid } else { self.scalar.oid }
    }

    pub(super) fn bytes(self) -> i16 {
        if self.is_array { -1 } else { self.scalar.bytes }
    }

    /// Its name in SQL, with the digits that a [`modifier`] holds.
    pub(super) fn sql_name(self, modifier: i32) -> String {
        let digits = digits(modifier)
            .filter(|_| self.scalar == NUMERIC)
            .map(|(precision, scale)| format!("({precision},{scale})"));
        format!(
            "{}{}{}",
            self.scalar.sql_name,
            digits.unwrap_or_default(),
            if self.is_array { "[]" } else { "" }
        )
    }
}

fn element(field: &Field) -> Option<&Field> {
    use DataType as D;
    match field.data_type() {
        D::List(element)
        | D::LargeList(element)
        | D::FixedSizeList(element, _)
        | D::ListView(element)
        | D::LargeListView(element) => Some(element),
        _ => None,
    }
}

/// The precision and scale of a decimal in one number, or else -1.
pub(super) fn modifier(field: &Field) -> i32 {
    match *element(field).unwrap_or(field).data_type() {
        DataType::Decimal128(precision, scale @ 0..)
        | DataType::Decimal256(precision, scale @ 0..) => {
            (i32::from(precision) << 16 | i32::from(scale)) + 4
        }
        _ => -1,
    }
}

/// The precision and scale in a [`modifier`].
pub(super) fn digits(modifier: i32) -> Option<(i32, i32)> {
    (modifier >= 4).then(|| ((modifier - 4) >> 16, (modifier - 4) & 0xffff))
}
