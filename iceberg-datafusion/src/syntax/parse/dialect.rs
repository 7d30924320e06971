//! sqlparser's generic dialect, with a bound on backtracking, Spark's quoting where that is asked for, and three
//! kinds of operator that bind as they do in PostgreSQL.
//!
//! | Written | sqlparser reads | Here |
//! | --- | --- | --- |
//! | `'k' \|\| v % 5` | `('k' \|\| v) % 5` | `'k' \|\| (v % 5)` |
//! | `j ->> 'a' = 'x'` | `j ->> ('a' = 'x')` | `(j ->> 'a') = 'x'` |
//! | `a IS DISTINCT FROM b OR c` | `a IS DISTINCT FROM (b OR c)` | `(a IS DISTINCT FROM b) OR c` |

use std::any::TypeId;
use std::cell::Cell;
use std::collections::HashMap;

use datafusion::error::Result;
use datafusion::sql::sqlparser::ast::{
    BinaryOperator, Expr, Interval, LambdaFunction, LambdaFunctionParameter, LambdaSyntax,
    OneOrManyWithParens, Value,
};
use datafusion::sql::sqlparser::dialect::{Dialect, GenericDialect, Precedence};
use datafusion::sql::sqlparser::keywords::Keyword::{self, DISTINCT, FROM, IS, NOT};
use datafusion::sql::sqlparser::parser::{Parser, ParserError};
use datafusion::sql::sqlparser::tokenizer::{Span, Token, TokenWithSpan, Whitespace};

use crate::error::error_at;

/// Both lie under `+` and over the bitwise operators.
const CONCATENATION: u8 = 25;
const JSON_AND_ARRAYS: u8 = 26;

const SET_OPERATORS: [Keyword; 4] =
    [Keyword::UNION, Keyword::INTERSECT, Keyword::EXCEPT, Keyword::MINUS];
const QUERY_ENDINGS: [Keyword; 4] =
    [Keyword::ORDER, Keyword::LIMIT, Keyword::OFFSET, Keyword::FETCH];

/// The arrow of a lambda, which binds less tightly than any other operator.
pub(super) const LAMBDA: &str = "->";
const IS_DISTINCT: &str = "IS DISTINCT FROM";
const IS_NOT_DISTINCT: &str = "IS NOT DISTINCT FROM";

#[derive(Debug)]
pub(super) struct IcebergDialect {
    /// After a syntax error, sqlparser tries each enclosing CAST, CASE and the like again as
    /// something else, so its time doubles with each level. This is how many more operands it may try.
    tries_left: Cell<usize>,
    furthest: Cell<Span>,
    is_spark: bool,
}

impl IcebergDialect {
    pub(super) fn for_tokens(count: usize, dialect: icesql_functions::Dialect) -> Self {
        Self {
            tries_left: Cell::new(20_000 + 8 * count),
            furthest: Cell::new(Span::empty()),
            is_spark: dialect == icesql_functions::Dialect::Spark,
        }
    }

    /// Fails if the parser was stopped, whatever it then made of the text.
    pub(super) fn check_effort(&self) -> Result<()> {
        if self.tries_left.get() > 0 {
            return Ok(());
        }
        let message =
            "there is a syntax error near here, or the statement nests too deeply to parse";
        Err(error_at(self.furthest.get(), message))
    }
}

/// sqlparser's own macro for this is behind a feature that DataFusion leaves off.
macro_rules! as_generic {
    ($($flag:ident)*) => {
        $(fn $flag(&self) -> bool { GenericDialect.$flag() })*
    };
}

impl Dialect for IcebergDialect {
    /// Much of the syntax is open only to a dialect of this identity.
    fn dialect(&self) -> TypeId {
        GenericDialect.dialect()
    }

    fn parse_prefix(&self, parser: &mut Parser) -> Option<Result<Expr, ParserError>> {
        self.furthest.set(self.furthest.get().max(parser.peek_token_ref().span));
        self.tries_left.set(self.tries_left.get().saturating_sub(1));
        if self.tries_left.get() == 0 {
            return Some(Err(ParserError::RecursionLimitExceeded));
        }
        if let Some(interval) = interval_of_several_units(parser, self.is_spark) {
            return Some(Ok(interval));
        }
        starts_set_operation(parser).then(|| parser.parse_query().map(Expr::Subquery))
    }

