//! `create_changelog_view`: a temporary view of the changes to a table's rows.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, StringArray};
use datafusion::arrow::datatypes::DataType::Utf8;
use datafusion::error::Result;
use iceberg_core::Table;
use iceberg_core::scan::Version;
use iceberg_core::spec::{FieldId, Schema, Snapshot, Type};

use super::{Columns, Procedure, field_ids};
use crate::commands::ddl;
use crate::error::external;
use crate::names;
use crate::planner::StatementContext;
use crate::planner::arguments::{Arguments, Kind, Parameter};
use crate::provider::changes::{Changelog, Form};

const OPTIONS: [&str; 4] =
    ["start-snapshot-id", "start-timestamp", "end-snapshot-id", "end-timestamp"];

pub(super) struct CreateChangelogView;

impl Procedure for CreateChangelogView {
    fn name(&self) -> &'static str {
        "create_changelog_view"
    }

    fn parameters(&self) -> &'static [Parameter] {
        const {
            &[
                Parameter::required("table", Kind::Text),
                Parameter::optional("changelog_view", Kind::Text),
                Parameter::optional("options", Kind::Map),
                Parameter::optional("compute_updates", Kind::Boolean),
                Parameter::optional("identifier_columns", Kind::TextList),
                Parameter::optional("net_changes", Kind::Boolean),
            ]
        }
    }

    fn columns(&self) -> Columns {
        const { &[("changelog_view", Utf8)] }
    }

    fn writes(&self, _: &Arguments) -> bool {
        false
    }

    async fn call(
        &self,
        context: &StatementContext,
        arguments: &Arguments,
    ) -> Result<Vec<ArrayRef>> {
        let table = arguments.table(context, "table").await?;
        let given = arguments.text("changelog_view");
        let name = match given {
            Some(_) => arguments.dotted_name("changelog_view")?,
            None => {
                let mut name = arguments.dotted_name("table")?.pop();
                name.iter_mut().for_each(|name| name.value.push_str("_changes"));
                name.into_iter().collect()
            }
        };
        let [name] = name.as_slice() else {
            return Err(arguments.invalid("changelog_view", "a temporary view has no namespace"));
        };
        let schema = Arc::clone(table.metadata().schema());
        let (commits, form) = (commits(&table, arguments)?, form(&schema, arguments)?);
        let view = Changelog::new(table, schema, commits, form)?;
        ddl::replace_temporary_view(context, name, Arc::new(view)).await?;
        Ok(vec![Arc::new(StringArray::from(vec![names::quote(&name.value)]))])
    }
}

fn form(schema: &Schema, arguments: &Arguments) -> Result<Form> {
    let named = field_ids(schema, arguments, "identifier_columns")?;
    let computes_updates = arguments.boolean("compute_updates").unwrap_or(named.is_some());
    let identifiers = named.unwrap_or_else(|| schema.identifier_field_ids().to_vec());
    let is_plain = |&id: &FieldId| {
        let parents = schema.path(id).and_then(|path| Some(path.split_last()?.1.to_vec()));
        parents.unwrap_or_default().iter().all(|field| matches!(field.ty(), Type::Struct(_)))
    };
    match (computes_updates, arguments.boolean("net_changes").unwrap_or(false)) {
        (false, true) => Ok(Form::Net),
        (false, false) => Ok(Form::ByCommit(Vec::new())),
        (true, true) => Err(arguments.invalid("net_changes", "net changes have no update images")),
        (true, false) if identifiers.is_empty() => Err(arguments.invalid(
            "compute_updates",
            "the table has no identifier fields, so identifier_columns is needed",
        )),
        (true, false) if !identifiers.iter().all(is_plain) => {
            Err(arguments.invalid("identifier_columns", "none can lie in a list or a map"))
        }
        (true, false) => Ok(Form::ByCommit(identifiers)),
    }
}

/// The snapshots after the start, up to and including the end, oldest first.
fn commits(table: &Table, arguments: &Arguments) -> Result<Vec<Arc<Snapshot>>> {
    let invalid = |why: String| arguments.invalid("options", why);
    let options = arguments.map("options").cloned().unwrap_or_default();
    if let Some(key) = options.keys().find(|key| !OPTIONS.contains(&key.as_str())) {
        return Err(invalid(format!("{key} is not one of {}", OPTIONS.join(", "))));
    }
    let number = |key: &str| {
        let parsed = options.get(key).map(|value| value.parse::<i64>()).transpose();
        parsed.map_err(|_| invalid(format!("{key} must be a whole number of at most 64 bits")))
    };
    let [start_id, start_ms, end_id, end_ms] = OPTIONS.map(number);
    let (start_id, start_ms, end_id, end_ms) = (start_id?, start_ms?, end_id?, end_ms?);
    if start_id.and(start_ms).or(end_id.and(end_ms)).is_some() {
        return Err(invalid("the start or end is given both by snapshot and by time".into()));
    }
    if start_ms.zip(end_ms).is_some_and(|(start, end)| start >= end) {
        return Err(invalid("start-timestamp must be before end-timestamp".into()));
    }
    let end = end_id.map_or(Version::Current, Version::Snapshot);
    let mut commits = match start_id {
        Some(id) => table.snapshots_between(&Version::Snapshot(id), &end),
        None => table.snapshots_up_to(&end),
    }
    .map_err(external)?;
    // Changes that have expired would be missing from the range without a sign.
    if let Some((start, oldest)) = start_ms.zip(commits.first())
        && oldest.parent_id().is_some()
        && start < oldest.timestamp_ms()
    {
        let oldest = oldest.timestamp_ms();
        return Err(invalid(format!("the snapshots before timestamp {oldest} have expired")));
    }
    let after =
        commits.iter().rposition(|commit| start_ms.is_some_and(|ms| commit.timestamp_ms() <= ms));
    let last =
        commits.iter().rposition(|commit| end_ms.is_none_or(|ms| commit.timestamp_ms() <= ms));
    commits.truncate(last.map_or(0, |last| last + 1));
    Ok(commits.split_off(after.map_or(0, |after| commits.len().min(after + 1))))
}
