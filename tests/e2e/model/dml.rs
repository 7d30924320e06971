//! Steps that change rows.

use super::dice::Dice;
use super::filters::Filter;
use super::table::{Column, MAIN, Model, NO_STRUCT, Row, Step, TABLE, list, on_branch};
use super::values::{Kind, Transform, Value};

const MAX_ROWS: usize = 120;

fn random_rows(dice: &mut Dice, columns: &[Column]) -> Vec<Row> {
    let count = dice.pick([1, 2, 3, 5, 8, 16]);
    let mut rows: Vec<Row> = Vec::new();
    for _ in 0..count {
        // Rows that repeat values make files whose bounds decide a filter.
        let value = |column: &Column| match rows.last().filter(|_| dice.one_in(2)) {
            Some(last) => (column.id, column.of(last)),
            None => (column.id, column.random_value(dice)),
        };
        let mut row: Row = columns.iter().map(value).collect();
        // Spark 3.5 can misread the row after a NULL struct, also in its own files.
        if !dice.for_spark && dice.one_in(8) {
            let fields = columns.iter().filter(|column| column.is_nested()).map(|column| column.id);
            row.extend(fields.chain([NO_STRUCT]).map(|id| (id, None)));
        }
        rows.push(row);
    }
    rows
}

/// The names of the top-level columns that hold `columns`, each with an expression for it.
fn top_level(columns: &[Column], value: impl Fn(&Column) -> String) -> Vec<(String, String)> {
    let (nested, plain): (Vec<_>, Vec<_>) = columns.iter().partition(|column| column.is_nested());
    let members = list(nested, |column| format!("'{}', {}", column.name(), value(column)));
    let plain = plain.into_iter().map(|column| (column.path.clone(), value(column)));
    plain.chain([("s".into(), format!("named_struct({members})"))]).collect()
}

/// `(names) VALUES (..), (..)`
fn values_clause(columns: &[Column], rows: &[Row]) -> String {
    let names = list(top_level(columns, |_| String::new()), |(name, _)| name);
    let values = list(rows, |row| {
        let cells = list(top_level(columns, |column| column.literal_of(row)), |(name, value)| {
            if name == "s" && row.contains_key(&NO_STRUCT) { "NULL".into() } else { value }
        });
        format!("({cells})")
    });
    format!("({names}) VALUES {values}")
}

/// The columns as seen through a relation's alias.
fn aliased(columns: &[Column], path: impl Fn(&Column) -> String) -> Vec<Column> {
    columns.iter().map(|column| Column { path: path(column), ..column.clone() }).collect()
}

fn changing(branch: &'static str, changed: usize, sql: String) -> Step {
    Step { branch: Some(branch), changed: Some(changed), ..Step::new(sql) }
}

/// `column = expression`, the column, and the expression's value in a row.
type Assignment = (String, Column, Box<dyn Fn(&Row) -> Value>);

fn assignments(dice: &mut Dice, columns: &[Column]) -> Vec<Assignment> {
    let chosen = dice.some(2, columns);
    let assign = |column: &Column| -> Assignment {
        let alike = columns.iter().filter(|other| other.kind == column.kind);
        let from = dice.pick(alike.filter(|other| other.required || !column.required)).clone();
        let (path, target) = (&column.path, column.clone());
        match (dice.below(3), column.kind) {
            (0, Kind::Int | Kind::Long) => (
                format!("{path} = {} % 5 + 1", from.path),
                target,
                Box::new(move |row| {
                    Some((from.of(row)?.parse::<i64>().unwrap() % 5 + 1).to_string())
                }),
            ),
            (1, _) => {
                (format!("{path} = {}", from.path), target, Box::new(move |row| from.of(row)))
            }
            _ => {
                let value = column.random_value(dice);
                let sql = format!("{path} = {}", column.kind.literal(value.as_deref()));
                (sql, target, Box::new(move |_| value.clone()))
            }
        }
    };
    chosen.into_iter().map(assign).collect()
}

fn assigned(row: &Row, assignments: &[Assignment]) -> Row {
    let mut new = row.clone();
    assignments.iter().for_each(|(_, column, value)| column.set(&mut new, value(row)));
    new
}

fn equal(column: &Column, left: &Row, right: &Row) -> bool {
    let both = column.of(left).zip(column.of(right));
    both.is_some_and(|(left, right)| column.kind.compare(&left, &right).is_eq())
}

