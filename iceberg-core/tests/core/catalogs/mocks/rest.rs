//! A REST catalog written from the OpenAPI specification, over a catalog in memory. It has what the
//! reference server lacks: a prefix, paging, another namespace separator, logins and vended credentials.

use std::collections::{BTreeMap, VecDeque};
use std::fs;
use std::sync::Arc;

use futures::TryStreamExt;
use iceberg_core::catalog::{Catalog, Namespace, TableIdent, TableState, ViewDefinition};
use iceberg_core::commit::{Commit, PartitionTerm, TableCreation};
use iceberg_core::spec::{PartitionSpec, Properties, Schema};
use iceberg_core::{Error, Result, Table};
use parking_lot::Mutex;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::http::{Request, Server};
use super::personality::Personality;
use super::s3::{S3Mock, SERVER_KEY};
use crate::catalogs::fixture::{Folder, Site, contents, path_of};

pub const CREDENTIAL: &str = "client:se:cret";
const PAGE_SIZE: usize = 2;

/// What a test can change while the server runs.
#[derive(Default)]
pub struct Knobs {
    /// The reply to `GET /v1/config`.
    pub config: Value,
    /// The only bearer token accepted, if one is needed.
    pub token: Option<String>,
    pub token_life_seconds: u32,
    pub tokens_issued: u32,
    /// Added to each reply about a table.
    pub vended: Value,
    /// Statuses for the next commits, and whether each is carried out all the same.
    pub commit_faults: VecDeque<(u16, bool)>,
    /// A kind of update that is accepted and has no effect.
    pub ignored_update: Option<&'static str>,
    /// The replies to the next requests about a scan's plan.
    pub plan_replies: VecDeque<Value>,
}

pub struct RestMock {
    pub server: Server,
    pub knobs: Arc<Mutex<Knobs>>,
    folder: Folder,
    real: Option<(Personality, S3Mock)>,
}

impl RestMock {
    /// With no login, and none of the specification's options.
    pub fn plain() -> Self {
        Self::start(None)
    }

    /// As a real server behaves, with its tables in S3.
    pub fn of(personality: Personality) -> Self {
        let store = S3Mock::start();
        store.state.lock().is_managed = personality == Personality::S3Tables;
        let mock = Self::start(Some((personality, store)));
        let is_signed = personality.recipe().contains_key("rest.sigv4-enabled");
        *mock.knobs.lock() = Knobs {
            config: personality.config(),
            token: (!is_signed).then(|| "first-token".into()),
            token_life_seconds: 3600,
            ..Knobs::default()
        };
        mock
    }

    fn start(real: Option<(Personality, S3Mock)>) -> Self {
        let folder = Folder::new();
        let knobs = Arc::new(Mutex::new(Knobs {
            config: json!({"defaults": {}, "overrides": {}}),
            ..Knobs::default()
        }));
        let site = match &real {
            Some((_, store)) => Site::new("memory:", &[("warehouse", "s3://lake/w")])
                .with(store.address())
                .with(S3Mock::keys(SERVER_KEY)),
            None => Site::new("memory:", &[("warehouse", &folder.at("w"))]),
        };
        let mut state = State {
            catalog: site.connect(),
            knobs: knobs.clone(),
            views: BTreeMap::new(),
            personality: real.as_ref().map(|(personality, _)| *personality),
            store: real.iter().flat_map(|(_, store)| store.address()).collect(),
            replies: BTreeMap::new(),
        };
        Self {
            server: Server::start(async move |request| state.answer(request).await),
            knobs,
            folder,
            real,
        }
    }

    /// A client that is set up as the manual says for this server.
    pub fn as_in_recipe(&self) -> Site {
        let (personality, store) = self.real.as_ref().unwrap();
        self.client(&[])
            .with(personality.recipe())
            .with(store.address())
            .lacking(personality.lacks())
    }

