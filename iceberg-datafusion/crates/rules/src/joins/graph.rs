//! A tree of joins taken apart into relations and the conditions between them.
//!
//! Inner joins commute and associate. A semi or anti join only removes rows of one side, each on
//! its own merits, so it can move anywhere above the relations that it reads. Neither holds for a
//! volatile condition, and one that can fail might meet new rows, so such a join ends the graph.

use std::sync::Arc;

use arrow::datatypes::FieldRef;
use datafusion::common::{JoinSide, JoinType, NullEquality};
use datafusion::error::Result;
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_expr::{PhysicalExprRef, split_conjunction};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::joins::HashJoinExec;
use datafusion::physical_plan::projection::{ProjectionExec, ProjectionExpr};

use crate::Plan;
use crate::estimate::{Estimate, Values};
use crate::expressions::{
    can_fail, column_at, column_index, columns_read, is_movable, map_columns,
};

/// A set of relations, one bit each.
pub(super) type Set = u64;
/// A position in [`Graph::columns`]. The graph's expressions refer to columns by it.
pub(super) type ColumnId = usize;

pub(super) struct Relation {
    pub(super) plan: Plan,
    pub(super) rows: f64,
    pub(super) first_column: ColumnId,
    /// Set if the relation is there only to be tested for matches.
    pub(super) test: Option<MatchTest>,
}

/// A semi or anti join, seen from the side whose rows are not returned.
pub(super) struct MatchTest {
    pub(super) keeps_matches: bool,
    /// Each tested column with the relation's own.
    pub(super) keys: Vec<(ColumnId, ColumnId)>,
    pub(super) conditions: Vec<PhysicalExprRef>,
    pub(super) null_equality: NullEquality,
    /// The other relations that the keys and conditions read.
    pub(super) reads: Set,
}

pub(super) struct GraphColumn {
    pub(super) relation: Set,
    pub(super) field: FieldRef,
    pub(super) values: Values,
}

/// A condition of an inner join that is not an equality of keys.
pub(super) struct Condition {
    pub(super) expr: PhysicalExprRef,
    pub(super) reads: Set,
}

#[derive(Default)]
pub(super) struct Graph {
    pub(super) relations: Vec<Relation>,
    pub(super) columns: Vec<GraphColumn>,
    /// Columns that inner joins make equal, directly or through others.
    pub(super) classes: Vec<Vec<ColumnId>>,
    pub(super) conditions: Vec<Condition>,
    pub(super) outputs: Vec<ProjectionExpr>,
    joins: u32,
    lacks_estimates: bool,
}

impl Graph {
    /// The graph of a join, or of a projection over one. `None` if there is none to reorder.
    pub(super) fn rooted_at(root: &Plan) -> Result<Option<Self>> {
        let (top, outputs) = match root.downcast_ref::<ProjectionExec>() {
            Some(projection) => (projection.input(), projection.expr().to_vec()),
            None if root.is::<HashJoinExec>() => {
                let schema = root.schema();
                let output = |index| {
                    ProjectionExpr::new(column_at(&schema, index), schema.field(index).name())
                };
                (root, (0..schema.fields().len()).map(output).collect())
            }
            None => return Ok(None),
        };
        if !leads_to_join(top) || !outputs.iter().all(|output| is_movable(&output.expr)) {
            return Ok(None);
        }
        let mut graph = Self::default();
        let ids = graph.add(top)?;
        for output in outputs {
            let expr = map_columns(&output.expr, |index| Ok(graph.column(ids[index])))?;
            graph.outputs.push(ProjectionExpr { expr, ..output });
        }
        Ok((!graph.lacks_estimates).then_some(graph))
    }

