//! AWS Glue as a metastore. A swap is an update that names the table version it read.

use async_trait::async_trait;
use futures::FutureExt;
use reqwest::Client;
use reqwest::header::CONTENT_TYPE;
use serde_json::{Map, Value, json};
use tokio::sync::OnceCell;

use super::hive_layout::{self, Database};
use super::hive_source::{Column, Described, Descriptor};
use super::http::{self, Effect, Failure};
use super::metastore::{Capabilities, Metastore, Pointer, Swap, updated};
use super::{Namespace, TableIdent};
use crate::ident::Kind;
use crate::spec::{Properties, TableMetadata};
use crate::storage::Settings;
use crate::storage::aws::Account;
use crate::table::HiveTable;
use crate::{Error, Result};

/// The fields of a table that may be sent back. Glue refuses the rest.
const TABLE_INPUT: [&str; 8] = [
    "Name",
    "Description",
    "Owner",
    "Retention",
    "StorageDescriptor",
    "PartitionKeys",
    "TableType",
    "Parameters",
];
const DATABASE_INPUT: [&str; 2] = ["Name", "CreateTableDefaultPermissions"];
const FIELD_ID: &str = "iceberg.field.id";

pub(super) struct Glue {
    name: String,
    properties: Properties,
    connection: OnceCell<Connection>,
}

struct Connection {
    client: Client,
    account: Account,
    endpoint: String,
}

/// Glue's answer to a well-formed call.
enum Answer {
    Done(Value),
    Missing,
    /// The name is taken, or the version is not the latest.
    Lost,
}

impl Glue {
    pub(super) fn new(name: &str, properties: &Properties) -> Self {
        Self { name: name.to_owned(), properties: properties.clone(), connection: OnceCell::new() }
    }

    async fn connect(&self) -> Result<Connection, String> {
        let account = Account::new(&self.properties, "glue");
        let from_environment = || {
            std::env::var("AWS_ENDPOINT_URL_GLUE")
                .or_else(|_| std::env::var("AWS_ENDPOINT_URL"))
                .ok()
        };
        let endpoint =
            self.properties.text(&["glue.endpoint"]).map(str::to_owned).or_else(from_environment);
        let endpoint = endpoint.unwrap_or_else(|| {
            let region = account.region();
            format!(
                "https://glue.{region}.amazonaws.com{}",
                if region.starts_with("cn-") { ".cn" } else { "" }
            )
        });
        Ok(Connection { client: http::client(&self.properties)?, account, endpoint })
    }

    async fn send(&self, action: &str, mut body: Value) -> Result<Answer, Failure> {
        let Connection { client, account, endpoint } =
            self.connection.get_or_try_init(|| self.connect()).await?;
        if let Some(id) = self.properties.text(&["glue.id"]) {
            body["CatalogId"] = id.into();
        }
        let request = client.post(endpoint).header(CONTENT_TYPE, "application/x-amz-json-1.1");
        let request = request
            .header("x-amz-target", format!("AWSGlue.{action}"))
            .body(body.to_string())
            .build();
        let mut request = request.map_err(|_| "glue.endpoint is not a valid URL".to_owned())?;
        account.sign(&mut request, "glue").await?;
        let reply = http::send(client, &request, effect(action)).await?;

        let body = if reply.body.is_empty() {
            Ok(json!({}))
        } else {
            serde_json::from_slice::<Value>(&reply.body)
        };
        if reply.status.is_success() {
            let message = format!("the reply to {action} is not what Glue sends");
            return body
                .ok()
                .filter(Value::is_object)
                .map(Answer::Done)
                .ok_or(Failure::new(message, true));
        }
        let body = body.unwrap_or_default();
        match body["__type"].as_str().and_then(|name| name.rsplit('#').next()).unwrap_or_default() {
            exception if reply.follows_doubt => Err(Failure::new(
                format!("{action} was sent twice, and then failed with {exception}"),
                true,
            )),
            "EntityNotFoundException" => Ok(Answer::Missing),
            "AlreadyExistsException" | "ConcurrentModificationException" => Ok(Answer::Lost),
            exception => {
                let said = http::first_line(
                    body["message"].as_str().or(body["Message"].as_str()).unwrap_or_default(),
                );
                let is_inconclusive = reply.is_inconclusive()
                    || matches!(
                        exception,
                        "OperationTimeoutException" | "InternalServiceException"
                    );
                let message = format!("{action} failed with {} {exception}: {said}", reply.status);
                Err(Failure::new(message, is_inconclusive))
            }
        }
    }

