//! Steps that define the table: its columns, partitions, sort order and properties.

use super::dice::Dice;
use super::filters::Filter;
use super::table::{Column, MAIN, Model, Step, TABLE, VIEW, list};
use super::values::{Kind, Transform};

const MAX_COLUMNS: usize = 8;

fn alter(clause: String) -> Option<Step> {
    Some(Step::new(format!("ALTER TABLE {TABLE} {clause}")))
}

/// Table metadata is JSON, which has no NaN and no infinity.
fn default_value(dice: &mut Dice, kind: Kind) -> Option<String> {
    Some(kind.value(dice)).filter(|text| !["NaN", "inf", "-inf"].contains(&text.as_str()))
}

impl Model {
    pub fn create(dice: &mut Dice, version: u64) -> (Self, Step) {
        let mut model = Self { version, ..Self::default() };
        for prefix in ["", "", "", "s.", "s."] {
            let required = prefix.is_empty() && !dice.for_spark && dice.one_in(6);
            let column = Column { required, ..model.new_column(dice, prefix).unwrap() };
            model.columns.push(column);
        }
        let terms = (0..dice.pick([0, 1, 1, 2])).filter_map(|_| model.new_partition(dice));
        let terms = list(terms, |term| term);
        let (definition, properties) = (model.definition(&terms), model.properties(dice, 2));
        let sql = format!("CREATE TABLE {TABLE} {definition} TBLPROPERTIES ({properties})");
        (model, Step { kind: "create", ..Step::new(sql) })
    }

    /// The columns, with the struct last, and these partition terms.
    fn definition(&self, terms: &str) -> String {
        let (nested, plain): (Vec<_>, Vec<_>) =
            self.columns.iter().partition(|column| column.is_nested());
        let plain = list(plain, |column| {
            let not_null = if column.required { " NOT NULL" } else { "" };
            format!("{} {}{not_null}", column.path, column.kind.sql())
        });
        let nested = list(nested, |column| format!("{}: {}", column.name(), column.kind.sql()));
        let partitions =
            if terms.is_empty() { String::new() } else { format!(" PARTITIONED BY ({terms})") };
        format!("({plain}, s STRUCT<{nested}>) USING iceberg{partitions}")
    }

    /// Replaces the table by some rows of one of its branches. `main` then has no ancestors.
    pub fn replace(&mut self, dice: &mut Dice) -> Option<Step> {
        let from = self.branch(dice);
        let filter = Filter::random(dice, &self.columns);
        let rows = filter.kept(&self.rows(from));
        // A column that loses its initial default is another column, which the other branches lack.
        if rows.is_empty() || self.columns.iter().any(|column| column.initial_default.is_some()) {
            return None;
        }
        let terms = list(&self.partitions, |&(id, by)| by.sql(&self.column(id).path));
        let plain = list(self.columns.iter().filter(|column| !column.is_nested()), |column| {
            column.path.clone()
        });
        let sql = format!(
            "CREATE OR REPLACE TABLE {TABLE} {} AS SELECT {plain}, s FROM {} WHERE {}",
            self.definition(&terms),
            self.source(from, dice),
            filter.sql
        );
        self.columns.iter_mut().for_each(|column| column.write_default = None);
        let renamed = self.partitions.iter().map(|&(id, by)| (self.column(id).clone(), by));
        self.partitioned_by.extend(Vec::from_iter(renamed));
        self.sorted_by.push(None);
        self.spec += 1;
        // The struct may have moved among the columns.
        self.view = None;
        self.refs.remove(MAIN);
        self.commit(MAIN, rows);
        Some(Step { branch: Some(MAIN), only_ours: true, ..Step::new(sql) })
    }

    pub fn create_view(&mut self, dice: &mut Dice) -> Option<Step> {
        if dice.for_spark || self.view == Some(self.layout()) {
            return None;
        }
        self.view = Some(self.layout());
        let sql = format!("CREATE OR REPLACE TEMPORARY VIEW {VIEW} AS SELECT * FROM {TABLE}");
        Some(Step { in_each_session: true, ..Step::new(sql) })
    }

    /// Names are few, so that those of dropped and renamed columns come back. A partition field keeps its own.
    fn free_name(&self, dice: &mut Dice) -> Option<String> {
        let holders = || self.columns.iter().chain(self.partitioned_by.iter().map(|term| &term.0));
        let names = (0..MAX_COLUMNS + 2).map(|number| format!("c{number}"));
        dice.any(names.filter(|name| holders().all(|column| column.name() != name)))
    }

    fn new_column(&mut self, dice: &mut Dice, prefix: &str) -> Option<Column> {
        self.next_id += 1;
        Some(Column {
            id: self.next_id,
            path: format!("{prefix}{}", self.free_name(dice)?),
            kind: Kind::random(dice),
            required: false,
            initial_default: None,
            write_default: None,
        })
    }

    pub fn add_column(&mut self, dice: &mut Dice) -> Option<Step> {
        let prefix = dice.pick(["", "", "s."]);
        let mut column =
            self.new_column(dice, prefix).filter(|_| self.columns.len() < MAX_COLUMNS)?;
        let mut clause = format!("ADD COLUMN {} {}", column.path, column.kind.sql());
        if self.version == 3 && !column.is_nested() && !dice.for_spark && dice.one_in(2) {
            column.required = dice.one_in(3);
            column.initial_default = Some(default_value(dice, column.kind)?);
            column.write_default.clone_from(&column.initial_default);
            clause += if column.required { " NOT NULL DEFAULT " } else { " DEFAULT " };
            clause += &column.kind.literal(column.initial_default.as_deref());
        }
        let is_first = dice.one_in(2);
        self.columns.insert(if is_first { 0 } else { self.columns.len() }, column);
        alter(clause + if is_first { " FIRST" } else { "" })
    }

