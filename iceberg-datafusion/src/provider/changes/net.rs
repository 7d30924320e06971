//! Nets the deleted rows of one or more commits against the inserted ones.
//!
//! Equal rows cancel, which hides what copy-on-write carried over, and what is left pairs up by
//! identifier into updates. The balance is kept in memory. If it outgrows its budget, the rows are split
//! in two by the hash of their key and each half is netted in a pass of its own, as often as it takes.

use std::hash::BuildHasher;
use std::iter::repeat_n;
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, RecordBatch};
use datafusion::arrow::row::{RowConverter, Rows, SortField};
use datafusion::common::resources_err;
use datafusion::error::Result;
use datafusion::execution::TaskContext;
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryReservation};
use foldhash::quality::FixedState;
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt, future};
use hashbrown::HashMap;
use hashbrown::hash_map::EntryRef;
use iceberg_core::columnar::{Layout, nested_column, type_to_arrow};
use iceberg_core::read::{Batches, SnapshotChanges};
use iceberg_core::spec::{Field, FieldId, Schema};
use itertools::Itertools;

use crate::error::external;

/// The most that one pass holds, even without a memory limit.
const MAX_BYTES: usize = 1 << 30;
/// What a row costs beside its bytes: its slot in the hash table, and later in the sorted output.
const ROW_OVERHEAD: usize = 96;
/// More passes than two to this power would take too long to be of use.
const MAX_SPLITS: u32 = 8;

pub(super) const INSERT: &str = "INSERT";
const DELETE: &str = "DELETE";
const UPDATE_BEFORE: &str = "UPDATE_BEFORE";
const UPDATE_AFTER: &str = "UPDATE_AFTER";

/// Rows of the table, and for each its `_change_type` and the index of its commit.
pub(super) struct Changed {
    pub(super) columns: Vec<ArrayRef>,
    pub(super) types: Vec<&'static str>,
    pub(super) commits: Vec<usize>,
}

pub(super) type Changes = BoxStream<'static, Result<Changed>>;

/// A commit's rows as they are. `None` if it both deletes and inserts some, unless that `is_allowed`.
pub(super) async fn uncompared(
    changes: &SnapshotChanges,
    is_allowed: bool,
) -> Result<Option<Changes>> {
    let deleted = unless_empty(changes.deleted_rows()).await?;
    let inserted = unless_empty(changes.inserted_rows()).await?;
    let has_both = deleted.is_some() && inserted.is_some();
    let sides =
        [deleted.map(|rows| all_as(DELETE, rows)), inserted.map(|rows| all_as(INSERT, rows))];
    Ok((is_allowed || !has_both)
        .then(|| stream::iter(sides.into_iter().flatten()).flatten().boxed()))
}

/// What is left of the changes of `commits`, which are given oldest first.
pub(super) fn netted(
    commits: Vec<SnapshotChanges>,
    schema: &Schema,
    identifiers: &[FieldId],
    context: &TaskContext,
) -> Result<Changes> {
    let netting = Netting {
        commits,
        codec: Arc::new(Codec::new(schema, identifiers)?),
        pending: vec![Share { splits: 0, suffix: 0 }],
        batch_size: context.session_config().batch_size(),
        memory: MemoryConsumer::new("table_changes").register(context.memory_pool()),
    };
    let passes = stream::try_unfold(netting, |mut netting| async move {
        Result::<_>::Ok(netting.next_pass().await?.map(|changes| (changes, netting)))
    });
    Ok(passes.try_flatten().boxed())
}

async fn unless_empty(batches: Batches) -> Result<Option<Batches>> {
    let mut batches = batches.try_filter(|batch| future::ready(batch.num_rows() > 0));
    let first = batches.try_next().await.map_err(external)?;
    Ok(first.map(|first| stream::iter([Ok(first)]).chain(batches).boxed()))
}

pub(super) fn all_as(change_type: &'static str, batches: Batches) -> Changes {
    let label = move |batch: RecordBatch| Changed {
        columns: batch.columns().to_vec(),
        types: vec![change_type; batch.num_rows()],
        commits: vec![0; batch.num_rows()],
    };
    batches.map_ok(label).map_err(external).boxed()
}