impl Model {
    fn append(&mut self, branch: &'static str, rows: Vec<Row>, sql: String) -> Option<Step> {
        let all = [&self.rows(branch)[..], &rows].concat();
        let count = rows.len();
        (all.len() <= MAX_ROWS).then(|| {
            self.commit(branch, all).appended = Some(rows).filter(|rows| !rows.is_empty());
            changing(branch, count, sql)
        })
    }

    pub fn insert(&mut self, dice: &mut Dice) -> Option<Step> {
        let branch = self.branch(dice);
        let mut rows = random_rows(dice, &self.columns);
        let (omitted, given): (Vec<_>, Vec<_>) = self.columns.iter().cloned().partition(|column| {
            let has_default = column.write_default.is_some() || !column.required;
            has_default && !column.is_nested() && dice.one_in(12)
        });
        for row in &mut rows {
            row.extend(omitted.iter().map(|column| (column.id, column.write_default.clone())));
        }
        let values = values_clause(&given, &rows);
        let step =
            self.append(branch, rows, format!("INSERT INTO {} {values}", on_branch(branch)))?;
        Some(Step { only_ours: !omitted.is_empty(), ..step })
    }

    pub fn insert_select(&mut self, dice: &mut Dice) -> Option<Step> {
        let (to, from) = (self.branch(dice), self.branch(dice));
        let filter = Filter::narrow(dice, &self.columns, &self.rows(from));
        let (target, source) = (on_branch(to), self.source(from, dice));
        let sql = format!("INSERT INTO {target} SELECT * FROM {source} WHERE {}", filter.sql);
        let step = self.append(to, filter.kept(&self.rows(from)), sql)?;
        Some(Step { only_ours: filter.compares_floats, ..step })
    }

    pub fn overwrite(&mut self, dice: &mut Dice) -> Option<Step> {
        let branch = self.branch(dice);
        let (table, source, old) =
            (on_branch(branch), self.source(branch, dice), self.rows(branch));
        let filter = Filter::random(dice, &self.columns);
        let (rows, changed, sql) = if dice.one_in(5) {
            (Vec::new(), old.len(), format!("TRUNCATE TABLE {table}"))
        } else {
            let rows = filter.kept(&old);
            let count = rows.len();
            (
                rows,
                count,
                format!("INSERT OVERWRITE {table} SELECT * FROM {source} WHERE {}", filter.sql),
            )
        };
        self.commit(branch, rows).spec = Some(self.spec);
        Some(Step { only_ours: filter.compares_floats, ..changing(branch, changed, sql) })
    }

    /// Replaces the partitions that get new rows, or the one that the statement names.
    pub fn overwrite_partitions(&mut self, dice: &mut Dice) -> Option<Step> {
        let branch = self.branch(dice);
        let mut terms: Vec<(Column, Transform)> =
            self.partitions.iter().map(|&(id, by)| (self.column(id).clone(), by)).collect();
        let (column, transform) =
            dice.any(terms.iter().filter(|term| !term.0.is_nested()))?.clone();
        let (mut rows, mut given) = (random_rows(dice, &self.columns), self.columns.clone());
        let mut clause = column.path.clone();
        if transform == Transform::Identity && !column.kind.is_float() && dice.one_in(2) {
            let value = column.of(&rows[0]);
            clause += &format!(" = {}", column.kind.literal(value.as_deref()));
            rows.iter_mut().for_each(|row| row.extend([(column.id, value.clone())]));
            given.retain(|other| other.id != column.id);
            terms = vec![(column, transform)];
        }
        let is_mixed = !self.has_one_spec(branch);
        if terms.iter().any(|term| matches!(term.1, Transform::Bucket(_)))
            || is_mixed && dice.for_spark
        {
            return None;
        }
        let partition = |row: &Row| -> Vec<Value> {
            terms.iter().map(|(column, by)| Some(by.apply(column.kind, &column.of(row)?))).collect()
        };
        let written: Vec<_> = rows.iter().map(partition).collect();
        let mut all = self.rows(branch).to_vec();
        all.retain(|row| !written.contains(&partition(row)));
        all.extend_from_slice(&rows);
        self.commit(branch, all);
        let values = values_clause(&given, &rows);
        let sql = format!("INSERT OVERWRITE {} PARTITION ({clause}) {values}", on_branch(branch));
        let may_refuse = is_mixed.then_some("rewrite_data_files");
        Some(Step { may_refuse, only_ours: true, ..changing(branch, rows.len(), sql) })
    }

