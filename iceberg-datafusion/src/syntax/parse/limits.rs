//! Limits on the shape of a statement. Planning and execution recurse over its tree, so a tree that
//! is too deep is refused here, before it can overflow a stack.

use std::ops::ControlFlow;

use datafusion::common::plan_err;
use datafusion::error::Result;
use datafusion::logical_expr::LogicalPlan;
use datafusion::sql::sqlparser::ast::{
    Expr, Function, FunctionArg, FunctionArgExpr, FunctionArguments, Query, Select, SetExpr,
    SetOperator, SetQuantifier, TableFactor, Value, Values, VisitMut, VisitorMut,
};
use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::tokenizer::{Span, Token, TokenWithSpan};
use itertools::Itertools;

use super::dialect;
use crate::error::error_at;
use crate::names;

/// Levels of parentheses, brackets, CASE and types.
pub(crate) const MAX_NESTING: usize = 64;
/// Levels of operators in one expression. A chain of ANDs or of ORs counts as a balanced tree.
const MAX_EXPRESSION_DEPTH: usize = 256;
/// Terms in one chain of OR or UNION ALL.
const MAX_TERMS: usize = 10_000;
/// Terms in one chain of AND. DataFusion makes it lean again, and then takes quadratic time.
const MAX_CONJUNCTS: usize = 2048;
/// Levels of subqueries in expressions. DataFusion's time doubles with each.
const MAX_SUBQUERY_DEPTH: usize = 12;
/// Levels of `coalesce` and the like, whose operands DataFusion plans twice.
const MAX_DOUBLING_DEPTH: usize = 12;
/// Ways to take the parentheses before nested queries. After a syntax error, sqlparser tries all.
const MAX_READINGS: usize = 4096;
/// A CUBE has two to the power of this many grouping sets.
const MAX_CUBE_TERMS: usize = 12;
/// Tables and SELECTs, with views and WITH queries written out. A few that each use the last one
/// twice would otherwise make a plan of any size.
pub(crate) const MAX_READS: usize = 20_000;
/// Tables in a FROM clause, queries in a WITH clause, and levels of set operations.
const MAX_RELATIONS: usize = 128;
/// Levels of a logical plan, with its views and WITH queries written out.
const MAX_PLAN_DEPTH: usize = 400;
/// A chain of up to this many terms keeps the shape it was written in.
const BALANCE_ABOVE: usize = 32;
/// sqlparser takes up to three steps for a level of nesting.
pub(super) const PARSER_RECURSION: usize = 4 * MAX_NESTING;

/// Runs `work` on a stack with room for any accepted statement, and for dropping a refused tree of
/// `tokens` tokens. Only the pages that are touched cost memory.
pub(crate) fn with_stack<T>(tokens: usize, work: impl FnOnce() -> T) -> T {
    let needed = (32 << 20) + tokens * 128;
    stacker::maybe_grow(needed / 2, needed, work)
}

/// What opened a level of nesting.
#[derive(PartialEq, Eq)]
enum Opening {
    Bracket,
    /// The last of this many parentheses in a row before a query.
    Query(usize),
    /// `CASE`, which may also turn out to be a name.
    Case,
    /// The `<` of a type, which may also turn out to be "less than".
    Type,
}

