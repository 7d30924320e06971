//! A session's dialect and variables.

use datafusion::common::{ScalarValue, plan_err};
use datafusion::error::Result;
use datafusion::physical_plan::collect;
use datafusion::sql::sqlparser::ast::Expr;
use icesql_functions::Dialect;

use super::IcebergSession;
use super::statement::in_session_zone;
use crate::SqlError;
use crate::error::{error_at, locate};
use crate::planner::{StatementContext, Variables, constant};
use crate::provider::wap::Wap;
use crate::syntax::ast::Setting;

#[derive(Clone, Default)]
pub(super) struct Settings {
    pub(super) dialect: Dialect,
    pub(super) variables: Variables,
    pub(super) overwrites_dynamically: bool,
    pub(super) wap: Wap,
}

impl IcebergSession {
    /// Whose SQL the session's statements are written in.
    pub fn dialect(&self) -> Dialect {
        self.0.settings.read().dialect
    }

    /// Does what `SET dialect` does. A statement keeps the dialect that it was [prepared](Self::prepare) in.
    pub fn set_dialect(&self, dialect: Dialect) {
        self.0.settings.write().dialect = dialect;
    }

    /// Gives `$name` a value, as `SET VARIABLE` does. The value is never read as SQL.
    pub fn set_variable(&self, name: &str, value: impl Into<ScalarValue>) -> Result<(), SqlError> {
        let value = in_session_zone(value.into())?;
        Ok(self.0.settings.write().variables.set(name, Some(value))?)
    }

    pub(super) fn settings(&self) -> Settings {
        self.0.settings.read().clone()
    }

    pub(super) async fn apply_setting(
        &self,
        context: &StatementContext,
        setting: &Setting,
    ) -> Result<()> {
        match setting {
            Setting::Dialect(dialect) => self.set_dialect(*dialect),
            Setting::Variable { name, value } => {
                let value = match value {
                    Some(query) => {
                        let plan = context.plan_query(query.as_ref().clone()).await?;
                        let plan = context.state().create_physical_plan(&plan).await?;
                        let mut batches = collect(plan, context.state().task_ctx()).await?;
                        batches.retain(|batch| batch.num_rows() > 0);
                        match batches.as_slice() {
                            [only] if only.num_rows() == 1 && only.num_columns() == 1 => Some(
                                in_session_zone(ScalarValue::try_from_array(only.column(0), 0)?)?,
                            ),
                            _ => {
                                return Err(error_at(
                                    name.span,
                                    "a variable takes exactly one value",
                                ));
                            }
                        }
                    }
                    None => None,
                };
                let set = self.0.settings.write().variables.set(&name.value, value);
                set.map_err(|error| locate(error, name.span))?;
            }
            Setting::DynamicOverwrite(is_on) => {
                self.0.settings.write().overwrites_dynamically = *is_on
            }
            Setting::WapBranch(name) => {
                let name = wap_name(context, name.as_deref()).await?;
                self.0.settings.write().wap.branch = name;
            }
            Setting::WapId(id) => {
                let id = wap_name(context, id.as_deref()).await?;
                self.0.settings.write().wap.id = id;
            }
            Setting::Unchanged => {}
        }
        Ok(())
    }
}

/// An empty name is refused, as the writes that follow would go unaudited.
async fn wap_name(context: &StatementContext, value: Option<&Expr>) -> Result<Option<String>> {
    let Some(value) = value else { return Ok(None) };
    match constant::text(&context.evaluate(value.clone()).await?)? {
        name if name.is_empty() => plan_err!("the name is empty; RESET ends write-audit-publish"),
        name => Ok(Some(name)),
    }
}
