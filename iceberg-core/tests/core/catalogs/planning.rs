//! Scans that the server plans.

use iceberg_core::Table;
use iceberg_core::expr::{Column, Comparison};
use iceberg_core::spec::Datum;
use serde_json::{Value, json};

use super::fixture::*;
use super::mocks::rest::RestMock;

/// A table of the ids 1, 2 and 3, and the task of each one's file.
async fn planned(mock: &RestMock) -> (Table, Vec<Value>) {
    let place = mock.client(&[]).open().await;
    let (mut table, mut tasks) = (place.create("t").await, Vec::<Value>::new());
    for id in 1..=3 {
        table = append(&table, id).await;
        let files = table.scan().plan().await.unwrap().tasks;
        let is_new = |path| tasks.iter().all(|task| task["data-file"]["file-path"] != path);
        let file = files.iter().map(|task| task.file()).find(|file| is_new(file.path())).unwrap();
        tasks.push(json!({"data-file": {
            "content": "data", "file-path": file.path(), "file-format": "parquet", "spec-id": 0,
            "partition": ["a/b c#%"], "file-size-in-bytes": file.file_size_in_bytes(), "record-count": 1,
        }}));
    }
    mock.knobs.lock().vended = json!({"config": {"scan-planning-mode": "server"}});
    let table = place.load("t").await.unwrap();
    mock.server.requests();
    (table, tasks)
}

#[tokio::test]
async fn a_submitted_plan_is_waited_for_and_its_tasks_are_fetched() {
    let mock = RestMock::plain();
    let (table, tasks) = planned(&mock).await;
    mock.knobs.lock().plan_replies.extend([
        json!({"status": "submitted", "plan-id": "p/1"}),
        json!({"status": "submitted"}),
        json!({"status": "completed", "file-scan-tasks": [tasks[0]], "plan-tasks": ["more"]}),
        json!({"file-scan-tasks": [tasks[2]]}),
    ]);
    // The second file is in the manifests, which are not read.
    assert_eq!(ids(&table).await, [1, 3]);
    let requests = mock.server.requests();
    assert_eq!(
        requests[0].json()["snapshot-id"],
        table.metadata().current_snapshot().unwrap().id()
    );
    assert!(requests[1].target.ends_with("/plan/p%2F1"));
    assert_eq!(requests[3].json(), json!({"plan-task": "more"}));
}

#[tokio::test]
async fn the_filter_is_sent_and_delete_files_are_kept() {
    let mock = RestMock::plain();
    let (table, mut tasks) = planned(&mock).await;
    let mut deletes = tasks[1]["data-file"].clone();
    deletes["content"] = "position-deletes".into();
    tasks[0]["delete-file-references"] = json!([0]);
    let reply =
        json!({"status": "completed", "delete-files": [deletes], "file-scan-tasks": [tasks[0]]});
    mock.knobs.lock().plan_replies.push_back(reply);
    let id = Column::named(table.metadata().schema(), &["id"]).unwrap();
    let scan = table.scan().filter(id.compare(Comparison::Lt, Datum::Long(2)).unwrap());
    let files = scan.plan().await.unwrap().tasks;
    assert_eq!(
        mock.server.requests()[0].json()["filter"],
        json!({"type": "lt", "term": "id", "value": 2})
    );
    assert_eq!((files.len(), files[0].deletes().len()), (1, 1));
}

#[tokio::test]
async fn a_plan_that_cannot_be_followed_fails_the_scan() {
    let mock = RestMock::plain();
    let (table, tasks) = planned(&mock).await;
    let with = |key: &str, value: Value| {
        let mut task = tasks[0].clone();
        task[key] = value;
        json!({"status": "completed", "file-scan-tasks": [task]})
    };
    for (reply, expected) in [
        (json!({"status": "failed", "error": {"message": "too large"}}), "too large"),
        (with("delete-file-references", json!([0])), "malformed"),
        (
            with("residual-filter", json!({"type": "eq", "term": "id", "value": 7})),
            "a filter of its own",
        ),
    ] {
        mock.knobs.lock().plan_replies.push_back(reply);
        assert_fails(table.scan().plan().await, expected);
    }
}
