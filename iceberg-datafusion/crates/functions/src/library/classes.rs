//! What a parameter takes, and what it converts.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, IntervalUnit, TimeUnit};

use crate::Dialect;
use crate::time::TIMESTAMP;

/// The kind of argument that a parameter takes.
///
/// | Class | Takes | And converts |
/// | --- | --- | --- |
/// | `text` | text | the value of `json -> key`, and in Spark any scalar |
/// | `binary` | bytes | text |
/// | `integer` | any integer | in Spark, text |
/// | `int`, `bigint` | any integer, which it casts | in Spark, text and any number |
/// | `decimal` | decimals | integers |
/// | `double` | doubles | numbers, and in Spark text |
/// | `number` | any number | in Spark, text |
/// | `date` | dates | timestamps and text |
/// | `timestamp`, `instant` | a timestamp of either kind, or one with a zone | dates, other timestamps and text |
/// | `boolean`, `real`, `local`, `time`, `interval`, `list`, `map`, `struct`, `nested`, `any` | just that | |
/// | `a\|b` | either | nothing |
/// | `'a'\|'b'` | a literal that is one of these words | |
/// | `unit` | text, or a bare word such as `DAY` | |
/// | `type` | a literal that spells a type, and stands for a NULL of it | |
/// | `lambda` | a lambda | |
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Class(&'static str);

/// How an argument suits a parameter.
pub enum Fit {
    Exact,
    /// After a cast that does not count against the overload.
    Free(DataType),
    Converted(DataType),
}

const NAMES: &str = "text binary integer int bigint decimal double number date timestamp instant boolean real local \
                     time interval list map struct nested any unit type lambda";

impl Class {
    pub const LAMBDA: Self = Self("lambda");
    pub const TYPE: Self = Self("type");
    pub const UNIT: Self = Self("unit");

    pub(super) fn named(text: &'static str) -> Option<Self> {
        let is_known = |name: &str| {
            name.starts_with('\'') || NAMES.split_whitespace().any(|known| known == name)
        };
        text.split('|').all(is_known).then_some(Self(text))
    }

    /// The first of the literals that it takes, if it is such a class.
    pub(super) fn word(self) -> Option<&'static str> {
        let first = self.0.split('|').next().filter(|first| first.starts_with('\''))?;
        Some(if ["'true'", "'false'"].contains(&first) { first.trim_matches('\'') } else { first })
    }

    /// `literal` is the text of an argument that is one. `None` if the argument does not suit.
    pub fn fit(self, given: &DataType, literal: Option<&str>, dialect: Dialect) -> Option<Fit> {
        if self.word().is_some() {
            let is_it = |word: &str| {
                literal.is_some_and(|it| it.eq_ignore_ascii_case(word.trim_matches('\'')))
            };
            return self.0.split('|').any(is_it).then_some(Fit::Exact);
        }
        if self.0.split('|').any(|name| has(name, given)) {
            return Some(Fit::Exact);
        }
        let to = usual_type(self.0.split('|').next()?, dialect)?;
        let is_spark = dialect == Dialect::Spark;
        let converts = match self.0 {
            _ if given.is_null() => return Some(Fit::Free(to)),
            "int" | "bigint" if given.is_integer() => return Some(Fit::Free(to)),
            "decimal" => {
                return integer_digits(given)
                    .map(|digits| Fit::Converted(DataType::Decimal128(digits, 0)));
            }
            "text" => is_spark && !given.is_nested() || crate::json::is_value(given),
            "binary" => given.is_string(),
            "integer" | "number" => is_spark && given.is_string(),
            "int" | "bigint" => is_spark && (given.is_string() || given.is_numeric()),
            "double" => given.is_numeric() || is_spark && given.is_string(),
            "date" | "timestamp" | "instant" => {
                given.is_string() || has("date", given) || has("timestamp", given)
            }
            _ => false,
        };
        converts.then_some(Fit::Converted(to))
    }
}

fn has(class: &str, given: &DataType) -> bool {
    use DataType::*;
    match (class, given) {
        (_, Dictionary(_, values)) => has(class, values),
        ("text" | "unit" | "type", _) => given.is_string(),
        ("binary", _) => given.is_binary(),
        ("integer", _) => given.is_integer(),
        ("number", _) => given.is_numeric(),
        ("nested", _) => given.is_nested(),
        ("any", _)
        | ("int", Int32)
        | ("bigint", Int64)
        | ("decimal", Decimal128(..))
        | ("double", Float64)
        | ("real", Float32)
        | ("boolean", Boolean)
        | ("date", Date32)
        | ("timestamp", Timestamp(..))
        | ("instant", Timestamp(_, Some(_)))
        | ("local", Timestamp(_, None))
        | ("time", Time32(_) | Time64(_))
        | ("interval", Interval(_) | Duration(_))
        | ("list", List(_) | LargeList(_) | FixedSizeList(..))
        | ("map", Map(..))
        | ("struct", Struct(_)) => true,
        _ => false,
    }
}

/// The type that an argument of another class is cast to.
fn usual_type(class: &str, dialect: Dialect) -> Option<DataType> {
    let instant = || DataType::Timestamp(TimeUnit::Microsecond, Some("UTC".into()));
    Some(match class {
        "text" | "unit" => DataType::Utf8,
        "binary" => DataType::Binary,
        "int" => DataType::Int32,
        "integer" | "bigint" => DataType::Int64,
        "decimal" => DataType::Decimal128(1, 0),
        "double" | "number" => DataType::Float64,
        "real" => DataType::Float32,
        "boolean" => DataType::Boolean,
        "date" => DataType::Date32,
        "instant" => instant(),
        "timestamp" if dialect == Dialect::Spark => instant(),
        "timestamp" | "local" => TIMESTAMP,
        "interval" => DataType::Interval(IntervalUnit::MonthDayNano),
        "list" => DataType::new_list(DataType::Null, true),
        "map" => {
            let pair = vec![
                Field::new("key", DataType::Utf8, false),
                Field::new("value", DataType::Null, true),
            ];
            DataType::Map(Arc::new(Field::new_struct("entries", pair, false)), false)
        }
        _ => return None,
    })
}

fn integer_digits(integer: &DataType) -> Option<u8> {
    match integer.primitive_width().filter(|_| integer.is_integer())? {
        1 => Some(3),
        2 => Some(5),
        4 => Some(10),
        _ => Some(20),
    }
}
