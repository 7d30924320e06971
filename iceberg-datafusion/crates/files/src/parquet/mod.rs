//! Plain Parquet files, through DataFusion's own listing table.

mod format;
mod source;

use std::hash::BuildHasher;
use std::sync::Arc;

use arrow::datatypes::{DataType, Field, FieldRef, Fields, Schema};
use datafusion::catalog::TableProvider;
use datafusion::common::{Result, exec_datafusion_err};
use datafusion::datasource::file_format::FileFormat;
use datafusion::datasource::file_format::parquet::ParquetFormat;
use datafusion::datasource::listing::{
    ListingOptions, ListingTable, ListingTableConfig, ListingTableUrl,
};
use datafusion::execution::SessionState;
use futures::{StreamExt, TryStreamExt};
use object_store::ObjectStoreExt;
use url::Url;

use self::format::{FileNames, PlainFormat};
use super::source::SourceFile;
use crate::Stores;

/// `files` are those of one `location`, and so of one store.
pub(super) async fn provider(
    state: &SessionState,
    storage: &dyn Stores,
    location: &str,
    files: &[SourceFile],
) -> Result<Arc<dyn TableProvider>> {
    // A name of our own leaves alone the stores that an application has registered.
    let bucket = location.split_once("://").map(|(scheme, rest)| (scheme, rest.split('/').next()));
    let root = format!("files://{:x}", foldhash::fast::FixedState::default().hash_one(bucket));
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
    let schema = format.infer_schema(state, &store, &objects).await?;

    // Writers give a column of nothing but NULLs a type that no table can hold. A column
    // that one file requires may be absent from another.
    let typed = |field: &FieldRef| match field.data_type() {
        DataType::Null => Arc::new(Field::new(field.name(), DataType::Utf8View, true)),
        _ => Arc::new(field.as_ref().clone().with_nullable(true)),
    };
    let schema = Arc::new(Schema::new(schema.fields().iter().map(typed).collect::<Fields>()));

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
