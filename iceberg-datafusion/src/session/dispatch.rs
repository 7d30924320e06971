//! Sending each kind of statement to the code that runs or describes it.

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::{internal_err, plan_err};
use datafusion::error::Result;
use datafusion::execution::SessionState;
use datafusion::logical_expr::{
    LogicalPlan, LogicalPlanBuilder, ResetVariable, SetVariable, Statement as PlanStatement,
};
use datafusion::physical_plan::execute_stream;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::sql::parser::Statement as DataFusionStatement;
use datafusion::sql::sqlparser::ast::{self, Expr, Ident};
use futures::future::BoxFuture;
use futures::{FutureExt, StreamExt};
use icesql_functions::time::cast::{shown_batch, shown_schema};
use icesql_functions::time_zone;
use tracing::Instrument;

use super::memory::LimitedPool;
use super::prepared::Prepared;
use super::{IcebergSession, Outcome};
use crate::commands::copy::{self, Copied};
use crate::commands::{analyze, ddl, dml, materialized, procedures};
use crate::error::ErrorKind;
use crate::planner::{CurrentNamespace, Parameters, StatementContext, lookup};
use crate::syntax::ast::ddl::Ddl;
use crate::syntax::ast::{Statement, Use};
use crate::{SqlError, names};

pub(super) fn execute<'a>(
    session: &'a IcebergSession,
    context: &'a StatementContext,
    statement: &'a Statement,
) -> BoxFuture<'a, Result<Outcome>> {
    async move {
        let done = |message: String| Ok(Outcome::Done(message));
        match statement {
            Statement::DataFusion(statement) => {
                run_in_datafusion(session, context, statement.clone()).await
            }
            Statement::Dml(statement) => {
                dml::execute(&context.for_load(), statement).await.map(Outcome::Changed)
            }
            Statement::ExplainDml(statement) => {
                let plan = LogicalPlanBuilder::from(
                    dml::explain(&context.for_load(), statement).boxed().await?,
                );
                stream(context.state(), &plan.explain(false, false)?.build()?).await
            }
            Statement::Ddl(statement) => {
                done(ddl::execute(context, statement.clone()).boxed().await?)
            }
            Statement::Show(statement) => {
                ddl::show(context, statement.clone()).boxed().await.map(rows)
            }
            Statement::Call(call) => {
                procedures::call(context, call.clone()).boxed().await.map(rows)
            }
            Statement::Refresh(statement) => {
                materialized::execute(context, statement).boxed().await.map(rows)
            }
            Statement::CopyTo(statement) => {
                match copy::copy_to(context, statement.clone()).boxed().await? {
                    Copied::Stored(rows) => Ok(Outcome::Changed(rows)),
                    Copied::Pending(export, rows) => {
                        export.encode(session.watch_rows(context, rows).boxed()).map(Outcome::Bytes)
                    }
                }
            }
            Statement::Set(setting) => {
                session.apply_setting(context, setting).boxed().await?;
                done("Done".to_owned())
            }
            Statement::Use(target) => done(use_namespace(session, context, target).boxed().await?),
            Statement::Attach { uri, name, properties } => {
                context.sources().refuse_if_confined("attach a catalog")?;
                if context.sources().catalog(name)?.is_some() {
                    // With a position, a shell would print the line, secrets and all.
                    return Err(
                        ErrorKind::DuplicateObject.error(format!("catalog {name} already exists"))
                    );
                }
                session.attach(&name.value, uri, properties.iter().cloned().collect())?;
                done(format!("Attached catalog {name}"))
            }
            Statement::Detach(_) if context.transaction().is_explicit() => {
                Err(ErrorKind::InTransaction.error("cannot detach a catalog inside a transaction"))
            }
            Statement::Detach(name) => {
                context.sources().refuse_if_confined("detach a catalog")?;
                session.detach(name).and_then(|()| done(format!("Detached catalog {name}")))
            }
            Statement::Prepare { name, types, statement, parameters } => {
                let unbound = context.with_parameters(Parameters::unbound());
                match describe(session, &unbound, statement).await {
                    Err(error) if ErrorKind::of(&error) != ErrorKind::UnboundParameter => {
                        return Err(error);
                    }
                    _ => {}
                }
                session
                    .0
                    .prepared
                    .add(name, Prepared::new(context, statement, types, *parameters))?;
                done(format!("Prepared {name}"))
            }
            Statement::Execute { name, arguments } => match session.0.prepared.get(name) {
                Some(prepared) => {
                    let context = prepared.context(context, arguments).await?;
                    // A position would be in the text of the PREPARE.
                    let outcome = execute(session, &context, &prepared.statement).await;
                    outcome.map_err(|error| SqlError::from(error).into())
                }
                None => {
                    run_in_datafusion(session, context, of_application(name, Some(arguments))).await
                }
            },
            Statement::Deallocate(Some(name)) if !session.0.prepared.remove(name) => {
                run_in_datafusion(session, context, of_application(name, None)).await
            }
            Statement::Deallocate(Some(name)) => done(format!("Deallocated {name}")),
            Statement::Deallocate(None) => {
                session.0.prepared.clear();
                done("Deallocated all prepared statements".to_owned())
            }
            Statement::Transaction(_) => {
                internal_err!("a transaction cannot run a statement that ends it")
            }
        }
    }
    .boxed()
}

