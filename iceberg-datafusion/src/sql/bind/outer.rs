//! References to the columns of an enclosing query, where DataFusion's planner would miss or mistake them.

use datafusion::error::Result;
use datafusion::sql::sqlparser::ast::{
    AccessExpr, Expr, FunctionArg, FunctionArgExpr, Ident, Subscript, Value, VisitMut,
};

use super::scope::{Input, Resolved, Scope};
use super::{Binder, joins};
use crate::sql::error::error_at;

/// A column that a subquery has mentioned.
#[derive(Clone)]
pub(super) struct OuterColumn {
    /// The position of its scope.
    depth: usize,
    table: Option<String>,
    name: String,
}

impl OuterColumn {
    fn is_in(&self, input: &Input) -> bool {
        (self.table.is_none() || input.qualifier.last() == self.table.as_ref())
            && input.shows(&self.name)
    }
}

impl Binder {
    /// Binds the expressions of `UNNEST` or `VALUES`, to which every column is an outer one.
    pub(super) fn exprs_without_input(&mut self, tree: &mut impl VisitMut) -> Result<()> {
        self.scopes.push(Scope::default());
        self.exprs(tree)?;
        self.scopes.pop();
        Ok(())
    }

    /// Notes that `name` was found in the scope at `depth`, and tells whether that is an outer one.
    pub(super) fn note_column(
        &mut self,
        depth: usize,
        qualifier: &[Ident],
        name: &Ident,
    ) -> Result<bool> {
        let scope = &self.scopes[depth];
        let positions = scope.inputs_named(qualifier).into_iter();
        let mut inputs =
            positions.map(|at| &scope.inputs[at]).filter(|input| input.shows(&name.value));
        let table = inputs.next().and_then(|input| input.qualifier.last().cloned());
        let has_name = |scope: &Scope| scope.inputs.iter().any(|input| input.shows(&name.value));
        // DataFusion would pass over both, and take the outer query's.
        if qualifier.is_empty()
            && inputs.next().is_some()
            && !scope.outputs.iter().any(|output| output.name == name.value)
            && self.scopes[..depth].iter().any(has_name)
        {
            return Err(error_at(name.span, format!("the column {} is ambiguous", name.value)));
        }
        let is_outer = depth + 1 < self.scopes.len();
        if is_outer {
            self.outer_columns.push(OuterColumn { depth, table, name: name.value.clone() });
        }
        Ok(is_outer)
    }

    /// The columns of enclosing queries that were mentioned after the first `start`.
    pub(super) fn outer_columns_since(&self, start: usize) -> Vec<OuterColumn> {
        let is_outside = |column: &&OuterColumn| column.depth < self.scopes.len();
        self.outer_columns[start..].iter().filter(is_outside).cloned().collect()
    }

    /// A WITH query is planned where it is used, so a table in between could take over its outer columns.
    pub(super) fn check_not_hidden(
        &mut self,
        cte: &Ident,
        columns: Vec<OuterColumn>,
    ) -> Result<()> {
        for column in &columns {
            let between = self
                .scopes
                .get(column.depth + 1..self.scopes.len().saturating_sub(1))
                .unwrap_or_default();
            if between.iter().flat_map(|scope| &scope.inputs).any(|input| column.is_in(input)) {
                let message = format!(
                    "{} refers to the outer column {}, which another table's hides here; give that table another alias",
                    cte.value, column.name
                );
                return Err(error_at(cte.span, message));
            }
        }
        self.outer_columns.extend(columns);
        Ok(())
    }

    /// Binds a dotted name. DataFusion takes a field of an outer column only as `column['field']`.
    pub(super) fn dotted_name(&mut self, expr: &mut Expr) -> Result<Option<Resolved>> {
        let Expr::CompoundIdentifier(parts) = expr else { return Ok(None) };
        let found = self.resolve(parts)?;
        if let Some(length) = found.as_ref().and_then(|found| found.outer_length)
            && length < parts.len()
        {
            let subscript = |field: Ident| {
                let index =
                    Expr::Value(Value::SingleQuotedString(field.value).with_span(field.span));
                AccessExpr::Subscript(Subscript::Index { index })
            };
            let access_chain = parts.drain(length..).map(subscript).collect();
            let root = match length {
                1 => Expr::Identifier(parts.remove(0)),
                _ => Expr::CompoundIdentifier(std::mem::take(parts)),
            };
            *expr = Expr::CompoundFieldAccess { root: Box::new(root), access_chain };
        }
        Ok(found)
    }

    /// DataFusion plans the elements of `[a, b]` without the queries around it.
    pub(super) fn spell_out_list(&self, expr: &mut Expr) {
        if let Expr::Array(list) = expr
            && (self.scopes.len() > 1 || !self.ctes.is_empty())
            && !list.elem.iter().all(|element| matches!(element, Expr::Value(_)))
        {
            let elements = list.elem.drain(..).map(FunctionArgExpr::Expr).map(FunctionArg::Unnamed);
            *expr = joins::call_with("make_array", elements.collect());
        }
    }
}
