//! Finds a cheap join tree for a graph: the cheapest of all for a few relations, and by always
//! taking the cheapest next join for many. Trees may be bushy, and never hold a cross join.

use std::rc::Rc;

use itertools::Itertools;

use super::graph::{ColumnId, Graph, MatchTest, Set};
use crate::estimate::{
    RESIDUAL_SELECTIVITY, Values, key_combinations, matched_share, unmatched_share,
};

/// The exhaustive search takes up to 3 to the power of this many steps.
const MAX_EXHAUSTIVE_RELATIONS: usize = 10;

/// Costs per row, relative to returning one. Probing is cheap because a key filter drops most
/// rows without a match before they reach the join.
const BUILD_COST: f64 = 2.0;
const PROBE_COST: f64 = 0.25;

pub(super) struct Tree {
    pub(super) set: Set,
    pub(super) rows: f64,
    cost: f64,
    /// The build side and the probe side, unless this is a single relation.
    pub(super) sides: Option<(Rc<Tree>, Rc<Tree>)>,
}

pub(super) fn cheapest_tree(graph: &Graph) -> Option<Rc<Tree>> {
    let relations = graph.relations.iter().enumerate();
    let leaves = relations
        .map(|(bit, it)| Rc::new(Tree { set: 1 << bit, rows: it.rows, cost: 0.0, sides: None }));
    let leaves = leaves.collect_vec();
    if leaves.len() <= MAX_EXHAUSTIVE_RELATIONS {
        exhaustive(graph, leaves)
    } else {
        greedy(graph, leaves)
    }
}

fn exhaustive(graph: &Graph, leaves: Vec<Rc<Tree>>) -> Option<Rc<Tree>> {
    let mut best: Vec<Option<Rc<Tree>>> = vec![None; 1 << leaves.len()];
    for leaf in leaves {
        let set = leaf.set as usize;
        best[set] = Some(leaf);
    }
    for set in (1..best.len()).filter(|set| !set.is_power_of_two()) {
        let subsets = std::iter::successors(Some(set), |part| Some((part - 1) & set)).skip(1);
        best[set] = subsets
            .take_while(|&part| part > set ^ part)
            .filter_map(|part| join(graph, best[part].as_ref()?, best[set ^ part].as_ref()?))
            .min_by(|a, b| a.cost.total_cmp(&b.cost))
            .map(Rc::new);
    }
    best.pop()?
}

fn greedy(graph: &Graph, mut trees: Vec<Rc<Tree>>) -> Option<Rc<Tree>> {
    while trees.len() > 1 {
        let candidates = trees.iter().tuple_combinations().filter_map(|(a, b)| join(graph, a, b));
        let next = candidates.min_by(|a, b| a.cost.total_cmp(&b.cost))?;
        trees.retain(|tree| tree.set & next.set == 0);
        trees.push(Rc::new(next));
    }
    trees.pop()
}

/// `None` if no key connects the two trees.
fn join(graph: &Graph, a: &Rc<Tree>, b: &Rc<Tree>) -> Option<Tree> {
    let rows = match (graph.test(a.set), graph.test(b.set)) {
        (None, None) => inner_rows(graph, a, b)?,
        (None, Some(test)) => tested_rows(graph, a, test, b)?,
        (Some(test), None) => tested_rows(graph, b, test, a)?,
        (Some(_), Some(_)) => return None,
    };
    let rows = rows.max(1.0);
    let (build, probe) = if a.rows < b.rows { (a, b) } else { (b, a) };
    let cost = a.cost + b.cost + BUILD_COST * build.rows + PROBE_COST * probe.rows + rows;
    Some(Tree { set: a.set | b.set, rows, cost, sides: Some((Rc::clone(build), Rc::clone(probe))) })
}

