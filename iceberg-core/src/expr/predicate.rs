//! Filters over columns, with SQL's treatment of nulls.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Evidence, Rows};
use crate::spec::{Datum, Field, FieldId, Schema, Type};
use crate::{Error, Result};

/// How a column is compared with a value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Comparison {
    /// `=`
    Eq,
    /// `<>`
    NotEq,
    /// `<`
    Lt,
    /// `<=`
    LtEq,
    /// `>`
    Gt,
    /// `>=`
    GtEq,
}

/// A test of a value that is not null, or of whether it is.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum Test {
    IsNull,
    IsNan,
    Below(Datum),
    Above(Datum),
    /// Sorted and distinct.
    In(Arc<[Datum]>),
    StartsWith(String),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Condition {
    pub(crate) column: Column,
    pub(crate) test: Test,
    /// A null fails both a test and its negation, `IsNull` aside.
    pub(crate) negated: bool,
}

/// A field that predicates can test.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Column {
    pub(crate) id: FieldId,
    pub(crate) ty: Type,
}

impl Column {
    /// Finds a column, or a field nested in structs, by the names that lead to it.
    pub fn named(schema: &Schema, names: &[&str]) -> Result<Self> {
        let field = schema
            .find(names)
            .ok_or_else(|| Error::NotFound { kind: "column", name: names.join(".") })?;
        if !schema.is_outside_collections(field.id()) || !field.ty().is_comparable() {
            return Err(Error::Unsupported(format!("filtering files by {}", names.join("."))));
        }
        Ok(Self::of(field))
    }

    /// For a field that is known to be comparable and outside lists and maps.
    pub fn of(field: &Field) -> Self {
        Self { id: field.id(), ty: field.ty().clone() }
    }

    /// The column's type.
    pub fn ty(&self) -> &Type {
        &self.ty
    }

    /// `column IS NULL`
    pub fn is_null(&self) -> Predicate {
        self.passes(Test::IsNull)
    }

    /// The column holds NaN.
    pub fn is_nan(&self) -> Predicate {
        self.passes(Test::IsNan)
    }

    /// Compares the column with a value, which must fit its type.
    pub fn compare(&self, comparison: Comparison, value: Datum) -> Result<Predicate> {
        let value = self.fit(value)?;
        if value.is_nan() {
            return Ok(Predicate::opaque());
        }
        Ok(match comparison {
            Comparison::Eq => self.passes(Test::In([value].into())),
            Comparison::NotEq => !self.passes(Test::In([value].into())),
            Comparison::Lt => self.passes(Test::Below(value)),
            Comparison::GtEq => !self.passes(Test::Below(value)),
            Comparison::Gt => self.passes(Test::Above(value)),
            Comparison::LtEq => !self.passes(Test::Above(value)),
        })
    }

    /// `column IN (values)`
    pub fn is_in(&self, values: impl IntoIterator<Item = Datum>) -> Result<Predicate> {
        let values =
            values.into_iter().map(|value| self.fit(value)).collect::<Result<BTreeSet<_>>>()?;
        if values.last().is_some_and(Datum::is_nan) {
            return Ok(Predicate::opaque());
        }
        Ok(self.passes(Test::In(values.into_iter().collect())))
    }

    /// A string column starts with `prefix`.
    pub fn starts_with(&self, prefix: &str) -> Result<Predicate> {
        self.fit(Datum::String(String::new()))?;
        Ok(self.passes(Test::StartsWith(prefix.to_owned())))
    }

    fn fit(&self, value: Datum) -> Result<Datum> {
        value
            .as_type(&self.ty)
            .ok_or_else(|| Error::Invalid(format!("{value:?} is not a value of type {}", self.ty)))
    }

    fn passes(&self, test: Test) -> Predicate {
        Predicate(Node::Condition(Condition { column: self.clone(), test, negated: false }))
    }
}

/// A filter on rows. Negate one with `!`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Predicate(Node);

/// Negation is pushed to the leaves, because a negated estimate is no estimate.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
enum Node {
    All(Vec<Predicate>),
    Any(Vec<Predicate>),
    Condition(Condition),
    Opaque,
}

impl Predicate {
    /// Matches every row.
    pub const fn always() -> Self {
        Self(Node::All(Vec::new()))
    }

    /// Matches no row.
    pub const fn never() -> Self {
        Self(Node::Any(Vec::new()))
    }

    /// Stands for a filter that metadata cannot decide, so that the rest of a filter still prunes.
    pub const fn opaque() -> Self {
        Self(Node::Opaque)
    }

