//! Joins one partition of the probe side.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{AcqRel, Relaxed};

use arrow::array::{RecordBatch, UInt32Array};
use arrow::buffer::{BooleanBuffer, NullBuffer};
use datafusion::common::JoinSide;
use datafusion::error::Result;
use datafusion::execution::SendableRecordBatchStream;
use futures::TryStreamExt;

use super::build::{self, Build, BuildRows, Gathered};
use super::definition::{Alone, Join, Rows};
use super::table::{Cursor, Table, Then};
use crate::execution::{Bucket, Output, Task, keys};

pub(super) struct Probe<'a> {
    pub(super) join: &'a Join,
    pub(super) task: &'a Task,
    pub(super) output: &'a mut Output,
}

/// A table, and a probe batch, with which rows of each have a match so far.
struct Sides<'a> {
    table: &'a Table,
    build_matched: &'a [AtomicBool],
    batch: &'a RecordBatch,
    /// Empty where the join does not ask.
    probe_matched: &'a mut Vec<bool>,
    /// Whether no other table may have a match for this batch.
    is_last_table: bool,
}

impl Probe<'_> {
    pub(super) async fn run(
        &mut self,
        build: &Build,
        mut batches: SendableRecordBatchStream,
    ) -> Result<()> {
        let Self { join, task, .. } = *self;
        match &build.rows {
            BuildRows::Table(table) => {
                let build_matched = &build.matched[0];
                while let Some(batch) = &batches.try_next().await? {
                    let probe_matched = &mut Vec::new();
                    self.join(Sides {
                        table,
                        build_matched,
                        batch,
                        probe_matched,
                        is_last_table: true,
                    })
                    .await?;
                }
            }
            BuildRows::Buckets(buckets) => {
                let exchange = build::exchange(&join.probe_keys);
                let mut writer = exchange.writer(task);
                while let Some(batch) = batches.try_next().await? {
                    task.timed(|| writer.push(&batch))?;
                }
                drop(batches);
                let own = exchange.all_buckets(vec![writer.finish()?])?;
                for ((bucket, matched), own) in buckets.iter().zip(&build.matched).zip(own) {
                    self.join_buckets(bucket, matched, own).await?;
                }
            }
        }
        let is_last = build.probing.fetch_sub(1, AcqRel) == 1;
        if is_last && join.of_build != Alone::None {
            self.give_build_rows(build).await
        } else {
            Ok(())
        }
    }

    /// Makes a table of as much of the build bucket as fits, as often as it takes.
    async fn join_buckets(
        &mut self,
        build: &Bucket,
        mut matched: &[AtomicBool],
        probe: Bucket,
    ) -> Result<()> {
        let Self { join, task, .. } = *self;
        let (mut parts, mut rows_left) = (build.batches(task.batch_rows()), build.rows());
        let mut probe_matched = Vec::<Vec<bool>>::new();
        let mut is_last_table = probe.rows() == 0;
        while !is_last_table {
            let (table, _memory) = task.timed(|| {
                let mut gathered = Gathered::new(task);
                while let Some(part) = parts.next().transpose()?
                    && gathered.add(&part)?
                {}
                gathered.into_table(join)
            })?;
            let (count, build_matched) = (table.rows.num_rows(), matched);
            (rows_left, matched) = (rows_left - count, matched.get(count..).unwrap_or_default());
            is_last_table = rows_left == 0;
            for (position, batch) in probe.batches(task.batch_rows()).enumerate() {
                probe_matched.resize(probe_matched.len().max(position + 1), Vec::new());
                let (table, batch, probe_matched) = (&table, &batch?, &mut probe_matched[position]);
                self.join(Sides { table, build_matched, batch, probe_matched, is_last_table })
                    .await?;
            }
        }
        Ok(())
    }

    async fn join(&mut self, mut sides: Sides<'_>) -> Result<()> {
        let Self { join, task, .. } = *self;
        let batch = sides.batch;
        let mut cursor =
            task.timed(|| sides.table.cursor(&keys::evaluate(&join.probe_keys, batch)?))?;
        let is_first_table = sides.probe_matched.is_empty();
        if join.of_probe != Alone::None {
            sides.probe_matched.resize(batch.num_rows(), false);
        }
        if !join.gives_pairs && join.filter.is_none() {
            task.timed(|| sides.mark_only(&mut cursor));
        }
        let mut may_be_whole =
            is_first_table && sides.is_last_table && join.of_probe != Alone::None;
        while !cursor.is_done() {
            let (build, probe) =
                task.timed(|| sides.next_matches(join, &mut cursor, task.batch_rows()))?;
            if !join.gives_pairs {
                tokio::task::coop::consume_budget().await;
                continue;
            }
            // With at most one match for each row, the probe side's columns need not be copied.
            let is_unique = || probe.values().is_sorted_by(|a, b| a < b);
            if std::mem::take(&mut may_be_whole) && cursor.is_done() && is_unique() {
                let rows = task.timed(|| sides.with_every_probe_row(join, &build, &probe))?;
                return self.output.push(rows).await;
            }
            let is_all = probe.len() == batch.num_rows() && is_unique();
            let probe_rows = if is_all { Rows::All(batch) } else { Rows::At(batch, &probe) };
            let rows = [Rows::At(&sides.table.rows, &build), probe_rows];
            self.output.push(task.timed(|| join.output(rows, build.len()))?).await?;
        }
        if join.of_probe != Alone::None && sides.is_last_table {
            let matched = &std::mem::take(sides.probe_matched);
            let matched = BooleanBuffer::collect_bool(matched.len(), |row| matched[row]);
            self.output.push(task.timed(|| join.alone(JoinSide::Right, batch, matched))?).await?;
        }
        Ok(())
    }

    async fn give_build_rows(&mut self, build: &Build) -> Result<()> {
        let buckets = match &build.rows {
            BuildRows::Table(table) => return self.give(&table.rows, &build.matched[0]).await,
            BuildRows::Buckets(buckets) => buckets,
        };
        for (bucket, matched) in buckets.iter().zip(&build.matched) {
            let mut start = 0;
            for batch in bucket.batches(self.task.batch_rows()) {
                let batch = batch?;
                self.give(&batch, &matched[start..]).await?;
                start += batch.num_rows();
            }
        }
        Ok(())
    }

    async fn give(&mut self, rows: &RecordBatch, matched: &[AtomicBool]) -> Result<()> {
        let Self { join, task, .. } = *self;
        for start in (0..rows.num_rows()).step_by(task.batch_rows()) {
            let rows = rows.slice(start, task.batch_rows().min(rows.num_rows() - start));
            let matched = BooleanBuffer::collect_bool(rows.num_rows(), |row| {
                matched[start + row].load(Relaxed)
            });
            self.output.push(task.timed(|| join.alone(JoinSide::Left, &rows, matched))?).await?;
        }
        Ok(())
    }
}

