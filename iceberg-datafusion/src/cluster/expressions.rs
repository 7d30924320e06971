//! Encodes one operator with its expressions, apart from its inputs.

use std::cell::Cell;
use std::iter::successors;
use std::sync::{Arc, LazyLock};

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::Schema;
use datafusion::common::{exec_err, not_impl_err};
use datafusion::config::ConfigOptions;
use datafusion::error::Result;
use datafusion::execution::{FunctionRegistry, SessionState, SessionStateBuilder, TaskContext};
use datafusion::logical_expr::{AggregateUDF, ColumnarValue, HigherOrderUDF, ScalarUDF};
use datafusion::physical_expr::PhysicalExprRef;
use datafusion::physical_expr::expressions::{BinaryExpr, lit};
use datafusion::physical_expr::scalar_subquery::ScalarSubqueryExpr;
use datafusion::physical_expr_common::physical_expr::proto_decode::PhysicalExprDecodeCtx;
use datafusion::physical_expr_common::physical_expr::proto_encode::PhysicalExprEncodeCtx;
use datafusion_proto::physical_plan::to_proto::serialize_physical_expr_with_converter;
use datafusion_proto::physical_plan::{
    PhysicalExtensionCodec, PhysicalPlanDecodeContext, PhysicalPlanNodeExt,
    PhysicalProtoConverterExtension,
};
use datafusion_proto::protobuf::physical_plan_node::PhysicalPlanType;
use datafusion_proto::protobuf::{PhysicalExprNode, PhysicalExtensionNode, PhysicalPlanNode};
use icesql_functions::kernels::{self, lambdas::HigherOrder};
use icesql_rules::{decorrelate, type_resolution};
use icesql_workarounds::hidden_elements::VISIBLE_ELEMENTS;
use icesql_workarounds::{Corrected, null_struct_fields};
use prost::Message;
use roaring::RoaringTreemap;
use serde::{Deserialize, Serialize};

use super::Plan;
use super::failure::malformed;
use crate::commands::dml::Unchanged;
use crate::provider::write::{Assign, PartitionValue};

/// Ballista runs tasks on threads with small stacks, and a chain such as `a OR b OR ..` recurses.
const MAX_CHAIN: usize = 128;

/// Holds the functions that every session has. Ballista's executors lack some of them.
static STANDARD: LazyLock<SessionState> = LazyLock::new(|| {
    let mut state = SessionStateBuilder::new().with_default_features().build();
    // A function that failed to register is reported where it is called.
    icesql_functions::register(&mut state).ok();
    for function in [null_struct_fields::function(), VISIBLE_ELEMENTS.clone()]
        .into_iter()
        .chain(decorrelate::functions())
        .chain(type_resolution::functions())
        .chain(icesql_functions::replacements::internal())
        .chain(kernels::scalars().map(Arc::unwrap_or_clone))
    {
        state.register_udf(Arc::new(function)).ok();
    }
    state
});

/// A function that its name alone does not identify.
#[derive(Serialize, Deserialize)]
enum Function {
    /// That of [`STANDARD`], under the session's time zone.
    Standard,
    Assign(Box<iceberg_core::spec::Field>),
    /// Each file's bitmap, in hexadecimal.
    Unchanged(Vec<(String, String)>),
}

/// Encodes and decodes under one session's settings.
#[derive(Debug)]
pub(super) struct Expressions(Arc<ConfigOptions>);

impl Expressions {
    pub(super) fn new(context: &TaskContext) -> Self {
        Self(Arc::clone(context.session_config().options()))
    }

    pub(super) fn encode_operator(&self, operator: &Plan) -> Result<Vec<u8>> {
        let inputs: Vec<_> = operator.children().into_iter().cloned().collect();
        let node = PhysicalPlanNode::try_from_physical_plan_with_converter(
            Arc::clone(operator),
            self,
            &Inputs::new(&inputs),
        );
        Ok(node?.encode_to_vec())
    }

    pub(super) fn decode_operator(
        &self,
        bytes: &[u8],
        inputs: &[Plan],
        context: &TaskContext,
    ) -> Result<Plan> {
        let node = PhysicalPlanNode::decode(bytes).map_err(malformed)?;
        let context = PhysicalPlanDecodeContext::new(context, self);
        node.try_into_physical_plan_with_context(&context, &Inputs::new(inputs))
    }