    /// Matches rows that match all of `parts`.
    pub fn all(parts: impl IntoIterator<Item = Self>) -> Self {
        let parts = parts
            .into_iter()
            .flat_map(|part| if let Node::All(inner) = part.0 { inner } else { vec![part] });
        <[Self; 1]>::try_from(parts.collect::<Vec<_>>())
            .map_or_else(|parts| Self(Node::All(parts)), |[only]| only)
    }

    /// Matches rows that match any of `parts`.
    pub fn any(parts: impl IntoIterator<Item = Self>) -> Self {
        let parts = parts
            .into_iter()
            .flat_map(|part| if let Node::Any(inner) = part.0 { inner } else { vec![part] });
        <[Self; 1]>::try_from(parts.collect::<Vec<_>>())
            .map_or_else(|parts| Self(Node::Any(parts)), |[only]| only)
    }

    /// Matches rows that match both.
    pub fn and(self, other: Self) -> Self {
        Self::all([self, other])
    }

    /// Matches rows that match either.
    pub fn or(self, other: Self) -> Self {
        Self::any([self, other])
    }

    /// Whether any part is [opaque](Self::opaque).
    #[cfg_attr(feature = "internal", visibility::make(pub), doc(hidden))]
    pub(crate) fn has_opaque_part(&self) -> bool {
        match &self.0 {
            Node::All(parts) | Node::Any(parts) => parts.iter().any(Self::has_opaque_part),
            Node::Condition(_) => false,
            Node::Opaque => true,
        }
    }

    /// Whether any evidence could show that no row matches.
    #[cfg_attr(feature = "internal", visibility::make(pub), doc(hidden))]
    pub(crate) fn can_prune(&self) -> bool {
        match &self.0 {
            Node::All(parts) => parts.iter().any(Self::can_prune),
            Node::Any(parts) => parts.iter().all(Self::can_prune),
            Node::Condition(_) => true,
            Node::Opaque => false,
        }
    }

    /// The ids of the columns that it tests.
    pub(crate) fn field_ids(&self) -> BTreeSet<FieldId> {
        self.conditions().iter().map(|condition| condition.column.id).collect()
    }

    pub(crate) fn conditions(&self) -> Vec<&Condition> {
        match &self.0 {
            Node::All(parts) | Node::Any(parts) => {
                parts.iter().flat_map(Self::conditions).collect()
            }
            Node::Condition(condition) => vec![condition],
            Node::Opaque => Vec::new(),
        }
    }

    /// The filter in another form, which may keep more rows. `None` stands for one that keeps all.
    pub(crate) fn weakened<T>(
        &self,
        condition: &mut impl FnMut(&Condition) -> Option<T>,
        all: &impl Fn(Vec<T>) -> Option<T>,
        any: &impl Fn(Vec<T>) -> Option<T>,
    ) -> Option<T> {
        match &self.0 {
            Node::All(parts) => {
                all(parts.iter().filter_map(|part| part.weakened(condition, all, any)).collect())
            }
            Node::Any(parts) => any(parts
                .iter()
                .map(|part| part.weakened(condition, all, any))
                .collect::<Option<_>>()?),
            Node::Condition(only) => condition(only),
            Node::Opaque => None,
        }
    }

    /// How many of the rows that `evidence` describes match.
    pub(crate) fn rows_matching(&self, evidence: &impl Evidence) -> Rows {
        let (parts, start, decisive) = match &self.0 {
            Node::Condition(condition) => return evidence.rows_passing(condition),
            Node::Opaque => return Rows::Some,
            Node::All(parts) => (parts, Rows::All, Rows::None),
            Node::Any(parts) => (parts, Rows::None, Rows::All),
        };
        let mut result = start;
        for part in parts {
            match part.rows_matching(evidence) {
                rows if rows == decisive => return decisive,
                Rows::Some => result = Rows::Some,
                _ => {}
            }
        }
        result
    }
}

impl std::ops::Not for Predicate {
    type Output = Self;

    fn not(self) -> Self {
        Self(match self.0 {
            Node::All(parts) => Node::Any(parts.into_iter().map(Self::not).collect()),
            Node::Any(parts) => Node::All(parts.into_iter().map(Self::not).collect()),
            Node::Condition(condition) => {
                Node::Condition(Condition { negated: !condition.negated, ..condition })
            }
            Node::Opaque => Node::Opaque,
        })
    }
}