    pub fn delete(&mut self, dice: &mut Dice) -> Option<Step> {
        let branch = self.branch(dice);
        let old = self.rows(branch);
        let filter = Filter::narrow(dice, &self.columns, &old);
        let (mut condition, mut rows) = (filter.sql.clone(), old.to_vec());
        match dice.any(self.columns.iter().filter(|key| !key.kind.is_float())) {
            Some(key) if dice.one_in(6) => {
                let other = self.branch(dice);
                let (path, found) = (&key.path, filter.kept(&self.rows(other)));
                condition = format!(
                    "{path} IN (SELECT {path} FROM {} WHERE {condition})",
                    self.source(other, dice)
                );
                rows.retain(|row| !found.iter().any(|other| equal(key, row, other)));
            }
            _ => rows.retain(|row| !filter.keeps(row)),
        }
        let sql = format!("DELETE FROM {} WHERE {condition}", on_branch(branch));
        let step = changing(branch, old.len() - rows.len(), sql);
        self.commit(branch, rows);
        // Where Spark drops whole files for `x <> 1`, it takes the rows whose `x` is NULL too.
        let negates = ["<>", "NOT", "DISTINCT"].iter().any(|word| condition.contains(word));
        Some(Step { only_ours: filter.compares_floats || negates, ..step })
    }

    pub fn update(&mut self, dice: &mut Dice) -> Option<Step> {
        let branch = self.branch(dice);
        let old = self.rows(branch);
        let filter = Filter::narrow(dice, &self.columns, &old);
        let set = assignments(dice, &self.columns);
        let new = |row: &Row| if filter.keeps(row) { assigned(row, &set) } else { row.clone() };
        self.commit(branch, old.iter().map(new).collect());
        let set = list(&set, |(sql, ..)| sql.clone());
        let sql = format!("UPDATE {} SET {set} WHERE {}", on_branch(branch), filter.sql);
        Some(Step {
            only_ours: filter.compares_floats,
            ..changing(branch, filter.kept(&old).len(), sql)
        })
    }

    pub fn merge(&mut self, dice: &mut Dice) -> Option<Step> {
        let branch = self.branch(dice);
        let (old, columns) = (self.rows(branch), &self.columns);
        let key = dice.any(columns.iter().filter(|column| !column.kind.is_float()))?;
        let mut source: Vec<Row> = Vec::new();
        for mut row in random_rows(dice, columns) {
            row.remove(&NO_STRUCT);
            if !source.iter().any(|earlier| equal(key, earlier, &row)) {
                source.push(row);
            }
        }
        let of_source = |column: &Column| format!("v.v{}", column.id);
        let in_target = aliased(columns, |column| format!("t.{}", column.path));
        let in_source = aliased(columns, of_source);

        let narrowed = dice.one_in(4).then(|| Filter::random(dice, &in_target));
        let deletes = dice.one_in(2).then(|| Filter::narrow(dice, &in_target, &old));
        let updates = (!dice.one_in(4)).then(|| dice.some(3, columns));
        let inserts = (!dice.one_in(4)).then(|| Filter::random(dice, &in_source));
        let prunes = dice.one_in(5).then(|| Filter::narrow(dice, &in_target, &old));
        if updates.is_none() && inserts.is_none() && deletes.is_none() || old.len() > MAX_ROWS {
            return None;
        }

        let typed = |column: &Column, row: &Row| {
            format!("CAST({} AS {})", column.literal_of(row), column.kind.sql())
        };
        let mut sql = format!(
            "MERGE INTO {} t USING (SELECT * FROM (VALUES {}) AS v({})) v ON t.{} = {}",
            on_branch(branch),
            list(&source, |row| format!("({})", list(columns, |column| typed(column, row)))),
            list(columns, |column| format!("v{}", column.id)),
            key.path,
            of_source(key)
        );
        sql.extend(narrowed.iter().map(|only| format!(" AND ({})", only.sql)));
        sql.extend(
            deletes.iter().map(|only| format!(" WHEN MATCHED AND {} THEN DELETE", only.sql)),
        );
        sql.extend(updates.iter().map(|set| {
            let set = list(set, |column| format!("t.{} = {}", column.path, of_source(column)));
            format!(" WHEN MATCHED THEN UPDATE SET {set}")
        }));
        sql.extend(inserts.iter().map(|only| {
            let row = top_level(columns, of_source);
            let (names, values) =
                (list(&row, |cell| cell.0.clone()), list(&row, |cell| cell.1.clone()));
            format!(" WHEN NOT MATCHED AND {} THEN INSERT ({names}) VALUES ({values})", only.sql)
        }));
        sql.extend(
            prunes
                .iter()
                .map(|only| format!(" WHEN NOT MATCHED BY SOURCE AND {} THEN DELETE", only.sql)),
        );

        let holds = |filter: &Option<Filter>, row: &Row| {
            filter.as_ref().is_some_and(|only| only.keeps(row))
        };
        let joins = |row: &Row, new: &Row| {
            equal(key, row, new) && (narrowed.is_none() || holds(&narrowed, row))
        };
        let (mut rows, mut unchanged) = (Vec::new(), 0);
        for row in old.iter() {
            match (source.iter().find(|new| joins(row, new)), &updates) {
                (Some(_), _) if holds(&deletes, row) => {}
                (None, _) if holds(&prunes, row) => {}
                (Some(new), Some(set)) => {
                    let mut row = row.clone();
                    set.iter().for_each(|column| column.set(&mut row, column.of(new)));
                    rows.push(row);
                }
                _ => {
                    rows.push(row.clone());
                    unchanged += 1;
                }
            }
        }
        source.retain(|new| holds(&inserts, new) && !old.iter().any(|row| joins(row, new)));
        let changed = old.len() - unchanged + source.len();
        rows.extend(source);

        let only_ours = [narrowed, deletes, inserts, prunes]
            .iter()
            .flatten()
            .any(|filter| filter.compares_floats);
        self.commit(branch, rows);
        Some(Step { only_ours, ..changing(branch, changed, sql) })
    }

