//! Resolves the types in the plans that DataFusion's own SQL and data frames make.
//!
//! ```text
//! SELECT price * rate FROM t      -- DECIMAL(9, 2) and DOUBLE
//!
//! Projection: price * rate   =>   Projection: CAST(price AS DOUBLE) * rate
//! ```

use std::any::Any;

use datafusion::common::plan_err;
use datafusion::config::{ConfigEntry, ConfigExtension, ConfigOptions, ExtensionOptions};
use datafusion::error::Result;
use datafusion::execution::SessionState;
use datafusion::logical_expr::LogicalPlan;
use datafusion::optimizer::AnalyzerRule;
use icesql_functions::time_zone;

#[derive(Debug)]
pub(crate) struct TypeResolution;

impl AnalyzerRule for TypeResolution {
    fn name(&self) -> &str {
        "type_resolution"
    }

    fn analyze(&self, plan: LogicalPlan, options: &ConfigOptions) -> Result<LogicalPlan> {
        match options.extensions.get::<TypesAreResolved>() {
            Some(TypesAreResolved(true)) => Ok(plan),
            _ => super::resolve_plan(&time_zone(options), plan),
        }
    }
}

/// Tells the rule whether all plans of `state` come from our own SQL, and so are resolved already.
pub fn set_resolved(state: &mut SessionState, is_resolved: bool) {
    state.config_mut().options_mut().extensions.insert(TypesAreResolved(is_resolved));
}

/// An analyzer rule sees only the session's options, so this is one that cannot be listed or set.
#[derive(Clone, Debug)]
struct TypesAreResolved(bool);

impl ConfigExtension for TypesAreResolved {
    const PREFIX: &'static str = "icesql_statement";
}

impl ExtensionOptions for TypesAreResolved {
    fn as_any(&self) -> &dyn Any {
        self
    }

    fn as_any_mut(&mut self) -> &mut dyn Any {
        self
    }

    fn cloned(&self) -> Box<dyn ExtensionOptions> {
        Box::new(self.clone())
    }

    fn set(&mut self, key: &str, _: &str) -> Result<()> {
        plan_err!("there is no setting {key}")
    }

    fn entries(&self) -> Vec<ConfigEntry> {
        Vec::new()
    }
}
