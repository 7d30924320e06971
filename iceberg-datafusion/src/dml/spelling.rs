//! Keeps `1.10` in a text file from being stored in a STRING column as `1.1`.

use datafusion::arrow::datatypes::Field as ArrowField;
use datafusion::common::plan_err;
use datafusion::error::Result;
use iceberg_core::spec::{Field, Type};

use crate::sql::StatementContext;

/// Refuses to fill `column` from a file's column whose text was taken for fractions.
pub(super) fn check(context: &StatementContext, source: &ArrowField, column: &Field) -> Result<()> {
    let (name, data_type) = (source.name(), source.data_type());
    let is_fraction = data_type.is_floating() || data_type.is_decimal();
    if *column.ty() == Type::String && is_fraction && context.has_inferred(source) {
        return plan_err!(
            "the file's column {name} was read as numbers, so 1.10 would be stored in {} as 1.1; \
             use read_csv with text_columns => '{name}' to keep its text, or CAST it",
            column.name()
        );
    }
    Ok(())
}