    /// With OAuth2, a prefix, another separator and views.
    pub fn strict() -> Self {
        let mock = Self::plain();
        let overrides = json!({"prefix": "main/lake", "namespace-separator": "%2E"});
        let config =
            json!({"defaults": {"view-endpoints-supported": "true"}, "overrides": overrides});
        *mock.knobs.lock() = Knobs {
            config,
            token: Some("first-token".into()),
            token_life_seconds: 3600,
            ..Knobs::default()
        };
        mock
    }

    pub fn client(&self, settings: &[(&str, &str)]) -> Site {
        Site::new(self.server.url(), settings)
    }

    pub fn site(self) -> Site {
        self.client(&[("credential", CREDENTIAL)]).keeping((self.server, self.folder))
    }
}

struct State {
    catalog: Arc<dyn Catalog>,
    knobs: Arc<Mutex<Knobs>>,
    /// Views' metadata. The catalog holds only their names.
    views: BTreeMap<TableIdent, Value>,
    personality: Option<Personality>,
    /// The address of its S3.
    store: Properties,
    /// By idempotency key.
    replies: BTreeMap<String, (u16, String)>,
}

fn parsed<T: DeserializeOwned + Default>(value: &Value) -> T {
    serde_json::from_value::<Option<T>>(value.clone()).unwrap().unwrap_or_default()
}

fn required<T: DeserializeOwned>(value: &Value) -> T {
    serde_json::from_value(value.clone()).unwrap()
}

pub(super) fn error(status: u16, kind: &str, message: &str) -> (u16, String) {
    (status, json!({"error": {"code": status, "type": kind, "message": message}}).to_string())
}

impl State {
    async fn answer(&mut self, request: &Request) -> (u16, String) {
        let segments = request.segments();
        if segments == ["v1", "oauth", "tokens"] {
            return self.issue_token(request);
        }
        let (config, token) = {
            let knobs = self.knobs.lock();
            (knobs.config.clone(), knobs.token.clone())
        };
        let authorization = request.header("authorization");
        if token.is_some_and(|token| authorization != format!("Bearer {token}")) {
            return error(401, "NotAuthorizedException", &format!("{authorization} is not valid"));
        }
        if segments == ["v1", "config"] {
            return (200, config.to_string());
        }
        let prefix =
            config["overrides"]["prefix"].as_str().or(config["defaults"]["prefix"].as_str());
        let root =
            Request { target: format!("/v1/{}", prefix.unwrap_or_default()), ..request.clone() }
                .segments();
        let root: Vec<_> =
            root.iter().map(String::as_str).filter(|part| !part.is_empty()).collect();
        let segments: Vec<_> = segments.iter().map(String::as_str).collect();
        if let (Some(personality), ["v1", "signer", folder @ ..]) =
            (self.personality, &segments[..])
        {
            return personality.sign(&folder.join("/"), &request.json());
        }
        let Some(route) = segments.strip_prefix(&root[..]) else {
            return error(400, "BadRequestException", "no prefix");
        };
        let separator =
            if config["overrides"]["namespace-separator"] == "%2E" { '.' } else { '\u{1f}' };

        let key = request.header("idempotency-key");
        let refusal = self.personality.and_then(|personality| personality.refusal(request, route));
        if let Some(reply) = self.replies.get(key).cloned().or(refusal) {
            return reply;
        }
        let is_commit = request.method == "POST"
            && matches!(route, ["namespaces", _, "tables", _] | ["transactions", "commit"]);
        let fault = if is_commit { self.knobs.lock().commit_faults.pop_front() } else { None };
        let outcome = match fault {
            Some((_, false)) => Ok(Value::Null),
            _ => self.route(request, route, separator).await,
        };
        let reply = self.reply(request, outcome);
        if !key.is_empty() && fault.is_none_or(|(_, is_carried_out)| is_carried_out) {
            self.replies.insert(key.to_owned(), reply.clone());
        }
        fault.map_or(reply, |(status, _)| error(status, "Fault", "as the test asked"))
    }

