//! DataFusion's `to_timestamp` functions, mended for a session that has a time zone.

use datafusion::arrow::array::make_array;
use datafusion::arrow::datatypes::{DataType, TimeUnit};
use datafusion::config::ConfigOptions;
use datafusion::error::Result;
use datafusion::execution::{FunctionRegistry, SessionState};
use datafusion::functions::datetime::to_timestamp::{
    ToTimestampFunc, ToTimestampMicrosFunc, ToTimestampMillisFunc, ToTimestampNanosFunc,
    ToTimestampSecondsFunc,
};
use datafusion::logical_expr::{
    ColumnarValue, Documentation, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature,
};

/// Replaces those of the functions that are still DataFusion's own.
pub(crate) fn mend(state: &mut SessionState) -> Result<()> {
    for function in state.scalar_functions().values().cloned().collect::<Vec<_>>() {
        let inner = function.inner();
        if inner.is::<ToTimestampFunc>()
            || inner.is::<ToTimestampSecondsFunc>()
            || inner.is::<ToTimestampMillisFunc>()
            || inner.is::<ToTimestampMicrosFunc>()
            || inner.is::<ToTimestampNanosFunc>()
        {
            state.register_udf(ScalarUDF::from(Zoned(function.as_ref().clone())).into())?;
        }
    }
    Ok(())
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Zoned(ScalarUDF);

impl ScalarUDFImpl for Zoned {
    fn name(&self) -> &str {
        self.0.name()
    }

    fn signature(&self) -> &Signature {
        self.0.signature()
    }

    fn documentation(&self) -> Option<&Documentation> {
        self.0.documentation()
    }

    fn return_type(&self, arguments: &[DataType]) -> Result<DataType> {
        self.0.return_type(arguments)
    }

    fn with_updated_config(&self, config: &ConfigOptions) -> Option<ScalarUDF> {
        Some(Self(self.0.inner().with_updated_config(config)?).into())
    }

    fn invoke_with_args(&self, mut call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        // It would count whole seconds from 1970 in the session's zone, not in UTC.
        if self.0.inner().is::<ToTimestampFunc>()
            && let Some(seconds) = call.args.first_mut()
            && seconds.data_type().is_integer()
        {
            let instant = DataType::Timestamp(TimeUnit::Second, Some("UTC".into()));
            *seconds = seconds.cast_to(&DataType::Int64, None)?.cast_to(&instant, None)?;
        }
        let promised = call.return_type().clone();
        Ok(match self.0.inner().invoke_with_args(call)? {
            // A column of parsed text has the right instants, but lacks the zone.
            ColumnarValue::Array(instants) => {
                make_array(instants.to_data().into_builder().data_type(promised).build()?).into()
            }
            scalar => scalar,
        })
    }
}
