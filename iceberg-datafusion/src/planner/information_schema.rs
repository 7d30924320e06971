//! `information_schema`: one catalog's namespaces, tables, views, columns and health, read when it is scanned.

use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::{DataType, Field, Schema as ArrowSchema, SchemaRef};
use datafusion::catalog::information_schema::InformationSchemaProvider;
use datafusion::catalog::{SchemaProvider, Session, TableProvider};
use datafusion::common::{ScalarValue, TableReference};
use datafusion::datasource::memory::MemorySourceConfig;
use datafusion::error::Result;
use datafusion::execution::SessionState;
use datafusion::logical_expr::{
    BinaryExpr, Expr, Operator, TableProviderFilterPushDown, TableType,
};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::sql::sqlparser::ast::Ident;
use futures::{FutureExt, StreamExt, TryStreamExt};
use iceberg_core::catalog::{Catalog, TableIdent};
use iceberg_core::inspect::{Check, diagnose};
use iceberg_core::materialized_view::Bookmarks;
use iceberg_core::spec::{Schema, Type};
use iceberg_core::{Error, Table};
use tokio::sync::OnceCell;

use super::StatementContext;
use crate::error::external;
use crate::names;
use crate::provider::listing;
use crate::syntax::render::{default_sql, type_sql};

const NAME: &str = "information_schema";
const CONCURRENT_LOADS: usize = 8;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Kind {
    Schemata,
    Tables,
    Views,
    Columns,
    Health,
}

const KINDS: [(&str, Kind); 5] = [
    ("schemata", Kind::Schemata),
    ("tables", Kind::Tables),
    ("views", Kind::Views),
    ("columns", Kind::Columns),
    ("health", Kind::Health),
];

/// The table that `[catalog.]information_schema.table` names, if `parts` has that form.
pub(crate) fn find(
    context: &StatementContext,
    parts: &[Ident],
) -> Result<Option<(Arc<dyn TableProvider>, TableReference)>> {
    let (catalog, table) = match parts {
        [schema, table] if names::matches(schema, NAME) => {
            (context.current().catalog.clone(), table)
        }
        [catalog, schema, table] if names::matches(schema, NAME) => {
            (Some(context.sources().require_catalog(catalog)?), table)
        }
        _ => return Ok(None),
    };
    if let Some((catalog, (name, kind))) =
        catalog.zip(KINDS.into_iter().find(|(name, _)| names::matches(table, name)))
    {
        let name = TableReference::full(catalog.name(), NAME, name);
        return Ok(Some((Arc::new(InformationTable { catalog, kind }), name)));
    }
    let name = TableReference::partial(NAME, table.value.to_lowercase());
    Ok(datafusion_table(context.state(), &name).map(|provider| (provider, name)))
}

/// One of DataFusion's own tables in `information_schema`, such as `df_settings`.
pub(crate) fn datafusion_table(
    state: &SessionState,
    name: &TableReference,
) -> Option<Arc<dyn TableProvider>> {
    let schema = InformationSchemaProvider::new(state.catalog_list().clone())
        .with_table_functions(state.table_functions().clone());
    // It makes its tables without waiting.
    schema.table(name.table()).now_or_never()?.ok()?.filter(|_| name.schema() == Some(NAME))
}

#[derive(Debug)]
struct InformationTable {
    catalog: Arc<dyn Catalog>,
    kind: Kind,
}

type Row = Vec<ScalarValue>;

impl InformationTable {
    /// The rows, less those that `filters` rule out by name before anything is loaded.
    async fn rows(&self, filters: &[Expr]) -> Result<Vec<Row>> {
        let catalog = self.catalog.as_ref();
        let mut namespaces = listing::all_namespaces(catalog).await?;
        if self.kind == Kind::Schemata {
            return Ok(namespaces
                .iter()
                .map(|name| vec![catalog.name().into(), name.to_string().into()])
                .collect());
        }
        namespaces.retain(|namespace| allows(filters, "table_schema", &namespace.to_string()));
        let mut relations = Vec::new();
        for namespace in &namespaces {
            if self.kind != Kind::Views {
                relations.extend(
                    listing::tables(catalog, namespace)
                        .await?
                        .into_iter()
                        .map(|ident| (ident, false)),
                );
            }
            relations.extend(
                listing::views(catalog, namespace).await?.into_iter().map(|ident| (ident, true)),
            );
        }
        relations.retain(|(ident, _)| allows(filters, "table_name", ident.name()));
        let bookmarks = &OnceCell::new();
        let loads: Vec<_> = relations
            .into_iter()
            .map(|(ident, is_view)| self.rows_of(ident, is_view, bookmarks).boxed())
            .collect();
        futures::stream::iter(loads).buffered(CONCURRENT_LOADS).try_concat().await
    }