    pub(super) fn encode(&self, expression: &PhysicalExprRef) -> Result<Vec<u8>> {
        Ok(Inputs::new(&[]).physical_expr_to_proto(expression, self)?.encode_to_vec())
    }

    pub(super) fn decode(
        &self,
        bytes: &[u8],
        schema: &Schema,
        context: &TaskContext,
    ) -> Result<PhysicalExprRef> {
        let node = PhysicalExprNode::decode(bytes).map_err(malformed)?;
        let context = PhysicalPlanDecodeContext::new(context, self);
        Inputs::new(&[]).proto_to_physical_expr(&node, schema, &context)
    }

    fn standard(&self, name: &str) -> Option<Arc<ScalarUDF>> {
        let Some(function) = STANDARD.scalar_functions().get(name) else {
            return crate::provider::transforms::function(name);
        };
        Some(
            function
                .inner()
                .with_updated_config(&self.0)
                .map_or_else(|| Arc::clone(function), Arc::new),
        )
    }
}

impl PhysicalExtensionCodec for Expressions {
    fn try_decode(
        &self,
        _: &[u8],
        _: &[Plan],
        _: &TaskContext,
        _: &dyn PhysicalProtoConverterExtension,
    ) -> Result<Plan> {
        Err(malformed("it has an unknown operator"))
    }

    fn try_encode(
        &self,
        plan: Plan,
        _: &mut Vec<u8>,
        _: &dyn PhysicalProtoConverterExtension,
    ) -> Result<()> {
        not_impl_err!("{} cannot run on a cluster", plan.name())
    }

    /// An application's function gets no bytes, and is looked up by name among the executor's own.
    fn try_encode_udf(&self, function: &ScalarUDF, bytes: &mut Vec<u8>) -> Result<()> {
        let described = if let Some(assign) = function.inner().downcast_ref::<Assign>() {
            Function::Assign(Box::new(assign.field.clone()))
        } else if let Some(unchanged) = function.inner().downcast_ref::<Unchanged>() {
            let bitmaps = unchanged.changed.iter().map(|(file, positions)| {
                let mut bitmap = Vec::new();
                positions.serialize_into(&mut bitmap)?;
                Ok((file.clone(), hex::encode(bitmap)))
            });
            Function::Unchanged(bitmaps.collect::<Result<_>>()?)
        } else {
            match self.standard(function.name()) {
                Some(standard) if *standard == *function => Function::Standard,
                Some(_) => return not_impl_err!("a cluster has another {}", function.name()),
                None => return Ok(()),
            }
        };
        serde_json::to_writer(bytes, &described).map_err(malformed)
    }

    fn try_decode_udf(&self, name: &str, bytes: &[u8]) -> Result<Arc<ScalarUDF>> {
        let described = match bytes {
            [] => Function::Standard,
            bytes => iceberg_core::from_exact_json(bytes).map_err(malformed)?,
        };
        match described {
            Function::Standard => self
                .standard(name)
                .map_or_else(|| exec_err!("the cluster has no function named {name}"), Ok),
            Function::Assign(field) => Ok(Arc::new(Assign::new(&field).into())),
            Function::Unchanged(bitmaps) => {
                let changed = bitmaps.into_iter().map(|(file, bitmap)| {
                    Ok((
                        file,
                        RoaringTreemap::deserialize_from(
                            &*hex::decode(bitmap).map_err(malformed)?,
                        )?,
                    ))
                });
                Ok(Arc::new(Unchanged::new(changed.collect::<Result<_>>()?).into()))
            }
        }
    }

    /// Any bytes mark a standard function that is [`Corrected`]. The other aggregates are looked up by name.
    fn try_encode_udaf(&self, function: &AggregateUDF, bytes: &mut Vec<u8>) -> Result<()> {
        if !function.inner().is::<Corrected>() {
            return Ok(());
        }
        match STANDARD.aggregate_functions().get(function.name()) {
            Some(standard) if **standard == *Corrected::original(function) => bytes.push(1),
            _ => return not_impl_err!("{} cannot run over a window on a cluster", function.name()),
        }
        Ok(())
    }

