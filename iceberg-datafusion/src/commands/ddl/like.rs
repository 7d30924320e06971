//! CREATE TABLE .. LIKE: the definition of another table, without its rows, location or properties.

use datafusion::error::Result;
use datafusion::sql::sqlparser::ast::ObjectName;
use iceberg_core::TableRead;
use iceberg_core::commit::{PartitionTerm, SortTerm, TableCreation};
use iceberg_core::spec::{FormatVersion, Schema, TableMetadata, Transform};

use super::create;
use crate::error::external;
use crate::names;
use crate::planner::StatementContext;
use crate::planner::lookup::{self, Found};
use crate::syntax::ast::table_factor;

/// Of a view, or anything else that is no table, only the names and types of the columns are copied.
pub(super) async fn creation(
    context: &StatementContext,
    model: ObjectName,
    with_partitioning: bool,
) -> Result<(Schema, TableCreation)> {
    let Found::Table { table, suffix: None, .. } =
        lookup::require(context, &names::parts(&model)).await?
    else {
        let fields = create::fields_of(
            &context.plan_relation(table_factor(model)).await?,
            FormatVersion::V2,
        )?;
        let schema = Schema::with_fresh_ids(fields).map_err(external)?;
        return Ok((schema.clone(), TableCreation::new(schema)));
    };
    table.note_read(|| Some(TableRead::Definition));
    let (metadata, schema) = (table.metadata(), table.metadata().schema());
    let version = ("format-version".to_owned(), i64::from(metadata.format_version()).to_string());
    let creation = TableCreation::new(Schema::clone(schema)).with_properties([version].into());
    Ok((Schema::clone(schema), laid_out_like(metadata, creation, with_partitioning)))
}

/// Adds a table's sort order, and perhaps its partitioning, by the names of their columns.
pub(crate) fn laid_out_like(
    metadata: &TableMetadata,
    creation: TableCreation,
    with_partitioning: bool,
) -> TableCreation {
    let path = |id| {
        Some(
            metadata
                .schema()
                .path(id)?
                .iter()
                .map(|field| field.name().to_owned())
                .collect::<Vec<_>>(),
        )
    };
    let order = metadata.sort_order().fields().iter().filter_map(|key| {
        Some(SortTerm::new(
            path(key.source_id())?,
            key.transform().clone(),
            key.direction(),
            key.null_order(),
        ))
    });
    let live = metadata
        .spec()
        .fields()
        .iter()
        .filter(|field| with_partitioning && *field.transform() != Transform::Void);
    let terms = live.filter_map(|field| {
        Some(
            PartitionTerm::new(path(field.source_id())?, field.transform().clone())
                .with_name(field.name()),
        )
    });
    terms.fold(creation.with_sort_order(order.collect()), TableCreation::with_partition_field)
}