/// Turns rows, and their identifiers, into bytes that compare as the values do.
struct Codec {
    rows: RowConverter,
    identifiers: RowConverter,
    /// For each identifier field, its top-level column and the names that lead down from there.
    paths: Vec<(usize, Vec<String>)>,
}

impl Codec {
    fn new(schema: &Schema, ids: &[FieldId]) -> Result<Self> {
        let sort_field = |field: &Field, layout| SortField::new(type_to_arrow(field.ty(), layout));
        let (mut identifiers, mut paths) = (Vec::new(), Vec::new());
        for path in ids.iter().filter_map(|&id| schema.path(id)) {
            let column =
                schema.fields().iter().take_while(|column| column.id() != path[0].id()).count();
            identifiers.push(sort_field(
                path[path.len() - 1],
                if path.len() == 1 { Layout::Views } else { Layout::Plain },
            ));
            paths.push((column, path[1..].iter().map(|field| field.name().to_owned()).collect()));
        }
        let rows = schema.fields().iter().map(|field| sort_field(field, Layout::Views)).collect();
        Ok(Self {
            rows: RowConverter::new(rows)?,
            identifiers: RowConverter::new(identifiers)?,
            paths,
        })
    }

    fn identifiers(&self, batch: &RecordBatch) -> Result<Option<Rows>> {
        if self.paths.is_empty() {
            return Ok(None);
        }
        let fields = self.paths.iter().map(|(column, names)| {
            nested_column(batch.column(*column), names.iter().map(String::as_str))
        });
        Ok(Some(
            self.identifiers
                .convert_columns(&fields.collect::<Result<Vec<_>, _>>().map_err(external)?)?,
        ))
    }
}

/// The rows whose hash ends in the `splits` bits of `suffix`.
#[derive(Clone, Copy)]
struct Share {
    splits: u32,
    suffix: u64,
}

impl Share {
    fn holds(self, key: &[u8]) -> bool {
        self.splits == 0 || FixedState::default().hash_one(key) % (1 << self.splits) == self.suffix
    }

    fn halves(self) -> [Self; 2] {
        [0, 1].map(|bit| Self { splits: self.splits + 1, suffix: self.suffix | bit << self.splits })
    }
}

/// How many more times each row was inserted than deleted. No count is zero.
#[derive(Default)]
struct Balance {
    /// From a row's identifier followed by the row, to the identifier's length, the count, and the commit
    /// since which that has not been zero.
    counts: HashMap<Box<[u8]>, (usize, i64, usize)>,
    bytes: usize,
}

impl Balance {
    fn add(
        &mut self,
        codec: &Codec,
        batch: &RecordBatch,
        share: Share,
        sign: i64,
        commit: usize,
    ) -> Result<()> {
        let (identifiers, rows) =
            (codec.identifiers(batch)?, codec.rows.convert_columns(batch.columns())?);
        let mut key = Vec::new();
        for (index, row) in rows.iter().enumerate() {
            let identifier = identifiers.as_ref().map(|identifiers| identifiers.row(index).data());
            if !share.holds(identifier.unwrap_or(row.data())) {
                continue;
            }
            key.clear();
            key.extend_from_slice(identifier.unwrap_or_default());
            key.extend_from_slice(row.data());
            match self.counts.entry_ref(key.as_slice()) {
                EntryRef::Occupied(entry) if entry.get().1 == -sign => {
                    entry.remove();
                    self.bytes -= key.len() + ROW_OVERHEAD;
                }
                EntryRef::Occupied(mut entry) => entry.get_mut().1 += sign,
                EntryRef::Vacant(entry) => {
                    entry.insert_with_key(
                        key.as_slice().into(),
                        (key.len() - row.data().len(), sign, commit),
                    );
                    self.bytes += key.len() + ROW_OVERHEAD;
                }
            }
        }
        Ok(())
    }