    fn try_decode_udaf(&self, name: &str, bytes: &[u8]) -> Result<Arc<AggregateUDF>> {
        let standard = STANDARD.aggregate_functions().get(name).filter(|_| !bytes.is_empty());
        let found = standard.map(Corrected::wrap).or_else(|| kernels::aggregate(name));
        found.map_or_else(|| exec_err!("the cluster has no aggregate named {name}"), Ok)
    }

    fn try_decode_higher_order_function(
        &self,
        name: &str,
        _: &[u8],
    ) -> Result<Arc<HigherOrderUDF>> {
        let kernel = HigherOrder::named(name).map(HigherOrder::function);
        kernel.map_or_else(|| exec_err!("the cluster has no function named {name}"), Ok)
    }

    fn try_encode_expr(
        &self,
        expression: &PhysicalExprRef,
        bytes: &mut Vec<u8>,
        _: &PhysicalExprEncodeCtx<'_>,
    ) -> Result<()> {
        match expression.downcast_ref::<PartitionValue>() {
            Some(value) => serde_json::to_writer(bytes, &value.term).map_err(malformed),
            None => not_impl_err!("{expression} cannot run on a cluster"),
        }
    }

    fn try_decode_expr(
        &self,
        bytes: &[u8],
        inputs: &[PhysicalExprRef],
        _: &PhysicalExprDecodeCtx<'_>,
    ) -> Result<PhysicalExprRef> {
        let [column] = inputs else { return Err(malformed("a partition value has one column")) };
        let term = serde_json::from_slice(bytes).map_err(malformed)?;
        Ok(Arc::new(PartitionValue { term, column: Arc::clone(column) }))
    }
}

/// Writes each input of an operator as its position, and each scalar subquery as its value.
struct Inputs<'a> {
    plans: &'a [Plan],
    /// Operators write their inputs in order, and both sides of a join can be one plan.
    written: Cell<usize>,
}

impl<'a> Inputs<'a> {
    fn new(plans: &'a [Plan]) -> Self {
        Self { plans, written: Cell::new(0) }
    }
}

impl PhysicalProtoConverterExtension for Inputs<'_> {
    fn execution_plan_to_proto(
        &self,
        plan: &Plan,
        _: &dyn PhysicalExtensionCodec,
    ) -> Result<PhysicalPlanNode> {
        let position = self.written.replace(self.written.get() + 1);
        if !self.plans.get(position).is_some_and(|input| Arc::ptr_eq(input, plan)) {
            return Err(malformed("an operator has a hidden input"));
        }
        let node =
            PhysicalExtensionNode { node: position.to_string().into_bytes(), inputs: Vec::new() };
        Ok(PhysicalPlanNode { physical_plan_type: Some(PhysicalPlanType::Extension(node)) })
    }

    fn proto_to_execution_plan(
        &self,
        node: &PhysicalPlanNode,
        _: &PhysicalPlanDecodeContext<'_>,
    ) -> Result<Plan> {
        let position = match &node.physical_plan_type {
            Some(PhysicalPlanType::Extension(input)) => {
                serde_json::from_slice::<usize>(&input.node).ok()
            }
            _ => None,
        };
        position
            .and_then(|position| self.plans.get(position).cloned())
            .ok_or_else(|| malformed("an input is missing"))
    }

    fn physical_expr_to_proto(
        &self,
        expression: &PhysicalExprRef,
        codec: &dyn PhysicalExtensionCodec,
    ) -> Result<PhysicalExprNode> {
        let chain = successors(expression.downcast_ref::<BinaryExpr>(), |link| {
            link.left().downcast_ref::<BinaryExpr>()
        });
        if chain.count() > MAX_CHAIN {
            return not_impl_err!("an expression is too deep for a cluster");
        }
        if expression.is::<ScalarSubqueryExpr>()
            && let ColumnarValue::Scalar(value) =
                expression.evaluate(&RecordBatch::new_empty(Arc::new(Schema::empty())))?
        {
            return serialize_physical_expr_with_converter(&lit(value), codec, self);
        }
        serialize_physical_expr_with_converter(expression, codec, self)
    }

    fn proto_to_physical_expr(
        &self,
        node: &PhysicalExprNode,
        schema: &Schema,
        context: &PhysicalPlanDecodeContext<'_>,
    ) -> Result<PhysicalExprRef> {
        self.default_proto_to_physical_expr(node, schema, context)
    }
}
