//! `rewrite_data_files` and `rewrite_position_delete_files`.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, Int32Array, Int64Array};
use datafusion::arrow::datatypes::DataType::{Int32, Int64};
use datafusion::common::plan_err;
use datafusion::error::Result;
use datafusion::sql::sqlparser::tokenizer::Token;
use iceberg_core::Table;
use iceberg_core::expr::Predicate;
use iceberg_core::spec::{NullOrder, Schema, SortDirection, SortField};
use iceberg_core::write::Term;

use super::{Columns, Procedure};
use crate::commands::compaction::{self, Options, Strategy};
use crate::commands::ddl;
use crate::commands::dml::{condition, file_filter};
use crate::error::external;
use crate::planner::StatementContext;
use crate::planner::arguments::{Arguments, Kind, Parameter};
use crate::provider::table::scan_files;
use crate::provider::write::Branch;
use crate::syntax::parse::{self, Words};

pub(super) struct RewriteDataFiles;

impl Procedure for RewriteDataFiles {
    fn name(&self) -> &'static str {
        "rewrite_data_files"
    }

    fn parameters(&self) -> &'static [Parameter] {
        const PARAMETERS: &[Parameter] = &[
            Parameter::required("table", Kind::Text),
            Parameter::optional("strategy", Kind::Text),
            Parameter::optional("sort_order", Kind::Text),
            Parameter::optional("options", Kind::Map),
            Parameter::optional("where", Kind::Text),
        ];
        PARAMETERS
    }

    fn columns(&self) -> Columns {
        const {
            &[
                ("rewritten_data_files_count", Int32),
                ("added_data_files_count", Int32),
                ("rewritten_bytes_count", Int64),
                ("failed_data_files_count", Int32),
                ("removed_delete_files_count", Int32),
            ]
        }
    }

    async fn call(
        &self,
        context: &StatementContext,
        arguments: &Arguments,
    ) -> Result<Vec<ArrayRef>> {
        let table = arguments.table(context, "table").await?;
        let (strategy, options) =
            (strategy(&table, arguments)?, Options::new(arguments.map("options")));
        let filter = filter(context, &table, arguments).await?;
        let report =
            compaction::data::rewrite(context.state(), &table, filter, strategy, options).await?;
        Ok(vec![
            int(report.rewritten_files),
            int(report.added_files),
            long(report.rewritten_bytes),
            int(report.failed_files),
            int(report.removed_delete_files),
        ])
    }
}

pub(super) struct RewritePositionDeleteFiles;

impl Procedure for RewritePositionDeleteFiles {
    fn name(&self) -> &'static str {
        "rewrite_position_delete_files"
    }

    fn parameters(&self) -> &'static [Parameter] {
        const PARAMETERS: &[Parameter] = &[
            Parameter::required("table", Kind::Text),
            Parameter::optional("options", Kind::Map),
            Parameter::optional("where", Kind::Text),
        ];
        PARAMETERS
    }

    fn columns(&self) -> Columns {
        const {
            &[
                ("rewritten_delete_files_count", Int32),
                ("added_delete_files_count", Int32),
                ("rewritten_bytes_count", Int64),
                ("added_bytes_count", Int64),
            ]
        }
    }

    async fn call(
        &self,
        context: &StatementContext,
        arguments: &Arguments,
    ) -> Result<Vec<ArrayRef>> {
        let table = arguments.table(context, "table").await?;
        let filter = filter(context, &table, arguments).await?;
        let report = compaction::deletes::rewrite(
            context.state(),
            &table,
            filter,
            Options::new(arguments.map("options")),
        )
        .await?;
        Ok(vec![
            int(report.rewritten_files),
            int(report.added_files),
            long(report.rewritten_bytes),
            long(report.added_bytes),
        ])
    }
}

fn int(count: impl TryInto<i32>) -> ArrayRef {
    Arc::new(Int32Array::from(vec![count.try_into().unwrap_or(i32::MAX)]))
}

fn long(count: u64) -> ArrayRef {
    Arc::new(Int64Array::from(vec![count.cast_signed()]))
}

/// The `where` argument. It picks files by their metadata, so all of it must be of a kind that can.
async fn filter(
    context: &StatementContext,
    table: &Table,
    arguments: &Arguments,
) -> Result<Predicate> {
    let Some(text) = arguments.text("where") else { return Ok(Predicate::always()) };
    let rows =
        scan_files(&Branch::new(context.transaction(), table, None)?, Vec::new(), &[])?.build()?;
    let planned = async {
        let condition =
            condition(context, &parse::expr(text, context.dialect())?, rows.schema()).await?;
        file_filter(context, &condition, rows.schema(), table.metadata().schema())
    };
    match planned.await {
        Ok(filter) if !filter.has_opaque_part() => Ok(filter),
        Ok(_) => Err(arguments
            .invalid("where", "files can be chosen only by comparing columns with constants")),
        Err(error) => Err(arguments.invalid("where", crate::SqlError::from(error))),
    }
}

fn strategy(table: &Table, arguments: &Arguments) -> Result<Strategy> {
    let metadata = table.metadata();
    let name = arguments.text("strategy").map(str::to_ascii_lowercase);
    match (name.as_deref(), arguments.text("sort_order")) {
        (None | Some("binpack"), None) => Ok(Strategy::Binpack),
        (Some("binpack"), Some(_)) => {
            Err(arguments.invalid("sort_order", "it needs the strategy 'sort'"))
        }
        (Some("sort"), None) if metadata.sort_order().fields().is_empty() => Err(arguments
            .invalid("strategy", "the table has no sort order, so 'sort' needs a sort_order")),
        (Some("sort"), None) => Ok(Strategy::Sort(metadata.sort_order().fields().to_vec())),
        (None | Some("sort"), Some(order)) => sort_order(order, metadata.schema())
            .map_err(|error| arguments.invalid("sort_order", crate::SqlError::from(error))),
        (Some(_), _) => Err(arguments.invalid("strategy", "it must be 'binpack' or 'sort'")),
    }
}

/// The keys of `WRITE ORDERED BY`, or `zorder(columns)`.
fn sort_order(text: &str, schema: &Schema) -> Result<Strategy> {
    let (is_zorder, keys) = parse::parse_all(text, icesql_functions::Dialect::Icesql, |outer| {
        let parser = &mut outer.parser;
        if parser.peek_nth_token_ref(1).token == Token::LParen && parser.eat("ZORDER") {
            return Ok((true, parser.list(parse::ddl::sort_key)?));
        }
        Ok((false, parser.commas(parse::ddl::sort_key)?))
    })?;
    let bind = |key| ddl::columns::sort_term(schema, key)?.bind(schema).map_err(external);
    let fields: Vec<SortField> = keys.into_iter().map(bind).collect::<Result<_>>()?;
    if !is_zorder {
        return Ok(Strategy::Sort(fields));
    }
    if fields.is_empty() {
        return plan_err!("a z-order needs columns");
    }
    if fields.iter().any(|key| {
        key.direction() == SortDirection::Descending || key.null_order() == NullOrder::Last
    }) {
        return plan_err!("a z-order has no direction");
    }
    let terms = fields.iter().map(|key| Term::new(schema, key.source_id(), key.transform()));
    terms.collect::<Result<_, _>>().map(Strategy::ZOrder).map_err(external)
}