    async fn call(&self, action: &str, body: Value) -> Result<Answer> {
        self.send(action, body).boxed().await.map_err(|failure| match effect(action) {
            Effect::Read => failure.of_request(&self.name),
            _ => failure.of_commit(&self.name),
        })
    }

    async fn get(&self, action: &str, body: Value, field: &str) -> Result<Option<Value>> {
        match self.call(action, body).await? {
            Answer::Done(mut reply) => Ok(Some(reply[field].take()).filter(Value::is_object)),
            Answer::Missing | Answer::Lost => Ok(None),
        }
    }

    async fn list(&self, action: &str, mut body: Value, field: &str) -> Result<Vec<Value>> {
        let mut items = Vec::new();
        while let Answer::Done(mut page) = self.call(action, body.clone()).await? {
            items.append(page[field].as_array_mut().unwrap_or(&mut Vec::new()));
            match page["NextToken"].take() {
                Value::String(token) if !token.is_empty() && body["NextToken"] != token => {
                    body["NextToken"] = token.into()
                }
                _ => break,
            }
        }
        Ok(items)
    }

    async fn database(&self, namespace: &Namespace) -> Result<Option<Value>> {
        self.get("GetDatabase", json!({"Name": namespace.to_string()}), "Database").await
    }

    async fn table(&self, name: &TableIdent) -> Result<Option<Value>> {
        self.get("GetTable", key(name), "Table").await
    }

    /// Creates a table, or with `read` updates it if it is still that version.
    async fn put_table(
        &self,
        name: &TableIdent,
        mut input: Value,
        read: Option<&Value>,
    ) -> Result<bool> {
        input["Name"] = name.name().into();
        let mut body = json!({"DatabaseName": name.namespace().to_string(), "TableInput": input});
        if let Some(read) = read {
            let unsafe_update = || {
                Failure::from(format!("{name} has no VersionId, so it cannot be updated safely"))
                    .of_request(&self.name)
            };
            body["VersionId"] = read["VersionId"].as_str().ok_or_else(unsafe_update)?.into();
            body["SkipArchive"] = self
                .properties
                .parsed(&["glue.skip-archive"])
                .map_err(Error::Invalid)?
                .unwrap_or(true)
                .into();
        }
        match self.call(if read.is_some() { "UpdateTable" } else { "CreateTable" }, body).await? {
            Answer::Done(_) => Ok(true),
            Answer::Missing if read.is_none() => Err(name.namespace().missing()),
            Answer::Missing | Answer::Lost => Ok(false),
        }
    }
}

fn effect(action: &str) -> Effect {
    if action.starts_with("Get") { Effect::Read } else { Effect::Change }
}

fn key(name: &TableIdent) -> Value {
    json!({"DatabaseName": name.namespace().to_string(), "Name": name.name()})
}

fn parameters(of: &Value) -> Properties {
    let entries = of["Parameters"].as_object().into_iter().flatten();
    entries.filter_map(|(key, value)| Some((key.clone(), value.as_str()?.to_owned()))).collect()
}

fn only(fields: &[&str], of: &Value) -> Value {
    let kept = fields
        .iter()
        .filter(|field| !of[**field].is_null())
        .map(|field| ((*field).to_owned(), of[*field].clone()));
    kept.collect::<Map<_, _>>().into()
}