    fn reply(&self, request: &Request, outcome: Result<Value>) -> (u16, String) {
        match outcome {
            Ok(Value::Null) => (204, String::new()),
            Ok(mut reply) => {
                let is_table = !reply["metadata"]["table-uuid"].is_null();
                let personality = self.personality.filter(|_| is_table);
                personality.inspect(|it| it.amend_table(request, &mut reply, &self.store));
                personality
                    .and_then(|it| it.late_refusal(request))
                    .unwrap_or((200, reply.to_string()))
            }
            Err(cause) => {
                let (status, kind) = match &cause {
                    Error::NotFound { kind: "namespace", .. } => (404, "NoSuchNamespaceException"),
                    Error::NotFound { .. } => (404, "NoSuchTableException"),
                    Error::AlreadyExists { .. } => (409, "AlreadyExistsException"),
                    Error::Conflict(_) => (409, "CommitFailedException"),
                    Error::NotEmpty(_) => (409, "NamespaceNotEmptyException"),
                    _ => (400, "BadRequestException"),
                };
                error(status, kind, &cause.to_string())
            }
        }
    }

    fn issue_token(&self, request: &Request) -> (u16, String) {
        let form: Properties = url::form_urlencoded::parse(&request.body).into_owned().collect();
        let credential = format!("{}:{}", form["client_id"], form["client_secret"]);
        if form["grant_type"] != "client_credentials" || credential != CREDENTIAL {
            return (
                401,
                json!({"error": "invalid_client", "error_description": format!("{credential}?")})
                    .to_string(),
            );
        }
        if self.personality.is_some_and(|personality| !personality.accepts_scope(&form["scope"])) {
            return (
                400,
                json!({"error": "invalid_scope", "error_description": "The scope is invalid"})
                    .to_string(),
            );
        }
        let mut knobs = self.knobs.lock();
        knobs.tokens_issued += 1;
        let token = knobs.token.clone();
        (200, json!({"access_token": token, "token_type": "bearer", "expires_in": knobs.token_life_seconds}).to_string())
    }