    /// The members of a class of equal columns that lie in `set`.
    pub(super) fn members<'a>(
        &'a self,
        class: &'a [ColumnId],
        set: Set,
    ) -> impl Iterator<Item = ColumnId> + 'a {
        class.iter().copied().filter(move |&id| self.columns[id].relation & set != 0)
    }

    pub(super) fn relations_of(&self, ids: impl IntoIterator<Item = ColumnId>) -> Set {
        ids.into_iter().fold(0, |set, id| set | self.columns[id].relation)
    }

    /// The match test that `set` stands for, if it is just such a relation.
    pub(super) fn test(&self, set: Set) -> Option<&MatchTest> {
        set.is_power_of_two()
            .then(|| self.relations[set.trailing_zeros() as usize].test.as_ref())?
    }

    /// The conditions that become decidable when two sets are joined.
    pub(super) fn conditions_between(&self, a: Set, b: Set) -> impl Iterator<Item = &Condition> {
        self.conditions.iter().filter(move |condition| {
            let within = |set: Set| condition.reads & !set == 0;
            within(a | b) && !within(a) && !within(b)
        })
    }

    /// Adds what `plan` joins, and returns the ids of its output columns.
    fn add(&mut self, plan: &Plan) -> Result<Vec<ColumnId>> {
        if self.joins + 1 >= Set::BITS || !leads_to_join(plan) {
            return Ok(self.add_relation(plan));
        }
        if let Some(projection) = plan.downcast_ref::<ProjectionExec>() {
            let ids = self.add(projection.input())?;
            return Ok(projection
                .expr()
                .iter()
                .filter_map(|it| column_index(&it.expr))
                .map(|at| ids[at])
                .collect());
        }
        let Some(join) = plan.downcast_ref::<HashJoinExec>() else {
            return Ok(self.add_relation(plan));
        };
        self.joins += 1;
        let ids = match join.join_type() {
            JoinType::Inner => self.add_inner(join)?,
            _ => self.add_match_test(join)?,
        };
        Ok(match &join.projection {
            Some(projection) => projection.iter().map(|&index| ids[index]).collect(),
            None => ids,
        })
    }

    fn add_relation(&mut self, plan: &Plan) -> Vec<ColumnId> {
        let schema = plan.schema();
        let estimate = Estimate::of(plan).unwrap_or_else(|| {
            self.lacks_estimates = true;
            Estimate { rows: 1.0, columns: vec![Values::unknown(1.0); schema.fields().len()] }
        });
        let (relation, first_column) = (1 << self.relations.len(), self.columns.len());
        let described = schema.fields().iter().cloned().zip(estimate.columns);
        self.columns.extend(described.map(|(field, values)| GraphColumn {
            relation,
            field,
            values,
        }));
        self.relations.push(Relation {
            plan: Arc::clone(plan),
            rows: estimate.rows,
            first_column,
            test: None,
        });
        (first_column..self.columns.len()).collect()
    }

    fn add_inner(&mut self, join: &HashJoinExec) -> Result<Vec<ColumnId>> {
        let (left, right) = (self.add(join.left())?, self.add(join.right())?);
        let keys = keys(join, &left, &right);
        for expr in self.conditions_of(join, &left, &right)? {
            let mut reads = self.relations_of(columns_read(&expr));
            if reads.count_ones() < 2 {
                // Tying it to this join's keys gives it a join at which to be decided.
                reads |= self.relations_of(keys.iter().flat_map(|&(a, b)| [a, b]));
            }
            self.conditions.push(Condition { expr, reads });
        }
        for (a, b) in keys {
            let mut merged = vec![a, b];
            merged.extend(
                self.classes
                    .extract_if(.., |class| class.contains(&a) || class.contains(&b))
                    .flatten(),
            );
            merged.sort_unstable();
            merged.dedup();
            self.classes.push(merged);
        }
        Ok([left, right].concat())
    }

    fn add_match_test(&mut self, join: &HashJoinExec) -> Result<Vec<ColumnId>> {
        let returns_left = matches!(join.join_type(), JoinType::LeftSemi | JoinType::LeftAnti);
        let (returned, tested) =
            if returns_left { (join.left(), join.right()) } else { (join.right(), join.left()) };
        let returned = self.add(returned)?;
        let position = self.relations.len();
        let own = self.add_relation(tested);
        let (left, right) = if returns_left { (&returned, &own) } else { (&own, &returned) };
        let keys = keys(join, left, right)
            .into_iter()
            .map(|(a, b)| if returns_left { (a, b) } else { (b, a) });
        let keys: Vec<_> = keys.collect();
        let conditions = self.conditions_of(join, left, right)?;
        let read = keys.iter().map(|key| key.0).chain(conditions.iter().flat_map(columns_read));
        self.relations[position].test = Some(MatchTest {
            keeps_matches: matches!(join.join_type(), JoinType::LeftSemi | JoinType::RightSemi),
            reads: self.relations_of(read) & !(1 << position),
            keys,
            conditions,
            null_equality: join.null_equality(),
        });
        Ok(returned)
    }

    fn conditions_of(
        &self,
        join: &HashJoinExec,
        left: &[ColumnId],
        right: &[ColumnId],
    ) -> Result<Vec<PhysicalExprRef>> {
        let Some(filter) = join.filter() else { return Ok(vec![]) };
        let column = |index: usize| {
            let source = &filter.column_indices()[index];
            Ok(self.column(if source.side == JoinSide::Left {
                left[source.index]
            } else {
                right[source.index]
            }))
        };
        split_conjunction(filter.expression())
            .into_iter()
            .map(|expr| map_columns(expr, column))
            .collect()
    }

    fn column(&self, id: ColumnId) -> PhysicalExprRef {
        Arc::new(Column::new(self.columns[id].field.name(), id))
    }
}

fn keys(join: &HashJoinExec, left: &[ColumnId], right: &[ColumnId]) -> Vec<(ColumnId, ColumnId)> {
    join.on()
        .iter()
        .filter_map(|(a, b)| Some((left[column_index(a)?], right[column_index(b)?])))
        .collect()
}

/// Whether `plan` is a join that can move, under projections that only pick columns.
fn leads_to_join(mut plan: &Plan) -> bool {
    while let Some(projection) = plan.downcast_ref::<ProjectionExec>() {
        if !projection.expr().iter().all(|output| output.expr.is::<Column>()) {
            return false;
        }
        plan = projection.input();
    }
    plan.downcast_ref::<HashJoinExec>().is_some_and(can_move)
}

fn can_move(join: &HashJoinExec) -> bool {
    let kind_can_move = match join.join_type() {
        JoinType::Inner => join.null_equality() == NullEquality::NullEqualsNothing,
        JoinType::LeftSemi | JoinType::RightSemi | JoinType::LeftAnti | JoinType::RightAnti => {
            !join.null_aware
        }
        JoinType::Left
        | JoinType::Right
        | JoinType::Full
        | JoinType::LeftMark
        | JoinType::RightMark => false,
    };
    kind_can_move
        && join.fetch().is_none()
        && join.on().iter().all(|(left, right)| left.is::<Column>() && right.is::<Column>())
        && join
            .filter()
            .is_none_or(|it| is_movable(it.expression()) && !can_fail(it.expression(), it.schema()))
}
