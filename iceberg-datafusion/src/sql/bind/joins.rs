//! Joins, and the keys that USING and NATURAL merge.
//!
//! DataFusion takes such a key from either side, even one that an outer join has filled with NULL. So
//! it is given ON instead, and each mention of the key is written out.

use std::ops::Range;

use datafusion::error::Result;
use datafusion::sql::sqlparser::ast::{
    BinaryOperator, Expr, Function, FunctionArg, FunctionArgExpr, FunctionArgumentList,
    FunctionArguments, Ident, JoinConstraint, JoinOperator, SelectItem, TableAlias, TableFactor,
    TableWithJoins, Value,
};
use datafusion::sql::sqlparser::tokenizer::Span;
use itertools::Itertools;

use super::scope::{Column, Input, Scope};
use super::{Binder, binary};
use crate::sql::error::error_at;
use crate::sql::names;

/// Whose rows a join gives.
#[derive(Clone, Copy, PartialEq)]
enum Kind {
    /// Inner and left joins, in which every row has a left side.
    Left,
    Right,
    Full,
    /// Semi and anti joins.
    OnlyLeft,
    OnlyRight,
}

impl Binder {
    /// Adds the tables of a FROM clause to the scope.
    pub(super) fn joins(&mut self, from: &mut [TableWithJoins]) -> Result<()> {
        let joins = from.iter_mut().flat_map(|tables| &mut tables.joins);
        let merges = joins
            .filter_map(|join| parts(&mut join.join_operator))
            .any(|(_, on)| matches!(on, JoinConstraint::Using(_) | JoinConstraint::Natural));
        from.iter_mut().try_for_each(|tables| self.chain(tables, merges))
    }

    fn chain(&mut self, from: &mut TableWithJoins, merges: bool) -> Result<()> {
        let first = self.scope().inputs.len();
        self.joined(&mut from.relation, merges)?;
        for join in &mut from.joins {
            let middle = self.scope().inputs.len();
            self.joined(&mut join.relation, merges)?;
            let (left, right) = (first..middle, middle..self.scope().inputs.len());
            let Some((kind, on)) = parts(&mut join.join_operator) else {
                self.exprs(&mut join.join_operator)?;
                continue;
            };
            let keys = match on {
                JoinConstraint::Using(keys) => {
                    let single = |key| names::parts(key).into_iter().exactly_one().ok();
                    let keys: Option<Vec<_>> = keys.iter().map(single).collect();
                    let message = "USING takes the names of columns, without their tables";
                    Some(keys.ok_or_else(|| error_at(Span::empty(), message))?)
                }
                JoinConstraint::Natural => Some(self.scope().shared(&left, &right)?),
                JoinConstraint::On(_) | JoinConstraint::None => None,
            };
            let mut merged = Vec::new();
            match keys {
                Some(keys) => (*on, merged) = self.scope().merge(&keys, kind, &left, &right)?,
                None => self.exprs(on)?,
            }
            let hidden = match kind {
                Kind::OnlyLeft => right,
                Kind::OnlyRight => left,
                _ => first..first,
            };
            self.scope().inputs.drain(hidden);
            self.scope().inputs.splice(first..first, merged);
        }
        Ok(())
    }

    /// Binds one table of a join. To tell the copies of a key apart, each table needs a name.
    fn joined(&mut self, factor: &mut TableFactor, needs_name: bool) -> Result<()> {
        if needs_name && let TableFactor::Derived { alias: alias @ None, .. } = factor {
            let name = format!("#{}.{}", self.scopes.len(), self.scope().inputs.len());
            let name = names::exact(name, Span::empty());
            *alias = Some(TableAlias { explicit: true, name, columns: Vec::new(), at: None });
        }
        self.factor(factor)
    }

    /// Names the copies of a merged key that is selected beside them, as in `SELECT k, a.k`. DataFusion
    /// would refuse the two names as one.
    pub(super) fn name_copies(&mut self, items: &mut [SelectItem]) {
        let keys = self.scope().inputs.iter().filter(|input| input.key.is_some());
        for key in keys.flat_map(Input::shown).map(Column::name) {
            let path = |item: &SelectItem| match item {
                SelectItem::UnnamedExpr(Expr::Identifier(name)) => Some(vec![name.clone()]),
                SelectItem::UnnamedExpr(Expr::CompoundIdentifier(path)) => Some(path.clone()),
                _ => None,
            };
            let mentions = items.iter_mut().filter_map(|item| Some((path(item)?, item)));
            let mentions = mentions
                .filter(|(path, _)| path.last().is_some_and(|name| names::matches(name, key)))
                .collect_vec();
            if mentions.len() < 2 || mentions.iter().all(|(path, _)| path.len() > 1) {
                continue;
            }
            for (path, item) in mentions {
                let SelectItem::UnnamedExpr(expr) = item.clone() else { continue };
                let alias =
                    names::exact(path.iter().map(|part| &part.value).join("."), Span::empty());
                *item = SelectItem::ExprWithAlias { expr, alias };
            }
        }
    }

    /// What a name that has been resolved stands for, if it is a merged key.
    pub(super) fn merged_key(&self, name: &Ident) -> Option<Expr> {
        for scope in self.scopes.iter().rev() {
            match scope.inputs.iter().filter(|input| input.shows(&name.value)).at_most_one() {
                Ok(Some(input)) => return input.key.clone(),
                Ok(None) if !scope.may_have(&name.value) => {}
                _ => return None,
            }
        }
        None
    }
}