    /// An equality delete, as a streaming engine writes it: the key includes the columns of the partition.
    pub fn delete_by_key(&mut self, dice: &mut Dice) -> Option<Step> {
        let old = self.rows(MAIN);
        let mut keys = dice.some(2, self.columns.iter().map(|column| column.id));
        keys.extend(self.partitions.iter().map(|term| term.0));
        let keys: Vec<_> = self.columns.iter().filter(|column| keys.contains(&column.id)).collect();
        let reaches_all = self.partitions.is_empty() || self.has_one_spec(MAIN);
        let has_floats = keys.iter().any(|key| key.kind.is_float());
        if dice.for_spark || self.version == 1 || old.is_empty() || !reaches_all || has_floats {
            return None;
        }
        let deleted = dice.some(3, old.iter());
        if self.overflows(deleted.iter().copied()) {
            return None;
        }
        let mut rows = old.to_vec();
        rows.retain(|row| {
            !deleted.iter().any(|gone| keys.iter().all(|key| key.of(row) == key.of(gone)))
        });

        let select = |row: &&Row| {
            let cells = top_level(&self.columns, |column| {
                format!("CAST({} AS {})", column.literal_of(row), column.kind.sql())
            });
            format!("SELECT {}", list(cells, |(name, value)| format!("{value} AS {name}")))
        };
        let query = Vec::from_iter(deleted.iter().map(select)).join(" UNION ALL ");
        let same_key = |row: &&Row| {
            let same = keys
                .iter()
                .map(|key| format!("({} IS NOT DISTINCT FROM {})", key.path, key.literal_of(row)));
            Vec::from_iter(same).join(" AND ")
        };
        let condition = Vec::from_iter(deleted.iter().map(same_key)).join(" OR ");
        let step = Step {
            delete_by_key: Some((query, keys.iter().map(|key| key.path.clone()).collect())),
            branch: Some(MAIN),
            ..Step::new(format!(
                "/* was an equality delete */ DELETE FROM {TABLE} WHERE {condition}"
            ))
        };
        self.commit(MAIN, rows);
        Some(step)
    }

    pub fn cherry_pick(&mut self, dice: &mut Dice) -> Option<Step> {
        let on_main = self.lineage(self.refs[MAIN]);
        let unexpired = self.first_unexpired..self.states.len();
        let picked = dice.any(
            unexpired.filter(|at| self.states[*at].appended.is_some() && !on_main.contains(at)),
        )?;
        let rows = self.states[picked].appended.take()?;
        let values = values_clause(&self.columns, &rows);
        self.commit(MAIN, [&self.rows(MAIN)[..], &rows].concat()).spec = None;
        Some(Step {
            stand_in: Some(format!("/* was a cherry-pick */ INSERT INTO {TABLE} {values}")),
            branch: Some(MAIN),
            ..Step::new(format!("CALL system.cherrypick_snapshot('{TABLE}', {{{picked}}})"))
        })
    }
}