/// The columns of a statement's rows, if it gives any. Nothing is changed.
pub(super) fn describe<'a>(
    session: &'a IcebergSession,
    context: &'a StatementContext,
    statement: &'a Statement,
) -> BoxFuture<'a, Result<Option<SchemaRef>>> {
    async move {
        let query = match statement {
            Statement::DataFusion(inner)
                if matches!(statement.tag(), "SELECT" | "SHOW" | "EXPLAIN") =>
            {
                let plan = context.plan_statement(inner.clone()).await?;
                return Ok(Some(shown_schema(
                    plan.schema().inner(),
                    &time_zone(context.state().config_options()),
                )));
            }
            Statement::Dml(statement) => {
                return dml::describe(&context.for_load(), statement).boxed().await.map(|()| None);
            }
            Statement::ExplainDml(statement) => {
                return dml::describe(&context.for_load(), statement)
                    .boxed()
                    .await
                    .map(|()| Some(LogicalPlan::explain_schema()));
            }
            Statement::Show(statement) => {
                return Ok(Some(ddl::show(context, statement.clone()).boxed().await?.schema()));
            }
            Statement::Refresh(statement) => return materialized::describe(statement).map(Some),
            Statement::Call(call) => return procedures::describe(context, call).map(Some),
            Statement::Execute { name, arguments }
                if let Some(prepared) = session.0.prepared.get(name) =>
            {
                return describe(
                    session,
                    &prepared.context(context, arguments).await?,
                    &prepared.statement,
                )
                .await;
            }
            Statement::Execute { name, arguments } => {
                let plan = context.plan_statement(of_application(name, Some(arguments))).await?;
                let prepared = session.context().execute_logical_plan(plan).await?;
                return Ok(Some(prepared.schema().inner().clone()));
            }
            Statement::CopyTo(copy) => Some(&copy.source),
            Statement::Ddl(Ddl::CreateTable(table)) => table.query.as_ref(),
            _ => None,
        };
        if let Some(query) = query {
            context.plan_query(query.as_ref().clone()).await?;
        }
        Ok(None)
    }
    .boxed()
}

/// `EXECUTE`, or without arguments `DEALLOCATE`, of what the application has prepared in DataFusion's own SQL.
fn of_application(name: &Ident, arguments: Option<&[Expr]>) -> DataFusionStatement {
    DataFusionStatement::Statement(Box::new(match arguments {
        Some(arguments) => ast::Statement::Execute {
            name: Some(vec![name.clone()].into()),
            parameters: arguments.to_vec(),
            has_parentheses: true,
            immediate: false,
            into: Vec::new(),
            using: Vec::new(),
            output: false,
            default: false,
        },
        None => ast::Statement::Deallocate { name: name.clone(), prepare: false },
    }))
}

