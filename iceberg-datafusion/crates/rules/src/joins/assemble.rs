//! Builds the operators for a chosen join tree. Each join returns only the columns needed above it.

use std::collections::BTreeSet;
use std::sync::Arc;

use arrow::datatypes::Schema;
use datafusion::common::config::ConfigOptions;
use datafusion::common::{JoinSide, JoinType, NullEquality, internal_datafusion_err};
use datafusion::error::Result;
use datafusion::physical_expr::{PhysicalExprRef, conjunction_opt};
use datafusion::physical_plan::joins::HashJoinExecBuilder;
use datafusion::physical_plan::joins::utils::{ColumnIndex, JoinFilter};
use datafusion::physical_plan::projection::{ProjectionExec, ProjectionExpr};
use itertools::Itertools;

use super::graph::{ColumnId, Graph, Set};
use super::partition_mode;
use super::search::Tree;
use crate::Plan;
use crate::expressions::{column_at, columns_read, map_columns};

/// The plan that computes the graph's outputs. Its joins are added to `joins`.
pub(super) fn plan(
    graph: &Graph,
    tree: &Tree,
    schema: &Schema,
    config: &ConfigOptions,
    joins: &mut Vec<Plan>,
) -> Result<Plan> {
    let needed = graph.outputs.iter().flat_map(|output| columns_read(&output.expr)).collect();
    let top = Assembler { graph, config, joins }.assemble(tree, &needed)?;
    let outputs = graph.outputs.iter().map(|output| {
        map_columns(&output.expr, |id| top.column(id))
            .map(|expr| ProjectionExpr::new(expr, &output.alias))
    });
    let outputs = outputs.collect::<Result<Vec<_>>>()?;
    Ok(Arc::new(ProjectionExec::try_new_with_schema_metadata(outputs, top.plan, schema)?))
}

/// A plan, with the id of each column that it returns.
struct Part {
    plan: Plan,
    ids: Vec<ColumnId>,
}

impl Part {
    fn column(&self, id: ColumnId) -> Result<PhysicalExprRef> {
        Ok(column_at(&self.plan.schema(), position(&self.ids, id)?))
    }
}

fn position(ids: &[ColumnId], id: ColumnId) -> Result<usize> {
    ids.iter()
        .position(|&other| other == id)
        .ok_or_else(|| internal_datafusion_err!("a join lacks column {id}"))
}

/// What one join of the tree has to do.
struct Step {
    join_type: JoinType,
    /// Each build column with its probe column.
    keys: Vec<(ColumnId, ColumnId)>,
    condition: Option<PhysicalExprRef>,
    null_equality: NullEquality,
}

struct Assembler<'a> {
    graph: &'a Graph,
    config: &'a ConfigOptions,
    joins: &'a mut Vec<Plan>,
}

impl Assembler<'_> {
    fn assemble(&mut self, tree: &Tree, needed: &BTreeSet<ColumnId>) -> Result<Part> {
        let Some((build, probe)) = &tree.sides else {
            let relation = &self.graph.relations[tree.set.trailing_zeros() as usize];
            let ids =
                (relation.first_column..).take(relation.plan.schema().fields().len()).collect();
            return Ok(Part { plan: Arc::clone(&relation.plan), ids });
        };
        let step = self.step(build.set, probe.set, needed);
        let mut read = needed.clone();
        read.extend(
            step.keys
                .iter()
                .flat_map(|&(a, b)| [a, b])
                .chain(step.condition.iter().flat_map(columns_read)),
        );
        let (left, right) = (self.assemble(build, &read)?, self.assemble(probe, &read)?);

        let available = match step.join_type {
            JoinType::LeftSemi | JoinType::LeftAnti => left.ids.clone(),
            JoinType::RightSemi | JoinType::RightAnti => right.ids.clone(),
            _ => [&left.ids[..], &right.ids[..]].concat(),
        };
        let (projection, ids) =
            available.into_iter().enumerate().filter(|(_, id)| needed.contains(id)).unzip();
        let on = step
            .keys
            .iter()
            .map(|&(a, b)| Ok((left.column(a)?, right.column(b)?)))
            .collect::<Result<_>>()?;
        let filter = step
            .condition
            .map(|condition| self.join_filter(&condition, &left, &right))
            .transpose()?;
        let plan = HashJoinExecBuilder::new(left.plan, right.plan, on, step.join_type)
            .with_filter(filter)
            .with_projection(Some(projection))
            .with_null_equality(step.null_equality)
            .with_partition_mode(partition_mode(build.rows, probe.rows, self.config))
            .build_exec()?;
        self.joins.push(Arc::clone(&plan));
        Ok(Part { plan, ids })
    }

    fn step(&self, build: Set, probe: Set, needed: &BTreeSet<ColumnId>) -> Step {
        let graph = self.graph;
        let (test, join_type, builds_on_test) = match (graph.test(build), graph.test(probe)) {
            (Some(test), _) => (
                test,
                if test.keeps_matches { JoinType::RightSemi } else { JoinType::RightAnti },
                true,
            ),
            (_, Some(test)) => (
                test,
                if test.keeps_matches { JoinType::LeftSemi } else { JoinType::LeftAnti },
                false,
            ),
            (None, None) => {
                return Step {
                    join_type: JoinType::Inner,
                    keys: graph
                        .classes
                        .iter()
                        .flat_map(|class| self.keys(class, build, probe, needed))
                        .collect(),
                    condition: conjunction_opt(
                        graph.conditions_between(build, probe).map(|it| Arc::clone(&it.expr)),
                    ),
                    null_equality: NullEquality::NullEqualsNothing,
                };
            }
        };
        Step {
            join_type,
            keys: test
                .keys
                .iter()
                .map(|&(a, b)| if builds_on_test { (b, a) } else { (a, b) })
                .collect(),
            condition: conjunction_opt(test.conditions.iter().cloned()),
            null_equality: test.null_equality,
        }
    }

    /// The keys that make all members of a class on the two sides equal.
    fn keys(
        &self,
        class: &[ColumnId],
        build: Set,
        probe: Set,
        needed: &BTreeSet<ColumnId>,
    ) -> Vec<(ColumnId, ColumnId)> {
        let unequal_members = |set| {
            let mut members = self.graph.members(class, set).collect_vec();
            // Members from several relations were made equal when those met, so one will do.
            if self.graph.relations_of(members.iter().copied()).count_ones() > 1 {
                members.sort_by_key(|id| !needed.contains(id));
                members.truncate(1);
            }
            members
        };
        unequal_members(build).into_iter().cartesian_product(unequal_members(probe)).collect()
    }

    fn join_filter(
        &self,
        condition: &PhysicalExprRef,
        left: &Part,
        right: &Part,
    ) -> Result<JoinFilter> {
        // DataFusion's rules expect the left side's columns first.
        let read = columns_read(condition);
        let mut ids = vec![];
        let mut sources = vec![];
        for (part, side) in [(left, JoinSide::Left), (right, JoinSide::Right)] {
            for (index, &id) in part.ids.iter().enumerate().filter(|(_, id)| read.contains(id)) {
                ids.push(id);
                sources.push(ColumnIndex { index, side });
            }
        }
        let schema = Schema::new(
            ids.iter().map(|&id| Arc::clone(&self.graph.columns[id].field)).collect_vec(),
        );
        let expr = map_columns(condition, |id| Ok(column_at(&schema, position(&ids, id)?)))?;
        Ok(JoinFilter::new(expr, sources, Arc::new(schema)))
    }
}
