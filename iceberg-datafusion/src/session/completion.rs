//! The names that a shell can offer while a statement is typed.

use datafusion::sql::sqlparser::tokenizer::Span;

use super::{IcebergSession, Place};
use crate::catalog::listing;
use crate::sql::{StatementContext, names, parse, planner, table_functions};
use crate::{SqlError, procedures, system};

impl IcebergSession {
    /// The tables and views that can be named without a catalog, as SQL: those of this session, and
    /// those in the current catalog. One in the current namespace is given both with and without it.
    #[doc(hidden)]
    pub async fn table_names(&self) -> Result<Vec<String>, SqlError> {
        let mut found: Vec<String> =
            self.local_table_names().iter().map(|name| names::quote(name)).collect();
        let Place { catalog: Some(catalog), namespace: current } = self.place() else {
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
    #[doc(hidden)]
    pub async fn column_names(&self, name: &str) -> Result<Vec<String>, SqlError> {
        let relation = planner::table_factor(parse::name_in_text(name, Span::empty())?.into());
        let plan = StatementContext::new(self).plan_relation(relation).await?;
        Ok(plan.schema().fields().iter().map(|field| names::quote(field.name())).collect())
    }

    /// The procedures that `CALL` can run.
    #[doc(hidden)]
    pub fn procedure_names() -> Vec<&'static str> {
        procedures::names().collect()
    }

    /// The parameters of a procedure.
    #[doc(hidden)]
    pub fn parameter_names(procedure: &str) -> Vec<&'static str> {
        procedures::parameter_names(procedure)
    }

    /// The scalar, aggregate and window functions.
    #[doc(hidden)]
    pub fn function_names(&self) -> Vec<String> {
        let state = self.context().state_ref();
        let state = state.read();
        let (scalar, aggregate) = (state.scalar_functions(), state.aggregate_functions());
        scalar
            .keys()
            .chain(aggregate.keys())
            .chain(state.window_functions().keys())
            .cloned()
            .collect()
    }

    /// The functions that give a table.
    #[doc(hidden)]
    pub fn table_function_names(&self) -> Vec<String> {
        let state = self.context().state_ref();
        let state = state.read();
        let own = table_functions::names().map(str::to_owned);
        own.chain(state.table_functions().keys().cloned()).collect()
    }

    /// The system tables that every table has.
    #[doc(hidden)]
    pub fn system_table_names() -> Vec<&'static str> {
        system::NAMES.to_vec()
    }
}
