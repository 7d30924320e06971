//! Scalar functions that are stated as data, and that know the session's time zone.

use std::hash::{Hash, Hasher};
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, AsArray, StringViewArray, new_empty_array};
use datafusion::arrow::datatypes::DataType;
use datafusion::common::{ScalarValue, exec_err, plan_datafusion_err};
use datafusion::config::ConfigOptions;
use datafusion::error::Result;
use datafusion::logical_expr::{
    ColumnarValue, Expr, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility,
};
use icesql_common::zones::{STRICT, Zone};
use itertools::Itertools;

use crate::{time_zone, type_name};

/// What a function takes and does.
#[derive(Debug)]
pub struct Definition {
    /// Its name, and then its aliases.
    pub(super) names: &'static [&'static str],
    /// Completes "name takes ...".
    pub(super) takes: &'static str,
    /// The type of the result in a session's zone, or `None` if the arguments do not suit.
    pub(super) returns: fn(&[DataType], &str) -> Option<DataType>,
    pub(super) run: fn(&Call) -> Result<ArrayRef>,
}

impl Definition {
    pub fn in_zone(&'static self, zone: &str) -> ScalarUDF {
        ScalarUDF::from(Function {
            definition: self,
            zone: zone.into(),
            aliases: self.names[1..].iter().map(ToString::to_string).collect(),
            signature: Signature::user_defined(Volatility::Immutable),
        })
    }

    pub fn call(&'static self, zone: &str, arguments: Vec<Expr>) -> Expr {
        self.in_zone(zone).call(arguments)
    }

    /// The session's zone that `function` has, if it is of this definition.
    pub fn zone_of<'a>(&self, function: &'a ScalarUDF) -> Option<&'a str> {
        let function = function.inner().downcast_ref::<Function>()?;
        (function.definition.names == self.names).then_some(&function.zone)
    }
}

/// The arguments of a call, for one batch.
pub(super) struct Call<'a> {
    pub(super) name: &'a str,
    pub(super) arguments: &'a [ColumnarValue],
    pub(super) rows: usize,
    pub(super) result: &'a DataType,
    pub(super) zone: Zone,
}

impl Call<'_> {
    pub(super) fn array(&self, index: usize) -> Result<ArrayRef> {
        self.arguments[index].to_array(self.rows)
    }

    pub(super) fn cast(&self, index: usize, to: &DataType) -> Result<ArrayRef> {
        Ok(self.zone.cast(&self.array(index)?, to, &STRICT)?)
    }

    pub(super) fn texts(&self, index: usize) -> Result<StringViewArray> {
        Ok(self.cast(index, &DataType::Utf8View)?.as_string_view().clone())
    }

    /// Whether the call has the constant `true` at this position.
    pub(super) fn is_true(&self, index: usize) -> bool {
        matches!(
            self.arguments.get(index),
            Some(ColumnarValue::Scalar(ScalarValue::Boolean(Some(true))))
        )
    }

    /// An argument that must be the same for every row.
    pub(super) fn constant(&self, index: usize, what: &str) -> Result<&ScalarValue> {
        match &self.arguments[index] {
            ColumnarValue::Scalar(value) => Ok(value),
            ColumnarValue::Array(_) => exec_err!("{} needs a constant as its {what}", self.name),
        }
    }
}

#[derive(Debug)]
struct Function {
    definition: &'static Definition,
    zone: Arc<str>,
    aliases: Vec<String>,
    signature: Signature,
}

impl PartialEq for Function {
    fn eq(&self, other: &Self) -> bool {
        self.name() == other.name() && self.zone == other.zone
    }
}

impl Eq for Function {}

impl Hash for Function {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.name().hash(state);
    }
}

impl ScalarUDFImpl for Function {
    fn name(&self) -> &str {
        self.definition.names[0]
    }

    fn aliases(&self) -> &[String] {
        &self.aliases
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn coerce_types(&self, arguments: &[DataType]) -> Result<Vec<DataType>> {
        let decoded = |data_type: &DataType| match data_type {
            DataType::Dictionary(_, values) => values.as_ref().clone(),
            DataType::LargeList(item) | DataType::FixedSizeList(item, _) => {
                DataType::List(Arc::clone(item))
            }
            other => other.clone(),
        };
        Ok(arguments.iter().map(decoded).collect())
    }

    fn return_type(&self, arguments: &[DataType]) -> Result<DataType> {
        (self.definition.returns)(arguments, &self.zone).ok_or_else(|| {
            let (takes, given) =
                (self.definition.takes, arguments.iter().map(type_name).join(", "));
            plan_datafusion_err!("{} takes {takes}, not ({given})", self.name())
        })
    }

    fn with_updated_config(&self, config: &ConfigOptions) -> Option<ScalarUDF> {
        Some(self.definition.in_zone(&time_zone(config)))
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        if call.number_rows == 0 {
            return Ok(new_empty_array(call.return_type()).into());
        }
        let is_constant = call.args.iter().all(|value| matches!(value, ColumnarValue::Scalar(_)));
        let values = (self.definition.run)(&Call {
            name: self.name(),
            arguments: &call.args,
            rows: if is_constant { 1 } else { call.number_rows },
            result: call.return_type(),
            zone: Zone::named(&self.zone)?,
        })?;
        Ok(match is_constant {
            true => ScalarValue::try_from_array(&values, 0)?.into(),
            false => values.into(),
        })
    }
}
