//! INSERT, and the writing half of CREATE TABLE AS.

use datafusion::common::{ScalarValue, plan_err};
use datafusion::error::Result;
use datafusion::execution::SessionState;
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder, lit};
use datafusion::sql::sqlparser::ast::{self, Ident};
use iceberg_core::columnar::datum_at;
use iceberg_core::expr::{Column, Comparison, Predicate};
use iceberg_core::manifest::DataFile;
use iceberg_core::spec::{Field, Operation, PartitionField, Transform};
use iceberg_core::transaction::{SnapshotChange, Transaction};
use icesql_functions::Dialect;
use itertools::Itertools;

use super::{new_row, values};
use crate::error::{error_at, external, locate};
use crate::names;
use crate::planner::StatementContext;
use crate::planner::lossy_text::Lineage;
use crate::provider::pinned::PinnedTables;
use crate::provider::write::{
    Assign, Branch, Destination, Input, Placement, Written, without_data_cache,
};
use crate::syntax::ast::{Insert, InsertColumns};

/// A planned INSERT.
pub(super) struct Insertion {
    /// The new rows, in the table's columns.
    pub(super) rows: LogicalPlan,
    destination: Destination,
    placement: Placement,
}

impl Insertion {
    pub(super) async fn run(self, state: &SessionState, branch: &Branch) -> Result<u64> {
        let Self { rows, destination, mut placement } = self;
        let written = async {
            let written = write(state, &rows, &destination).await?;
            if let Placement::ReplacePartitions(read) = &mut placement
                && PinnedTables::of(state).has_read(&branch.table)
            {
                *read = Some(branch.files(Predicate::always()).await?);
            }
            Ok(written)
        };
        let written = written.await;
        placement.apply(&state.task_ctx(), branch, &destination, written).await
    }
}

pub(super) async fn plan(
    context: &StatementContext,
    branch: &Branch,
    insert: &Insert,
    planned: Option<LogicalPlan>,
) -> Result<Insertion> {
    let Insert { table: _, evolves: _, overwrite, partition, columns, source } = insert;
    let destination = Destination::new(&branch.table)?;
    let fields = branch.table.metadata().schema().fields();
    let fixed = static_partition(context, branch, partition).await?;
    let mut given: Vec<Option<Expr>> = vec![None; fields.len()];
    for (index, value) in &fixed {
        given[*index] = Some(lit(value.clone()));
    }

    // The columns that the query fills, in its order. BY NAME learns them from the query.
    let filled = match columns {
        InsertColumns::ByName => None,
        // Evolution has checked that the names agree.
        InsertColumns::ByPosition if planned.is_some() => None,
        InsertColumns::ByPosition => {
            Some((0..fields.len()).filter(|index| given[*index].is_none()).collect_vec())
        }
        InsertColumns::Listed(listed) => {
            Some(listed.iter().map(|name| new_row::position(fields, name)).try_collect()?)
        }
    };
    if let Some(twice) = filled.iter().flatten().duplicates().next() {
        return plan_err!("column {} is given twice", fields[*twice].name());
    }
    let is_by_position = filled.is_some() && matches!(columns, InsertColumns::ByPosition);
    let query = match (&filled, values::rows_of(source)) {
        _ if let Some(planned) = planned => planned,
        (Some(filled), Some(rows)) => {
            values::plan(
                context,
                &rows,
                &filled.iter().map(|at| &fields[*at]).collect_vec(),
                is_by_position,
            )
            .await?
        }
        (None, Some(_)) => {
            return plan_err!(
                "BY NAME needs a query whose columns have names, and VALUES have none"
            );
        }
        (_, None) => context.plan_query(source.as_ref().clone()).await?,
    };
    let schema = query.schema();
    let from_query = match filled {
        None => new_row::by_name(fields, schema)?
            .into_iter()
            .enumerate()
            .filter_map(|(at, value)| Some((at, value?)))
            .collect(),
        Some(filled) if filled.len() != schema.fields().len() => {
            let (count, names) =
                (schema.fields().len(), filled.iter().map(|at| fields[*at].name()).join(", "));
            return plan_err!(
                "the query has {count} columns, but INSERT needs {}: {names}",
                filled.len()
            );
        }
        Some(filled) => filled.into_iter().zip(schema.iter().map(Expr::from)).collect_vec(),
    };
    for (index, mut value) in from_query {
        if is_by_position {
            value = new_row::by_position(context, value, schema, &fields[index])?;
        }
        if given[index].replace(value).is_some() {
            return plan_err!("column {} is given twice, once by PARTITION", fields[index].name());
        }
    }

    let is_dynamic = context.environment().overwrites_dynamically
        // In Spark only the setting decides, and a column without a value changes nothing.
        || partition.len() > fixed.len() && context.dialect() != Dialect::Spark;
    let placement = match (overwrite, is_dynamic) {
        (false, _) => Placement::Append,
        (true, true) => Placement::ReplacePartitions(None),
        (true, false) => {
            let equalities = fixed.iter().map(|(index, value)| equals(&fields[*index], value));
            Placement::overwrite(branch, Predicate::all(equalities.collect::<Result<Vec<_>>>()?))
                .await?
        }
    };
    Ok(Insertion { rows: table_rows(context, fields, given, query)?, destination, placement })
}

