//! What a join computes, and how its rows are put together.

use arrow::array::{
    Array, ArrayRef, AsArray, BooleanArray, RecordBatch, UInt32Array, new_null_array,
};
use arrow::buffer::BooleanBuffer;
use arrow::compute::{cast, take};
use arrow::datatypes::{DataType, SchemaRef};
use datafusion::common::{JoinSide, JoinType, NullEquality, internal_err};
use datafusion::error::Result;
use datafusion::physical_expr::PhysicalExprRef;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::joins::utils::{ColumnIndex, JoinFilter, build_join_schema};
use datafusion::physical_plan::joins::{HashJoinExec, PartitionMode};
use itertools::Itertools;

use crate::execution::{batch_of, keys};

#[derive(Debug)]
pub(super) struct Join {
    pub(super) build_keys: Vec<PhysicalExprRef>,
    pub(super) probe_keys: Vec<PhysicalExprRef>,
    pub(super) build_schema: SchemaRef,
    pub(super) nulls_match: bool,
    pub(super) filter: Option<JoinFilter>,
    /// Whether it gives the pairs of rows that match.
    pub(super) gives_pairs: bool,
    /// Which rows of each side it gives on their own.
    pub(super) of_build: Alone,
    pub(super) of_probe: Alone,
    outputs: Vec<ColumnIndex>,
    schema: SchemaRef,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Alone {
    None,
    Matched,
    Unmatched,
    /// Each with whether it has a match.
    Marked,
}

/// Some rows of one side.
#[derive(Clone, Copy)]
pub(super) enum Rows<'a> {
    Nulls,
    All(&'a RecordBatch),
    At(&'a RecordBatch, &'a UInt32Array),
}

impl Join {
    /// `None` for what is left to DataFusion.
    pub(super) fn of(join: &HashJoinExec) -> Result<Option<Self>> {
        use JoinType::{
            Full, Inner, Left, LeftAnti, LeftMark, LeftSemi, Right, RightAnti, RightMark, RightSemi,
        };
        let (build_schema, probe_schema) = (join.left().schema(), join.right().schema());
        for (build, probe) in join.on() {
            let data_type = build.data_type(&build_schema)?;
            let is_alike =
                data_type != DataType::Null && data_type == probe.data_type(&probe_schema)?;
            if !is_alike || !keys::is_supported(build, &build_schema) {
                return Ok(None);
            }
        }
        if join.null_aware || join.fetch().is_some() || join.mode == PartitionMode::Auto {
            return Ok(None);
        }
        let (of_build, of_probe) = match join.join_type() {
            Inner => (Alone::None, Alone::None),
            Left | LeftAnti => (Alone::Unmatched, Alone::None),
            Right | RightAnti => (Alone::None, Alone::Unmatched),
            Full => (Alone::Unmatched, Alone::Unmatched),
            LeftSemi => (Alone::Matched, Alone::None),
            RightSemi => (Alone::None, Alone::Matched),
            LeftMark => (Alone::Marked, Alone::None),
            RightMark => (Alone::None, Alone::Marked),
        };
        let (_, mut outputs) = build_join_schema(&build_schema, &probe_schema, join.join_type());
        if let Some(projection) = &join.projection {
            outputs = projection.iter().map(|&column| outputs[column].clone()).collect();
        }
        let (build_keys, probe_keys) = join.on().iter().cloned().unzip();
        Ok(Some(Self {
            build_keys,
            probe_keys,
            build_schema,
            nulls_match: join.null_equality() == NullEquality::NullEqualsNull,
            filter: join.filter().cloned(),
            gives_pairs: matches!(join.join_type(), Inner | Left | Right | Full),
            of_build,
            of_probe,
            outputs,
            schema: join.schema(),
        }))
    }

    /// `count` rows of the output.
    pub(super) fn output(&self, sides: [Rows; 2], count: usize) -> Result<RecordBatch> {
        assemble(&self.schema, &self.outputs, sides, None, count)
    }

    /// The rows that one side gives on its own, given which of them have a match.
    pub(super) fn alone(
        &self,
        side: JoinSide,
        batch: &RecordBatch,
        matched: BooleanBuffer,
    ) -> Result<RecordBatch> {
        let place =
            |rows| if side == JoinSide::Left { [rows, Rows::Nulls] } else { [Rows::Nulls, rows] };
        let kept = match if side == JoinSide::Left { self.of_build } else { self.of_probe } {
            Alone::None => return Ok(RecordBatch::new_empty(self.schema.clone())),
            Alone::Matched => matched,
            Alone::Unmatched => !&matched,
            Alone::Marked => {
                let marks: ArrayRef = std::sync::Arc::new(BooleanArray::new(matched, None));
                let sides = place(Rows::All(batch));
                return assemble(&self.schema, &self.outputs, sides, Some(&marks), marks.len());
            }
        };
        let rows = UInt32Array::from_iter_values(kept.set_indices_u32());
        let is_all = rows.len() == batch.num_rows();
        self.output(
            place(if is_all { Rows::All(batch) } else { Rows::At(batch, &rows) }),
            rows.len(),
        )
    }

    /// Which of these pairs meet the join's other conditions. `None` if it has none.
    pub(super) fn passing(&self, sides: [Rows; 2], count: usize) -> Result<Option<BooleanBuffer>> {
        let Some(filter) = self.filter.as_ref().filter(|_| count > 0) else { return Ok(None) };
        let pairs = assemble(filter.schema(), filter.column_indices(), sides, None, count)?;
        let passes = filter.expression().evaluate(&pairs)?.into_array(count)?;
        let passes = cast(&passes, &DataType::Boolean)?;
        let values = passes.as_boolean().values();
        Ok(Some(passes.nulls().map_or_else(|| values.clone(), |nulls| values & nulls.inner())))
    }
}

fn assemble(
    schema: &SchemaRef,
    sources: &[ColumnIndex],
    [build, probe]: [Rows; 2],
    marks: Option<&ArrayRef>,
    count: usize,
) -> Result<RecordBatch> {
    let column = |(source, field): (&ColumnIndex, &arrow::datatypes::FieldRef)| {
        let rows = match (source.side, marks) {
            (JoinSide::Left, _) => build,
            (JoinSide::Right, _) => probe,
            (JoinSide::None, Some(marks)) => return Ok(marks.clone()),
            (JoinSide::None, None) => return internal_err!("only a mark join has marks"),
        };
        Ok(match rows {
            Rows::Nulls => new_null_array(field.data_type(), count),
            Rows::All(batch) => batch.column(source.index).clone(),
            Rows::At(batch, rows) => take(batch.column(source.index), rows, None)?,
        })
    };
    batch_of(schema, sources.iter().zip(schema.fields()).map(column).try_collect()?, count)
}