/// The table's columns, with the comments and parameters that people gave the `old` ones in Glue.
///
/// As in Iceberg Java, a column's own comment comes first.
fn columns(table: &TableMetadata, old: &Value) -> Value {
    let old = old.as_array().map_or(&[][..], Vec::as_slice);
    let fields = table.schema().fields().iter().zip(hive_layout::columns(table));
    let column = |(field, column): (&crate::spec::Field, hive_layout::Column)| {
        let id = field.id().to_string();
        let is_same = |old: &&Value| match old["Parameters"][FIELD_ID].as_str() {
            Some(old_id) => old_id == id,
            // Glue stores names in lower case.
            None => {
                old["Name"].as_str().is_some_and(|name| name.eq_ignore_ascii_case(&column.name))
            }
        };
        let old = old.iter().find(is_same).unwrap_or(&Value::Null);
        let comment = old["Comment"].as_str().filter(|_| field.doc().is_none());
        let mut parameters = parameters(old);
        parameters.extend([
            (FIELD_ID.to_owned(), id),
            ("iceberg.field.optional".to_owned(), (!field.is_required()).to_string()),
            ("iceberg.field.current".to_owned(), true.to_string()),
        ]);
        let comment = comment.unwrap_or(&column.comment);
        json!({"Name": column.name, "Type": column.hive_type, "Comment": comment, "Parameters": parameters})
    };
    fields.map(column).collect()
}

fn hive_columns(list: &Value) -> Vec<Column> {
    let column = |column: &Value| {
        let text = |field: &str| column[field].as_str().map(str::to_owned);
        Column {
            name: text("Name").unwrap_or_default(),
            hive_type: text("Type").unwrap_or_default(),
            comment: text("Comment"),
        }
    };
    list.as_array().into_iter().flatten().map(column).collect()
}

fn descriptor(of: &Value) -> Descriptor {
    let of = &of["StorageDescriptor"];
    Descriptor {
        location: of["Location"].as_str().unwrap_or_default().to_owned(),
        serde: of["SerdeInfo"]["SerializationLibrary"].as_str().unwrap_or_default().to_owned(),
        is_bucketed: of["BucketColumns"].get(0).is_some(),
    }
}

fn properties_of(database: &Value) -> Properties {
    let text = |field: &str| database[field].as_str().map(str::to_owned);
    Database {
        description: text("Description"),
        location: text("LocationUri"),
        parameters: parameters(database),
    }
    .into()
}

fn database_input(mut input: Value, properties: Properties) -> Value {
    let Database { description, location, parameters } = properties.into();
    input["Parameters"] = json!(parameters);
    for (field, value) in [("Description", description), ("LocationUri", location)] {
        if let Some(value) = value {
            input[field] = value.into();
        }
    }
    input
}

#[async_trait]
impl Metastore for Glue {
    fn capabilities(&self) -> Capabilities {
        hive_layout::CAPABILITIES
    }

    async fn namespaces(&self) -> Result<Vec<Namespace>> {
        let databases = self.list("GetDatabases", json!({}), "DatabaseList").await?;
        Ok(databases
            .iter()
            .filter_map(|database| Some(Namespace::new([database["Name"].as_str()?])))
            .collect())
    }

    async fn namespace(&self, namespace: &Namespace) -> Result<Option<Properties>> {
        Ok(self.database(namespace).await?.as_ref().map(properties_of))
    }

    async fn create_namespace(
        &self,
        namespace: &Namespace,
        properties: Properties,
    ) -> Result<bool> {
        let input = database_input(json!({"Name": namespace.to_string()}), properties);
        Ok(matches!(
            self.call("CreateDatabase", json!({"DatabaseInput": input})).await?,
            Answer::Done(_)
        ))
    }

    async fn update_namespace(
        &self,
        namespace: &Namespace,
        set: Properties,
        remove: &[String],
    ) -> Result<()> {
        let database = self.database(namespace).await?.ok_or_else(|| namespace.missing())?;
        let input = database_input(
            only(&DATABASE_INPUT, &database),
            updated(properties_of(&database), set, remove),
        );
        match self
            .call("UpdateDatabase", json!({"Name": namespace.to_string(), "DatabaseInput": input}))
            .await?
        {
            Answer::Done(_) => Ok(()),
            Answer::Missing => Err(namespace.missing()),
            Answer::Lost => {
                Err(Error::Conflict(format!("another writer is changing namespace {namespace}")))
            }
        }
    }