impl Sides<'_> {
    /// Marks the rows that have a match, without going through every pair.
    fn mark_only(&mut self, cursor: &mut Cursor) {
        if self.probe_matched.is_empty() {
            // Whoever marked the first of equal rows marks the others too.
            let mut marking = usize::MAX;
            self.table.walk(cursor, |build, probe| {
                let matched = &self.build_matched[build as usize];
                if marking != probe && matched.load(Relaxed) {
                    return Then::NextRow;
                }
                marking = probe;
                matched.store(true, Relaxed);
                Then::NextMatch
            });
        } else {
            self.table.walk(cursor, |_, probe| {
                self.probe_matched[probe] = true;
                Then::NextRow
            });
        }
    }

    /// The build and probe rows of some pairs that meet all conditions. They are marked.
    fn next_matches(
        &mut self,
        join: &Join,
        cursor: &mut Cursor,
        limit: usize,
    ) -> Result<(UInt32Array, UInt32Array)> {
        let (build, probe) = self.table.pairs(cursor, limit);
        let (mut build, mut probe) = (UInt32Array::from(build), UInt32Array::from(probe));
        let pairs = [Rows::At(&self.table.rows, &build), Rows::At(self.batch, &probe)];
        if let Some(passing) = join.passing(pairs, build.len())? {
            let kept = |rows: &UInt32Array| {
                UInt32Array::from_iter_values(passing.set_indices().map(|pair| rows.value(pair)))
            };
            (build, probe) = (kept(&build), kept(&probe));
        }
        if join.of_build != Alone::None {
            // A store would take the line out of the other cores' caches.
            let marks = build.values().iter().map(|&row| &self.build_matched[row as usize]);
            marks.filter(|mark| !mark.load(Relaxed)).for_each(|mark| mark.store(true, Relaxed));
        }
        if join.of_probe != Alone::None {
            probe.values().iter().for_each(|&row| self.probe_matched[row as usize] = true);
        }
        Ok((build, probe))
    }

    /// The probe batch of an outer join, each row beside its only match or beside NULLs.
    fn with_every_probe_row(
        &self,
        join: &Join,
        build: &UInt32Array,
        probe: &UInt32Array,
    ) -> Result<RecordBatch> {
        let count = self.batch.num_rows();
        if build.is_empty() {
            return join.output([Rows::Nulls, Rows::All(self.batch)], count);
        }
        let mut rows = vec![0; count];
        probe.values().iter().zip(build.values()).for_each(|(&at, &row)| rows[at as usize] = row);
        let nulls = (build.len() < count).then(|| NullBuffer::from(&self.probe_matched[..]));
        let rows = UInt32Array::new(rows.into(), nulls);
        join.output([Rows::At(&self.table.rows, &rows), Rows::All(self.batch)], count)
    }
}
