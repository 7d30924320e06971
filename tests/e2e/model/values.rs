//! Column types and their values. A value is the text that a query shows for it.

use std::cmp::Ordering;

use super::dice::Dice;

pub type Value = Option<String>;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Boolean,
    Int,
    Long,
    /// With this many digits, of which two follow the point.
    Decimal(u8),
    Float,
    Double,
    Date,
    Timestamp,
    Timestamptz,
    Text,
    Binary,
    Uuid,
}

use Kind::*;

impl Kind {
    pub fn random(dice: &mut Dice) -> Self {
        match dice.below(if dice.for_spark { 14 } else { 15 }) {
            0 => Boolean,
            1 | 2 => Int,
            3 => Long,
            4 => Decimal(dice.pick([9, 18])),
            5 => Float,
            6 => Double,
            7 | 8 => Date,
            9 => Timestamp,
            10 => Timestamptz,
            11 | 12 => Text,
            13 => Binary,
            _ => Uuid,
        }
    }

    pub fn sql(self) -> String {
        match self {
            Long => "BIGINT".into(),
            Decimal(digits) => format!("DECIMAL({digits}, 2)"),
            Timestamptz => "TIMESTAMP_LTZ".into(),
            Text => "STRING".into(),
            other => format!("{other:?}").to_uppercase(),
        }
    }

    pub fn is_float(self) -> bool {
        matches!(self, Float | Double)
    }

    /// The kind that `ALTER COLUMN .. TYPE` can make of it.
    pub fn wider(self) -> Option<Self> {
        match self {
            Int => Some(Long),
            Decimal(9) => Some(Decimal(18)),
            Decimal(18) => Some(Decimal(38)),
            Float => Some(Double),
            Date => Some(Timestamp),
            _ => None,
        }
    }

    /// Another kind whose values compare exactly with these.
    pub fn relative(self, dice: &mut Dice) -> Self {
        match self {
            Int | Long | Decimal(_) => dice.pick([Int, Long, Decimal(18)]),
            Date | Timestamp => dice.pick([Date, Timestamp]),
            other => other,
        }
    }

    /// Values on both sides of the edges of partitions and of shortened bounds, and then the ends of the type.
    fn pools(self) -> [&'static str; 2] {
        match self {
            Boolean => ["false|true", "true"],
            Int => ["-11|-10|-1|0|1|2|3|4|9|10|11|20", "-2147483648|2147483647"],
            Long => [
                "-11|-10|-1|0|1|2|3|4|9|10|11|5000000000",
                "-9223372036854775808|9223372036854775807|2147483648",
            ],
            Decimal(digits) => [
                "-1.28|-0.10|-0.01|0.00|0.09|0.10|1.28|2.00|2.50|10.00",
                match digits {
                    9 => "-9999999.99|9999999.99",
                    18 => "-9999999999999999.99|9999999999999999.99",
                    _ => "-99999999999999999999999999999.99|99999999999999999999999999999.99",
                },
            ],
            Float | Double => ["-1.5|0.0|0.25|1.0|2.5|NaN", "-0.0|-0.0|inf|-inf"],
            Date => [
                "1968-12-31|1969-12-01|1969-12-31|1970-01-01|2023-12-31|2024-01-01|2024-02-29|2024-03-01",
                "0001-01-01|9999-12-31",
            ],
            Timestamp | Timestamptz => [
                "1969-01-01T00:00:00|1969-12-31T23:59:59.999999|1970-01-01T00:00:00|2023-12-31T23:59:59.999999|\
                 2024-01-01T00:00:00|2024-01-01T00:59:59.999999|2024-01-01T01:00:00|2024-02-29T12:00:00",
                "0001-01-01T00:00:00|9999-12-31T23:59:59.999999",
            ],
            Text => [
                "|a|ab|abc|abd|az|b|a/b c|日本|日本語|abcdefghijklmnop|abcdefghijklmnopq|abcdefghijklmnopz",
                "null|a%|a\u{d7ff}x|\u{10ffff}\u{10ffff}\u{10ffff}",
            ],
            Binary => ["00|0000|01|0102|010203|01ff|01ff01|80|ffff", "|ffffff"],
            Uuid => [
                "00000000000000000000000000000001|7fffffffffffffff0000000000000000|7fffffffffffffff8000000000000000|\
                 80000000000000000000000000000000|f79c3e09677c4bbda4793f349cb785e7",
                "ffffffffffffffffffffffffffffffff",
            ],
        }
    }