    async fn drop_namespace(&self, namespace: &Namespace) -> Result<()> {
        match self.call("DeleteDatabase", json!({"Name": namespace.to_string()})).await? {
            Answer::Lost => {
                Err(Error::Conflict(format!("another writer is changing namespace {namespace}")))
            }
            Answer::Done(_) | Answer::Missing => Ok(()),
        }
    }

    async fn entries(&self, namespace: &Namespace) -> Result<Vec<(String, Pointer)>> {
        let tables = self
            .list("GetTables", json!({"DatabaseName": namespace.to_string()}), "TableList")
            .await?;
        let entry = |table: &Value| {
            Some((table["Name"].as_str()?.to_owned(), hive_layout::pointer(&parameters(table))))
        };
        Ok(tables.iter().filter_map(entry).collect())
    }

    async fn pointer(&self, name: &TableIdent) -> Result<Option<Pointer>> {
        Ok(self.table(name).await?.map(|table| hive_layout::pointer(&parameters(&table))))
    }

    async fn swap(&self, name: &TableIdent, swap: &Swap<'_>) -> Result<bool> {
        let metadata = hive_layout::table_of(swap)?;
        let read = match swap.from {
            None => None,
            Some(from) => match self.table(name).await? {
                Some(table) if hive_layout::points_at(&parameters(&table), from) => Some(table),
                _ => return Ok(false),
            },
        };
        let mut input = only(&TABLE_INPUT, read.as_ref().unwrap_or(&Value::Null));
        let columns = columns(metadata, &input["StorageDescriptor"]["Columns"]);
        if !input["StorageDescriptor"].is_object() {
            input["StorageDescriptor"] = json!({});
        }
        input["StorageDescriptor"]["Columns"] = columns;
        input["StorageDescriptor"]["Location"] = metadata.location().into();
        input["TableType"] = hive_layout::EXTERNAL_TABLE.into();
        input["Parameters"] =
            json!(updated(parameters(&input), hive_layout::parameters(swap), &[]));
        self.put_table(name, input, read.as_ref()).await
    }

    /// Glue cannot rename. The old entry is first closed to commits, by an update that fails if one got in.
    async fn rename(&self, from: &TableIdent, to: &TableIdent) -> Result<()> {
        let table = self.table(from).await?.ok_or_else(|| Kind::Table.missing(from))?;
        let mut input = only(&TABLE_INPUT, &table);
        if !self.put_table(to, input.clone(), None).await? {
            return Err(Kind::Table.taken(to));
        }
        input["Parameters"] = json!(updated(
            parameters(&table),
            Properties::new(),
            &[hive_layout::TABLE_TYPE.into()]
        ));
        match self.put_table(from, input, Some(&table)).await {
            Ok(true) => self.remove(from).await,
            Err(unknown @ Error::CommitUnknown(_)) => Err(unknown),
            refused => {
                self.remove(to).await?;
                refused.and(Err(Error::Conflict(format!("another writer has changed {from}"))))
            }
        }
    }

    async fn hive_table(&self, name: &TableIdent) -> Result<Option<HiveTable>> {
        let is_foreign =
            |table: &Value| hive_layout::pointer(&parameters(table)).kind == Kind::Foreign;
        let Some(table) = self.table(name).await?.filter(is_foreign) else { return Ok(None) };
        let about = json!({"DatabaseName": name.namespace().to_string(), "TableName": name.name()});
        let partition = |partition: &Value| {
            (
                serde_json::from_value(partition["Values"].clone()).unwrap_or_default(),
                descriptor(partition),
            )
        };
        let described = Described {
            columns: hive_columns(&table["StorageDescriptor"]["Columns"]),
            partition_columns: hive_columns(&table["PartitionKeys"]),
            descriptor: descriptor(&table),
            partitions: self
                .list("GetPartitions", about, "Partitions")
                .await?
                .iter()
                .map(partition)
                .collect(),
            parameters: parameters(&table),
        };
        described.into_table(name).map(Some)
    }

    async fn remove(&self, name: &TableIdent) -> Result<()> {
        match self.call("DeleteTable", key(name)).await? {
            Answer::Lost => Err(Error::Conflict(format!("another writer is changing {name}"))),
            Answer::Done(_) | Answer::Missing => Ok(()),
        }
    }
}
