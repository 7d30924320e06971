//! The names that a shell can offer while a statement is typed.

use datafusion::sql::sqlparser::tokenizer::Span;
use itertools::Itertools;

use super::IcebergSession;
use crate::commands::procedures;
use crate::planner::{CurrentNamespace, functions, table_functions};
use crate::provider::{listing, system};
use crate::syntax::ast::table_factor;
use crate::syntax::parse;
use crate::{SqlError, names};

#[doc(hidden)]
impl IcebergSession {
    /// The tables and views that can be named without a catalog, as SQL: those of this session, and
    /// those in the current catalog. One in the current namespace is given both with and without it.
    pub async fn table_names(&self) -> Result<Vec<String>, SqlError> {
        let context = self.statement_context()?;
        let mut found: Vec<String> = context
            .sources()
            .local_table_names(context.state())
            .iter()
            .map(|name| names::quote(name))
            .collect();
        let CurrentNamespace { catalog: Some(catalog), namespace: current } =
            context.current().clone()
        else {
            return Ok(found);
        };
        for namespace in listing::all_namespaces(catalog.as_ref()).await? {
            for name in listing::relation_names(catalog.as_ref(), &namespace).await? {
                found.extend((namespace == current).then(|| names::quote(&name)));
                let parts: Vec<String> = namespace
                    .levels()
                    .iter()
                    .chain([&name])
                    .map(|part| names::quote(part))
                    .collect();
                found.push(parts.join("."));
            }
        }
        Ok(found)
    }

    /// The columns of the table, view or system table that `name` means in SQL, as SQL.
    pub async fn column_names(&self, name: &str) -> Result<Vec<String>, SqlError> {
        let relation = table_factor(parse::name_in_text(name, Span::empty())?.into());
        let plan = self.statement_context()?.plan_relation(relation).await?;
        Ok(plan.schema().fields().iter().map(|field| names::quote(field.name())).collect())
    }

    /// The procedures that `CALL` can run.
    pub fn procedure_names() -> Vec<&'static str> {
        procedures::names().collect()
    }

    /// The parameters of a procedure.
    pub fn parameter_names(procedure: &str) -> Vec<&'static str> {
        procedures::parameter_names(procedure)
    }

    /// The scalar, aggregate and window functions.
    pub fn function_names(&self) -> Vec<String> {
        let state = self.context().state_ref();
        let state = state.read();
        functions::forms(&state, self.dialect()).into_iter().map(|form| form.name).dedup().collect()
    }

    /// The functions that give a table.
    pub fn table_function_names(&self) -> Vec<String> {
        let state = self.context().state_ref();
        let state = state.read();
        let own = table_functions::names().map(str::to_owned);
        own.chain(state.table_functions().keys().cloned()).collect()
    }

    /// The system tables that every table has.
    pub fn system_table_names() -> Vec<&'static str> {
        system::NAMES.to_vec()
    }
}
