//! What depends on which function a call is of.

use std::ops::ControlFlow;

use datafusion::error::Result;
use datafusion::sql::sqlparser::ast::{
    BinaryOperator, Distinct, DuplicateTreatment, Expr, Function, FunctionArg, FunctionArgExpr,
    FunctionArgumentList, FunctionArguments, GroupByExpr, Ident, OrderByExpr, Select, SelectItem,
    Value, Visit, visit_expressions,
};
use datafusion::sql::sqlparser::tokenizer::Span;

use super::{Binder, refuse};
use crate::sql::error::error_at;
use crate::sql::names;

impl Binder {
    /// Refuses the clauses of a call that DataFusion would ignore.
    pub(super) fn check_call(&self, call: &Function) -> Result<()> {
        refuse(call.parameters != FunctionArguments::None, "a second list of arguments")?;
        let is_distinct = matches!(&call.args, FunctionArguments::List(list) if list.duplicate_treatment == Some(DuplicateTreatment::Distinct));
        let is_of_pairs = || {
            ["corr", "covar", "regr_"].iter().any(|name| names::of_function(call).starts_with(name))
        };
        refuse(is_distinct && is_of_pairs(), "DISTINCT in an aggregate of pairs")?;
        // DataFusion would panic.
        let is_bare = matches!(&call.args, FunctionArguments::List(list) if list.args.is_empty());
        let takes_value = || ["first_value", "last_value", "nth_value"].contains(&names::of_function(call).as_str());
        if is_bare && takes_value() {
            return Err(error_at(names::span(&names::parts(&call.name)), format!("{} needs an argument", call.name)));
        }
        let has_clause = call.over.is_some()
            || call.filter.is_some()
            || call.null_treatment.is_some()
            || !call.within_group.is_empty()
            || matches!(&call.args, FunctionArguments::List(list) if list.duplicate_treatment.is_some() || !list.clauses.is_empty());
        if has_clause && self.state.scalar_functions().contains_key(&names::of_function(call)) {
            let message = format!(
                "{} is not an aggregate or window function, so it takes no DISTINCT, ORDER BY, FILTER or OVER",
                call.name
            );
            return Err(error_at(names::span(&names::parts(&call.name)), message));
        }
        Ok(())
    }

    /// Spark's `array(1, 2)` is DataFusion's `make_array(1, 2)`.
    pub(super) fn translate_call(&self, call: &mut Function) {
        if names::of_function(call) == "array"
            && matches!(call.args, FunctionArguments::List(_))
            && !self.state.scalar_functions().contains_key("array")
        {
            let span = names::span(&names::parts(&call.name));
            call.name = vec![Ident::with_span(span, "make_array")].into();
        }
    }

    /// Names by its text each output that is computed from groups and that `keys` refer to by position.
    /// DataFusion cannot sort by such an output unless it has an alias.
    pub(super) fn name_sorted_outputs(&self, select: &mut Select, keys: &[OrderByExpr]) {
        for index in keys.iter().filter_map(|key| position(&key.expr)) {
            let Some([before @ .., SelectItem::UnnamedExpr(expr)]) =
                select.projection.get(..=index)
            else {
                continue;
            };
            let is_shifted = before.iter().any(|item| {
                matches!(item, SelectItem::Wildcard(_) | SelectItem::QualifiedWildcard(..))
            });
            let is_computed = match &select.group_by {
                _ if matches!(expr, Expr::Identifier(_) | Expr::CompoundIdentifier(_)) => false,
                _ if self.is_aggregate(expr) => false,
                GroupByExpr::All(_) => self.has_aggregate(expr),
                GroupByExpr::Expressions(groups, _) if groups.is_empty() => {
                    self.has_aggregate(&select.projection)
                }
                GroupByExpr::Expressions(groups, _) => {
                    !groups.iter().any(|group| group == expr || position(group) == Some(index))
                }
            };
            if is_computed && !is_shifted {
                let (expr, alias) = (expr.clone(), names::exact(expr.to_string(), Span::empty()));
                select.projection[index] = SelectItem::ExprWithAlias { expr, alias };
            }
        }
    }

