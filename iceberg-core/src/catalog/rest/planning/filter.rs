//! The part of a filter that is sent to a server, in the protocol's JSON.

use serde_json::{Value, json};

use crate::expr::{Condition, Predicate, Test};
use crate::spec::{Datum, Schema, Snapshot, TableMetadata, Type};

const MAX_VALUES: usize = 200;

/// A test of one column, by the protocol's name for it.
struct Leaf {
    operator: &'static str,
    column: String,
    ty: Type,
    values: Vec<Datum>,
}

/// Keeps at least the rows that its predicate does.
pub(super) struct Filter {
    json: Option<Value>,
    leaves: Vec<Leaf>,
}

impl Filter {
    pub(super) fn new(predicate: &Predicate, table: &TableMetadata, snapshot: &Snapshot) -> Self {
        let own_schema =
            snapshot.schema_id().and_then(|id| table.schema_by_id(id)).unwrap_or(table.schema());
        let mut leaves = Vec::new();
        let mut of_condition = |condition: &Condition| {
            // Servers differ in which of the two schemas they look names up in.
            let column = name_in(table.schema(), condition)
                .filter(|name| name_in(own_schema, condition).as_ref() == Some(name))?;
            let leaf = Leaf::of(column, condition)?;
            let json = leaf.json();
            leaves.push(leaf);
            json
        };
        let join = |operator: &str, parts: Vec<Value>| {
            parts
                .into_iter()
                .reduce(|left, right| json!({"type": operator, "left": left, "right": right}))
        };
        let json = predicate
            .weakened(&mut of_condition, &|parts| join("and", parts), &|parts| join("or", parts));
        Self { json, leaves }
    }

    pub(super) fn json(&self) -> Option<&Value> {
        self.json.as_ref()
    }

    /// Whether a task's residual has only tests that were sent. The caller applies those, but would not apply others.
    pub(super) fn covers(&self, residual: &Value) -> bool {
        match residual["type"].as_str() {
            None => residual.is_null() || residual.is_boolean(),
            Some("true" | "false") => true,
            Some("and" | "or") => self.covers(&residual["left"]) && self.covers(&residual["right"]),
            Some(_) => self.leaves.iter().any(|leaf| leaf.is(residual)),
        }
    }
}

fn name_in(schema: &Schema, condition: &Condition) -> Option<String> {
    let path = schema.path(condition.column.id)?;
    let is_plain = path.last()?.ty() == &condition.column.ty
        && path.iter().all(|field| !field.name().contains('.'));
    schema.full_name(condition.column.id).filter(|_| is_plain)
}

impl Leaf {
    /// Leaves out the types that engines order differently, and the tests that they treat NULL differently in.
    fn of(column: String, condition: &Condition) -> Option<Self> {
        let ty = condition.column.ty.clone();
        if !matches!(
            ty,
            Type::Boolean
                | Type::Int
                | Type::Long
                | Type::Decimal { .. }
                | Type::String
                | Type::Date
                | Type::Timestamp
                | Type::Timestamptz
        ) {
            return None;
        }
        let (operator, values) = match (&condition.test, condition.negated) {
            (Test::IsNull, negated) => (if negated { "not-null" } else { "is-null" }, Vec::new()),
            (Test::Below(value), negated) => {
                (if negated { "gt-eq" } else { "lt" }, vec![value.clone()])
            }
            (Test::Above(value), negated) => {
                (if negated { "lt-eq" } else { "gt" }, vec![value.clone()])
            }
            (Test::In(values), false) if (1..=MAX_VALUES).contains(&values.len()) => {
                (if values.len() == 1 { "eq" } else { "in" }, values.to_vec())
            }
            (Test::StartsWith(prefix), false) => {
                ("starts-with", vec![Datum::String(prefix.clone())])
            }
            _ => return None,
        };
        Some(Self { operator, column, ty, values })
    }

    /// In the form with `term`, which every server reads.
    fn json(&self) -> Option<Value> {
        // A time beyond the calendar has no text that reads back.
        let exact = |value: &Datum| {
            value
                .to_json(&self.ty)
                .ok()
                .filter(|json| Datum::from_json(json, &self.ty).is_ok_and(|read| read == *value))
        };
        let values: Vec<_> = self.values.iter().map(exact).collect::<Option<_>>()?;
        let mut json = json!({"type": self.operator, "term": self.column});
        match values.as_slice() {
            [] => {}
            [value] => json["value"] = value.clone(),
            values => json["values"] = values.into(),
        }
        Some(json)
    }

    fn is(&self, test: &Value) -> bool {
        let either =
            |keys: &[&str]| keys.iter().find_map(|key| test.get(key)).unwrap_or(&Value::Null);
        let (column, given) =
            (either(&["term", "left", "child"]), either(&["value", "right", "values"]));
        let given = given.get("values").unwrap_or(given);
        let given = given.as_array().map_or(std::slice::from_ref(given), Vec::as_slice);
        let values = given.iter().filter(|value| !value.is_null());
        let values = values
            .map(|value| Datum::from_json(value.get("value").unwrap_or(value), &self.ty).ok());
        let mut values: Vec<_> = values.collect();
        values.sort();
        test["type"] == self.operator
            && *column.get("name").unwrap_or(column) == self.column
            && values.iter().map(Option::as_ref).eq(self.values.iter().map(Some))
    }
}
