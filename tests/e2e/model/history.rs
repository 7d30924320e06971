//! Runs one history on icesql and on the model, and compares them.

use std::collections::{BTreeMap, BTreeSet};
use std::iter::{repeat_n, repeat_with, successors};
use std::sync::Arc;

use iceberg_core::catalog::connect_with_storage;
use iceberg_core::spec::Operation;
use iceberg_core::storage::Storage;
use iceberg_datafusion::{IcebergSession, SessionOptions, TransactionStatus};
use serde_json::{Value as Json, json};
use tests::{Warehouse, cells};

use super::dice::Dice;
use super::queries::{Query, difference, paths};
use super::script::Script;
use super::table::{Column, MAIN, Model, Row, Step, TABLE, is_tag, on_branch};
use super::{Counts, random_step};

#[derive(Clone, Copy, Debug, PartialEq)]
enum Caches {
    On,
    Off,
}

/// A snapshot of the real table, with what the model held when it appeared.
#[derive(Clone)]
struct Snapshot {
    id: i64,
    parent: Option<i64>,
    operation: Option<Operation>,
    columns: Vec<Column>,
    rows: Arc<Vec<Row>>,
}

pub struct History {
    pub warehouse: Warehouse,
    uncached: IcebergSession,
    dice: Dice,
    model: Model,
    /// The id of the snapshot of each of the model's states.
    ids: Vec<i64>,
    /// Those that have not expired, oldest first.
    snapshots: Vec<Snapshot>,
    in_transaction: bool,
    pub script: Script,
    /// Each step and the rows after it, for the replay against Spark.
    pub record: Vec<Json>,
    pub counts: Counts,
}

impl History {
    pub fn new(seed: u64, for_spark: bool) -> Self {
        let warehouse = Warehouse::default();
        Self {
            uncached: warehouse.second_session(SessionOptions::default().with_data_cache(0)),
            warehouse,
            dice: Dice::new(seed, for_spark),
            model: Model::default(),
            ids: Vec::new(),
            snapshots: Vec::new(),
            in_transaction: false,
            script: Script::default(),
            record: Vec::new(),
            counts: Counts::new(),
        }
    }

    /// Panics at the first difference.
    pub async fn run(&mut self, version: u64, operations: usize) {
        for (name, values) in [("target_partitions", [1, 2, 3]), ("batch_size", [3, 8192, 8192])] {
            let setting = format!("SET datafusion.execution.{name} = {}", self.dice.pick(values));
            for caches in [Caches::On, Caches::Off] {
                self.execute(caches, &setting).await.unwrap();
            }
            self.script.push(setting);
        }
        let (model, create) = Model::create(&mut self.dice, version);
        self.take(model, create).await;
        let mut left = operations - 1;
        while left > 0 {
            if !self.model.states.is_empty() && self.dice.one_in(8) {
                let steps = self.dice.pick([1, 2, 3, 5]).min(left);
                self.transaction(steps).await;
                left -= steps;
                continue;
            }
            left -= 1;
            let (model, step) = random_step(&self.model, &mut self.dice);
            let expires = step.retains.is_some();
            if expires {
                self.check_every_snapshot().await;
            }
            self.take(model, step).await;
            if expires {
                self.check_every_snapshot().await;
            }
        }
        self.check_every_snapshot().await;
        self.check_files().await;
    }

    /// Runs steps in a transaction, which another session must not see before it commits.
    async fn transaction(&mut self, steps: usize) {
        let before =
            (self.model.clone(), self.ids.clone(), self.snapshots.clone(), self.record.len());
        let unchanged = Query::whole(TABLE, &self.model.columns, &self.model.rows(MAIN));
        self.control("BEGIN").await;
        for _ in 0..steps {
            let fits = |(_, step): &(Model, Step)| step.retains.is_none() && !step.in_each_session;
            let (model, step) =
                repeat_with(|| random_step(&self.model, &mut self.dice)).find(fits).unwrap();
            if !self.has_failed() {
                self.take(model, step).await;
            }
        }
        self.in_transaction = false;
        self.check(Caches::Off, &unchanged).await;
        if self.has_failed() || self.dice.one_in(3) {
            self.control("ROLLBACK").await;
            (self.model, self.ids, self.snapshots) = (before.0, before.1, before.2);
            self.record.truncate(before.3);
        } else {
            self.control("COMMIT").await;
        }
        self.follow_snapshots(&Step::default()).await;
        let rows = Query::whole(TABLE, &self.model.columns, &self.model.rows(MAIN));
        self.check(Caches::Off, &rows).await;
    }

    async fn control(&mut self, sql: &'static str) {
        self.script.push(sql.to_owned());
        self.execute(Caches::On, sql).await.expect(sql);
        self.in_transaction = sql == "BEGIN";
        self.count(sql);
    }

    fn has_failed(&self) -> bool {
        self.warehouse.session().transaction_status() == TransactionStatus::Failed
    }