impl Scope {
    /// Whether a name that no input shows may still mean something here.
    fn may_have(&self, name: &str) -> bool {
        self.outputs.iter().any(|output| output.name == name)
            || self.inputs.iter().any(Input::is_opaque)
    }

    /// The columns that both sides of a NATURAL join have.
    fn shared(&self, left: &Range<usize>, right: &Range<usize>) -> Result<Vec<Ident>> {
        if self.inputs[left.start..right.end].iter().any(Input::is_opaque) {
            let message =
                "NATURAL JOIN needs to know the columns; write them after the function's alias";
            return Err(error_at(Span::empty(), message));
        }
        let names = |side: &Range<usize>| {
            let columns = self.inputs[side.clone()].iter().flat_map(Input::shown);
            columns.map(|column| Ident::new(column.name()))
        };
        let is_shared = |name: &Ident| names(right).any(|other| names::matches(name, &other.value));
        Ok(names(left).filter(is_shared).collect())
    }

    /// The condition that `keys` stand for, and an input for the value that each then has.
    fn merge(
        &mut self,
        keys: &[Ident],
        kind: Kind,
        left: &Range<usize>,
        right: &Range<usize>,
    ) -> Result<(JoinConstraint, Vec<Input>)> {
        let (mut equalities, mut merged) = (Vec::new(), Vec::new());
        for key in keys {
            let (left_column, of_left) = self.take_key(key, left)?;
            let (right_column, of_right) = self.take_key(key, right)?;
            equalities.push(binary(of_left.clone(), BinaryOperator::Eq, of_right.clone()));
            let (column, value) = match kind {
                Kind::Left | Kind::OnlyLeft => (left_column, of_left),
                Kind::Right | Kind::OnlyRight => (right_column, of_right),
                Kind::Full => (left_column, coalesce([of_left, of_right])),
            };
            merged.push(Input { columns: vec![column], key: Some(value), ..Input::default() });
        }
        let all = equalities.into_iter().reduce(|all, next| binary(all, BinaryOperator::And, next));
        Ok((JoinConstraint::On(all.unwrap_or(Expr::value(Value::Boolean(true)))), merged))
    }

    /// Finds a key on one side of a join, which from then on shows it only after its table's name.
    fn take_key(&mut self, key: &Ident, side: &Range<usize>) -> Result<(Column, Expr)> {
        let inputs = &mut self.inputs[side.clone()];
        let shown = || inputs.iter().flat_map(Input::shown).map(Column::name);
        let known = names::find(key, shown())?.map(str::to_owned);
        if known.is_none() && !inputs.iter().any(Input::is_opaque) {
            return Err(names::unknown("column", key, shown()));
        }
        let has_key = |input: &&mut Input| match &known {
            Some(name) => input.shows(name),
            None => input.is_opaque(),
        };
        let holder = inputs.iter_mut().filter(has_key).exactly_one().ok();
        let Some(input) = holder.filter(|input| input.key.is_some() || !input.qualifier.is_empty())
        else {
            let message =
                format!("{key} must be a column of one named table on each side; write ON");
            return Err(error_at(key.span, message));
        };
        let name = known.unwrap_or_else(|| Column::as_written(key).name);
        let column = input.columns.iter().find(|column| column.name == name).cloned();
        let path = input.qualifier.iter().chain([&name]).map(|part| names::exact(part, key.span));
        let value = input.key.clone().unwrap_or_else(|| Expr::CompoundIdentifier(path.collect()));
        input.merged.push(name.clone());
        Ok((column.unwrap_or(Column::untyped(name)), value))
    }
}

/// One flat call for a whole chain of joins. DataFusion's time would double with each nested one.
fn coalesce(values: [Expr; 2]) -> Expr {
    let arguments = |value| match value {
        Expr::Function(Function { args: FunctionArguments::List(earlier), .. }) => earlier.args,
        column => vec![FunctionArg::Unnamed(FunctionArgExpr::Expr(column))],
    };
    call_with("coalesce", values.into_iter().flat_map(arguments).collect())
}

pub(super) fn call_with(function: &str, args: Vec<FunctionArg>) -> Expr {
    Expr::Function(Function {
        name: vec![Ident::new(function)].into(),
        uses_odbc_syntax: false,
        parameters: FunctionArguments::None,
        args: FunctionArguments::List(FunctionArgumentList {
            duplicate_treatment: None,
            args,
            clauses: Vec::new(),
        }),
        filter: None,
        null_treatment: None,
        over: None,
        within_group: Vec::new(),
    })
}

/// The kind and condition of a join that has one. It also spells SEMI and ANTI as DataFusion knows them.
fn parts(operator: &mut JoinOperator) -> Option<(Kind, &mut JoinConstraint)> {
    use JoinOperator::*;
    match operator {
        Semi(on) => *operator = LeftSemi(on.clone()),
        Anti(on) => *operator = LeftAnti(on.clone()),
        _ => {}
    }
    Some(match operator {
        Join(on) | Inner(on) | Left(on) | LeftOuter(on) => (Kind::Left, on),
        Right(on) | RightOuter(on) => (Kind::Right, on),
        FullOuter(on) => (Kind::Full, on),
        LeftSemi(on) | LeftAnti(on) => (Kind::OnlyLeft, on),
        RightSemi(on) | RightAnti(on) => (Kind::OnlyRight, on),
        _ => return None,
    })
}