    async fn rows_of(
        &self,
        ident: TableIdent,
        is_view: bool,
        bookmarks: &OnceCell<Bookmarks>,
    ) -> Result<Vec<Row>> {
        let details = match (self.kind, is_view) {
            (Kind::Schemata | Kind::Tables, _) => {
                Ok(vec![vec![if is_view { "VIEW" } else { "BASE TABLE" }.into()]])
            }
            (Kind::Views, _) => self.catalog.load_view(&ident).await.map(|view| {
                view.representations()
                    .map(|(dialect, sql)| vec![sql.into(), dialect.into()])
                    .collect()
            }),
            (Kind::Columns, true) => {
                self.catalog.load_view(&ident).await.map(|view| columns(view.schema()))
            }
            (Kind::Columns, false) => Table::load(self.catalog.clone(), &ident)
                .await
                .map(|table| columns(table.metadata().schema())),
            (Kind::Health, true) => Ok(Vec::new()),
            (Kind::Health, false) => {
                self.health(
                    &ident,
                    bookmarks.get_or_init(|| Bookmarks::in_catalog(&self.catalog)).await,
                )
                .boxed()
                .await
            }
        };
        let details = match details {
            // It was dropped after it was listed.
            Err(Error::NotFound { .. }) => Vec::new(),
            details => details.map_err(external)?,
        };
        let name: Row = vec![
            self.catalog.name().into(),
            ident.namespace().to_string().into(),
            ident.name().into(),
        ];
        Ok(details.into_iter().map(|detail| [name.clone(), detail].concat()).collect())
    }

    /// A table that cannot be read has one row, which says why.
    async fn health(&self, ident: &TableIdent, bookmarks: &Bookmarks) -> Result<Vec<Row>, Error> {
        let rows = async {
            let table = Table::load(self.catalog.clone(), ident).await?;
            let row = |check: Check| {
                vec![
                    check.topic.into(),
                    check.needs_attention.into(),
                    check.count.cast_signed().into(),
                    check.detail.into(),
                    ScalarValue::Utf8(check.remedy.call(&table)),
                ]
            };
            Ok(diagnose(&table, Some(bookmarks)).await?.into_iter().map(row).collect())
        };
        rows.await.or_else(|error| match error {
            Error::NotFound { kind: "table", .. } => Err(error),
            _ => Ok(vec![vec![
                "unreadable".into(),
                true.into(),
                ScalarValue::Int64(None),
                error.to_string().into(),
                ScalarValue::Utf8(None),
            ]]),
        })
    }
}

fn columns(schema: &Schema) -> Vec<Row> {
    let row = |(field, position): (&iceberg_core::spec::Field, i64)| {
        let digits = match field.ty() {
            Type::Decimal { precision, scale } => Some((i64::from(*precision), i64::from(*scale))),
            _ => None,
        };
        vec![
            field.name().into(),
            position.into(),
            ScalarValue::Utf8(default_sql(field)),
            if field.is_required() { "NO" } else { "YES" }.into(),
            type_sql(field.ty()).into(),
            digits.map(|(precision, _)| precision).into(),
            digits.map(|(_, scale)| scale).into(),
            field.doc().into(),
        ]
    };
    schema.fields().iter().zip(1..).map(row).collect()
}

/// Whether no filter of the form `column = 'text'` rules out `value`.
fn allows(filters: &[Expr], column: &str, value: &str) -> bool {
    filters.iter().all(|filter| match filter {
        Expr::BinaryExpr(BinaryExpr { left, op: Operator::Eq, right })
            if left.try_as_col().is_some_and(|c| c.name == column) =>
        {
            right
                .as_literal()
                .and_then(ScalarValue::try_as_str)
                .flatten()
                .is_none_or(|wanted| wanted == value)
        }
        _ => true,
    })
}

#[async_trait]
impl TableProvider for InformationTable {
    fn schema(&self) -> SchemaRef {
        let text = |name| Field::new(name, DataType::Utf8, true);
        let number = |name| Field::new(name, DataType::Int64, true);
        let details = match self.kind {
            Kind::Schemata => {
                return Arc::new(ArrowSchema::new(vec![text("catalog_name"), text("schema_name")]));
            }
            Kind::Tables => vec![text("table_type")],
            Kind::Views => vec![text("view_definition"), text("dialect")],
            Kind::Health => vec![
                text("topic"),
                Field::new("needs_attention", DataType::Boolean, true),
                number("count"),
                text("detail"),
                text("remedy"),
            ],
            Kind::Columns => vec![
                text("column_name"),
                number("ordinal_position"),
                text("column_default"),
                text("is_nullable"),
                text("data_type"),
                number("numeric_precision"),
                number("numeric_scale"),
                text("comment"),
            ],
        };
        Arc::new(ArrowSchema::new(
            [vec![text("table_catalog"), text("table_schema"), text("table_name")], details]
                .concat(),
        ))
    }

    fn table_type(&self) -> TableType {
        TableType::View
    }

    fn supports_filters_pushdown(
        &self,
        filters: &[&Expr],
    ) -> Result<Vec<TableProviderFilterPushDown>> {
        Ok(vec![TableProviderFilterPushDown::Inexact; filters.len()])
    }

    async fn scan(
        &self,
        _: &dyn Session,
        projection: Option<&Vec<usize>>,
        filters: &[Expr],
        _: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let (schema, rows) = (self.schema(), self.rows(filters).await?);
        let mut batches = Vec::new();
        if !rows.is_empty() {
            let column =
                |at: usize| ScalarValue::iter_to_array(rows.iter().map(|row| row[at].clone()));
            batches.push(RecordBatch::try_new(
                schema.clone(),
                (0..schema.fields().len()).map(column).collect::<Result<_>>()?,
            )?);
        }
        Ok(MemorySourceConfig::try_new_exec(&[batches], schema, projection.cloned())?)
    }
}
