//! Sending each kind of statement to the code that runs it.

use datafusion::arrow::array::RecordBatch;
use datafusion::common::plan_err;
use datafusion::error::Result;
use datafusion::execution::SessionState;
use datafusion::logical_expr::{LogicalPlan, LogicalPlanBuilder, Statement as PlanStatement};
use datafusion::physical_plan::execute_stream;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::sql::parser::Statement as DataFusionStatement;
use datafusion::sql::sqlparser::ast;
use futures::future::BoxFuture;
use futures::{FutureExt, StreamExt};

use super::kept::Prepared;
use super::{IcebergSession, Outcome, Place};
use crate::functions::time::cast::{shown_batch, shown_schema};
use crate::sql::ast::{Statement, Use};
use crate::sql::types::time_zone;
use crate::sql::{StatementContext, lookup, names, parse};
use crate::{ddl, dml, procedures};

pub(super) fn execute<'a>(
    session: &'a IcebergSession,
    sql: &'a str,
) -> BoxFuture<'a, Result<Outcome>> {
    async move {
        let statement = parse::statement(sql)?;
        let context = StatementContext::new(session);
        match statement {
            Statement::DataFusion(statement) => {
                datafusion_statement(&context, statement).boxed().await
            }
            Statement::Dml(statement) => {
                dml::execute(&context, &statement).await.map(Outcome::Changed)
            }
            Statement::ExplainDml(statement) => {
                let plan = dml::explain(&context, &statement).boxed().await?;
                stream(
                    context.state(),
                    &LogicalPlanBuilder::from(plan).explain(false, false)?.build()?,
                )
                .await
            }
            Statement::Ddl(statement) => ddl::execute(&context, statement).boxed().await,
            Statement::Show(statement) => ddl::show(&context, statement).boxed().await.map(rows),
            Statement::Call(call) => procedures::call(&context, call).boxed().await.map(rows),
            Statement::CopyTo(copy) => {
                crate::files::copy_to(&context, copy).boxed().await.map(Outcome::Changed)
            }
            Statement::Use(target) => use_place(&context, target).boxed().await,
            Statement::Attach { uri, name, properties } => {
                if session.catalog(&name)?.is_some() {
                    // With a position, a shell would print the line, secrets and all.
                    return plan_err!("catalog {name} already exists");
                }
                session.attach(&name.value, &uri, properties.into_iter().collect())?;
                Ok(Outcome::Done(format!("Attached catalog {name}")))
            }
            Statement::Detach(name) => {
                session.detach(&name).map(|()| Outcome::Done(format!("Detached catalog {name}")))
            }
        }
    }
    .boxed()
}

fn rows(batch: RecordBatch) -> Outcome {
    Outcome::Rows(Box::pin(RecordBatchStreamAdapter::new(
        batch.schema(),
        futures::stream::iter([Ok(batch)]),
    )))
}

async fn datafusion_statement(
    context: &StatementContext,
    statement: DataFusionStatement,
) -> Result<Outcome> {
    let queries = &context.session().kept().queries;
    let key = |name: &dyn ToString| match name.to_string() {
        quoted if quoted.starts_with('"') => quoted.trim_matches('"').to_owned(),
        bare => bare.to_lowercase(),
    };
    let DataFusionStatement::Statement(inner) = &statement else {
        return run_planned(context, context.plan_statement(statement).await?).await;
    };
    match inner.as_ref() {
        ast::Statement::Prepare { name, data_types, statement: body }
            if let ast::Statement::Query(query) = body.as_ref() =>
        {
            let (query, declared) = (query.as_ref().clone(), data_types.clone());
            let prepared = Prepared { query, declared, place: context.place().clone() };
            let (name, plan) =
                (key(name), context.for_kept_plan().plan_statement(statement).await?);
            let done = run_planned(context, plan).await?;
            queries.lock().insert(name, prepared.into());
            return Ok(done);
        }
        ast::Statement::Execute { name: Some(name), parameters, using, into, .. }
            if using.is_empty() && into.is_empty() =>
        {
            let prepared = queries.lock().get(&key(name)).cloned();
            if let Some(prepared) = prepared {
                return stream(context.state(), &prepared.plan(context, parameters).await?).await;
            }
        }
        ast::Statement::Deallocate { name, .. } => drop(queries.lock().remove(&key(name))),
        _ => {}
    }
    run_planned(context, context.plan_statement(statement).await?).await
}

async fn run_planned(context: &StatementContext, plan: LogicalPlan) -> Result<Outcome> {
    let session = context.session().context();
    match plan {
        plan @ LogicalPlan::Statement(PlanStatement::Execute(_)) => {
            let prepared = session.execute_logical_plan(plan).await?.into_unoptimized_plan();
            // The application may have prepared a write through DataFusion's own SQL.
            if matches!(prepared, LogicalPlan::Dml(_) | LogicalPlan::Copy(_)) {
                context.check_may_write()?;
            }
            stream(context.state(), &prepared).await
        }
        plan @ (LogicalPlan::Statement(_) | LogicalPlan::Ddl(_)) => {
            session.execute_logical_plan(plan).await?;
            Ok(Outcome::Done("Done".to_owned()))
        }
        plan => stream(context.state(), &plan).await,
    }
}

async fn stream(state: &SessionState, plan: &LogicalPlan) -> Result<Outcome> {
    let rows = execute_stream(state.create_physical_plan(plan).await?, state.task_ctx())?;
    let zone = time_zone(state.config_options());
    if zone.as_ref() == "UTC" {
        return Ok(Outcome::Rows(rows));
    }
    let schema = shown_schema(&rows.schema(), &zone);
    let rows = rows.map(move |batch| shown_batch(&batch?, &zone));
    Ok(Outcome::Rows(Box::pin(RecordBatchStreamAdapter::new(schema, rows))))
}

async fn use_place(context: &StatementContext, target: Use) -> Result<Outcome> {
    let (catalog, namespace) = match target {
        Use::Catalog(name) => {
            (context.session().require_catalog(&name)?, Place::default_namespace())
        }
        Use::Namespace(name) => lookup::require_namespace(context, &names::parts(&name)).await?,
    };
    let message = format!("Using {}.{namespace}", catalog.name());
    context.session().move_to(Place { catalog: Some(catalog), namespace });
    Ok(Outcome::Done(message))
}
