//! The model: a table as rows in memory. It shares no code with icesql, and never looks at what icesql did.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::dice::Dice;
use super::values::{Kind, Transform, Value};

pub const TABLE: &str = "default.t";
/// A temporary view of all of `main`.
pub const VIEW: &str = "v";
pub const MAIN: &str = "main";

/// Values by the id of their column. A column that was added later has no entry.
pub type Row = BTreeMap<usize, Value>;

/// A row has an entry under this id if its struct is NULL, rather than a struct of NULLs.
pub const NO_STRUCT: usize = 0;

/// A column, or a field of the struct `s`.
#[derive(Clone)]
pub struct Column {
    pub id: usize,
    /// As a query names it: `c1` or `s.c1`.
    pub path: String,
    pub kind: Kind,
    pub required: bool,
    pub initial_default: Value,
    pub write_default: Value,
}

impl Column {
    pub fn is_nested(&self) -> bool {
        self.path.starts_with("s.")
    }

    pub fn name(&self) -> &str {
        self.path.trim_start_matches("s.")
    }

    pub fn of(&self, row: &Row) -> Value {
        row.get(&self.id)
            .unwrap_or(&self.initial_default)
            .as_ref()
            .map(|text| self.kind.widened(text))
    }

    /// Setting a field makes its struct, if that was NULL.
    pub fn set(&self, row: &mut Row, value: Value) {
        row.insert(self.id, value);
        if self.is_nested() {
            row.remove(&NO_STRUCT);
        }
    }

    pub fn random_value(&self, dice: &mut Dice) -> Value {
        (self.required || !dice.one_in(6)).then(|| self.kind.value(dice))
    }

    pub fn literal_of(&self, row: &Row) -> String {
        self.kind.literal(self.of(row).as_deref())
    }
}

/// What a branch held after one step. Statements name its snapshot as `{number}`.
#[derive(Clone)]
pub struct State {
    pub rows: Arc<Vec<Row>>,
    /// Forgotten when snapshots expire.
    pub parent: Option<usize>,
    /// The partition spec that all its data files have, if the model can tell.
    pub spec: Option<usize>,
    /// The rows that it appended, until it is cherry-picked.
    pub appended: Option<Vec<Row>>,
}

#[derive(Clone, Default)]
pub struct Model {
    pub version: u64,
    pub columns: Vec<Column>,
    pub next_id: usize,
    /// The id of each partition field's column, and its transform.
    pub partitions: Vec<(usize, Transform)>,
    /// How many times `partitions` has changed.
    pub spec: usize,
    /// Every partition field so far, with its column as it then was.
    pub partitioned_by: Vec<(Column, Transform)>,
    /// The column of every sort order so far; the last is current.
    pub sorted_by: Vec<Option<usize>>,
    pub states: Vec<State>,
    /// States before this one may have expired, unless a branch or tag names them.
    pub first_unexpired: usize,
    /// The state of each branch and tag.
    pub refs: BTreeMap<&'static str, usize>,
    /// The [`layout`](Self::layout) that the table had when the temporary view was made.
    pub view: Option<String>,
}

/// A statement, and what must come of it.
#[derive(Default)]
pub struct Step {
    pub kind: &'static str,
    pub sql: String,
    /// SQL with the same outcome, where `sql` needs a snapshot's id and takes no tag in its place.
    pub stand_in: Option<String>,
    /// For an equality delete, which SQL cannot write: a query for its rows, and the key columns.
    pub delete_by_key: Option<(String, Vec<String>)>,
    /// The branch that may get new snapshots.
    pub branch: Option<&'static str>,
    /// The count of rows that it reports.
    pub changed: Option<usize>,
    /// For an expiry, how many snapshots of each branch stay.
    pub retains: Option<usize>,
    /// Part of an error that is a right answer too, if the table is left as it was.
    pub may_refuse: Option<&'static str>,
    /// Whether it changes the session, and so must run in each.
    pub in_each_session: bool,
    /// Whether Spark lacks the statement, or gives it another meaning.
    pub only_ours: bool,
}

impl Step {
    pub fn new(sql: String) -> Self {
        Self { sql, ..Self::default() }
    }
}

pub fn is_tag(name: &str) -> bool {
    name.starts_with("tag")
}

/// The name by which a statement reads or writes a branch.
pub fn on_branch(branch: &str) -> String {
    if branch == MAIN { TABLE.into() } else { format!("{TABLE}.branch_{branch}") }
}

pub fn list<T>(items: impl IntoIterator<Item = T>, text: impl FnMut(T) -> String) -> String {
    items.into_iter().map(text).collect::<Vec<_>>().join(", ")
}

impl Model {
    pub fn column(&self, id: usize) -> &Column {
        self.columns.iter().find(|column| column.id == id).unwrap()
    }

    pub fn rows(&self, branch: &str) -> Arc<Vec<Row>> {
        self.refs.get(branch).map_or_else(Arc::default, |&state| self.states[state].rows.clone())
    }

    /// A random branch, with `main` the likeliest.
    pub fn branch(&self, dice: &mut Dice) -> &'static str {
        let any = dice.any(self.refs.keys().copied().filter(|name| !is_tag(name)));
        any.filter(|_| !dice.one_in(4)).unwrap_or(MAIN)
    }

    /// Whether all of a branch's data files are known to have the current partition spec.
    pub fn has_one_spec(&self, branch: &str) -> bool {
        self.refs.get(branch).is_none_or(|&state| self.states[state].spec == Some(self.spec))
    }

    /// Whether one of the rows has no partition under the current spec.
    pub fn overflows<'a>(&self, rows: impl IntoIterator<Item = &'a Row>) -> bool {
        rows.into_iter().any(|row| {
            self.partitions.iter().any(|&(id, by)| {
                let column = self.column(id);
                column.of(row).is_some_and(|text| by.overflows(column.kind, &text))
            })
        })
    }

    /// The columns, as far as a view depends on them.
    pub fn layout(&self) -> String {
        list(&self.columns, |column| format!("{} {} {:?}", column.id, column.path, column.kind))
    }

    /// A name by which a statement can read a branch: that of the temporary view, if it still fits.
    pub fn source(&self, branch: &str, dice: &mut Dice) -> String {
        let fits = branch == MAIN && self.view == Some(self.layout());
        if fits && !dice.one_in(4) { VIEW.into() } else { on_branch(branch) }
    }

    /// A state and its known ancestors.
    pub fn lineage(&self, state: usize) -> Vec<usize> {
        std::iter::successors(Some(state), |&state| self.states[state].parent).collect()
    }

    /// The states whose snapshots certainly exist.
    pub fn live_states(&self) -> Vec<usize> {
        (self.first_unexpired..self.states.len()).chain(self.refs.values().copied()).collect()
    }

    /// Gives a branch new rows.
    pub fn commit(&mut self, branch: &'static str, rows: Vec<Row>) -> &mut State {
        let spec = self.has_one_spec(branch).then_some(self.spec);
        let parent = self.refs.insert(branch, self.states.len());
        self.states.push(State { rows: Arc::new(rows), parent, spec, appended: None });
        self.states.last_mut().unwrap()
    }
}