    async fn route(&mut self, request: &Request, route: &[&str], separator: char) -> Result<Value> {
        let (catalog, body, query) = (self.catalog.clone(), request.json(), request.query());
        let split = |joined: &str| Namespace::new(joined.split(separator));
        let namespace = split(route.get(1).unwrap_or(&""));
        let name = route.get(3).copied().or(body["name"].as_str()).unwrap_or_default();
        let name = TableIdent::new(namespace.clone(), name);
        let nothing = |()| Value::Null;
        match (request.method.as_str(), route) {
            ("GET", ["namespaces"]) => {
                let parent = query.get("parent").map(|parent| split(parent));
                Ok(page("namespaces", &catalog.list_namespaces(parent.as_ref()).await?, &query))
            }
            ("POST", ["namespaces"]) => catalog
                .create_namespace(&required(&body["namespace"]), parsed(&body["properties"]))
                .await
                .map(|()| body),
            ("GET", ["namespaces", _]) => {
                let mut properties = catalog.namespace_properties(&namespace).await?;
                if self.personality == Some(Personality::Glue) {
                    properties.insert("location".into(), format!("s3://lake/w/{namespace}"));
                }
                Ok(json!({"namespace": namespace, "properties": properties}))
            }
            ("DELETE", ["namespaces", _]) => catalog.drop_namespace(&namespace).await.map(nothing),
            ("POST", ["namespaces", _, "properties"]) => {
                let removals: Vec<String> = parsed(&body["removals"]);
                catalog
                    .update_namespace_properties(&namespace, parsed(&body["updates"]), &removals)
                    .await?;
                Ok(json!({"updated": [], "removed": removals}))
            }
            ("GET", ["namespaces", _, "tables"]) => {
                Ok(page("identifiers", &catalog.list_tables(&namespace).await?, &query))
            }
            ("POST", ["namespaces", _, "tables"]) => self.create(&name, body).await,
            (_, ["namespaces", _, "tables", _, "plan" | "tasks", ..]) => {
                Ok(self.knobs.lock().plan_replies.pop_front().unwrap_or_default())
            }
            ("POST", ["namespaces", _, "register"]) => {
                let file = body["metadata-location"].as_str().unwrap();
                Ok(self.loaded(&without_markers(file, catalog.register_table(&name, file)).await?))
            }
            ("GET", ["namespaces", _, "tables", _]) => {
                Ok(self.loaded(&catalog.load_table(&name).await?))
            }
            ("GET", ["namespaces", _, "tables", _, "credentials"]) => {
                Ok(json!({"storage-credentials": self.knobs.lock().vended["storage-credentials"]}))
            }
            ("POST", ["namespaces", _, "tables", _]) => {
                let (mut body, ignored) = (body, self.knobs.lock().ignored_update);
                let updates = body["updates"].as_array_mut().unwrap();
                updates.retain(|update| update["action"].as_str() != ignored);
                let state = catalog.commit_table(&name, required(&body)).await?;
                Ok(
                    json!({"metadata-location": state.metadata_file(), "metadata": state.metadata()}),
                )
            }
            ("DELETE", ["namespaces", _, "tables", _]) => {
                let state = catalog.load_table(&name).await?;
                let file = state.metadata_file().unwrap();
                without_markers(file, catalog.drop_table(&name)).await?;
                if self.personality.is_some_and(|personality| personality.purges(request)) {
                    let storage = catalog.storage().await?;
                    let files =
                        storage.list(state.metadata().location()).map_ok(|file| file.location);
                    storage.delete_all(files.try_collect().await?).await?;
                }
                Ok(Value::Null)
            }
            ("POST", ["transactions", "commit"]) => {
                // Requests are answered one at a time, so nothing comes between the checks and the commits.
                let changes: Vec<Value> = required(&body["table-changes"]);
                for change in &changes {
                    let state = catalog.load_table(&required(&change["identifier"])).await?;
                    let base = (state.metadata().as_ref(), state.metadata_file().unwrap());
                    required::<Commit>(change).apply(Some(base))?;
                }
                for change in &changes {
                    catalog
                        .commit_table(&required(&change["identifier"]), required(change))
                        .await?;
                }
                Ok(Value::Null)
            }
            ("POST", ["tables", "rename"]) => catalog
                .rename_table(&required(&body["source"]), &required(&body["destination"]))
                .await
                .map(nothing),
            ("POST", ["views", "rename"]) => {
                let (from, to) = (required(&body["source"]), required(&body["destination"]));
                catalog.rename_view(&from, &to).await?;
                let view = self.views.remove(&from).unwrap();
                self.views.insert(to, view);
                Ok(Value::Null)
            }
            ("GET", ["namespaces", _, "views"]) => {
                Ok(page("identifiers", &catalog.list_views(&namespace).await?, &query))
            }
            ("POST", ["namespaces", _, "views"]) => self.create_view(name, &body).await,
            ("DELETE", ["namespaces", _, "views", _]) => {
                catalog.drop_view(&name).await.map(nothing)
            }
            (_, ["namespaces", _, "views", _]) => {
                catalog.load_view(&name).await?;
                let view = self.views.get_mut(&name).unwrap();
                parsed::<Vec<Value>>(&body["updates"])
                    .iter()
                    .for_each(|update| update_view(view, update));
                Ok(json!({"metadata-location": "view.metadata.json", "metadata": view}))
            }
            _ => Err(Error::Invalid(format!("no route for {} {}", request.method, request.target))),
        }
    }

    fn loaded(&self, state: &TableState) -> Value {
        let mut reply = self.knobs.lock().vended.clone();
        reply["metadata-location"] = json!(state.metadata_file());
        reply["metadata"] = json!(state.metadata());
        reply
    }

