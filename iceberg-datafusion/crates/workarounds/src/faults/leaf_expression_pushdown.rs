//! Moving a struct's field access toward the scan loses a column that was recomputed under its own name.
//!
//! Above `SELECT -id AS id, home`, reading `home.city` turns `id` back into the table's column. The two
//! rules that move field accesses are removed.

use crate::{Example, Fix, Workaround, rules};

pub(super) const WORKAROUND: Workaround = Workaround {
    name: "leaf_expression_pushdown",
    upstream: &["https://github.com/apache/datafusion/issues/25414"],
    fix: Fix::Session(|builder| {
        let rules = rules::logical(builder);
        for name in ["extract_leaf_expressions", "push_down_leaf_projections"] {
            rules.remove(rules::position(rules, name)?);
        }
        Ok(())
    }),
    examples: &[Example {
        sql: "CREATE TABLE t AS SELECT 1 AS id, 'a' AS tag, named_struct('city', 'Oslo') AS home;
              WITH c AS (SELECT -id AS id, tag, home FROM t p WHERE tag <> 'x')
              SELECT id, tag, home.city FROM c ORDER BY tag",
        rows: &["-1|a|Oslo"],
    }],
};
