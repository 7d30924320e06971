//! One refresh of one view.

use datafusion::common::{internal_err, plan_err};
use datafusion::error::Result;
use datafusion::logical_expr::{LogicalPlan, ident};
use futures::FutureExt;
use iceberg_core::Table;
use iceberg_core::commit::TableCreation;
use iceberg_core::expr::Predicate;
use iceberg_core::manifest::DataFile;
use iceberg_core::materialized_view::{Definition, State};
use iceberg_core::spec::{Field, Operation, Schema, Snapshot, Type};
use iceberg_core::transaction::{SnapshotChange, Transaction};
use itertools::Itertools;

use super::delta::Deltas;
use super::groups::{self, Strategy};
use super::method::{Method, Verdict};
use super::query::{Query, Refreshable};
use super::shape::{Shape, outline};
use super::storage::Storage;
use crate::SqlError;
use crate::commands::{ddl, dml};
use crate::error::external;
use crate::planner::StatementContext;
use crate::planner::lookup::FullName;
use crate::provider::changes::SIGN;
use crate::provider::write::{Branch, Destination, operation};

/// Changes that take reading fewer rows than this are applied, however small the tables are.
const FEW_ROWS: u64 = 200_000;
/// What a changed row, and a row that is written, cost beside one that is scanned.
const CHANGED_ROW_COST: u64 = 2;
const WRITTEN_ROW_COST: u64 = 4;

pub(super) struct View {
    pub(super) table: Table,
    pub(super) query: Query,
}

/// What a refresh did.
pub(super) struct Report {
    pub(super) method: &'static str,
    pub(super) reason: String,
    /// Those that came and those that went or, in a full refresh, those that were written.
    pub(super) rows: u64,
}

impl View {
    pub(super) async fn plan(context: &StatementContext, table: Table) -> Result<Self> {
        let definition = Definition::of(&table).map_err(external)?;
        let Some((definition, (catalog, ident))) =
            definition.zip(table.catalog().zip(table.ident()))
        else {
            return plan_err!("{} is not a materialized view", table.name());
        };
        let name = FullName { catalog: catalog.clone(), ident: ident.clone() };
        let query = Query::plan(context, &name, &definition).boxed().await?;
        query.check_apart_from(&table)?;
        Ok(Self { table, query })
    }

    /// Also gives the table as it then is.
    pub(super) async fn refresh(&self, in_full: bool) -> Result<(Report, Table)> {
        let context = &self.query.context;
        let branch = Branch::new(context.transaction(), &self.table, None)?;
        let _turn = context.transaction().take_turn(&self.table).await;
        let (mut method, deltas) = self.choose(in_full).await?;
        let report = |method: &Method, rows| Report {
            method: method.name(),
            reason: method.reason(&self.query),
            rows,
        };
        if let Some((shape, deltas)) = self.shape().zip(deltas) {
            let destination = Destination::new(&self.table)?.moving_rows();
            let written = self.write_changes(shape, &deltas, &branch, &destination).boxed().await;
            match destination.new_files.discard_on_error(written).await {
                Ok(change) => {
                    let (rows, change) = change.unzip();
                    let table = self
                        .query
                        .commit(Transaction::new(&self.table), change, &destination)
                        .await?;
                    return Ok((report(&method, rows.unwrap_or(0)), table));
                }
                // A delta joins old rows to new ones, and so can meet an error that the query never does.
                Err(error) => {
                    method = Method::Full(format!(
                        "applying the changes failed: {}",
                        SqlError::from(error).message()
                    ))
                }
            }
        }
        let (rows, table) = match method {
            // Expiry may now have the snapshots that a source's compaction has replaced.
            Method::Fresh if self.has_moved() => (
                0,
                self.query
                    .commit(
                        Transaction::new(&self.table),
                        None,
                        &Destination::for_deletes(&self.table),
                    )
                    .await?,
            ),
            Method::Fresh => (0, self.table.clone()),
            _ => self.query.fill(self.with_query_columns()?).boxed().await?,
        };
        Ok((report(&method, rows), table))
    }

