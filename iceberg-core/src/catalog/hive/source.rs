//! Fetching a table that is no Iceberg table, with its partitions.

use super::client::Client;
use super::ids::{partition, storage, table};
use super::texts;
use super::wire::{Struct, Value};
use crate::catalog::hive_layout;
use crate::catalog::hive_source::{Column, Described, Descriptor};
use crate::catalog::http::Failure;
use crate::ident::Kind;

const PARTITIONS_PER_REQUEST: usize = 300;

pub(super) fn describe(
    client: &mut Client,
    database: &str,
    name: &str,
) -> Result<Option<Described>, Failure> {
    let Some(entry) = client.table(database, name)? else { return Ok(None) };
    let parameters = entry.properties(table::PARAMETERS);
    if hive_layout::pointer(&parameters).kind != Kind::Foreign {
        return Ok(None);
    }
    let mut partitions = Vec::new();
    if !entry.list(table::PARTITION_KEYS).is_empty() {
        let about = || {
            Struct::default()
                .with(table::REQUEST_DATABASE, database)
                .with(table::REQUEST_NAME, name)
        };
        let names = texts(
            client
                .call("get_partition_names", &about().with(partition::LIMIT, Value::Short(-1)))?
                .value()?,
        );
        for names in names.chunks(PARTITIONS_PER_REQUEST) {
            let Some(Value::List(_, found)) = client
                .call("get_partitions_by_names", &about().with(partition::NAMES, names))?
                .value()?
            else {
                return Err(format!("the metastore did not list the partitions of {name}").into());
            };
            let described = |it: &Struct| {
                (
                    texts(it.get(partition::VALUES).cloned()),
                    descriptor(it.child(partition::STORAGE)),
                )
            };
            partitions.extend(found.iter().filter_map(Value::as_struct).map(described));
        }
    }
    let own = entry.child(table::STORAGE);
    Ok(Some(Described {
        columns: columns(own.map_or(&[], |own| own.list(storage::COLUMNS))),
        partition_columns: columns(entry.list(table::PARTITION_KEYS)),
        descriptor: descriptor(own),
        partitions,
        parameters,
    }))
}

fn columns(list: &[Value]) -> Vec<Column> {
    let column = |column: &Struct| {
        let text = |id| column.text(id).map(str::to_owned);
        Column {
            name: text(storage::COLUMN_NAME).unwrap_or_default(),
            hive_type: text(storage::COLUMN_TYPE).unwrap_or_default(),
            comment: text(storage::COLUMN_COMMENT),
        }
    };
    list.iter().filter_map(Value::as_struct).map(column).collect()
}

fn descriptor(of: Option<&Struct>) -> Descriptor {
    Descriptor {
        location: of.and_then(|it| it.text(storage::LOCATION)).unwrap_or_default().to_owned(),
        serde: of
            .and_then(|it| it.child(storage::SERDE)?.text(storage::SERDE_CLASS))
            .unwrap_or_default()
            .to_owned(),
        is_bucketed: of.is_some_and(|it| !it.list(storage::BUCKET_COLUMNS).is_empty()),
    }
}
