//! A column of a result, or of a table that is being loaded.

use std::sync::Arc;

use iceberg_datafusion::arrow::array::ArrayRef;
use iceberg_datafusion::arrow::datatypes::FieldRef;
use icesql_common::zones::Zone;
use pgwire::messages::data::{FieldDescription, RowDescription};

use super::decode::decode;
use super::{Cells, Format, PgType, TEXT, modifier};
use crate::postgres::error::{PgError, Result, code, terminable};

#[derive(Clone)]
pub(in crate::postgres) struct Column {
    pub(in crate::postgres) field: FieldRef,
    ty: PgType,
    /// Whether the client takes it for text, whatever its type.
    is_shown_as_text: bool,
}

impl Column {
    pub(in crate::postgres) fn new(field: &FieldRef, in_catalog: bool) -> Self {
        Self {
            field: Arc::clone(field),
            ty: PgType::of(field, in_catalog),
            is_shown_as_text: false,
        }
    }

    pub(in crate::postgres) fn name(&self) -> &str {
        self.field.name()
    }

    pub(in crate::postgres) fn describe(
        columns: &[Self],
        formats: &[Format],
    ) -> Result<RowDescription> {
        if formats.len() > 1 && formats.len() != columns.len() {
            let message =
                format!("{} formats came for a result of {} columns", formats.len(), columns.len());
            return Err(PgError::new(code::PROTOCOL_VIOLATION, message));
        }
        let field = |(at, column): (usize, &Self)| {
            let is_binary = Format::at(formats, at) == Format::Binary;
            FieldDescription::new(
                terminable(column.name()),
                0,
                0,
                column.ty.oid(),
                column.ty.bytes(),
                modifier(&column.field),
                is_binary.into(),
            )
        };
        Ok(RowDescription::new(columns.iter().enumerate().map(field).collect()))
    }

    /// Makes a result fit an earlier description, as when a parameter's value decides a type. The client would
    /// misread one whose table has changed since.
    pub(in crate::postgres) fn conform(columns: &mut [Self], described: &[Self]) -> Result<()> {
        let mut fits = columns.len() == described.len();
        for (column, described) in columns.iter_mut().zip(described) {
            column.is_shown_as_text = described.ty == TEXT.into();
            fits &= column.name() == described.name()
                && (column.ty == described.ty
                    || column.is_shown_as_text
                    || column.field.data_type().is_null());
        }
        // At exactly this, drivers prepare the statement again.
        let stale = || PgError {
            routine: Some("RevalidateCachedQuery"),
            ..PgError::new(code::UNSUPPORTED, "cached plan must not change result type")
        };
        fits.then_some(()).ok_or_else(stale)
    }

    pub(in crate::postgres) fn cells(
        &self,
        values: &ArrayRef,
        format: Format,
        zone: Zone,
    ) -> Result<Cells> {
        Cells::new(
            &self.field,
            values,
            self.ty,
            if self.is_shown_as_text { Format::Text } else { format },
            zone,
        )
    }

    pub(in crate::postgres) fn decode(
        &self,
        values: &[Option<&[u8]>],
        format: Format,
        zone: Zone,
    ) -> Result<ArrayRef> {
        decode(values, self.ty, format, Some(&self.field), zone)
    }
}