    pub fn drop_column(&mut self, dice: &mut Dice) -> Option<Step> {
        let column = dice.pick(&self.columns).clone();
        let id = column.id;
        let is_used = self.partitions.iter().any(|term| term.0 == id)
            || self.sorted_by.last() == Some(&Some(id));
        // Spark cannot plan with a partition spec or sort order whose column is gone.
        let was_used = self.partitioned_by.iter().any(|term| term.0.id == id)
            || self.sorted_by.contains(&Some(id));
        let siblings = self.columns.iter().filter(|other| other.is_nested() == column.is_nested());
        if is_used || was_used && dice.for_spark || siblings.count() == 1 {
            return None;
        }
        self.columns.retain(|other| other.id != id);
        alter(format!("DROP COLUMN {}", column.path))
    }

    pub fn rename_column(&mut self, dice: &mut Dice) -> Option<Step> {
        let name = self.free_name(dice)?;
        let column = dice.pick(&mut self.columns);
        let clause = format!("RENAME COLUMN {} TO {name}", column.path);
        column.path = column.path.replace(column.name(), &name);
        alter(clause)
    }

    pub fn alter_column(&mut self, dice: &mut Dice) -> Option<Step> {
        let column = dice.pick(&mut self.columns);
        let is_v3 = self.version == 3 && !dice.for_spark;
        let keeps_partitions = (self.partitioned_by.iter())
            .all(|(source, by)| source.id != column.id || matches!(by, Transform::Period(..)));
        let change = match (dice.below(4), column.kind.wider()) {
            (0, _) if column.required => {
                column.required = false;
                "DROP NOT NULL".into()
            }
            (1, _) if is_v3 && !column.is_nested() => {
                column.write_default = Some(default_value(dice, column.kind)?);
                format!("SET DEFAULT {}", column.kind.literal(column.write_default.as_deref()))
            }
            (_, Some(wider)) if column.kind != Kind::Date || is_v3 && keeps_partitions => {
                column.kind = wider;
                format!("TYPE {}", wider.sql())
            }
            _ => return None,
        };
        alter(format!("ALTER COLUMN {} {change}", column.path))
    }

    fn new_partition(&mut self, dice: &mut Dice) -> Option<String> {
        let is_free = |column: &&Column| self.partitions.iter().all(|term| term.0 != column.id);
        let column = dice.any(self.columns.iter().filter(is_free))?.clone();
        let transform = Transform::random(dice, column.kind);
        let sql = transform.sql(&column.path);
        self.partitions.push((column.id, transform));
        self.partitioned_by.push((column, transform));
        Some(sql)
    }

    pub fn evolve_partitions(&mut self, dice: &mut Dice) -> Option<Step> {
        self.spec += 1;
        if self.partitions.len() <= dice.below(2) {
            return alter(format!("ADD PARTITION FIELD {}", self.new_partition(dice)?));
        }
        let (id, transform) = self.partitions.remove(dice.below(self.partitions.len()));
        let old = transform.sql(&self.column(id).path);
        if dice.one_in(2) {
            return alter(format!("DROP PARTITION FIELD {old}"));
        }
        let new = self.new_partition(dice).filter(|new| *new != old)?;
        alter(format!("REPLACE PARTITION FIELD {old} WITH {new}"))
    }

    pub fn set_order(&mut self, dice: &mut Dice) -> Option<Step> {
        let column = dice.any(&self.columns).filter(|_| !dice.one_in(4));
        self.sorted_by.push(column.map(|column| column.id));
        alter(column.map_or("WRITE UNORDERED".into(), |column| {
            format!("WRITE ORDERED BY {} {}", column.path, dice.pick(["ASC", "DESC NULLS FIRST"]))
        }))
    }

    pub fn set_properties(&mut self, dice: &mut Dice) -> Option<Step> {
        self.version += u64::from(self.version < 3 && dice.one_in(3));
        alter(format!("SET TBLPROPERTIES ({})", self.properties(dice, 4)))
    }

    /// The format version, the write modes, and each of some other properties once in `rarity` times.
    fn properties(&self, dice: &mut Dice, rarity: usize) -> String {
        let mut properties = vec![("format-version".to_owned(), self.version.to_string())];
        for statement in ["delete", "update", "merge"] {
            let mode =
                if self.version == 1 || dice.one_in(3) { "copy-on-write" } else { "merge-on-read" };
            properties.push((format!("write.{statement}.mode"), mode.into()));
        }
        let bloom =
            format!("write.parquet.bloom-filter-enabled.column.{}", dice.pick(&self.columns).path);
        let choices = [
            ("write.delete.granularity", "file partition"),
            ("write.metadata.metrics.default", "none counts truncate(2) full"),
            ("write.distribution-mode", "none hash"),
            ("write.parquet.page-row-limit", "2 100"),
            ("write.parquet.row-group-size-bytes", "64 1000000"),
            ("commit.manifest.min-count-to-merge", "2 4 100"),
            (bloom.as_str(), "true"),
        ];
        for (key, values) in choices {
            if dice.one_in(rarity) {
                properties.push((key.into(), dice.pick(values.split(' ')).into()));
            }
        }
        properties.push(("write.parquet.bloom-filter-max-bytes".into(), "1024".into()));
        list(properties, |(key, value)| format!("'{key}' = '{value}'"))
    }
}
