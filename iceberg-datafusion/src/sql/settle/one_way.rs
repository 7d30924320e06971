//! Aggregates over a window that must see its rows in the order asked for.
//!
//! To save a sort, DataFusion runs a window backwards. That reverses a list, and needs rows to be taken out
//! of the aggregate again, which only some allow.

use std::sync::Arc;

use datafusion::arrow::datatypes::{DataType, FieldRef};
use datafusion::common::ScalarValue;
use datafusion::error::Result;
use datafusion::logical_expr::function::{AccumulatorArgs, StateFieldsArgs};
use datafusion::logical_expr::{
    Accumulator, AggregateUDF, AggregateUDFImpl, Signature, WindowFunctionDefinition,
};

const REVERSIBLE: [&str; 3] = ["count", "max", "min"];

/// Keeps a window's aggregate from being reversed. Tells whether it had to.
pub(super) fn replace(function: &mut WindowFunctionDefinition) -> bool {
    let WindowFunctionDefinition::AggregateUDF(aggregate) = function else { return false };
    let is_at_risk = !REVERSIBLE.contains(&aggregate.name()) && !aggregate.inner().is::<OneWay>();
    if is_at_risk {
        *aggregate = Arc::new(OneWay(Arc::clone(aggregate)).into());
    }
    is_at_risk
}

/// The same function, without its `reverse_expr`.
#[derive(Debug, PartialEq, Eq, Hash)]
struct OneWay(Arc<AggregateUDF>);

impl AggregateUDFImpl for OneWay {
    fn name(&self) -> &str {
        self.0.name()
    }

    fn signature(&self) -> &Signature {
        self.0.signature()
    }

    fn coerce_types(&self, arguments: &[DataType]) -> Result<Vec<DataType>> {
        self.0.coerce_types(arguments)
    }

    fn return_type(&self, arguments: &[DataType]) -> Result<DataType> {
        self.0.return_type(arguments)
    }

    fn return_field(&self, arguments: &[FieldRef]) -> Result<FieldRef> {
        self.0.return_field(arguments)
    }

    fn is_nullable(&self) -> bool {
        self.0.is_nullable()
    }

    fn default_value(&self, data_type: &DataType) -> Result<ScalarValue> {
        self.0.default_value(data_type)
    }

    fn state_fields(&self, call: StateFieldsArgs) -> Result<Vec<FieldRef>> {
        self.0.state_fields(call)
    }

    fn accumulator(&self, call: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        self.0.accumulator(call)
    }

    fn create_sliding_accumulator(&self, call: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        self.0.create_sliding_accumulator(call)
    }
}
