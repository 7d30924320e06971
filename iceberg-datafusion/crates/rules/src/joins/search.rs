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
    (!keys.is_empty()).then(|| a.rows * b.rows / key_combinations(&keys, composite) * residual)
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
