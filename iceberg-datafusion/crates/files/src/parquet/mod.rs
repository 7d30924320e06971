//! Plain Parquet files, through DataFusion's own listing table.

mod format;
mod source;
mod table;

use std::hash::BuildHasher;
use std::sync::Arc;

use arrow::datatypes::{DataType, Field, FieldRef, Fields, Schema};
use datafusion::catalog::TableProvider;
use datafusion::common::{Result, exec_datafusion_err, exec_err, plan_err};
use datafusion::datasource::file_format::FileFormat;
use datafusion::datasource::file_format::parquet::ParquetFormat;
use datafusion::datasource::listing::{
    ListingOptions, ListingTable, ListingTableConfig, ListingTableUrl,
};
use datafusion::datasource::table_schema::TableSchema;
use datafusion::execution::SessionState;
use datafusion::execution::object_store::ObjectStoreUrl;
use futures::{StreamExt, TryStreamExt};
use object_store::ObjectStoreExt;
use url::Url;

use self::format::{FileNames, PlainFormat};
pub(super) use self::table::ParquetTable;
use crate::Stores;
use crate::null_type::has_null_type;
use crate::path_columns::PathColumns;
use crate::source::{SourceFile, local_path};

pub(super) async fn provider(
    state: &SessionState,
    storage: &dyn Stores,
    files: &[SourceFile],
    path_columns: PathColumns,
    columns: Option<&Fields>,
    keeps_null_type: bool,
) -> Result<Arc<dyn TableProvider>> {
    if let Some(other) = files.iter().find(|file| bucket(file) != bucket(&files[0])) {
        return plan_err!(
            "{} and {} are not in one bucket; read them apart, with UNION ALL",
            files[0].name(),
            other.name()
        );
    }
    // A name of our own leaves alone the stores that an application has registered.
    let root =
        format!("files://{:x}", foldhash::fast::FixedState::default().hash_one(bucket(&files[0])));
    let root = Url::parse(&root).map_err(|error| exec_datafusion_err!("{error}"))?;

    let (store, _) = files[0].object(storage)?;
    state.runtime_env().register_object_store(&root, store.clone());
    let paths = files.iter().map(|file| Ok(file.object(storage)?.1)).collect::<Result<Vec<_>>>()?;
    let heads: Vec<_> = paths.iter().map(|path| store.head(path)).collect();
    let objects: Vec<_> = futures::stream::iter(heads).buffered(32).try_collect().await?;

    let mut options = state.default_table_options().parquet;
    // The reader must decode INT96 in the unit that the schema gives it.
    options.global.coerce_int96.get_or_insert_with(|| "us".to_owned());
    let names = paths.iter().cloned().zip(files.iter().map(|file| file.name().to_owned()));
    let format = Arc::new(PlainFormat {
        inner: ParquetFormat::new().with_options(options),
        names: Arc::new(FileNames(names.collect())),
    });
    let with_rows: Vec<_> = objects.iter().filter(|object| object.size > 0).cloned().collect();
    if with_rows.is_empty() && columns.is_none() {
        return exec_err!(
            "{} is empty, so its columns are unknown; declare them with read_parquet(…, columns => …)",
            files[0].name()
        );
    }
    let schema = format.infer_schema(state, &store, &with_rows).await?;

    // Writers give a column of nothing but NULLs a type that no table can hold. A column
    // that one file requires may be absent from another.
    let typed = |field: &FieldRef| match field.data_type() {
        DataType::Null if !keeps_null_type && columns.is_none() => {
            Arc::new(Field::new(field.name(), DataType::Utf8View, true))
        }
        _ => Arc::new(field.as_ref().clone().with_nullable(true)),
    };
    let is_wanted = |field: &&FieldRef| {
        columns.is_none_or(|columns| {
            columns.iter().any(|column| column.name().to_lowercase() == field.name().to_lowercase())
        })
    };
    let schema = Arc::new(Schema::new(
        schema.fields().iter().filter(is_wanted).map(typed).collect::<Fields>(),
    ));
    path_columns.after(columns.unwrap_or(schema.fields()))?;

    let has_nulls =
        keeps_null_type && schema.fields().iter().any(|field| has_null_type(field.data_type()));
    if has_nulls || !path_columns.fields().is_empty() {
        let schema = TableSchema::builder(schema)
            .with_table_partition_cols(path_columns.fields().clone())
            .build();
        let store = ObjectStoreUrl::parse(&root)?;
        return Ok(Arc::new(ParquetTable { format, store, objects, paths: path_columns, schema }));
    }

    let urls = paths.iter().map(|path| {
        let mut url = root.clone();
        url.set_path(&format!("/{}", path.as_ref().replace('%', "%25")));
        ListingTableUrl::try_new(url, None)
    });
    let config = ListingTableConfig::new_with_multi_paths(urls.collect::<Result<_>>()?)
        .with_listing_options(ListingOptions::new(format).with_file_extension(""))
        .with_schema(schema);
    Ok(Arc::new(ListingTable::try_new(config)?))
}

fn bucket(file: &SourceFile) -> Option<(&str, Option<&str>)> {
    let (scheme, rest) =
        file.name().split_once("://").filter(|_| local_path(file.name()).is_none())?;
    Some((scheme, rest.split('/').next()))
}