    fn into_changes(self, codec: Arc<Codec>, batch_size: usize) -> Changes {
        let sorted = self.counts.into_iter().sorted_unstable().collect_vec();
        // Each run is a row's place in `sorted`, a change type, and how many times it occurs.
        let mut runs = Vec::with_capacity(sorted.len());
        let mut start = 0;
        for group in sorted.chunk_by(|(left, (length, ..)), (right, _)| {
            *length > 0 && right.starts_with(&left[..*length])
        }) {
            let counts = || group.iter().map(|(_, (_, count, _))| *count).zip(start..);
            let total = |sign: i64| {
                counts().map(|(count, _)| (count * sign).max(0) as usize).sum::<usize>()
            };
            let updates = total(-1).min(total(1));
            for (sign, paired, alone) in [(-1, UPDATE_BEFORE, DELETE), (1, UPDATE_AFTER, INSERT)] {
                let mut unpaired = updates;
                for (count, index) in counts().filter(|(count, _)| count.signum() == sign) {
                    let count = count.unsigned_abs() as usize;
                    let pairs = count.min(unpaired);
                    unpaired -= pairs;
                    runs.extend(
                        [(index, paired, pairs), (index, alone, count - pairs)]
                            .into_iter()
                            .filter(|run| run.2 > 0),
                    );
                }
            }
            start += group.len();
        }

        let mut changes = runs
            .into_iter()
            .flat_map(|(index, change_type, times)| repeat_n((index, change_type), times));
        let batches = std::iter::from_fn(move || {
            let (indexes, types): (Vec<usize>, Vec<_>) = changes.by_ref().take(batch_size).unzip();
            let parser = codec.rows.parser();
            let rows = indexes
                .iter()
                .map(|&index| &sorted[index])
                .map(|(key, (length, ..))| parser.parse(&key[*length..]));
            let commits = indexes.iter().map(|&index| sorted[index].1.2).collect();
            (!types.is_empty())
                .then(|| Ok(Changed { columns: codec.rows.convert_rows(rows)?, types, commits }))
        });
        stream::iter(batches).boxed()
    }
}

struct Netting {
    commits: Vec<SnapshotChanges>,
    codec: Arc<Codec>,
    pending: Vec<Share>,
    batch_size: usize,
    /// Covers the balance until its changes have been sent on.
    memory: MemoryReservation,
}

impl Netting {
    async fn next_pass(&mut self) -> Result<Option<Changes>> {
        while let Some(share) = self.pending.pop() {
            self.memory.free();
            match self.balance(share).await? {
                Some(balance) => {
                    return Ok(Some(
                        balance.into_changes(Arc::clone(&self.codec), self.batch_size),
                    ));
                }
                None if share.splits < MAX_SPLITS => self.pending.extend(share.halves()),
                None => {
                    return resources_err!(
                        "more rows have changed than can be compared within the memory limit"
                    );
                }
            }
        }
        Ok(None)
    }

    /// `None` if it does not fit in memory.
    async fn balance(&mut self, share: Share) -> Result<Option<Balance>> {
        let (mut balance, is_alone) = (Balance::default(), self.commits.len() == 1);
        for (commit, changes) in self.commits.iter().enumerate() {
            let mut sides = [changes.deleted_rows(), changes.inserted_rows()];
            let mut rows_read = [Some(0), Some(0)];
            // Reading the two sides in step lets rows that were copied in order cancel straight away. Across commits
            // deletions come first, so that a copied row counts as the later commit's, as in Spark.
            while let Some((rows, side)) =
                (0..2).filter_map(|side| Some((rows_read[side]?, side))).min()
            {
                let batch = sides[side].try_next().await.map_err(external)?;
                rows_read[side] =
                    batch.as_ref().map(|batch| rows + if is_alone { batch.num_rows() } else { 0 });
                if let Some(batch) = batch {
                    balance.add(&self.codec, &batch, share, [-1, 1][side], commit)?;
                    if balance.bytes > MAX_BYTES || self.memory.try_resize(balance.bytes).is_err() {
                        return Ok(None);
                    }
                }
            }
        }
        Ok(Some(balance))
    }
}
