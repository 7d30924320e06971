//! A view's own rows: reading some of them, and the change to its files that applies a delta.

use datafusion::common::{JoinType, ScalarValue, exec_err};
use datafusion::error::Result;
use datafusion::functions_aggregate::sum::sum_udaf;
use datafusion::logical_expr::expr::WindowFunction;
use datafusion::logical_expr::{Expr, ExprFunctionExt, LogicalPlan, ident, lit, when};
use iceberg_core::scan::FileScanTask;
use iceberg_core::spec::{Field, MetadataColumn};
use iceberg_core::transaction::SnapshotChange;
use itertools::Itertools;

use super::delta::{Deltas, Held};
use crate::commands::dml;
use crate::commands::plans::{
    self, columns, encoded, extend, filter, is_plain, join_alike, numbered, project, series, union,
};
use crate::planner::StatementContext;
use crate::provider::changes::SIGN;
use crate::provider::table::scan_files;
use crate::provider::write::{Branch, Destination};

/// How many of a row's columns are used to rule out files.
const PRUNING_COLUMNS: usize = 6;
const PLACE: [MetadataColumn; 2] = [MetadataColumn::File, MetadataColumn::Pos];

const ROW: &str = "$row";
/// Tells the copies of a row apart.
const COPY: &str = "$copy";
const NET: &str = "$net";

/// A *stored row* has the view's types, in columns that are named by their position.
pub(super) struct Storage<'a> {
    pub(super) context: &'a StatementContext,
    pub(super) branch: &'a Branch,
}

/// The column of a stored row at this position.
pub(super) fn column(at: usize) -> Expr {
    ident(format!("$stored{at}"))
}

