//! Server-side scan planning: the server says which files a scan must read.

mod filter;
mod tasks;

use std::fmt;
use std::sync::Arc;
use std::time::{Duration, Instant};

use async_trait::async_trait;
use futures::StreamExt;
use futures::stream::FuturesOrdered;
use serde::Deserialize;
use serde_json::{Value, json};

use self::filter::Filter;
use self::tasks::ScanTasks;
use super::access::StorageCredential;
use super::call::Call;
use super::session::Session;
use crate::catalog::TableIdent;
use crate::catalog::http::first_line;
use crate::expr::{Predicate, Rows};
use crate::scan::{FileScanTask, RemotePlanner};
use crate::spec::{Snapshot, TableMetadata};
use crate::storage::Credentials;
use crate::{Error, Result};

const PLAN: &str = "/v1/{prefix}/namespaces/{namespace}/tables/{table}/plan";
const SUBMITTED_PLAN: &str = "/v1/{prefix}/namespaces/{namespace}/tables/{table}/plan/{plan-id}";
const TASKS: &str = "/v1/{prefix}/namespaces/{namespace}/tables/{table}/tasks";
const MAX_PLANNING_TIME: Duration = Duration::from_secs(300);
const FIRST_PAUSE: Duration = Duration::from_millis(50);
const LONGEST_PAUSE: Duration = Duration::from_secs(2);
const CONCURRENT_FETCHES: usize = 8;

pub(super) struct TablePlanner {
    pub(super) session: Arc<Session>,
    pub(super) table: TableIdent,
    /// As the server has it.
    pub(super) metadata: Arc<TableMetadata>,
    pub(super) credentials: Arc<Credentials>,
    pub(super) token: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct Planned {
    #[serde(alias = "plan-status")]
    status: String,
    plan_id: Option<String>,
    #[serde(default)]
    error: Value,
    storage_credentials: Option<Vec<StorageCredential>>,
    #[serde(flatten)]
    tasks: ScanTasks,
}

/// Tells the server to let go of a plan that was not read to its end.
struct OpenPlan<'a> {
    planner: &'a TablePlanner,
    id: Option<String>,
}

impl Drop for OpenPlan<'_> {
    fn drop(&mut self) {
        if let (Some(id), Ok(runtime)) = (self.id.take(), tokio::runtime::Handle::try_current()) {
            let (session, table) = (Arc::clone(&self.planner.session), self.planner.table.clone());
            runtime.spawn(async move {
                drop(session.send(Call::delete(SUBMITTED_PLAN).about(&table).of_plan(&id)).await)
            });
        }
    }
}

impl TablePlanner {
    async fn fetch<T: serde::de::DeserializeOwned>(&self, call: Call<'_>) -> Result<T> {
        let call = call.about(&self.table).reading().with_token(self.token.clone());
        self.session.fetch(call).await.map_err(|refusal| self.session.error(refusal))
    }

    fn failed(&self, cause: impl fmt::Display) -> Error {
        Error::Catalog {
            catalog: self.session.catalog.clone(),
            cause: format!("cannot plan a scan of {}: {cause}", self.table),
        }
    }

    async fn completed(&self, mut planned: Planned, id: Option<&str>) -> Result<Planned> {
        let (started, mut pause) = (Instant::now(), FIRST_PAUSE);
        loop {
            match (planned.status.as_str(), id) {
                ("completed", _) => return Ok(planned),
                ("submitted", Some(id)) if started.elapsed() < MAX_PLANNING_TIME => {
                    tokio::time::sleep(pause).await;
                    pause = (pause * 2).min(LONGEST_PAUSE);
                    planned =
                        self.fetch(Call::get(SUBMITTED_PLAN).of_plan(id).asking_access()).await?;
                }
                (status, _) => {
                    let said = planned.error["message"]
                        .as_str()
                        .map(|said| format!(": {}", self.session.redact(said)));
                    return Err(self.failed(format!(
                        "the plan is {}{}",
                        first_line(status),
                        said.unwrap_or_default()
                    )));
                }
            }
        }
    }
}

#[async_trait]
impl RemotePlanner for TablePlanner {
    fn knows(&self, snapshot: &Snapshot) -> bool {
        self.metadata.snapshot(snapshot.id()).is_some()
    }

    async fn plan(&self, snapshot: &Snapshot, predicate: &Predicate) -> Result<Vec<FileScanTask>> {
        let filter = Filter::new(predicate, &self.metadata, snapshot);
        let mut body = json!({"snapshot-id": snapshot.id(), "case-sensitive": true, "use-snapshot-schema": true});
        if let Some(json) = filter.json() {
            body["filter"] = json.clone();
        }
        let planned: Planned = self.fetch(Call::post(PLAN, body).asking_access()).await?;
        let mut open = OpenPlan { planner: self, id: planned.plan_id.clone() };
        let planned = self.completed(planned, open.id.as_deref()).await?;
        let granted = planned.storage_credentials.into_iter().flatten();
        self.credentials.add(granted.map(|own| (own.prefix, own.config)).collect());

        let (mut files, mut waiting, mut fetches) = (Vec::new(), Vec::new(), FuturesOrdered::new());
        let mut next = Some(planned.tasks);
        while let Some(mut tasks) = next {
            waiting.extend(tasks.plan_tasks.take().into_iter().flatten());
            files.extend(
                tasks.into_files(&self.metadata, &filter).map_err(|cause| self.failed(cause))?,
            );
            while fetches.len() < CONCURRENT_FETCHES
                && let Some(task) = waiting.pop()
            {
                fetches.push_back(
                    self.fetch::<ScanTasks>(Call::post(TASKS, json!({"plan-task": task}))),
                );
            }
            next = fetches.next().await.transpose()?;
        }
        open.id = None;
        for task in &mut files {
            task.rows = predicate
                .rows_in_file(task.file(), self.metadata.spec_by_id(task.file().spec_id())?);
        }
        files.retain(|task| task.rows != Rows::None);
        Ok(files)
    }
}

impl fmt::Debug for TablePlanner {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("TablePlanner").field(&self.table).finish()
    }
}