    /// The method and its reason, and then the plan.
    pub(super) async fn explain(&self, in_full: bool) -> Result<[String; 2]> {
        let (method, deltas) = self.choose(in_full).await?;
        let plan = match self.shape().filter(|_| !matches!(method, Method::Full(_))) {
            Some(shape) => outline(&shape.plan, &|node| note(shape, deltas.as_ref(), node)),
            None => self
                .query
                .context
                .state()
                .optimize(&self.query.rows())?
                .display_indent()
                .to_string(),
        };
        Ok([format!("{}: {}", method.name(), method.reason_and_outlook(&self.query)), plan])
    }

    fn shape(&self) -> Option<&Shape> {
        if let Refreshable::Incrementally(shape) = &self.query.refresh { Some(shape) } else { None }
    }

    fn has_moved(&self) -> bool {
        let (view, sources) = (self.table.metadata(), self.query.state().sources);
        State::of(view).is_none_or(|last| {
            last.sources != sources || last.snapshot_id != view.current_snapshot().map(|it| it.id())
        })
    }

    async fn choose(&self, in_full: bool) -> Result<(Method, Option<Deltas<'_>>)> {
        let method = if in_full {
            Method::Full("FULL was asked for".to_owned())
        } else {
            Verdict::of(&self.table, &self.query).method
        };
        let Method::Incremental(histories) = &method else { return Ok((method, None)) };
        let deltas = match Deltas::plan(self.query.context.state(), &self.query.sources, histories)
            .boxed()
            .await
        {
            Ok(deltas) => deltas,
            Err(error) => {
                return Ok((
                    Method::Full(format!(
                        "the changes cannot be read: {}",
                        SqlError::from(error).message()
                    )),
                    None,
                ));
            }
        };
        let size = |snapshot: Option<&Snapshot>| {
            snapshot.map_or(0, |it| it.summary_count("total-records").unwrap_or(u64::MAX))
        };
        let written = size(self.table.metadata().current_snapshot().map(AsRef::as_ref))
            .saturating_mul(WRITTEN_ROW_COST);
        let in_full = self
            .query
            .sources
            .iter()
            .map(|source| size(source.snapshot.as_deref()))
            .fold(written, u64::saturating_add);
        Ok(match deltas.rows_to_read(None) {
            rows if rows > FEW_ROWS && rows.saturating_mul(CHANGED_ROW_COST) > in_full => (
                Method::Full(format!(
                    "that is cheaper than comparing the {rows} rows of the files that changed"
                )),
                None,
            ),
            _ => (method, Some(deltas)),
        })
    }

    async fn write_changes(
        &self,
        shape: &Shape,
        deltas: &Deltas<'_>,
        branch: &Branch,
        destination: &Destination,
    ) -> Result<Option<(u64, SnapshotChange)>> {
        if !self.has_query_columns()?.1 {
            return internal_err!("the view's columns differ from its query's");
        }
        let storage = Storage { context: &self.query.context, branch };
        let delta = match &shape.top {
            Some(top) => groups::delta(top, deltas, &storage).boxed().await?,
            None => deltas
                .of(&shape.plan)
                .await?
                .map(|delta| storage.delta(delta, ident(SIGN)))
                .transpose()?,
        };
        storage.apply(deltas, delta, destination).boxed().await
    }

    /// The query's columns, and whether the view has just those.
    fn has_query_columns(&self) -> Result<(Vec<Field>, bool)> {
        let layout = |fields: &[Field]| {
            let kind = |ty: &Type| match ty {
                Type::Struct(members) => format!("struct of {}", members.len()),
                Type::List(_) | Type::Map { .. } => String::new(),
                plain => plain.to_string(),
            };
            fields
                .iter()
                .flat_map(Field::descendants)
                .map(|field| (field.name().to_owned(), kind(field.ty())))
                .collect_vec()
        };
        let view = self.table.metadata();
        let fields = ddl::fields_of(&self.query.plan, view.format_version())?;
        let is_same = layout(&fields) == layout(view.schema().fields());
        Ok((fields, is_same))
    }