    /// sqlparser would take `IN ((SELECT 1), 2)` for a subquery, and stop at the comma.
    fn parse_infix(
        &self,
        parser: &mut Parser,
        expr: &Expr,
        precedence: u8,
    ) -> Option<Result<Expr, ParserError>> {
        if parser.parse_keyword(Keyword::DIV) {
            let (left, op) = (Box::new(expr.clone()), BinaryOperator::MyIntegerDivide);
            return Some(parser.parse_subexpr(precedence).map(|right| Expr::BinaryOp {
                left,
                op,
                right: Box::new(right),
            }));
        }
        let negated = is_keyword(&parser.peek_token_ref().token, &[NOT]);
        let mut ahead = tokens_ahead(parser).skip(usize::from(negated));
        if !is_keyword(ahead.next()?, &[Keyword::IN]) || *ahead.next()? != Token::LParen {
            return None;
        }
        let next = after_parentheses(ahead)?;
        if *next == Token::RParen
            || is_keyword(next, &SET_OPERATORS)
            || is_keyword(next, &QUERY_ENDINGS)
        {
            return None;
        }
        (0..2 + usize::from(negated)).for_each(|_| parser.advance_token());
        Some(parser.parse_comma_separated(Parser::parse_expr).and_then(|list| {
            parser.expect_token(&Token::RParen)?;
            Ok(Expr::InList { expr: Box::new(expr.clone()), list, negated })
        }))
    }

    fn get_next_precedence(&self, parser: &Parser) -> Option<Result<u8, ParserError>> {
        match &parser.peek_token_ref().token {
            Token::StringConcat => Some(Ok(CONCATENATION)),
            Token::CustomBinaryOperator(name) if name == LAMBDA => Some(Ok(1)),
            Token::CustomBinaryOperator(name) if name == IS_DISTINCT || name == IS_NOT_DISTINCT => {
                Some(Ok(self.prec_value(Precedence::Is)))
            }
            _ => None,
        }
    }

    fn prec_value(&self, precedence: Precedence) -> u8 {
        match precedence {
            Precedence::PgOther => JSON_AND_ARRAYS,
            other => GenericDialect.prec_value(other),
        }
    }

    fn is_delimited_identifier_start(&self, c: char) -> bool {
        if self.is_spark { c == '`' } else { GenericDialect.is_delimited_identifier_start(c) }
    }

    fn is_identifier_start(&self, c: char) -> bool {
        GenericDialect.is_identifier_start(c)
    }

    fn is_identifier_part(&self, c: char) -> bool {
        GenericDialect.is_identifier_part(c)
    }

    fn supports_map_literal_with_angle_brackets(&self) -> bool {
        true
    }

    fn supports_numeric_literal_underscores(&self) -> bool {
        true
    }

    fn supports_order_by_all(&self) -> bool {
        true
    }

    fn supports_select_expr_star(&self) -> bool {
        true
    }

    fn supports_string_literal_backslash_escape(&self) -> bool {
        self.is_spark
    }

    fn supports_bang_not_operator(&self) -> bool {
        self.is_spark
    }

    fn supports_table_sample_before_alias(&self) -> bool {
        self.is_spark
    }

    // Every flag that the generic dialect sets.
    as_generic! {
        allow_extract_custom allow_extract_single_quotes support_map_literal_syntax
        supports_array_join_syntax supports_array_typedef_with_brackets
        supports_asc_desc_in_column_definition supports_bitwise_shift_operators
        supports_comma_separated_set_assignments supports_comma_separated_trim supports_comment_on
        supports_comment_optimizer_hint supports_connect_by
        supports_constraint_keyword_without_name supports_create_index_with_clause
        supports_create_view_comment_syntax supports_cte_without_as
        supports_data_type_signed_suffix supports_detach supports_dictionary_syntax
        supports_empty_projections supports_explain_with_utility_options
        supports_extract_comma_syntax supports_filter_during_aggregation supports_from_first_select
        supports_group_by_expr supports_group_by_with_modifier supports_install
        supports_interpolate supports_interval_options supports_key_column_option
        supports_left_associative_joins_without_parens supports_limit_by supports_limit_comma
        supports_load_extension supports_match_against supports_match_recognize
        supports_multiline_comment_hints supports_named_fn_args_with_assignment_operator
        supports_nested_comments supports_optimize_table supports_parens_around_table_factor
        supports_parenthesized_set_variables supports_partition_by_after_order_by
        supports_pipe_operator supports_prewhere supports_projection_trailing_commas
        supports_quote_delimited_string supports_select_format
        supports_select_item_multi_column_alias supports_select_wildcard_except
        supports_select_wildcard_exclude supports_select_wildcard_ilike
        supports_select_wildcard_rename supports_select_wildcard_replace supports_set_names
        supports_settings supports_start_transaction_modifier supports_string_escape_constant
        supports_struct_literal supports_try_convert supports_unicode_string_literal
        supports_update_order_by supports_user_host_grantee supports_values_as_table_factor
        supports_window_clause_named_window_reference supports_window_function_null_treatment_arg
        supports_with_fill supports_xml_expressions
    }
}

