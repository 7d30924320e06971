//! Table metadata is the same after it is written and read again.

use iceberg_core::spec::{Datum, Field, Schema, TableMetadata, Type};
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};
use serde_json::json;

#[test]
fn a_default_value_keeps_every_bit_of_a_double() {
    let mut rng = StdRng::seed_from_u64(1);
    for _ in 0..100 {
        let value = Datum::Double(rng.random::<f64>() * 10_f64.powi(rng.random_range(-30..30)));
        let field = Field::optional(2, "d", Type::Double).with_initial_default(&value).unwrap();
        let schema = Schema::new(vec![Field::optional(1, "s", Type::Struct(vec![field]))]).unwrap();
        let file = json!({
            "format-version": 3, "location": "/t", "last-updated-ms": 1, "last-column-id": 2,
            "schemas": [schema], "current-schema-id": 0,
        });
        let table = TableMetadata::parse("v1.json", file.to_string().as_bytes()).unwrap();
        let default = table.schema().field(2).unwrap().initial_default().unwrap();
        assert_eq!(Datum::from_json(default, &Type::Double).unwrap(), value);
    }
}