    async fn execute(&self, caches: Caches, sql: &str) -> Result<Vec<String>, String> {
        let mut session = self.warehouse.session();
        if caches == Caches::Off && !self.in_transaction {
            // Wrapped storage shares no manifests or footers with any earlier one.
            let storage = Storage::default().wrapped(|store| store);
            let folder = self.warehouse.path().to_str().unwrap();
            let catalog =
                connect_with_storage("demo", folder, Default::default(), storage).unwrap();
            session = &self.uncached;
            session.execute("DETACH demo").await.unwrap();
            session.attach_catalog(catalog).unwrap();
        }
        let rows = cells(session, sql).await.map_err(|error| error.to_string())?;
        // The model leaves out the zone, which is always UTC.
        Ok(rows.iter().map(|row| row.join("|").replace('Z', "")).collect())
    }

    fn count(&mut self, what: &'static str) {
        *self.counts.entry(what).or_default() += 1;
    }

    fn with_ids(&self, sql: &str) -> String {
        let parts = sql.split(['{', '}']).enumerate();
        parts
            .map(|(at, part)| match at % 2 {
                0 => part.to_owned(),
                _ => self.ids[part.parse::<usize>().unwrap()].to_string(),
            })
            .collect()
    }

    /// Runs a step, after which the table should be as `model` is.
    async fn take(&mut self, model: Model, step: Step) {
        self.script.push(self.with_ids(step.stand_in.as_ref().unwrap_or(&step.sql)));
        let (sql, caches) =
            (self.with_ids(&step.sql), self.dice.pick([Caches::On, Caches::On, Caches::Off]));
        let outcome = match &step.delete_by_key {
            Some((rows, keys)) => {
                let keys: Vec<_> = keys.iter().map(String::as_str).collect();
                self.warehouse.delete_by_key("t", rows, &keys).await;
                Ok(Vec::new())
            }
            None if step.in_each_session => {
                self.execute(Caches::Off, &sql).await.and(self.execute(Caches::On, &sql).await)
            }
            None => self.execute(caches, &sql).await,
        };
        let is_refused = outcome.is_err();
        let overflows =
            step.branch.is_some_and(|branch| model.overflows(model.rows(branch).iter()));
        let refusals = [step.may_refuse, overflows.then_some("cannot hold")];
        match outcome {
            Err(error) if refusals.iter().flatten().any(|reason| error.contains(reason)) => {
                self.count("refused");
                self.script.pop();
                if self.has_failed() {
                    return;
                }
                self.follow_snapshots(&Step::default()).await;
            }
            Err(error) => panic!("{sql}\nfailed: {error}"),
            Ok(result) => {
                if let Some(changed) = step.changed {
                    assert_eq!(result, [changed.to_string()], "the count of {sql}");
                }
                self.count(step.kind);
                self.model = model;
                self.follow_snapshots(&step).await;
            }
        }

        let branch = step.branch.unwrap_or(MAIN);
        let query = Query::whole(&on_branch(branch), &self.model.columns, &self.model.rows(branch));
        self.record.extend((!is_refused).then(|| {
            json!({
                "sql": step.sql, "only_ours": step.only_ours, "branch": step.branch,
                "version": self.model.version, "query": query.sql, "rows": query.rows,
            })
        }));
        if step.branch.is_some() || self.dice.one_in(4) {
            let caches = self.dice.pick([Caches::On, Caches::On, Caches::Off]);
            self.check(caches, &query).await;
        }
    }

    fn lineage(&self, id: i64) -> Vec<Snapshot> {
        let find = |id: i64| self.snapshots.iter().find(|snapshot| snapshot.id == id);
        successors(find(id), |snapshot| find(snapshot.parent?)).cloned().collect()
    }

    /// Learns the ids of a step's snapshots, and checks that no others came, went or changed branches.
    async fn follow_snapshots(&mut self, step: &Step) {
        let table = self.warehouse.session().load_table("t").await.unwrap();
        let metadata = table.metadata();
        if let Some(branch) = step.branch {
            let head = metadata.snapshot_of_ref(branch).unwrap().id();
            let is_new = |id| self.snapshots.iter().all(|known| known.id != id);
            let new: Vec<_> =
                metadata.ancestors(head).take_while(|found| is_new(found.id())).collect();
            if let Some(oldest) = new.last() {
                let parent = self.model.states.last().unwrap().parent.map(|state| self.ids[state]);
                assert_eq!(oldest.parent_id(), parent, "the parent of the new snapshot");
            }
            self.snapshots.extend(new.iter().rev().map(|snapshot| Snapshot {
                id: snapshot.id(),
                parent: snapshot.parent_id(),
                operation: snapshot.operation(),
                columns: self.model.columns.clone(),
                rows: self.model.rows(branch),
            }));
            self.ids.push(head);
            self.script.note_head(branch, head);
        }

        let refs: BTreeMap<&str, i64> =
            self.model.refs.iter().map(|(name, at)| (*name, self.ids[*at])).collect();
        let found =
            metadata.refs().iter().map(|(name, named)| (name.as_str(), named.snapshot_id()));
        assert_eq!(BTreeMap::from_iter(found), refs, "the branches and tags");
        if let Some(count) = step.retains {
            let kept = refs.iter().flat_map(|(name, id)| {
                self.lineage(*id).into_iter().take(if is_tag(name) { 1 } else { count })
            });
            let kept: BTreeSet<_> = kept.map(|snapshot| snapshot.id).collect();
            self.snapshots.retain(|snapshot| kept.contains(&snapshot.id));
        }
        assert_eq!(
            BTreeSet::from_iter(metadata.snapshots().iter().map(|snapshot| snapshot.id())),
            BTreeSet::from_iter(self.snapshots.iter().map(|snapshot| snapshot.id)),
            "the snapshots"
        );
    }

