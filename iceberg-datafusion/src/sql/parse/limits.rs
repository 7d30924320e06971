//! Limits on the shape of a statement. Planning and execution recurse over its tree, so a tree that
//! is too deep is refused here, before it can overflow a stack.

use std::ops::ControlFlow;

use datafusion::error::Result;
use datafusion::sql::sqlparser::ast::{
    Expr, Query, Select, SetExpr, TableFactor, Value, VisitMut, VisitorMut,
};
use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::tokenizer::{Span, Token, TokenWithSpan};
use itertools::Itertools;

use crate::sql::error::error_at;

/// Levels of parentheses, brackets and types.
pub(crate) const MAX_NESTING: usize = 64;
/// Levels of operators in one expression. A chain of ANDs or of ORs counts as a balanced tree.
const MAX_EXPRESSION_DEPTH: usize = 256;
/// Terms in one chain of ANDs or of ORs.
const MAX_TERMS: usize = 10_000;
/// Queries in one chain of UNION, INTERSECT and EXCEPT.
const MAX_SET_OPERANDS: usize = 1_000;
/// Tables in one FROM clause, and queries in one WITH clause.
const MAX_RELATIONS: usize = 128;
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

/// Refuses deep nesting before the parser descends into it.
pub(super) fn check_tokens(tokens: &[TokenWithSpan]) -> Result<()> {
    // For each open level, whether it is the `<` of a type, which may also turn out to be "less than".
    let mut open: Vec<bool> = Vec::new();
    // Prefixes and suffixes that nest without brackets, as in `INT[][]`.
    let mut run = 0;
    let significant = tokens.iter().filter(|token| !matches!(token.token, Token::Whitespace(_)));
    for (previous, token) in significant.tuple_windows() {
        let keyword = |token: &TokenWithSpan| {
            if let Token::Word(word) = &token.token { word.keyword } else { Keyword::NoKeyword }
        };
        let close_types = |open: &mut Vec<bool>, most: usize| {
            (0..most).take_while(|_| open.pop_if(|is_type| *is_type).is_some()).count()
        };
        match &token.token {
            Token::LParen | Token::LBracket | Token::LBrace => open.push(false),
            Token::RParen | Token::RBracket | Token::RBrace => {
                close_types(&mut open, MAX_NESTING);
                open.pop();
            }
            Token::Lt
                if matches!(keyword(previous), Keyword::ARRAY | Keyword::STRUCT | Keyword::MAP) =>
            {
                open.push(true)
            }
            Token::Gt => drop(close_types(&mut open, 1)),
            Token::ShiftRight => drop(close_types(&mut open, 2)),
            _ if matches!(keyword(token), Keyword::AND | Keyword::OR | Keyword::THEN) => {
                close_types(&mut open, MAX_NESTING);
            }
            _ => {}
        }
        run = match (&previous.token, &token.token) {
            (Token::RBracket, Token::LBracket) | (_, Token::Period) => run + 1,
            (Token::LBracket | Token::Period, _) | (_, Token::RBracket) => run,
            _ if matches!(keyword(token), Keyword::EXPLAIN | Keyword::INTERVAL | Keyword::NOT) => {
                run + 1
            }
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

/// Refuses a tree that is too deep, after balancing its long chains of ANDs and ORs.
pub(super) fn check_tree(tree: &mut impl VisitMut) -> Result<()> {
    match tree.visit(&mut Depth(0)) {
        ControlFlow::Continue(()) => Ok(()),
        ControlFlow::Break(message) => Err(error_at(Span::empty(), message)),
    }
}

struct Depth(usize);

fn at_most(count: usize, limit: usize, what: &str) -> ControlFlow<String> {
    if count <= limit {
        return ControlFlow::Continue(());
    }
    ControlFlow::Break(format!("the statement has more than {limit} {what}"))
}

impl VisitorMut for Depth {
    type Break = String;

    fn pre_visit_query(&mut self, query: &mut Query) -> ControlFlow<String> {
        let (mut operands, mut pending) = (0, vec![query.body.as_ref()]);
        while let Some(body) = pending.pop() {
            match body {
                SetExpr::SetOperation { left, right, .. } => {
                    pending.extend([left.as_ref(), right.as_ref()])
                }
                _ => operands += 1,
            }
        }
        at_most(operands, MAX_SET_OPERANDS, "queries in a chain of UNION, INTERSECT or EXCEPT")?;
        at_most(query.pipe_operators.len(), MAX_NESTING, "pipe operators in a row")?;
        at_most(
            query.with.as_ref().map_or(0, |with| with.cte_tables.len()),
            MAX_RELATIONS,
            "queries in a WITH clause",
        )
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
            TableFactor::Pivot { .. } | TableFactor::Unpivot { .. } => {
                ControlFlow::Break("PIVOT and UNPIVOT are not supported".to_owned())
            }
            _ => ControlFlow::Continue(()),
        }
    }

    fn pre_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<String> {
        balance(expr)?;
        self.0 += 1;
        at_most(self.0, MAX_EXPRESSION_DEPTH, "levels of operators in an expression")
    }

    fn post_visit_expr(&mut self, _: &mut Expr) -> ControlFlow<String> {
        self.0 -= 1;
        ControlFlow::Continue(())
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
    at_most(count, MAX_TERMS, "terms in a chain of AND or OR; an IN list can be longer")?;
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