/// Refuses deep nesting before the parser descends into it.
pub(super) fn check_tokens(tokens: &[TokenWithSpan]) -> Result<()> {
    use Keyword::*;
    let keyword = |token: &TokenWithSpan| {
        if let Token::Word(word) = &token.token { word.keyword } else { NoKeyword }
    };
    let close_types = |open: &mut Vec<Opening>, most: usize| {
        (0..most).take_while(|_| open.pop_if(|opening| *opening == Opening::Type).is_some()).count()
    };
    let mut open = Vec::new();
    // Prefixes and suffixes that nest without brackets, as in `INT[][]`.
    let mut run = 0;
    let (mut parentheses, mut selects, mut pivots) = (0, 0, 0);
    let significant = tokens.iter().filter(|token| !matches!(token.token, Token::Whitespace(_)));
    for (previous, token) in significant.tuple_windows() {
        parentheses = if previous.token == Token::LParen { parentheses + 1 } else { 0 };
        match (keyword(token), open.last_mut()) {
            (SELECT | FROM | WITH, Some(last)) if parentheses > 1 => {
                *last = Opening::Query(parentheses);
                let readings = open.iter().fold(1_usize, |product, opening| match opening {
                    Opening::Query(count) => product.saturating_mul(*count),
                    _ => product,
                });
                if readings > MAX_READINGS {
                    let message =
                        "too many nested queries stand in more than one pair of parentheses";
                    return Err(error_at(token.span, message));
                }
            }
            // Each wraps the item before it, with no bracket around that.
            (PIVOT | UNPIVOT, _) if previous.token == Token::RParen => pivots += 1,
            (CASE, _) if previous.token != Token::Period => open.push(Opening::Case),
            (END, Some(Opening::Case)) => drop(open.pop()),
            _ => {}
        }
        if pivots > MAX_RELATIONS {
            return Err(error_at(
                token.span,
                format!("the statement has more than {MAX_RELATIONS} PIVOTs and UNPIVOTs"),
            ));
        }
        // Each takes kilobytes once it is parsed.
        selects += usize::from(keyword(token) == SELECT);
        if selects > MAX_READS {
            let message = format!("the statement has more than {MAX_READS} tables and SELECTs");
            return Err(error_at(token.span, message));
        }
        match (keyword(previous), &token.token) {
            (_, Token::LParen | Token::LBracket | Token::LBrace) => open.push(Opening::Bracket),
            (_, Token::RParen | Token::RBracket | Token::RBrace) => {
                while let Some(Opening::Type | Opening::Case) = open.pop() {}
            }
            (ARRAY | STRUCT | MAP, Token::Lt) => open.push(Opening::Type),
            (_, Token::Gt) => drop(close_types(&mut open, 1)),
            (_, Token::ShiftRight) => drop(close_types(&mut open, 2)),
            (AND | OR | THEN, _) => drop(close_types(&mut open, MAX_NESTING)),
            _ => {}
        }
        run = match (&previous.token, &token.token) {
            (Token::RBracket, Token::LBracket) | (_, Token::Period) => run + 1,
            (Token::LBracket | Token::Period, _) | (_, Token::RBracket) => run,
            (_, Token::Minus | Token::Plus | Token::Tilde) => run + 1,
            _ if matches!(keyword(token), EXPLAIN | INTERVAL | NOT) => run + 1,
            _ => 0,
        };
        if open.len() + run > MAX_NESTING {
            return Err(error_at(
                token.span,
                format!("the statement nests more than {MAX_NESTING} levels deep"),
            ));
        }
    }
    Ok(())
}

/// Refuses a tree that is too deep, after balancing its long chains of AND, OR and UNION ALL.
pub(super) fn check_tree(tree: &mut impl VisitMut) -> Result<()> {
    match tree.visit(&mut Depth::default()) {
        ControlFlow::Continue(()) => Ok(()),
        ControlFlow::Break(message) => Err(error_at(Span::empty(), message)),
    }
}

/// Refuses a plan that is too deep to run.
pub(crate) fn check_plan(plan: &LogicalPlan) -> Result<()> {
    let mut pending = vec![(plan, 1)];
    while let Some((plan, depth)) = pending.pop() {
        if depth > MAX_PLAN_DEPTH {
            return plan_err!("the statement's plan has more than {MAX_PLAN_DEPTH} levels");
        }
        pending.extend(plan.inputs().into_iter().map(|input| (input, depth + 1)));
    }
    Ok(())
}

#[derive(Default)]
struct Depth {
    expression: usize,
    doubling: usize,
    /// The depth of expressions at which each open query began.
    queries: Vec<usize>,
}

fn at_most(count: usize, limit: usize, what: &str) -> ControlFlow<String> {
    if count <= limit {
        return ControlFlow::Continue(());
    }
    ControlFlow::Break(format!("the statement has more than {limit} {what}"))
}

impl VisitorMut for Depth {
    type Break = String;

    fn pre_visit_query(&mut self, query: &mut Query) -> ControlFlow<String> {
        self.queries.push(self.expression);
        let subqueries = self.queries.iter().filter(|depth| **depth > 0).dedup().count();
        at_most(subqueries, MAX_SUBQUERY_DEPTH, "levels of subqueries in expressions")?;
        balance_union(&mut query.body)?;
        let mut pending = vec![(query.body.as_ref(), 0)];
        while let Some((body, depth)) = pending.pop() {
            at_most(
                depth,
                MAX_RELATIONS,
                "levels of UNION, INTERSECT and EXCEPT; a chain of UNION ALL alone can be longer",
            )?;
            if let SetExpr::SetOperation { left, right, .. } = body {
                pending.extend([(left.as_ref(), depth + 1), (right.as_ref(), depth + 1)]);
            }
        }
        at_most(query.pipe_operators.len(), MAX_NESTING, "pipe operators in a row")?;
        at_most(
            query.with.as_ref().map_or(0, |with| with.cte_tables.len()),
            MAX_RELATIONS,
            "queries in a WITH clause",
        )
    }

    fn post_visit_query(&mut self, _: &mut Query) -> ControlFlow<String> {
        self.queries.pop();
        ControlFlow::Continue(())
    }

    fn pre_visit_select(&mut self, select: &mut Select) -> ControlFlow<String> {
        at_most(
            select.from.iter().map(|from| 1 + from.joins.len()).sum(),
            MAX_RELATIONS,
            "tables in a FROM clause",
        )
    }