fn inner_rows(graph: &Graph, a: &Tree, b: &Tree) -> Option<f64> {
    let mut keys = vec![];
    // The relations that hold a part of every key.
    let mut in_every_key = Set::MAX;
    for class in &graph.classes {
        if let Some(key) = best_known(graph, class, a.set).zip(best_known(graph, class, b.set)) {
            keys.push(key);
            in_every_key &= graph.relations_of(class.iter().copied());
        }
    }
    let composite = in_every_key & a.set != 0 && in_every_key & b.set != 0;
    let residual: f64 =
        graph.conditions_between(a.set, b.set).map(|_| RESIDUAL_SELECTIVITY).product();
    (!keys.is_empty())
        .then(|| a.rows * b.rows / key_combinations(&keys, [a.rows, b.rows], composite) * residual)
}

/// The values that stand for a class within `set`.
fn best_known(graph: &Graph, class: &[ColumnId], set: Set) -> Option<Values> {
    let members = graph.members(class, set).map(|id| graph.columns[id].values);
    members.max_by(|a, b| a.counted.cmp(&b.counted).then(a.distinct.total_cmp(&b.distinct)))
}

fn tested_rows(graph: &Graph, returned: &Tree, test: &MatchTest, tested: &Tree) -> Option<f64> {
    if test.reads & !returned.set != 0 {
        return None;
    }
    let keys = test
        .keys
        .iter()
        .map(|&(a, b)| (graph.columns[a].values, graph.columns[b].values))
        .collect_vec();
    let residual = if test.conditions.is_empty() { 1.0 } else { RESIDUAL_SELECTIVITY };
    let matched = matched_share(&keys, tested.rows) * residual;
    Some(returned.rows * if test.keeps_matches { matched } else { unmatched_share(matched) })
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use arrow::datatypes::{DataType, Field, Schema};
    use datafusion::physical_plan::empty::EmptyExec;

    use super::super::graph::{GraphColumn, Relation};
    use super::*;

    /// Relations with these numbers of rows, and joins of two of them on a key with so many distinct values.
    fn graph(rows: &[f64], joins: &[(usize, usize, f64)]) -> Graph {
        let mut graph = Graph::default();
        let plan = Arc::new(EmptyExec::new(Arc::new(Schema::empty())));
        let relation = |&rows| Relation { plan: plan.clone(), rows, first_column: 0, test: None };
        graph.relations = rows.iter().map(relation).collect();
        for &(a, b, distinct) in joins {
            graph.classes.push(vec![graph.columns.len(), graph.columns.len() + 1]);
            graph.columns.extend([a, b].map(|at| GraphColumn {
                relation: 1 << at,
                field: Arc::new(Field::new("key", DataType::Int64, false)),
                values: Values::counted(distinct.min(rows[at]), rows[at]),
            }));
        }
        graph
    }

    /// Each join as `(build probe)`.
    fn shape(tree: &Tree) -> String {
        match &tree.sides {
            Some((build, probe)) => format!("({} {})", shape(build), shape(probe)),
            None => tree.set.trailing_zeros().to_string(),
        }
    }

    #[test]
    fn the_most_selective_dimension_is_joined_first_and_the_smaller_side_builds() {
        // Relation 1 matches every row of the facts, and relation 2 one in a hundred.
        let star = graph(&[1e6, 1000.0, 10.0], &[(0, 1, 1000.0), (0, 2, 1000.0)]);
        assert_eq!(shape(&cheapest_tree(&star).unwrap()), "(1 (2 0))");
    }

    #[test]
    fn a_chain_with_selective_ends_gives_a_bushy_tree() {
        let chain = graph(&[10.0, 1e6, 1e6, 20.0], &[(0, 1, 1e4), (1, 2, 100.0), (2, 3, 1e4)]);
        assert_eq!(shape(&cheapest_tree(&chain).unwrap()), "((0 1) (3 2))");
    }

    #[test]
    fn relations_without_a_key_between_them_have_no_tree() {
        assert!(cheapest_tree(&graph(&[10.0, 10.0, 10.0], &[(0, 1, 10.0)])).is_none());
    }

    #[test]
    fn many_relations_are_each_joined_once() {
        let joins = Vec::from_iter((1..40).map(|at| (at - 1, at, 100.0)));
        let tree = cheapest_tree(&graph(&[100.0; 40], &joins)).unwrap();
        assert_eq!((tree.set, shape(&tree).matches('(').count()), ((1 << 40) - 1, 39));
    }
}