    /// A value that is not NULL.
    pub fn value(self, dice: &mut Dice) -> String {
        let is_extreme = !dice.for_spark && dice.one_in(8);
        dice.pick(self.pools()[usize::from(is_extreme)].split('|')).to_owned()
    }

    pub fn literal(self, value: Option<&str>) -> String {
        let Some(text) = value else { return format!("CAST(NULL AS {})", self.sql()) };
        match self {
            Float | Double if !["NaN", "inf", "-inf", "-0.0"].contains(&text) => text.into(),
            Boolean | Int | Long | Decimal(_) => text.into(),
            Float | Double | Timestamptz | Uuid => format!("CAST('{text}' AS {})", self.sql()),
            Date | Timestamp => format!("{} '{text}'", self.sql()),
            Text => format!("'{text}'"),
            Binary => format!("X'{text}'"),
        }
    }

    /// A value that may have been stored before its column was widened to this kind.
    pub fn widened(self, text: &str) -> String {
        if self == Timestamp && !text.contains('T') {
            format!("{text}T00:00:00")
        } else {
            text.into()
        }
    }

    /// SQL's order, in which the two zeros are equal, and NaN equals itself and lies above all else.
    pub fn compare(self, left: &str, right: &str) -> Ordering {
        match self {
            Int | Long | Decimal(_) => hundredths(left).cmp(&hundredths(right)),
            Float | Double => {
                let number = |text: &str| text.parse::<f64>().unwrap();
                let by_nan = (left == "NaN").cmp(&(right == "NaN"));
                number(left).partial_cmp(&number(right)).unwrap_or(by_nan)
            }
            Date | Timestamp => Timestamp.widened(left).cmp(&Timestamp.widened(right)),
            _ => left.cmp(right),
        }
    }
}

fn hundredths(number: &str) -> i128 {
    number.replace('.', "").parse::<i128>().unwrap() * if number.contains('.') { 1 } else { 100 }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Transform {
    Identity,
    Bucket(usize),
    Truncate(usize),
    /// Its name, and how many characters of a timestamp name such a period.
    Period(&'static str, usize),
}

impl Transform {
    pub fn random(dice: &mut Dice, kind: Kind) -> Self {
        let periods = [("year", 4), ("month", 7), ("day", 10), ("hour", 13)];
        let periods = periods.map(|(name, length)| Self::Period(name, length));
        match (dice.below(4), kind) {
            (0, _) | (_, Boolean | Float | Double) => Self::Identity,
            (1, _) | (_, Uuid) => Self::Bucket(dice.pick([2, 3])),
            (_, Date) => periods[dice.below(3)],
            (_, Timestamp | Timestamptz) => dice.pick(periods),
            (_, Text | Binary) => Self::Truncate(dice.pick([1, 2])),
            _ => Self::Truncate(10),
        }
    }

    pub fn sql(self, column: &str) -> String {
        match self {
            Self::Identity => column.into(),
            Self::Bucket(count) => format!("bucket({count}, {column})"),
            Self::Truncate(width) => format!("truncate({width}, {column})"),
            Self::Period(name, _) => format!("{name}({column})"),
        }
    }

    /// Whether the transformed value lies below the lowest of its kind, so that no file may be written for it.
    pub fn overflows(self, kind: Kind, text: &str) -> bool {
        let lowest = match kind {
            Int => i32::MIN.into(),
            Long => i64::MIN.into(),
            Decimal(digits) => 1 - 10i128.pow(digits.into()),
            _ => return false,
        };
        let Self::Truncate(width) = self else { return false };
        self.apply(kind, text).parse::<i128>().unwrap() * (width as i128) < lowest
    }

    /// Text that two values share just when they are in one partition. Buckets are not modelled.
    pub fn apply(self, kind: Kind, text: &str) -> String {
        match (self, kind) {
            (Self::Identity, _) => text.into(),
            (Self::Bucket(_), _) => unreachable!(),
            (Self::Period(_, length), _) | (Self::Truncate(length), Text) => {
                text.chars().take(length).collect()
            }
            (Self::Truncate(bytes), Binary) => text.chars().take(2 * bytes).collect(),
            (Self::Truncate(width), _) => {
                text.replace('.', "").parse::<i128>().unwrap().div_euclid(width as i128).to_string()
            }
        }
    }
}