/// Whether the parser is just inside a parenthesis, as of `ANY (`, and before `(SELECT ..) UNION`. sqlparser
/// would take the first query for an operand.
fn starts_set_operation(parser: &Parser) -> bool {
    parser.get_current_token().token == Token::LParen
        && after_parentheses(tokens_ahead(parser))
            .is_some_and(|next| is_keyword(next, &SET_OPERATORS))
}

/// Reads `INTERVAL 5 DAYS 3 HOURS` as `INTERVAL '5 DAYS 3 HOURS'`. Only to Spark is a later sign no operator.
fn interval_of_several_units(parser: &mut Parser, has_later_signs: bool) -> Option<Expr> {
    const UNITS: [&str; 9] =
        ["YEAR", "MONTH", "WEEK", "DAY", "HOUR", "MINUTE", "SECOND", "MILLISECOND", "MICROSECOND"];
    let mut ahead = tokens_ahead(parser).peekable();
    ahead.next().filter(|first| is_keyword(first, &[Keyword::INTERVAL]))?;
    let (mut parts, mut length) = (Vec::new(), 1);
    loop {
        let sign = ahead.next_if(|it| {
            matches!(it, Token::Minus | Token::Plus) && (has_later_signs || parts.is_empty())
        });
        match (ahead.next(), ahead.next()) {
            (
                Some(Token::Number(count, _) | Token::SingleQuotedString(count)),
                Some(Token::Word(unit)),
            ) if UNITS.contains(&unit.value.to_uppercase().trim_end_matches('S')) => {
                parts.push(format!(
                    "{}{count} {unit}",
                    if sign == Some(&Token::Minus) { "-" } else { "" }
                ));
                length += 2 + usize::from(sign.is_some());
            }
            _ => break,
        }
    }
    drop(ahead);
    (parts.len() > 1).then(|| {
        (0..length).for_each(|_| parser.advance_token());
        let value = Box::new(Expr::value(Value::SingleQuotedString(parts.join(" "))));
        let (leading_field, leading_precision, last_field, fractional_seconds_precision) =
            (None, None, None, None);
        Expr::Interval(Interval {
            value,
            leading_field,
            leading_precision,
            last_field,
            fractional_seconds_precision,
        })
    })
}

fn tokens_ahead<'p>(parser: &'p Parser) -> impl Iterator<Item = &'p Token> {
    let tokens = (parser.index()..).map(|index| &parser.token_at(index).token);
    tokens.filter(|token| !matches!(token, Token::Whitespace(_)))
}

/// If `tokens` start with a parenthesis, the one after that is closed.
fn after_parentheses<'p>(mut tokens: impl Iterator<Item = &'p Token>) -> Option<&'p Token> {
    tokens.next().filter(|first| **first == Token::LParen)?;
    let mut depth = 1;
    tokens.find(|token| {
        depth += i32::from(**token == Token::LParen) - i32::from(**token == Token::RParen);
        depth == 0 || **token == Token::EOF
    });
    tokens.next()
}

fn is_keyword(token: &Token, keywords: &[Keyword]) -> bool {
    matches!(token, Token::Word(word) if keywords.contains(&word.keyword))
}

