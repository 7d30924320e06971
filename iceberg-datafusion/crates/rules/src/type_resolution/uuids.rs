//! UUIDs, which to Arrow's casts and to most functions are just 16 bytes.

use std::sync::{Arc, LazyLock};

use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::{DataType, Field, FieldRef, Schema};
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{ScalarValue, plan_datafusion_err};
use datafusion::error::Result;
use datafusion::logical_expr::{
    ColumnarValue, Expr, LogicalPlan, Projection, ReturnFieldArgs, ScalarFunctionArgs, ScalarUDF,
    ScalarUDFImpl, Signature, Volatility, lit,
};
pub(super) use icesql_functions::uuid::UUID;
use icesql_workarounds::tree::{map_values, mentions};
use uuid::Uuid;

/// The UUID that `expr` spells, if it is a string literal.
pub(super) fn uuid_literal(expr: &Expr) -> Result<Option<Expr>> {
    let Some(text) = expr.as_literal().and_then(ScalarValue::try_as_str).flatten() else {
        return Ok(None);
    };
    let uuid = Uuid::try_parse(text).map_err(|_| plan_datafusion_err!("'{text}' is not a UUID"))?;
    Ok(Some(lit(ScalarValue::FixedSizeBinary(16, Some(uuid.as_bytes().to_vec())))))
}

/// Marks the computed UUIDs among a query's columns, such as `max(id)`, which has lost its operand's mark.
///
/// Any 16 bytes are a UUID unless the query reads a `FIXED(16)`.
pub(super) fn mark_results(plan: LogicalPlan) -> Result<LogicalPlan> {
    let is_unmarked = |field: &FieldRef| marked(field) != *field;
    if !plan.schema().as_arrow().flattened_fields().iter().any(|field| *field.data_type() == UUID) {
        return Ok(plan);
    }
    let search = plan.apply_with_subqueries(|node| {
        // Only the casts that the query spells out have a field of Iceberg's, with its id.
        let casts = |part: &Expr| matches!(part, Expr::Cast(cast) if is_unmarked(&cast.field) && !cast.field.metadata().is_empty());
        let reads_fixed = match node {
            LogicalPlan::TableScan(scan) => scan.source.schema().fields().iter().any(is_unmarked),
            _ => mentions(node, casts)?,
        };
        Ok(if reads_fixed { TreeNodeRecursion::Stop } else { TreeNodeRecursion::Continue })
    });
    let has_fixed = search? == TreeNodeRecursion::Stop;
    let columns = plan.schema().iter().map(|(table, field)| {
        let column = Expr::from((table, field));
        // A plan may promise a mark that its rows then lack.
        let has_bytes = Schema::new([Arc::clone(field)])
            .flattened_fields()
            .iter()
            .any(|it| *it.data_type() == UUID);
        match has_bytes && !(has_fixed && is_unmarked(field)) {
            true => AS_UUID.call(vec![column]).alias_qualified(table.cloned(), field.name()),
            false => column,
        }
    });
    Projection::try_new(columns.collect(), Arc::new(plan)).map(LogicalPlan::Projection)
}

fn marked(field: &FieldRef) -> FieldRef {
    let mut field = Field::clone(field);
    match field.data_type().clone() {
        UUID => {
            drop(field.metadata_mut().insert("ARROW:extension:name".into(), "arrow.uuid".into()))
        }
        DataType::List(element) => field.set_data_type(DataType::List(marked(&element))),
        DataType::Map(entry, sorted) => field.set_data_type(DataType::Map(marked(&entry), sorted)),
        DataType::Struct(fields) => {
            field.set_data_type(DataType::Struct(fields.iter().map(marked).collect()))
        }
        _ => {}
    }
    Arc::new(field)
}

/// Marks sixteen bytes as a UUID.
pub static AS_UUID: LazyLock<ScalarUDF> =
    LazyLock::new(|| AsUuid(Signature::any(1, Volatility::Immutable)).into());

#[derive(Debug, PartialEq, Eq, Hash)]
struct AsUuid(Signature);

impl ScalarUDFImpl for AsUuid {
    fn name(&self) -> &str {
        "as_uuid"
    }

    fn signature(&self) -> &Signature {
        &self.0
    }

    fn return_type(&self, arguments: &[DataType]) -> Result<DataType> {
        Ok(marked(&Field::new("", arguments[0].clone(), true).into()).data_type().clone())
    }

    fn return_field_from_args(&self, call: ReturnFieldArgs) -> Result<FieldRef> {
        Ok(marked(&call.arg_fields[0]))
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        map_values(&call.args[0], |values| Ok(cast(values, call.return_type())?))
    }
}
