//! Single values, their order, and the spec's binary form of them.

use std::cmp::Ordering;
use std::hash::{Hash, Hasher};

use serde::{Deserialize, Serialize};

use super::Type;

/// One non-null value in its stored form. Its column's [`Type`] says what it means.
///
/// Values of one type are totally ordered: -0.0 precedes 0.0, and NaN equals itself and comes last.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Datum {
    /// A boolean.
    Boolean(bool),
    /// An int or a date.
    Int(i32),
    /// A long, a time or any timestamp.
    Long(i64),
    /// A float.
    Float(#[serde(with = "float_text")] f32),
    /// A double.
    Double(#[serde(with = "float_text")] f64),
    /// A decimal's digits, without the point.
    Decimal(i128),
    /// A string.
    String(String),
    /// A UUID.
    Uuid(uuid::Uuid),
    /// A fixed or binary value.
    Bytes(Vec<u8>),
}

impl Datum {
    /// Decodes a bound of a column that now has type `ty`, though it may have been narrower when written.
    pub fn from_bytes(bytes: &[u8], ty: &Type) -> Option<Self> {
        Self::from_scalar(Scalar::from_bytes(bytes, ty)?, ty)
    }

    /// Encodes the value as bounds are stored.
    pub fn to_bytes(&self) -> Vec<u8> {
        match self {
            Self::Boolean(value) => vec![u8::from(*value)],
            Self::Int(value) => value.to_le_bytes().into(),
            Self::Long(value) => value.to_le_bytes().into(),
            Self::Float(value) => value.to_le_bytes().into(),
            Self::Double(value) => value.to_le_bytes().into(),
            Self::Decimal(value) => {
                let sign_bits =
                    if *value < 0 { value.leading_ones() } else { value.leading_zeros() };
                value.to_be_bytes()[(sign_bits as usize - 1) / 8..].into()
            }
            Self::String(value) => value.as_bytes().into(),
            Self::Uuid(value) => value.as_bytes().into(),
            Self::Bytes(value) => value.clone(),
        }
    }

    /// The same value in the stored form of `ty`, if it is of that kind and fits.
    #[cfg_attr(feature = "internal", visibility::make(pub), doc(hidden))]
    pub(crate) fn as_type(&self, ty: &Type) -> Option<Self> {
        let same_kind = match (self, ty) {
            (Self::Boolean(_), _) | (_, Type::Boolean) => {
                matches!((self, ty), (Self::Boolean(_), Type::Boolean))
            }
            (Self::Uuid(_), _) | (_, Type::Uuid) => {
                matches!((self, ty), (Self::Uuid(_), Type::Uuid))
            }
            (Self::Decimal(_), _) | (_, Type::Decimal { .. }) => {
                matches!((self, ty), (Self::Decimal(_), Type::Decimal { .. }))
            }
            _ => true,
        };
        Self::from_scalar(self.scalar(), ty).filter(|converted| same_kind && converted == self)
    }

    /// Whether this is a floating-point NaN.
    pub fn is_nan(&self) -> bool {
        self.scalar().is_nan()
    }

    pub(crate) fn scalar(&self) -> Scalar<'_> {
        match self {
            Self::Boolean(value) => Scalar::Integer((*value).into()),
            Self::Int(value) => Scalar::Integer((*value).into()),
            Self::Long(value) => Scalar::Integer((*value).into()),
            Self::Decimal(value) => Scalar::Integer(*value),
            Self::Uuid(value) => Scalar::uuid(*value),
            Self::Float(value) => Scalar::Float((*value).into()),
            Self::Double(value) => Scalar::Float(*value),
            Self::String(value) => Scalar::Bytes(value.as_bytes()),
            Self::Bytes(value) => Scalar::Bytes(value),
        }
    }

    pub(crate) fn from_scalar(scalar: Scalar<'_>, ty: &Type) -> Option<Self> {
        Some(match (scalar, ty) {
            (Scalar::Integer(value), Type::Boolean) => Self::Boolean(value != 0),
            (Scalar::Integer(value), Type::Int | Type::Date) => Self::Int(value.try_into().ok()?),
            (Scalar::Integer(value), Type::Decimal { .. }) => Self::Decimal(value),
            (Scalar::Integer(value), Type::Uuid) => {
                Self::Uuid(uuid::Uuid::from_u128((value ^ i128::MIN) as u128))
            }
            (Scalar::Integer(value), _)
                if matches!(ty, Type::Long | Type::Time) || ty.units_per_day().is_some() =>
            {
                Self::Long(value.try_into().ok()?)
            }
            (Scalar::Float(value), Type::Float) => Self::Float(value as f32),
            (Scalar::Float(value), Type::Double) => Self::Double(value),
            (Scalar::Bytes(value), Type::String) => {
                Self::String(std::str::from_utf8(value).ok()?.to_owned())
            }
            (Scalar::Bytes(value), Type::Binary | Type::Fixed(_)) => Self::Bytes(value.to_vec()),
            _ => return None,
        })
    }
}