    /// Like the reference server, this one does not care whether the folder is another table's.
    async fn create(&self, name: &TableIdent, mut body: Value) -> Result<Value> {
        self.personality.inspect(|personality| personality.amend_creation(&mut body));
        let (schema, spec): (Schema, PartitionSpec) =
            (required(&body["schema"]), required(&body["partition-spec"]));
        let mut creation =
            TableCreation::new(schema.clone()).with_properties(parsed(&body["properties"]));
        for field in spec.fields() {
            let source = schema.field(field.source_id()).unwrap().name().to_owned();
            creation = creation
                .with_partition_field(PartitionTerm::new(vec![source], field.transform().clone()));
        }
        if body["stage-create"] != true {
            let creation =
                body["location"].as_str().into_iter().fold(creation, TableCreation::with_location);
            Table::create(self.catalog.clone(), name, creation).await?;
            return Ok(self.loaded(&self.catalog.load_table(name).await?));
        }
        let staged = self.catalog.stage_table(name, creation).await?;
        let mut reply = self.loaded(&staged);
        let (folder, chosen) = staged.metadata().location().rsplit_once('/').unwrap();
        let unsuffixed =
            if chosen.starts_with(&format!("{}-", name.name())) { name.name() } else { chosen };
        reply["metadata"]["location"] = body["location"]
            .as_str()
            .map_or(format!("{folder}/{unsuffixed}"), str::to_owned)
            .into();
        Ok(reply)
    }

    async fn create_view(&mut self, name: TableIdent, body: &Value) -> Result<Value> {
        let placeholder =
            ViewDefinition::new("", "", required(&body["schema"]), name.namespace().clone());
        self.catalog.create_view(&name, placeholder, false).await?;
        let view = json!({
            "view-uuid": uuid::Uuid::new_v4(), "format-version": 1, "location": "view", "version-log": [],
            "schemas": [body["schema"]], "versions": [body["view-version"]], "properties": body["properties"],
            "current-version-id": body["view-version"]["version-id"],
        });
        self.views.insert(name, view.clone());
        Ok(json!({"metadata-location": "view.metadata.json", "metadata": view}))
    }
}

/// Undoes what a change does to the folder of a metadata file: a real server keeps none of icesql's markers.
async fn without_markers<T>(metadata_file: &str, change: impl Future<Output = T>) -> T {
    let folder = path_of(metadata_file).parent().unwrap().to_owned();
    let before = contents(&folder);
    let outcome = change.await;
    let after = contents(&folder);
    for (file, _) in after.iter().filter(|file| !before.contains(file)) {
        fs::remove_file(folder.join(file)).unwrap();
    }
    for (file, bytes) in before.iter().filter(|file| !after.contains(file)) {
        fs::write(folder.join(file), bytes).unwrap();
    }
    outcome
}

fn update_view(view: &mut Value, update: &Value) {
    let schemas = view["schemas"].as_array().unwrap().len();
    match update["action"].as_str().unwrap() {
        "set-properties" => view["properties"]
            .as_object_mut()
            .unwrap()
            .extend(update["updates"].as_object().unwrap().clone()),
        "remove-properties" => view["properties"]
            .as_object_mut()
            .unwrap()
            .retain(|key, _| !update["removals"].as_array().unwrap().contains(&json!(key))),
        "add-schema" => {
            let mut schema = update["schema"].clone();
            schema["schema-id"] = schemas.into();
            view["schemas"].as_array_mut().unwrap().push(schema);
        }
        "add-view-version" => {
            let mut version = update["view-version"].clone();
            assert_eq!(version["schema-id"], -1);
            version["schema-id"] = (schemas - 1).into();
            view["versions"].as_array_mut().unwrap().push(version);
        }
        "set-current-view-version" => {
            assert_eq!(update["view-version-id"], -1);
            view["current-version-id"] =
                view["versions"].as_array().unwrap().last().unwrap()["version-id"].clone();
        }
        other => panic!("{other} is no update of a view"),
    }
}

/// Pages only for a client that sends `pageToken`, with tokens that need encoding.
fn page<T: serde::Serialize>(field: &str, items: &[T], query: &Properties) -> Value {
    let Some(token) = query.get("pageToken") else { return json!({field: items}) };
    let start =
        if token.is_empty() { 0 } else { token.strip_prefix("a+b &=").unwrap().parse().unwrap() };
    let end = items.len().min(start + PAGE_SIZE);
    json!({field: items[start..end], "next-page-token": (end < items.len()).then(|| format!("a+b &={end}"))})
}
