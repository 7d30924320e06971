//! The conversion of an expression to the type of the column that it is stored in.

use std::collections::HashMap;
use std::hash::{Hash, Hasher};

use datafusion::arrow::array::{ArrayRef, new_empty_array};
use datafusion::arrow::datatypes::DataType;
use datafusion::common::{DFSchema, ScalarValue};
use datafusion::error::Result;
use datafusion::logical_expr::{
    ColumnarValue, Expr, ExprSchemable, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature,
    Volatility, lit,
};
use iceberg_core::columnar::{Layout, type_to_arrow};
use iceberg_core::spec::Field;
use iceberg_core::write::Slot;
use icesql_workarounds::tree::map_values;

use crate::error::external;

/// `value` as the type of `field`. Types that cannot meet fail now, and values that do not fit when they are seen.
pub(crate) fn assign(value: Expr, schema: &DFSchema, field: &Field) -> Result<Expr> {
    let function = Assign::new(field);
    let from = value.get_type(schema)?;
    if from == function.data_type {
        return Ok(value);
    }
    function.apply(&new_empty_array(&from), None)?;
    Ok(ScalarUDF::from(function).call(vec![value]))
}

/// What a new row has in a column that it leaves out.
pub(crate) fn default_value(field: &Field) -> Result<Expr> {
    let values = Assign::new(field).slot(None).default_values(1).map_err(external)?;
    Ok(lit(ScalarValue::try_from_array(&values, 0)?))
}

/// The defaults of those columns that have one.
pub(crate) fn column_defaults(fields: &[Field]) -> Result<HashMap<String, Expr>> {
    let fields = fields.iter().filter(|field| field.write_default().is_some());
    fields.map(|field| Ok((field.name().to_owned(), default_value(field)?))).collect()
}

#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Assign {
    pub(crate) field: Field,
    data_type: DataType,
    signature: Signature,
}

impl Assign {
    pub(crate) fn new(field: &Field) -> Self {
        let data_type = type_to_arrow(field.ty(), Layout::Views);
        Self {
            field: field.clone(),
            data_type,
            signature: Signature::any(1, Volatility::Immutable),
        }
    }

    /// Converts values, taking timestamps without a zone to be in `zone`.
    pub(crate) fn apply(&self, values: &ArrayRef, zone: Option<&str>) -> Result<ArrayRef> {
        self.slot(zone).assign(values).map_err(external)
    }

    fn slot<'a>(&'a self, zone: Option<&'a str>) -> Slot<'a> {
        Slot { field: &self.field, data_type: &self.data_type, name: self.field.name(), zone }
    }
}

impl Hash for Assign {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.field.id().hash(state);
    }
}

impl ScalarUDFImpl for Assign {
    fn name(&self) -> &str {
        "assign"
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(self.data_type.clone())
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let zone = call.config_options.execution.time_zone.as_deref();
        map_values(&call.args[0], |values| self.apply(values, zone))
    }
}
