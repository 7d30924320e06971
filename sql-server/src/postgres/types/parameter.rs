//! A parameter of a prepared statement.

use iceberg_datafusion::arrow::datatypes::{DataType, Field};
use iceberg_datafusion::datafusion::common::ScalarValue;
use icesql_common::zones::Zone;

use super::decode::decode;
use super::{Format, JSON, JSONB, NUMERIC, PgType, TEXT, UUID, element};
use crate::postgres::error::{PgError, Result};

/// The type of a string whose meaning is left to the server.
const UNKNOWN_OID: u32 = 705;

pub(in crate::postgres) struct Parameter {
    pub(in crate::postgres) oid: u32,
    ty: PgType,
    /// What the statement needs, where that says more than `ty`.
    needed: Option<Field>,
}

impl Parameter {
    /// Whether the statement decides what a value of the declared type becomes.
    pub(in crate::postgres) fn depends_on_use(oid: u32) -> bool {
        [0, UNKNOWN_OID, JSON.oid, JSONB.oid].contains(&oid)
    }

    pub(in crate::postgres) fn new(
        declared: u32,
        needed: Option<DataType>,
        in_catalog: bool,
    ) -> Result<Self> {
        let needed = needed.map(|data_type| Field::new("value", data_type, true));
        let ty = match (declared, &needed) {
            (0 | UNKNOWN_OID, Some(field)) => match element(field).unwrap_or(field).data_type() {
                // The engine tells no more, and `FIXED(16)` is rare.
                DataType::FixedSizeBinary(16) => {
                    PgType { scalar: UUID, is_array: element(field).is_some() }
                }
                _ => PgType::of(field, in_catalog),
            },
            (0 | UNKNOWN_OID, None) => TEXT.into(),
            (oid, _) => PgType::with_oid(oid).ok_or_else(|| {
                PgError::unsupported(format!("a parameter of the type with OID {oid}"))
            })?,
        };
        // A number keeps its own digits, as rounding it would change a comparison.
        Ok(Self { oid: ty.oid(), ty, needed: needed.filter(|_| ty.scalar != NUMERIC) })
    }

    pub(in crate::postgres) fn value(
        &self,
        bytes: Option<&[u8]>,
        format: Format,
        zone: Zone,
    ) -> Result<ScalarValue> {
        Ok(ScalarValue::try_from_array(
            &decode(&[bytes], self.ty, format, self.needed.as_ref(), zone)?,
            0,
        )?)
    }
}