impl Ord for Datum {
    fn cmp(&self, other: &Self) -> Ordering {
        self.scalar().cmp(&other.scalar())
    }
}

impl PartialOrd for Datum {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Datum {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Datum {}

impl Hash for Datum {
    fn hash<H: Hasher>(&self, state: &mut H) {
        match self.scalar() {
            Scalar::Integer(value) => value.hash(state),
            Scalar::Float(value) => one_nan(value).to_bits().hash(state),
            Scalar::Bytes(value) => value.hash(state),
        }
    }
}

/// A borrowed value reduced to what ordering needs, so that promoted types compare without allocating.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Scalar<'a> {
    Integer(i128),
    Float(f64),
    Bytes(&'a [u8]),
}

impl<'a> Scalar<'a> {
    /// Flipping the top bit makes signed order agree with the order of the bytes.
    pub(crate) fn uuid(value: uuid::Uuid) -> Self {
        Self::Integer(value.as_u128() as i128 ^ i128::MIN)
    }

    /// Decodes a bound. Its length tells whether it predates a promotion.
    #[inline]
    pub(crate) fn from_bytes(bytes: &'a [u8], ty: &Type) -> Option<Self> {
        let int = || Some(i128::from(i32::from_le_bytes(bytes.try_into().ok()?)));
        let long = || Some(i128::from(i64::from_le_bytes(bytes.try_into().ok()?)));
        Some(match ty {
            Type::Boolean => Self::Integer((*bytes.first()? != 0).into()),
            Type::Int | Type::Long => Self::Integer(long().or_else(int)?),
            Type::Date => Self::Integer(int()?),
            Type::Time => Self::Integer(long()?),
            Type::Timestamp | Type::Timestamptz | Type::TimestampNs | Type::TimestamptzNs => {
                Self::Integer(long().or_else(|| Some(int()? * i128::from(ty.units_per_day()?)))?)
            }
            Type::Float | Type::Double => Self::Float(match bytes.try_into() {
                Ok(narrow) => f32::from_le_bytes(narrow).into(),
                Err(_) => f64::from_le_bytes(bytes.try_into().ok()?),
            }),
            Type::Decimal { .. } => Self::Integer(decimal_from_bytes(bytes)?),
            Type::Uuid => Self::uuid(uuid::Uuid::from_slice(bytes).ok()?),
            Type::String | Type::Binary | Type::Fixed(_) => Self::Bytes(bytes),
            _ => return None,
        })
    }

    pub(crate) fn is_nan(self) -> bool {
        matches!(self, Self::Float(value) if value.is_nan())
    }

    fn kind(self) -> u8 {
        match self {
            Self::Integer(_) => 0,
            Self::Float(_) => 1,
            Self::Bytes(_) => 2,
        }
    }
}

impl Ord for Scalar<'_> {
    #[inline]
    fn cmp(&self, other: &Self) -> Ordering {
        match (self, other) {
            (Self::Integer(left), Self::Integer(right)) => left.cmp(right),
            (Self::Float(left), Self::Float(right)) => one_nan(*left).total_cmp(&one_nan(*right)),
            (Self::Bytes(left), Self::Bytes(right)) => left.cmp(right),
            _ => self.kind().cmp(&other.kind()),
        }
    }
}

impl PartialOrd for Scalar<'_> {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Scalar<'_> {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Scalar<'_> {}

fn one_nan(value: f64) -> f64 {
    if value.is_nan() { f64::from_bits(0x7ff8 << 48) } else { value }
}

/// Reads big-endian two's complement of 1 to 16 bytes.
pub(crate) fn decimal_from_bytes(bytes: &[u8]) -> Option<i128> {
    let mut wide = [if *bytes.first()? >= 0x80 { 0xff } else { 0 }; 16];
    wide[16usize.checked_sub(bytes.len())?..].copy_from_slice(bytes);
    Some(i128::from_be_bytes(wide))
}

/// JSON numbers cannot hold NaN or infinity, so serialised plans carry floats as text.
mod float_text {
    use std::fmt::Display;
    use std::str::FromStr;

    use serde::{Deserialize, Deserializer, Serializer, de};

    pub(super) fn serialize<S: Serializer>(
        value: &impl Display,
        serializer: S,
    ) -> Result<S::Ok, S::Error> {
        serializer.collect_str(value)
    }

    pub(super) fn deserialize<'de, D: Deserializer<'de>, T: FromStr<Err: Display>>(
        from: D,
    ) -> Result<T, D::Error> {
        String::deserialize(from)?.parse().map_err(de::Error::custom)
    }
}
