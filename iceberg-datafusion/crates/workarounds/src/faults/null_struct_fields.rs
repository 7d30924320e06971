//! A field of a NULL struct is NULL. DataFusion's `get_field` gives whatever lies under it.

use std::sync::Arc;

use datafusion::arrow::datatypes::{DataType, FieldRef};
use datafusion::common::DFSchema;
use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::Transformed;
use datafusion::error::Result;
use datafusion::logical_expr::expr_rewriter::FunctionRewrite;
use datafusion::logical_expr::{
    ColumnarValue, Expr, ExprSchemable, ReturnFieldArgs, ScalarFunctionArgs, ScalarUDF,
    ScalarUDFImpl, Signature, Volatility,
};
use icesql_common::nulls::spread_nulls;

use crate::tree::map_values;
use crate::{Example, Fix, Workaround};

pub(super) const WORKAROUND: Workaround = Workaround {
    name: "null_struct_fields",
    upstream: &[
        "https://github.com/apache/datafusion/blob/55.3.0/datafusion/functions/src/core/getfield.rs",
    ],
    fix: Fix::Session(|builder| {
        builder.analyzer().get_or_insert_default().add_function_rewrite(Arc::new(NullStructs));
        Ok(())
    }),
    examples: &[Example {
        sql: "SELECT nullif(s, s)['a'] FROM (VALUES (named_struct('a', 1))) t(s)",
        rows: &["NULL"],
    }],
};

/// The name of [`function`].
pub const SPREAD_NULLS: &str = "spread_nulls";

/// Spreads the nulls of a struct before a field is taken, wherever its source may not have.
#[derive(Debug)]
struct NullStructs;

impl FunctionRewrite for NullStructs {
    fn name(&self) -> &str {
        "null_structs"
    }

    fn rewrite(
        &self,
        mut expr: Expr,
        schema: &DFSchema,
        _: &ConfigOptions,
    ) -> Result<Transformed<Expr>> {
        if let Expr::ScalarFunction(call) = &mut expr
            && call.name() == "get_field"
            && let Some(parent) = call.args.first_mut()
            && may_hide_values(parent, schema)
        {
            *parent = function().call(vec![std::mem::take(parent)]);
            return Ok(Transformed::yes(expr));
        }
        Ok(Transformed::no(expr))
    }
}

fn may_hide_values(parent: &Expr, schema: &DFSchema) -> bool {
    match parent {
        Expr::Column(_) => parent.get_type(schema).is_ok_and(|ty| has_required_field(&ty)),
        Expr::ScalarFunction(call) => !["get_field", SPREAD_NULLS].contains(&call.name()),
        _ => true,
    }
}

/// Parquet's reader gives such a field no nulls of its own.
fn has_required_field(data_type: &DataType) -> bool {
    match data_type {
        DataType::Struct(fields) => {
            fields.iter().any(|field| !field.is_nullable() || has_required_field(field.data_type()))
        }
        DataType::Map(entry, _) => {
            matches!(entry.data_type(), DataType::Struct(pair) if pair.iter().any(|part| has_required_field(part.data_type())))
        }
        _ => false,
    }
}

/// Gives its argument, with NULL in every field of a NULL struct.
pub fn function() -> ScalarUDF {
    SpreadNulls(Signature::any(1, Volatility::Immutable)).into()
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct SpreadNulls(Signature);

impl ScalarUDFImpl for SpreadNulls {
    fn name(&self) -> &str {
        SPREAD_NULLS
    }

    /// That of its argument, so that no column changes its name.
    fn schema_name(&self, arguments: &[Expr]) -> Result<String> {
        Ok(arguments[0].schema_name().to_string())
    }

    fn signature(&self) -> &Signature {
        &self.0
    }

    fn return_type(&self, arguments: &[DataType]) -> Result<DataType> {
        Ok(arguments[0].clone())
    }

    fn return_field_from_args(&self, call: ReturnFieldArgs) -> Result<FieldRef> {
        Ok(Arc::clone(&call.arg_fields[0]))
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        map_values(&call.args[0], |values| Ok(spread_nulls(values)?))
    }
}