/// Makes one token of each `IS [NOT] DISTINCT FROM`, so that it parses as other operators do.
pub(super) fn join_operators(tokens: &mut [TokenWithSpan]) {
    const OPERATORS: [(&[Keyword], &str); 2] =
        [(&[IS, DISTINCT, FROM], IS_DISTINCT), (&[IS, NOT, DISTINCT, FROM], IS_NOT_DISTINCT)];
    let mut tokens: Vec<&mut Token> = tokens.iter_mut().map(|token| &mut token.token).collect();
    tokens.retain(|token| !matches!(token, Token::Whitespace(_)));
    for start in 0..tokens.len() {
        for (keywords, name) in OPERATORS {
            let Some(words) = tokens.get_mut(start..start + keywords.len()) else { continue };
            if words.iter().zip(keywords).all(
                |(word, keyword)| matches!(word, Token::Word(word) if word.keyword == *keyword),
            ) {
                words.iter_mut().for_each(|word| **word = Token::Whitespace(Whitespace::Space));
                *words[0] = Token::CustomBinaryOperator(name.to_owned());
            }
        }
    }
}

/// Makes `ROLLUP ((a + b) * c)` into `ROLLUP (((a + b) * c))`. sqlparser takes a term that starts with a parenthesis for
/// a list of keys, and expects it to end with that.
pub(super) fn enclose_grouping_terms(tokens: Vec<TokenWithSpan>) -> Vec<TokenWithSpan> {
    /// An open parenthesis.
    struct Level {
        has_terms: bool,
        /// The positions of the tokens of its current term that are not inside another parenthesis.
        term: Vec<usize>,
    }
    let (mut levels, mut before, mut previous) = (Vec::<Level>::new(), HashMap::new(), &Token::EOF);
    for (at, TokenWithSpan { token, .. }) in tokens.iter().enumerate() {
        match (token, levels.last_mut().filter(|level| level.has_terms)) {
            (Token::Whitespace(_), _) => continue,
            (Token::Comma | Token::RParen, Some(level)) => {
                if let [first, _, ..] = std::mem::take(&mut level.term)[..]
                    && tokens[first].token == Token::LParen
                {
                    before.extend([(first, Token::LParen), (at, Token::RParen)]);
                }
            }
            (_, Some(level)) => level.term.push(at),
            _ => {}
        }
        match token {
            Token::LParen | Token::LBracket | Token::LBrace => {
                let has_terms = *token == Token::LParen
                    && is_keyword(previous, &[Keyword::ROLLUP, Keyword::CUBE]);
                levels.push(Level { has_terms, term: Vec::new() });
            }
            Token::RParen | Token::RBracket | Token::RBrace => drop(levels.pop()),
            _ => {}
        }
        previous = token;
    }
    let with_added = |(at, token): (usize, TokenWithSpan)| {
        let added = before.remove(&at).map(|added| TokenWithSpan::new(added, token.span));
        added.into_iter().chain([token])
    };
    tokens.into_iter().enumerate().flat_map(with_added).collect()
}

/// Gives an operator that was made of other tokens the form that the binder knows.
pub(super) fn restore_operator(expr: &mut Expr) {
    let Expr::BinaryOp { left, op: BinaryOperator::Custom(name), right } = expr else { return };
    let take = |side: &mut Expr| Box::new(std::mem::replace(side, Expr::value(Value::Null)));
    *expr = match name.as_str() {
        IS_DISTINCT => Expr::IsDistinctFrom(take(left), take(right)),
        IS_NOT_DISTINCT => Expr::IsNotDistinctFrom(take(left), take(right)),
        LAMBDA if let Some(parameters) = lambda_parameters(left) => {
            let params = OneOrManyWithParens::Many(parameters);
            Expr::Lambda(LambdaFunction { params, body: take(right), syntax: LambdaSyntax::Arrow })
        }
        _ => return,
    };
}

fn lambda_parameters(written: &Expr) -> Option<Vec<LambdaFunctionParameter>> {
    match written {
        Expr::Identifier(name) => {
            Some(vec![LambdaFunctionParameter { name: name.clone(), data_type: None }])
        }
        Expr::Nested(only) => lambda_parameters(only),
        Expr::Tuple(all) => {
            Some(all.iter().map(lambda_parameters).collect::<Option<Vec<_>>>()?.concat())
        }
        _ => None,
    }
}