    async fn check(&mut self, caches: Caches, query: &Query) {
        self.script.push(query.sql.clone());
        let found = self.execute(caches, &query.sql).await;
        let mut found = found.unwrap_or_else(|error| panic!("{}\nfailed: {error}", query.sql));
        let mut missing = Vec::new();
        for row in &query.rows {
            match found.iter().position(|other| other == row) {
                Some(at) => drop(found.swap_remove(at)),
                None => missing.push(row),
            }
        }
        assert!(
            missing.is_empty() && found.is_empty(),
            "{}\nwith caches {caches:?} lacks {missing:?}\nand should not give {found:?}",
            query.sql
        );
        self.script.pop();
        self.count(super::CHECKS);
    }

    /// Reads one version of the table under a random filter, with caches on and off.
    async fn check_version(&mut self, version: &str, columns: &[Column], rows: &[Row]) {
        let query = Query::random(
            &mut self.dice,
            &format!("{TABLE} VERSION AS OF {version}"),
            columns,
            rows,
        );
        self.check(Caches::On, &query).await;
        self.check(Caches::Off, &query).await;
    }

    async fn check_every_snapshot(&mut self) {
        for Snapshot { id, columns, rows, .. } in self.snapshots.clone() {
            self.check_version(&id.to_string(), &columns, &rows).await;
        }
        for (name, state) in self.model.refs.clone() {
            let lineage = self.lineage(self.ids[state]);
            let columns =
                if is_tag(name) { &lineage[0].columns } else { &self.model.columns }.clone();
            self.check_version(&format!("'{name}'"), &columns, &lineage[0].rows).await;
            if !is_tag(name) {
                self.check_changes(name, &lineage).await;
            }
        }
    }

    /// Checks `table_changes` and `table_appends` from a random ancestor of a branch.
    async fn check_changes(&mut self, branch: &str, lineage: &[Snapshot]) {
        let Some(start) = self.dice.any(1..lineage.len()) else { return };
        let columns = &self.model.columns;
        let commits = lineage[..=start].windows(2).rev();
        let commits = commits.filter(|pair| pair[0].operation != Some(Operation::Replace));
        let (mut changes, mut appends) = (Vec::new(), Vec::new());
        for (ordinal, pair) in commits.enumerate() {
            for (row, count) in difference(columns, &pair[1].rows, &pair[0].rows) {
                let (change, times) =
                    (if count > 0 { "INSERT" } else { "DELETE" }, count.unsigned_abs());
                changes.extend(repeat_n(format!("{ordinal}|{}|{change}|{row}", pair[0].id), times));
                if pair[0].operation == Some(Operation::Append) {
                    appends.extend(repeat_n(row, times));
                }
            }
        }
        let (paths, range) =
            (paths(columns), format!("('{TABLE}', {}, '{branch}')", lineage[start].id));
        let labels = "_change_ordinal, _commit_snapshot_id, _change_type";
        let sql = format!("SELECT {labels}, {paths} FROM table_changes{range}");
        self.check(Caches::On, &Query { sql, rows: changes }).await;
        let sql = format!("SELECT {paths} FROM table_appends{range}");
        self.check(Caches::On, &Query { sql, rows: appends }).await;
    }

    /// No file is missing or left over, and no two rows share an id.
    async fn check_files(&mut self) {
        let orphans = format!(
            "CALL system.remove_orphan_files('{TABLE}', older_than => TIMESTAMP '2999-01-01 00:00:00', dry_run => true)"
        );
        let mut statements = vec![format!("CALL system.check_table('{TABLE}')"), orphans];
        if self.model.version == 3 {
            let ids = format!("SELECT _row_id FROM {TABLE} WHERE _row_id IS NOT NULL");
            statements.push(format!("{ids} GROUP BY _row_id HAVING count(*) > 1"));
        }
        for sql in statements {
            self.check(Caches::Off, &Query { sql, rows: Vec::new() }).await;
        }
    }
}