    fn is_aggregate(&self, expr: &Expr) -> bool {
        matches!(expr, Expr::Function(call) if call.over.is_none() && self.state.aggregate_functions().contains_key(&names::of_function(call)))
    }

    fn has_aggregate(&self, tree: &impl Visit) -> bool {
        let search = visit_expressions(tree, |expr| match self.is_aggregate(expr) {
            true => ControlFlow::Break(()),
            false => ControlFlow::Continue(()),
        });
        search.is_break()
    }
}

/// Writes `time AT TIME ZONE zone` as `timezone(zone, time)`. DataFusion would make it a cast.
pub(super) fn translate_at_time_zone(expr: &mut Expr) {
    let Expr::AtTimeZone { timestamp, time_zone } = expr else { return };
    let argument = |value: &Expr| FunctionArg::Unnamed(FunctionArgExpr::Expr(value.clone()));
    *expr = Expr::Function(Function {
        name: vec![Ident::new("timezone")].into(),
        uses_odbc_syntax: false,
        parameters: FunctionArguments::None,
        args: FunctionArguments::List(FunctionArgumentList {
            duplicate_treatment: None,
            args: vec![argument(time_zone), argument(timestamp)],
            clauses: Vec::new(),
        }),
        filter: None,
        null_treatment: None,
        over: None,
        within_group: Vec::new(),
    });
}

/// Refuses a path such as `$.a.b` where JSON functions take keys. They would find nothing, and give NULL.
pub(super) fn check_json_keys(expr: &Expr) -> Result<()> {
    const FUNCTIONS: [&str; 5] =
        ["json_get", "json_as_text", "json_contains", "json_len", "json_object_keys"];
    let key = match expr {
        Expr::BinaryOp { op: BinaryOperator::Arrow | BinaryOperator::LongArrow, right, .. } => {
            right
        }
        Expr::Function(call @ Function { args: FunctionArguments::List(list), .. }) => {
            let is_json =
                || FUNCTIONS.iter().any(|name| names::of_function(call).starts_with(name));
            match list.args.get(1) {
                Some(FunctionArg::Unnamed(FunctionArgExpr::Expr(key))) if is_json() => key,
                _ => return Ok(()),
            }
        }
        _ => return Ok(()),
    };
    let Expr::Value(key) = key else { return Ok(()) };
    match &key.value {
        Value::SingleQuotedString(text) if text.starts_with("$.") || text.starts_with("$[") => {
            let message = "JSON functions take keys, not a path: write json_get_str(j, 'a', 'b') or j -> 'a' ->> 'b'";
            Err(error_at(key.span, message))
        }
        _ => Ok(()),
    }
}

/// DataFusion does not find the call in `SELECT DISTINCT upper(s) .. ORDER BY upper(s)` among the outputs.
pub(super) fn sort_distinct_by_position(select: &Select, keys: &mut [OrderByExpr]) {
    let outputs = select.projection.iter().map_while(|item| match item {
        SelectItem::UnnamedExpr(expr) | SelectItem::ExprWithAlias { expr, .. } => Some(expr),
        _ => None,
    });
    for key in keys.iter_mut().filter(|_| select.distinct == Some(Distinct::Distinct)) {
        if !matches!(key.expr, Expr::Identifier(_) | Expr::CompoundIdentifier(_) | Expr::Value(_))
            && let Some(index) = outputs.clone().position(|output| *output == key.expr)
        {
            key.expr = Expr::value(Value::Number((index + 1).to_string(), false));
        }
    }
}

/// The index of the output that a number stands for.
fn position(key: &Expr) -> Option<usize> {
    let Expr::Value(value) = key else { return None };
    let Value::Number(digits, _) = &value.value else { return None };
    digits.parse::<usize>().ok()?.checked_sub(1)
}