impl Storage<'_> {
    fn fields(&self) -> &[Field] {
        self.branch.table.metadata().schema().fields()
    }

    pub(super) fn columns(&self) -> Vec<Expr> {
        (0..self.fields().len()).map(column).collect()
    }

    /// `value`, which is over `rows`, in the type of the view's column at this position.
    pub(super) fn convert(&self, value: Expr, rows: &LogicalPlan, at: usize) -> Result<Expr> {
        dml::stored(self.context, value, rows.schema(), &self.fields()[at])
    }

    /// A delta of stored rows, from rows that begin with the query's columns.
    pub(super) fn delta(&self, rows: LogicalPlan, sign: Expr) -> Result<LogicalPlan> {
        let own = columns(rows.schema()).into_iter().take(self.fields().len()).enumerate();
        let values: Vec<_> = own.map(|(at, value)| self.convert(value, &rows, at)).try_collect()?;
        project(rows, series("$stored", values).0.into_iter().chain([sign.alias(SIGN)]))
    }

    /// The stored rows whose columns at these positions are the first columns of a held row.
    pub(super) async fn rows_with(&self, keys: &Held, positions: &[usize]) -> Result<LogicalPlan> {
        let (rows, _) = self.scan(keys, positions, &[]).await?;
        let held = columns(keys.plan.schema()).into_iter().zip(positions);
        let on: Vec<_> = held
            .map(|(key, &at)| self.convert(key, &keys.plan, at).map(|key| (column(at), key)))
            .try_collect()?;
        match on.is_empty() {
            true => Ok(rows),
            false => join_alike(
                rows,
                JoinType::LeftSemi,
                keys.plan.clone(),
                on,
                keys.may_have_null_keys(),
            ),
        }
    }

    /// At least those rows, and their files.
    async fn scan(
        &self,
        keys: &Held,
        positions: &[usize],
        more: &[MetadataColumn],
    ) -> Result<(LogicalPlan, Vec<FileScanTask>)> {
        let schema = scan_files(self.branch, Vec::new(), more)?.schema().clone();
        let all = columns(&schema);
        let conditions =
            keys.conditions(&positions.iter().map(|&at| all[at].clone()).collect_vec(), &schema);
        let condition = conditions.iter().cloned().fold(lit(true), Expr::and);
        let files = self
            .branch
            .files(dml::file_filter(
                self.context,
                &condition,
                &schema,
                self.branch.table.metadata().schema(),
            )?)
            .await?;
        let rows = filter(scan_files(self.branch, files.clone(), more)?.build()?, conditions)?;
        let (own, more) = all.split_at(self.fields().len());
        let more = more.iter().filter_map(|it| Some(it.clone().alias(&it.try_as_col()?.name)));
        Ok((project(rows, series("$stored", own.to_vec()).0.into_iter().chain(more))?, files))
    }

    /// Writes the files that apply a delta of stored rows. Gives the number of rows that come or go, unless none does.
    pub(super) async fn apply(
        &self,
        deltas: &Deltas<'_>,
        delta: Option<LogicalPlan>,
        destination: &Destination,
    ) -> Result<Option<(u64, SnapshotChange)>> {
        let Some(delta) = deltas.hold(delta, &[ident(SIGN)]).await? else { return Ok(None) };
        let as_change = |rows: LogicalPlan, is_new: bool| {
            let lineage = destination.lineage().iter().map(|_| lit(ScalarValue::Int64(None)));
            let place = match is_new {
                true => PLACE.iter().map(|it| dml::null_of(&it.field())).try_collect()?,
                false => PLACE.map(|it| ident(it.name())).to_vec(),
            };
            project(
                rows,
                series(
                    "$",
                    self.columns().into_iter().chain(lineage).chain(place).chain([lit(is_new)]),
                )
                .0,
            )
        };
        let (mut parts, mut scanned, mut expected) = (Vec::new(), Vec::new(), delta.rows);
        if delta.only_adds() {
            parts.push(as_change(delta.plan, true)?);
        } else {
            let Some(net) = deltas.hold(Some(self.net(delta.plan)?), &[]).await? else {
                return Ok(None);
            };
            expected = net.rows;
            parts.push(as_change(filter(net.plan.clone(), [ident(NET).gt(lit(0i64))])?, true)?);
            let plain = net
                .plan
                .schema()
                .fields()
                .iter()
                .take(self.fields().len())
                .positions(|field| is_plain(field.data_type()));
            let positions = plain.take(PRUNING_COLUMNS).collect_vec();
            let gone = filter(net.plan.clone(), [ident(NET).lt(lit(0i64))])?;
            if let Some(gone) = deltas
                .hold(Some(gone), &positions.iter().copied().map(column).collect_vec())
                .await?
            {
                let candidates;
                (candidates, scanned) = self.scan(&gone, &positions, &PLACE).await?;
                parts.push(as_change(self.copies_of(gone.plan, candidates)?, false)?);
            }
        }
        let Some(query) = union(parts)? else { return Ok(None) };
        let applied = dml::prepare_changes(
            self.context.state(),
            self.branch,
            query,
            scanned,
            destination.clone(),
        )
        .await?;
        match applied.as_ref().map(|(rows, _)| *rows) == Some(expected) {
            true => Ok(applied),
            false => exec_err!("the view lacks rows that its query gave before"),
        }
    }

    /// What is left of a delta once the same rows with opposite signs have cancelled.
    fn net(&self, delta: LogicalPlan) -> Result<LogicalPlan> {
        let rows = extend(delta, [encoded(self.columns()).alias(ROW)])?;
        let net = Expr::from(WindowFunction::new(sum_udaf(), vec![ident(SIGN)]))
            .partition_by(vec![ident(ROW)])
            .build()?;
        let rows =
            numbered(plans::window(rows, net.alias(NET))?, vec![ident(ROW)], Vec::new(), COPY)?;
        let size = when(ident(NET).lt(lit(0i64)), -ident(NET)).otherwise(ident(NET))?;
        filter(rows, [ident(COPY).lt_eq(size)])
    }

    /// As many copies of each row among `candidates` as `wanted` has.
    fn copies_of(&self, wanted: LogicalPlan, candidates: LogicalPlan) -> Result<LogicalPlan> {
        let (aliases, keys) = series("$wanted", [ident(ROW), ident(COPY)]);
        let wanted = project(wanted, aliases)?;
        let rows = extend(candidates, [encoded(self.columns()).alias(ROW)])?;
        let rows = join_alike(
            rows,
            JoinType::LeftSemi,
            wanted.clone(),
            [(ident(ROW), keys[0].clone())],
            false,
        )?;
        let rows = numbered(rows, vec![ident(ROW)], Vec::new(), COPY)?;
        join_alike(
            rows,
            JoinType::LeftSemi,
            wanted,
            [ident(ROW), ident(COPY)].into_iter().zip(keys),
            false,
        )
    }
}