fn rows(batch: RecordBatch) -> Outcome {
    Outcome::Rows(Box::pin(RecordBatchStreamAdapter::new(
        batch.schema(),
        futures::stream::iter([Ok(batch)]),
    )))
}

async fn run_in_datafusion(
    session: &IcebergSession,
    context: &StatementContext,
    statement: DataFusionStatement,
) -> Result<Outcome> {
    let draws_tree = analyze::is_plain(&statement);
    if matches!(statement, DataFusionStatement::CreateExternalTable(_)) {
        context.sources().refuse_if_confined("create an external table")?;
    }
    let plan = context.plan_statement(statement).await?;
    // Most of DataFusion's settings can raise what a statement takes, or move its files.
    if let LogicalPlan::Statement(
        PlanStatement::SetVariable(SetVariable { variable, .. })
        | PlanStatement::ResetVariable(ResetVariable { variable }),
    ) = &plan
        && variable != "datafusion.execution.time_zone"
        && !variable.starts_with("datafusion.explain.")
    {
        context.sources().refuse_if_confined(&format!("change the setting {variable}"))?;
    }
    match plan {
        LogicalPlan::Analyze(plan) if draws_tree => {
            analyze::run(context.state(), &plan).boxed().await.map(rows)
        }
        plan @ LogicalPlan::Statement(PlanStatement::Execute(_)) => {
            let prepared =
                session.context().execute_logical_plan(plan).await?.into_unoptimized_plan();
            if matches!(prepared, LogicalPlan::Dml(_) | LogicalPlan::Copy(_)) {
                context.check_may_write()?;
                if context.transaction().is_explicit() {
                    let message =
                        "a transaction could not undo a write that DataFusion has prepared";
                    return Err(ErrorKind::InTransaction.error(message));
                }
            }
            stream(context.state(), &prepared).await
        }
        LogicalPlan::Statement(
            PlanStatement::SetVariable(SetVariable { variable, .. })
            | PlanStatement::ResetVariable(ResetVariable { variable }),
        ) if variable == "datafusion.runtime.memory_limit"
            && LimitedPool::binds(context.state()) =>
        {
            plan_err!(
                "the memory limit was set at the start for all sessions, and a session cannot change it"
            )
        }
        plan @ (LogicalPlan::Statement(_) | LogicalPlan::Ddl(_)) => {
            session.context().execute_logical_plan(plan).await?;
            Ok(Outcome::Done("Done".to_owned()))
        }
        plan => stream(context.state(), &plan).await,
    }
}

async fn stream(state: &SessionState, plan: &LogicalPlan) -> Result<Outcome> {
    let optimized = state.create_physical_plan(plan).instrument(tracing::info_span!("optimize"));
    let rows = execute_stream(optimized.await?, state.task_ctx())?;
    let zone = time_zone(state.config_options());
    if zone.as_ref() == "UTC" {
        return Ok(Outcome::Rows(rows));
    }
    let schema = shown_schema(&rows.schema(), &zone);
    let rows = rows.map(move |batch| shown_batch(&batch?, &zone));
    Ok(Outcome::Rows(Box::pin(RecordBatchStreamAdapter::new(schema, rows))))
}

async fn use_namespace(
    session: &IcebergSession,
    context: &StatementContext,
    target: &Use,
) -> Result<String> {
    let (catalog, namespace) = match target {
        Use::Catalog(name) => {
            (context.sources().require_catalog(name)?, CurrentNamespace::default_namespace())
        }
        Use::Namespace(name) => lookup::require_namespace(context, &names::parts(name)).await?,
    };
    let message = format!("Using {}.{namespace}", catalog.name());
    session.move_to(&catalog, namespace);
    Ok(message)
}
