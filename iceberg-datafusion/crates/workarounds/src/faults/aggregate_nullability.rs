//! An aggregate is refused if the logical and the physical plan disagree on whether its input can be NULL.
//!
//! They do for `x IS TRUE`, among others. Only the physical plan's opinion is used afterwards, so the
//! check is switched off.

use crate::{Example, Fix, Workaround};

pub(super) const WORKAROUND: Workaround = Workaround {
    name: "aggregate_nullability",
    upstream: &["https://github.com/apache/datafusion/pull/24244"],
    fix: Fix::Session(|builder| {
        let options = builder.config().get_or_insert_default().options_mut();
        options.execution.skip_physical_aggregate_schema_check = true;
        Ok(())
    }),
    examples: &[Example {
        sql: "CREATE TABLE t (k INT) AS VALUES (1), (2), (NULL);
              SELECT DISTINCT (k > 1) IS TRUE AS big FROM t ORDER BY big",
        rows: &["false", "true"],
    }],
};