/// Writes the rows of `query`, whose columns are the new table's in order, and applies them with `transaction`.
pub(crate) async fn create_as(
    context: &StatementContext,
    mut transaction: Transaction,
    query: LogicalPlan,
) -> Result<u64> {
    let destination = Destination::new(transaction.table())?;
    let files = write_query(context, &destination, query).await?;
    let count = files.iter().map(DataFile::record_count).sum();
    if context.pinned().has_read(&destination.table) {
        transaction.require_unchanged_rows();
    }
    if !files.is_empty() {
        transaction.add(SnapshotChange::new(Operation::Append).add_files(files));
    }
    context
        .transaction()
        .apply(transaction, Some(&destination.new_files))
        .await
        .map_err(external)?;
    Ok(count)
}

/// Writes the rows of `query`, whose columns are the table's in order.
pub(crate) async fn write_query(
    context: &StatementContext,
    destination: &Destination,
    query: LogicalPlan,
) -> Result<Vec<DataFile>> {
    let state = context.state();
    let given = query.schema().iter().map(|column| Some(Expr::from(column))).collect();
    let rows = table_rows(context, destination.table.metadata().schema().fields(), given, query)?;
    let files = async {
        destination.finish(&state.task_ctx(), write(state, &rows, destination).await?).await
    };
    destination.new_files.discard_on_error(files.await).await
}

async fn write(
    state: &SessionState,
    rows: &LogicalPlan,
    destination: &Destination,
) -> Result<Written> {
    let state = &without_data_cache(state);
    destination.write(state, state.create_physical_plan(rows).await?, Input::Rows, Vec::new()).await
}

fn table_rows(
    context: &StatementContext,
    fields: &[Field],
    given: Vec<Option<Expr>>,
    query: LogicalPlan,
) -> Result<LogicalPlan> {
    let values = new_row::with_defaults(context, fields, given, query.schema())?;
    Lineage::of(&query)?.check(&values, query.schema(), fields)?;
    LogicalPlanBuilder::from(query).project(super::changes::numbered(values))?.build()
}

/// The columns that a PARTITION clause gives values to, by position. The others need only be partitioned by.
async fn static_partition(
    context: &StatementContext,
    branch: &Branch,
    clause: &[(Ident, Option<ast::Expr>)],
) -> Result<Vec<(usize, ScalarValue)>> {
    let table = branch.table.metadata();
    let fields = table.schema().fields();
    let live = || table.spec().fields().iter().filter(|part| *part.transform() != Transform::Void);
    let mut fixed = Vec::new();
    for (name, value) in clause {
        if value.is_none() && live().any(|part| names::matches(name, part.name())) {
            continue;
        }
        let index = new_row::position(fields, name)?;
        let usable =
            |part: &PartitionField| value.is_none() || *part.transform() == Transform::Identity;
        if !live().any(|part| part.source_id() == fields[index].id() && usable(part)) {
            let message = match live().any(|part| part.source_id() == fields[index].id()) {
                true => format!(
                    "the table is partitioned by a transform of {name}; PARTITION ({name}) takes no value"
                ),
                false => format!("the table is not partitioned by {name}"),
            };
            return Err(error_at(name.span, message));
        }
        let Some(value) = value else { continue };
        if fixed.iter().any(|(earlier, _)| *earlier == index) {
            return Err(error_at(name.span, format!("column {name} is given twice")));
        }
        new_row::expect_parameter(context, value, &fields[index]);
        let zone = context.state().config_options().execution.time_zone.as_deref();
        let value = context.evaluate(value.clone()).await?.to_array()?;
        let value = Assign::new(&fields[index])
            .apply(&value, zone)
            .map_err(|error| locate(error, name.span))?;
        fixed.push((index, ScalarValue::try_from_array(&value, 0)?));
    }
    Ok(fixed)
}

/// The rows of a partition, where NULL equals NULL.
fn equals(field: &Field, value: &ScalarValue) -> Result<Predicate> {
    let column = Column::of(field);
    match datum_at(&value.to_array()?, 0, field.ty()).map_err(external)? {
        None => Ok(column.is_null()),
        Some(value) if value.is_nan() => Ok(column.is_nan()),
        Some(value) => column.compare(Comparison::Eq, value).map_err(external),
    }
}