    fn pre_visit_table_factor(&mut self, factor: &mut TableFactor) -> ControlFlow<String> {
        match factor {
            TableFactor::NestedJoin { table_with_joins, .. } => {
                at_most(1 + table_with_joins.joins.len(), MAX_RELATIONS, "tables in a FROM clause")
            }
            _ => ControlFlow::Continue(()),
        }
    }

    fn pre_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<String> {
        dialect::restore_operator(expr);
        balance(expr)?;
        if let Expr::Cube(terms) = expr {
            at_most(terms.len(), MAX_CUBE_TERMS, "terms in a CUBE")?;
        }
        self.doubling += usize::from(doubles_operands(expr));
        at_most(self.doubling, MAX_DOUBLING_DEPTH, "levels of coalesce, nvl, map and BETWEEN")?;
        self.expression += 1;
        at_most(self.expression, MAX_EXPRESSION_DEPTH, "levels of operators in an expression")
    }

    fn post_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<String> {
        self.doubling -= usize::from(doubles_operands(expr));
        self.expression -= 1;
        ControlFlow::Continue(())
    }
}

fn doubles_operands(expr: &Expr) -> bool {
    let Expr::Function(call @ Function { args: FunctionArguments::List(list), .. }) = expr else {
        return matches!(expr, Expr::Between { .. });
    };
    let is_column = |argument: &FunctionArg| {
        matches!(
            argument,
            FunctionArg::Unnamed(FunctionArgExpr::Expr(
                Expr::Identifier(_) | Expr::CompoundIdentifier(_)
            ))
        )
    };
    match names::of_function(call).as_str() {
        // The last argument is not tested, and so not copied.
        "coalesce" | "nvl" | "ifnull" => !list.args.iter().rev().skip(1).all(is_column),
        name => name == "map",
    }
}

/// Regroups a long chain of ANDs or ORs, which the parser leans to the left, keeping its order.
fn balance(expr: &mut Expr) -> ControlFlow<String> {
    use datafusion::sql::sqlparser::ast::BinaryOperator::{And, Or};
    let Expr::BinaryOp { op: chained @ (And | Or), .. } = expr else {
        return ControlFlow::Continue(());
    };
    let chained = chained.clone();
    let links = std::iter::successors(Some(&*expr), |link| match link {
        Expr::BinaryOp { left, op, .. } if *op == chained => Some(left.as_ref()),
        _ => None,
    });
    let count = links.count();
    if count <= BALANCE_ABOVE {
        return ControlFlow::Continue(());
    }
    let limit = if chained == And { MAX_CONJUNCTS } else { MAX_TERMS };
    at_most(count, limit, &format!("terms in a chain of {chained}; an IN list can be longer"))?;
    let mut terms = Vec::with_capacity(count);
    let mut rest = std::mem::replace(expr, Expr::value(Value::Null));
    loop {
        match rest {
            Expr::BinaryOp { left, op, right } if op == chained => {
                terms.push(*right);
                rest = *left;
            }
            first => break terms.push(first),
        }
    }
    let join = |left, right| Expr::BinaryOp {
        left: Box::new(left),
        op: chained.clone(),
        right: Box::new(right),
    };
    if let Some(balanced) = terms.into_iter().rev().tree_reduce(join) {
        *expr = balanced;
    }
    ControlFlow::Continue(())
}

/// Regroups a long chain of UNION ALL likewise. DataFusion plans a leaning one in quadratic time.
fn balance_union(body: &mut SetExpr) -> ControlFlow<String> {
    const ALL: SetQuantifier = SetQuantifier::All;
    let links = std::iter::successors(Some(&*body), |link| match link {
        SetExpr::SetOperation { left, op: SetOperator::Union, set_quantifier: ALL, .. } => {
            Some(left.as_ref())
        }
        _ => None,
    });
    let count = links.count();
    if count <= BALANCE_ABOVE {
        return ControlFlow::Continue(());
    }
    at_most(count, MAX_TERMS, "queries in a chain of UNION ALL")?;
    let mut terms = Vec::with_capacity(count);
    let nothing =
        SetExpr::Values(Values { explicit_row: false, value_keyword: false, rows: Vec::new() });
    let mut rest = std::mem::replace(body, nothing);
    while let SetExpr::SetOperation { left, op: SetOperator::Union, set_quantifier: ALL, right } =
        rest
    {
        terms.push(*right);
        rest = *left;
    }
    terms.push(rest);
    let join = |left, right| SetExpr::SetOperation {
        left: Box::new(left),
        op: SetOperator::Union,
        set_quantifier: ALL,
        right: Box::new(right),
    };
    if let Some(balanced) = terms.into_iter().rev().tree_reduce(join) {
        *body = balanced;
    }
    ControlFlow::Continue(())
}
