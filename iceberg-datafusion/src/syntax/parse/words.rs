//! Small steps that all our parsers take.

use datafusion::error::Result;
use datafusion::sql::sqlparser::ast::{
    Expr, Ident, Join, JoinConstraint, JoinOperator, ObjectName, Query, TableFactor, TableWithJoins,
};
use datafusion::sql::sqlparser::parser::Parser;
use datafusion::sql::sqlparser::tokenizer::{Span, Token};

use super::{limits, time_travel};
use crate::error::error_at;

/// Parsing by plain words, since many of Iceberg's are not among sqlparser's keywords.
///
/// A `phrase` is upper-case words with one space between them.
pub(crate) trait Words: Sized {
    /// Whether `phrase` comes next.
    fn sees(&self, phrase: &str) -> bool;
    /// Takes `phrase` if it comes next.
    fn eat(&mut self, phrase: &str) -> bool;
    /// Takes the first of `phrases` that comes next.
    fn eat_any(&mut self, phrases: &[&str]) -> bool;
    /// Takes `phrase`, which must come next.
    fn expect(&mut self, phrase: &str) -> Result<()>;
    fn next_is(&self, token: &Token) -> bool;
    fn at_end(&self) -> bool;
    /// Where the next token stands.
    fn here(&self) -> Span;
    /// The error for finding the next token instead of `wanted`.
    fn unexpected<T>(&self, wanted: &str) -> Result<T>;
    /// A dotted name, in parts.
    fn path(&mut self) -> Result<Vec<Ident>>;
    /// The name of a table or namespace that a statement acts on.
    fn name(&mut self) -> Result<ObjectName>;
    /// A string in single or, as Spark allows, double quotes.
    fn string(&mut self) -> Result<String>;
    fn number<T: std::str::FromStr>(&mut self) -> Result<T>;
    fn expr(&mut self) -> Result<Expr>;
    /// An expression with no operator outside parentheses.
    fn operand(&mut self) -> Result<Expr>;
    fn query(&mut self) -> Result<Box<Query>>;
    /// One item of a FROM clause.
    fn relation(&mut self) -> Result<TableFactor>;
    /// All items of a FROM clause, as one.
    fn relations(&mut self) -> Result<TableFactor>;
    /// One or more items with commas between them.
    fn commas<T>(&mut self, item: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>>;
    /// Any number of items in parentheses.
    fn list<T>(&mut self, item: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>>;
    /// The key of a property: a string, or words joined by dots and hyphens.
    fn property_key(&mut self) -> Result<String>;
    /// `('key' = 'value', ..)`.
    fn properties(&mut self) -> Result<Vec<(String, String)>>;
}

impl Words for Parser<'_> {
    fn sees(&self, phrase: &str) -> bool {
        phrase.split(' ').enumerate().all(|(n, wanted)| match &self.peek_nth_token_ref(n).token {
            Token::Word(word) => {
                word.quote_style.is_none() && word.value.eq_ignore_ascii_case(wanted)
            }
            _ => false,
        })
    }

    fn eat(&mut self, phrase: &str) -> bool {
        let seen = self.sees(phrase);
        if seen {
            phrase.split(' ').for_each(|_| self.advance_token());
        }
        seen
    }

    fn eat_any(&mut self, phrases: &[&str]) -> bool {
        phrases.iter().any(|phrase| self.eat(phrase))
    }

    fn expect(&mut self, phrase: &str) -> Result<()> {
        if self.eat(phrase) { Ok(()) } else { self.unexpected(phrase) }
    }

    fn next_is(&self, token: &Token) -> bool {
        self.peek_token_ref().token == *token
    }

    fn at_end(&self) -> bool {
        self.next_is(&Token::EOF) || self.next_is(&Token::SemiColon)
    }

    fn here(&self) -> Span {
        self.peek_token_ref().span
    }

    fn unexpected<T>(&self, wanted: &str) -> Result<T> {
        let found = match &self.peek_token_ref().token {
            Token::EOF => "the end of the statement".to_owned(),
            token => token.to_string(),
        };
        Err(error_at(self.here(), format!("syntax error: expected {wanted}, found {found}")))
    }

    fn path(&mut self) -> Result<Vec<Ident>> {
        let mut parts = Vec::new();
        loop {
            match &self.peek_token_ref().token {
                Token::Word(word) if !word.value.is_empty() => parts.push(self.parse_identifier()?),
                _ => return self.unexpected("a name"),
            }
            if !self.consume_token(&Token::Period) {
                return Ok(parts);
            }
        }
    }

    fn name(&mut self) -> Result<ObjectName> {
        let parts = self.path()?;
        time_travel::refuse_clause(self)?;
        Ok(parts.into())
    }

    fn string(&mut self) -> Result<String> {
        let text = match &self.peek_token_ref().token {
            Token::SingleQuotedString(text) | Token::EscapedStringLiteral(text) => text.clone(),
            Token::DollarQuotedString(text) => text.value.clone(),
            Token::Word(word) if word.quote_style == Some('"') => word.value.clone(),
            _ => return self.unexpected("a string in single quotes"),
        };
        self.advance_token();
        Ok(text)
    }

    fn number<T: std::str::FromStr>(&mut self) -> Result<T> {
        let Token::Number(digits, _) = &self.peek_token_ref().token else {
            return self.unexpected("a number");
        };
        let Ok(number) = digits.parse() else { return self.unexpected("a whole number in range") };
        self.advance_token();
        Ok(number)
    }

    fn expr(&mut self) -> Result<Expr> {
        let mut expr = self.parse_expr()?;
        limits::check_tree(&mut expr)?;
        Ok(expr)
    }

    fn operand(&mut self) -> Result<Expr> {
        let mut expr = self.parse_prefix()?;
        limits::check_tree(&mut expr)?;
        Ok(expr)
    }

    fn query(&mut self) -> Result<Box<Query>> {
        let mut query = self.parse_query()?;
        limits::check_tree(&mut query)?;
        Ok(query)
    }

    fn relation(&mut self) -> Result<TableFactor> {
        let mut relation = self.parse_table_factor()?;
        limits::check_tree(&mut relation)?;
        Ok(relation)
    }

    fn relations(&mut self) -> Result<TableFactor> {
        let whole = |item: TableWithJoins| match item.joins.is_empty() {
            true => item.relation,
            false => TableFactor::NestedJoin { table_with_joins: Box::new(item), alias: None },
        };
        let mut all = self.parse_table_and_joins()?;
        while self.consume_token(&Token::Comma) {
            let relation = whole(self.parse_table_and_joins()?);
            all.joins.push(Join {
                relation,
                global: false,
                join_operator: JoinOperator::CrossJoin(JoinConstraint::None),
            });
        }
        let mut relation = whole(all);
        limits::check_tree(&mut relation)?;
        Ok(relation)
    }

    fn commas<T>(&mut self, mut item: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        let mut items = vec![item(self)?];
        while self.consume_token(&Token::Comma) {
            items.push(item(self)?);
        }
        Ok(items)
    }

    fn list<T>(&mut self, item: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        self.expect_token(&Token::LParen)?;
        let items = if self.next_is(&Token::RParen) { Vec::new() } else { self.commas(item)? };
        if self.consume_token(&Token::RParen) { Ok(items) } else { self.unexpected("a comma or )") }
    }

    fn property_key(&mut self) -> Result<String> {
        if !matches!(self.peek_token_ref().token, Token::Word(_)) {
            return self.string();
        }
        let mut key = self.parse_identifier()?.value;
        while self.next_is(&Token::Period) || self.next_is(&Token::Minus) {
            key += &self.next_token().token.to_string();
            key += &self.parse_identifier()?.value;
        }
        Ok(key)
    }

    fn properties(&mut self) -> Result<Vec<(String, String)>> {
        let mut keys = std::collections::HashSet::new();
        self.list(|parser| {
            let span = parser.here();
            let key = parser.property_key()?;
            if !keys.insert(key.clone()) {
                return Err(error_at(span, format!("the property '{key}' is given twice")));
            }
            // Spark lets the equals sign be left out.
            let _ = parser.consume_token(&Token::Eq);
            let value = if parser.sees("TRUE") || parser.sees("FALSE") {
                parser.next_token().token.to_string().to_lowercase()
            } else if parser.consume_token(&Token::Minus) {
                format!("-{}", parser.number::<String>()?)
            } else if matches!(parser.peek_token_ref().token, Token::Number(..)) {
                parser.number()?
            } else {
                parser.string()?
            };
            Ok((key, value))
        })
    }
}