    /// Begins a change that gives the view the columns that its query has now.
    fn with_query_columns(&self) -> Result<Transaction> {
        let (fields, is_same) = self.has_query_columns()?;
        if is_same {
            return Ok(Transaction::new(&self.table));
        }
        let view = self.table.metadata();
        let comment = |field: Field| {
            view.schema()
                .find(&[field.name()])
                .and_then(Field::doc)
                .into_iter()
                .fold(field, Field::with_doc)
        };
        let schema =
            Schema::with_fresh_ids(fields.into_iter().map(comment).collect()).map_err(external)?;
        Transaction::replace(
            &self.table,
            ddl::laid_out_like(view, TableCreation::new(schema), true),
        )
        .map_err(external)
    }
}

impl Query {
    pub(crate) fn check_apart_from(&self, view: &Table) -> Result<()> {
        match self.reads(view.metadata().uuid()) {
            true => plan_err!("the materialized view {} cannot read itself", view.name()),
            false => Ok(()),
        }
    }

    /// Makes the query's rows the only ones of the table that `transaction` leaves.
    pub(crate) async fn fill(&self, transaction: Transaction) -> Result<(u64, Table)> {
        let destination = Destination::new(transaction.table())?;
        let files = dml::write_query(&self.context, &destination, self.rows()).boxed().await?;
        let rows = files.iter().map(DataFile::record_count).sum();
        let change = match transaction.table().metadata().current_snapshot() {
            Some(_) => SnapshotChange::new(operation(!files.is_empty(), true)).remove_all(),
            None => SnapshotChange::new(Operation::Append),
        };
        Ok((rows, self.commit(transaction, Some(change.add_files(files)), &destination).await?))
    }

    async fn commit(
        &self,
        mut transaction: Transaction,
        change: Option<SnapshotChange>,
        destination: &Destination,
    ) -> Result<Table> {
        // A snapshot of an open transaction keeps its id when it is played onto other writers' rows.
        for source in &self.sources {
            source.provider.table().note_read_at(source.provider.version(), &Predicate::always());
        }
        change.into_iter().for_each(|change| transaction.add(change));
        self.state().record(&mut transaction).map_err(external)?;
        self.context
            .transaction()
            .apply(transaction, Some(&destination.new_files))
            .await
            .map_err(external)
    }

    /// How it will be refreshed, as the end of a sentence.
    pub(crate) fn outlook(&self) -> String {
        match &self.refresh {
            Refreshable::Incrementally(_) => "incrementally".to_owned(),
            Refreshable::WhenSourcesChange(why) | Refreshable::Always(why) => {
                format!("in full, because {why}")
            }
        }
    }
}

/// What an incremental refresh does at an operator.
fn note(shape: &Shape, deltas: Option<&Deltas<'_>>, node: &LogicalPlan) -> Option<String> {
    Some(match node {
        LogicalPlan::TableScan(scan) => {
            match deltas.map_or(0, |deltas| deltas.rows_to_read(Some(scan))) {
                0 => "unchanged".to_owned(),
                rows => format!("rows read for its changes: about {rows}"),
            }
        }
        LogicalPlan::Join(_) => {
            "joins each side's changes to the rows that have their keys".to_owned()
        }
        LogicalPlan::Aggregate(_) | LogicalPlan::Window(_) => {
            match shape.top.as_ref().filter(|top| top.node == *node) {
                Some(top) => Strategy::of(top).describe().to_owned(),
                None => {
                    "recomputes the groups that changed, as they were and as they are".to_owned()
                }
            }
        }
        _ => return None,
    })
}
