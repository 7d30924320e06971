//! `PREPARE`, `EXECUTE` and `DEALLOCATE`.
//!
//! A statement is kept as it was parsed, and planned for each `EXECUTE`. A kept plan would round each argument to the
//! type that was guessed for it, and stay in the time zone of the `PREPARE`.

use std::collections::HashMap;
use std::sync::Arc;

use datafusion::common::plan_err;
use datafusion::error::Result;
use datafusion::sql::sqlparser::ast::{CastKind, DataType, Expr, Ident};
use icesql_functions::Dialect;
use parking_lot::Mutex;

use crate::error::{ErrorKind, error_at};
use crate::planner::{CurrentNamespace, Parameters, StatementContext};
use crate::syntax::ast::Statement;

#[derive(Default)]
pub(super) struct PreparedStatements(Mutex<HashMap<String, Arc<Prepared>>>);

pub(super) struct Prepared {
    pub(super) statement: Statement,
    types: Vec<DataType>,
    parameters: usize,
    current: CurrentNamespace,
    dialect: Dialect,
}

fn key(name: &Ident) -> String {
    if crate::names::is_exact(name) { name.value.clone() } else { name.value.to_lowercase() }
}

impl PreparedStatements {
    pub(super) fn add(&self, name: &Ident, prepared: Prepared) -> Result<()> {
        let mut statements = self.0.lock();
        if statements.contains_key(&key(name)) {
            let message = format!("prepared statement {name} already exists");
            return Err(ErrorKind::DuplicateObject.mark(error_at(name.span, message)));
        }
        statements.insert(key(name), Arc::new(prepared));
        Ok(())
    }

    pub(super) fn get(&self, name: &Ident) -> Option<Arc<Prepared>> {
        self.0.lock().get(&key(name)).cloned()
    }

    /// Tells whether there was one.
    pub(super) fn remove(&self, name: &Ident) -> bool {
        self.0.lock().remove(&key(name)).is_some()
    }

    pub(super) fn clear(&self) {
        self.0.lock().clear();
    }
}

impl Prepared {
    pub(super) fn new(
        context: &StatementContext,
        statement: &Statement,
        types: &[DataType],
        parameters: usize,
    ) -> Self {
        Self {
            statement: statement.clone(),
            types: types.to_vec(),
            parameters,
            current: context.current().committed(),
            dialect: context.dialect(),
        }
    }

    /// The context to run it in: with the namespace and dialect of the `PREPARE`, and the values of `arguments`.
    pub(super) async fn context(
        &self,
        context: &StatementContext,
        arguments: &[Expr],
    ) -> Result<StatementContext> {
        let (wanted, given) = (self.parameters, arguments.len());
        if wanted != given {
            return plan_err!(
                "the number of parameters is {wanted}, but that of arguments is {given}"
            );
        }
        let mut values = Vec::new();
        for (index, argument) in arguments.iter().enumerate() {
            let expr = Box::new(argument.clone());
            let typed = match self.types.get(index).cloned() {
                Some(data_type) => {
                    Expr::Cast { kind: CastKind::Cast, expr, data_type, array: false, format: None }
                }
                None => *expr,
            };
            values.push(context.evaluate(typed).await?);
        }
        Ok(context
            .at(self.current.clone())
            .in_dialect(self.dialect)
            .with_parameters(Parameters::Bound(values.into())))
    }
}
