//! Giving each name in a query its exact spelling.
//!
//! DataFusion turns an unquoted name to lower case, so it cannot find `VendorID`. The binder walks
//! the query with SQL's scoping rules, and puts each name that it can resolve in quotes. What it
//! cannot resolve it leaves to DataFusion, which has the last word on every name.

mod calls;
mod exprs;
mod joins;
mod numbers;
mod outer;
mod rows;
mod scope;
mod wildcards;
mod windows;

use std::sync::Arc;

use datafusion::common::{DFSchema, plan_err};
use datafusion::error::Result;
use datafusion::execution::SessionState;
use datafusion::sql::sqlparser::ast::{
    BinaryOperator, Expr, GroupByExpr, Ident, ObjectNamePart, OrderBy, OrderByKind, Query, Select,
    SelectFlavor, SelectItem, SetExpr, SetQuantifier, TableAlias, TableFactor,
};
use datafusion::sql::sqlparser::tokenizer::Span;

use self::outer::OuterColumn;
use self::scope::{Column, Input, Scope};
use super::error::error_at;
use super::parse::MAX_READS;
use super::relations::{self, Relation, Source};
use super::{names, planner};

pub(super) struct Binder {
    state: Arc<SessionState>,
    relations: Vec<Relation>,
    /// Innermost last.
    scopes: Vec<Scope>,
    /// The WITH queries in scope, innermost last.
    ctes: Vec<Cte>,
    /// How many tables and SELECTs the query has so far, with its views and WITH queries written out.
    reads: usize,
    unresolved: Vec<Ident>,
    /// Those that subqueries have mentioned so far.
    outer_columns: Vec<OuterColumn>,
}

struct Cte {
    name: String,
    columns: Vec<Column>,
    reads: usize,
    outer_columns: Vec<OuterColumn>,
}

impl Binder {
    pub(super) fn new(state: Arc<SessionState>, relations: Vec<Relation>) -> Self {
        Self {
            state,
            relations,
            scopes: Vec::new(),
            ctes: Vec::new(),
            reads: 0,
            unresolved: Vec::new(),
            outer_columns: Vec::new(),
        }
    }

    /// The relations that placeholders stand for, and the column names that stayed unresolved.
    pub(super) fn finish(self) -> (Vec<Relation>, Vec<Ident>) {
        (self.relations, self.unresolved)
    }

    pub(super) fn expr_over(&mut self, expr: &mut Expr, schema: &DFSchema) -> Result<()> {
        self.scopes.push(Scope::of_schema(schema));
        self.exprs(expr)
    }

    /// Binds a query, and gives those of its columns that have a name to refer to.
    pub(super) fn query(&mut self, query: &mut Query) -> Result<Vec<Column>> {
        self.query_of_cte(query, None)
    }

    /// With `recursive`, the query is that WITH query's, whose columns are known after its first branch.
    fn query_of_cte(&mut self, query: &mut Query, recursive: Option<usize>) -> Result<Vec<Column>> {
        let Query {
            with,
            body,
            order_by,
            limit_clause,
            fetch: _,
            locks,
            for_clause,
            settings,
            format_clause,
            pipe_operators,
        } = query;
        refuse(!locks.is_empty() || for_clause.is_some(), "FOR after a query")?;
        refuse(settings.is_some(), "SETTINGS")?;
        refuse(format_clause.is_some(), "FORMAT after a query")?;
        let outer_ctes = self.ctes.len();
        if let Some(with) = with {
            for cte in &mut with.cte_tables {
                let (index, name, reads) =
                    (self.ctes.len(), cte.alias.name.value.clone(), self.reads);
                if with.recursive {
                    self.ctes.push(Cte {
                        name: name.clone(),
                        columns: rename(Vec::new(), &mut cte.alias),
                        reads: 1,
                        outer_columns: Vec::new(),
                    });
                }
                let mentioned = self.outer_columns.len();
                let columns = self.query_of_cte(&mut cte.query, with.recursive.then_some(index))?;
                self.ctes.truncate(index);
                self.ctes.push(Cte {
                    name,
                    columns: rename(columns, &mut cte.alias),
                    reads: self.reads - reads,
                    outer_columns: self.outer_columns_since(mentioned),
                });
                self.reads = reads;
            }
        }
        let columns = match body.as_mut() {
            SetExpr::Select(select) => self.select(select, order_by)?,
            body => {
                let columns = self.set_expr(body, recursive)?;
                self.over_columns(&columns, |binder| binder.exprs(order_by))?;
                columns
            }
        };
        self.exprs(limit_clause)?;
        self.over_columns(&columns, |binder| binder.exprs(pipe_operators))?;
        self.ctes.truncate(outer_ctes);
        Ok(columns)
    }

    fn over_columns(
        &mut self,
        columns: &[Column],
        bind: impl FnOnce(&mut Self) -> Result<()>,
    ) -> Result<()> {
        self.scopes.push(Scope { outputs: columns.to_vec(), ..Scope::default() });
        bind(self)?;
        self.scopes.pop();
        Ok(())
    }

    fn set_expr(&mut self, body: &mut SetExpr, recursive: Option<usize>) -> Result<Vec<Column>> {
        match body {
            SetExpr::Select(select) => self.select(select, &mut None),
            SetExpr::Query(query) => self.query_of_cte(query, recursive),
            SetExpr::SetOperation { left, right, set_quantifier, op: _ } => {
                let mut columns = self.set_expr(left, None)?;
                if let Some(own) =
                    recursive.map(|cte| &mut self.ctes[cte]).filter(|own| own.columns.is_empty())
                {
                    own.columns.clone_from(&columns);
                }
                let more = self.set_expr(right, None)?;
                if matches!(
                    set_quantifier,
                    SetQuantifier::ByName
                        | SetQuantifier::AllByName
                        | SetQuantifier::DistinctByName
                ) {
                    columns.extend(more);
                }
                Ok(columns)
            }
            SetExpr::Values(values) => {
                let mut rows: Vec<Vec<Expr>> =
                    values.rows.drain(..).map(|row| row.content).collect();
                self.exprs_without_input(&mut rows)?;
                let columns = (1..=rows.first().map_or(0, Vec::len))
                    .map(|n| Column::untyped(format!("column{n}")))
                    .collect();
                let placeholder = relations::placeholder(self.relations.len(), Span::empty());
                self.relations.push(Relation {
                    qualifier: "values".into(),
                    source: Source::Values(Arc::new(rows)),
                });
                *body = *planner::select_all_from(planner::table_factor(placeholder))?.body;
                Ok(columns)
            }
            SetExpr::Table(_) => Err(error_at(
                Span::empty(),
                "TABLE is not supported as a query; write SELECT * FROM",
            )),
            SetExpr::Insert(_) | SetExpr::Update(_) | SetExpr::Delete(_) | SetExpr::Merge(_) => {
                Err(error_at(
                    Span::empty(),
                    "a query cannot change a table; put its WITH clause inside, as in INSERT INTO t WITH ... SELECT ...",
                ))
            }
        }
    }

    fn select(
        &mut self,
        select: &mut Select,
        order_by: &mut Option<OrderBy>,
    ) -> Result<Vec<Column>> {
        refuse(select.into.is_some(), "SELECT INTO (write CREATE TABLE ... AS SELECT)")?;
        refuse(select.prewhere.is_some(), "PREWHERE")?;
        refuse(!select.connect_by.is_empty(), "CONNECT BY")?;
        let (GroupByExpr::All(modifiers) | GroupByExpr::Expressions(_, modifiers)) =
            &select.group_by;
        refuse(
            !modifiers.is_empty(),
            "a modifier after GROUP BY (write GROUP BY ROLLUP (...) or CUBE (...))",
        )?;
        if select.flavor == SelectFlavor::FromFirstNoSelect {
            select.projection = vec![SelectItem::Wildcard(Default::default())];
            select.flavor = SelectFlavor::Standard;
        }

        if let Some(OrderBy { kind: OrderByKind::Expressions(keys), .. }) = order_by {
            calls::sort_distinct_by_position(select, keys);
            self.name_sorted_outputs(select, keys);
        }

        self.count_reads(1)?;
        self.scopes.push(Scope::default());
        self.joins(&mut select.from)?;
        self.name_copies(&mut select.projection);
        self.exprs(&mut select.selection)?;
        self.define_windows(std::mem::take(&mut select.named_window))?;
        let mut outputs = Vec::new();
        for item in &mut select.projection {
            outputs.extend(self.select_item(item)?);
        }
        self.scope().outputs.clone_from(&outputs);
        self.exprs(&mut select.distinct)?;
        self.exprs(&mut select.group_by)?;
        self.exprs(&mut select.having)?;
        self.exprs(&mut select.qualify)?;
        self.exprs(&mut select.distribute_by)?;
        if let Some(OrderBy { kind: OrderByKind::Expressions(keys), .. }) = order_by {
            for key in keys {
                // Only here does the name of an output win over that of an input.
                if let Expr::Identifier(ident) = &mut key.expr
                    && let Some(name) = names::find(ident, outputs.iter().map(Column::name))?
                {
                    *ident = names::exact(name, ident.span);
                } else {
                    self.exprs(&mut key.expr)?;
                }
            }
        }
        let scope = self.scopes.pop().unwrap_or_default();
        wildcards::narrow(&mut select.projection, &scope)?;
        Ok(outputs)
    }

    fn select_item(&mut self, item: &mut SelectItem) -> Result<Vec<Column>> {
        Ok(match item {
            SelectItem::UnnamedExpr(expr) => {
                let column = self.selected_column(expr)?;
                if let Some(key) = &column {
                    *item = wildcards::key_item(expr.clone(), key.name());
                }
                column.into_iter().collect()
            }
            SelectItem::ExprWithAlias { expr, alias } => {
                let data_type = self.selected_column(expr)?.and_then(|column| column.data_type);
                keep_case(alias);
                vec![Column { name: alias.value.clone(), data_type }]
            }
            SelectItem::Wildcard(options) => self.wildcard(None, options)?,
            SelectItem::QualifiedWildcard(qualifier, options) => {
                self.wildcard(Some(qualifier), options)?
            }
            SelectItem::ExprWithAliases { .. } => Vec::new(),
        })
    }

    fn factor(&mut self, factor: &mut TableFactor) -> Result<()> {
        // An alias hides the tables of a join, as a subquery does.
        if let TableFactor::NestedJoin { alias: alias @ Some(_), .. } = factor {
            let alias = alias.take();
            let subquery = planner::select_all_from(factor.clone())?;
            *factor = TableFactor::Derived { lateral: false, subquery, alias, sample: None };
        }
        let (mut input, alias) = match factor {
            TableFactor::Table { name, alias, args, .. } => {
                let input = match (relations::placeholder_index(name), name.0.as_mut_slice()) {
                    (Some(index), _) => {
                        self.count_reads(self.relations[index].source.reads())?;
                        Input::of_relation(index, &self.relations[index])
                    }
                    (None, [ObjectNamePart::Identifier(name)]) if args.is_none() => {
                        self.cte(name)?
                    }
                    (None, function) => {
                        let name = function.iter().filter_map(ObjectNamePart::as_ident);
                        Input::of_function(name.map(|name| name.value.to_lowercase()).collect())
                    }
                };
                self.exprs(args)?;
                (input, alias)
            }
            TableFactor::Derived { lateral, subquery, alias, .. } => {
                // Only a lateral subquery sees the tables beside it.
                let beside = if *lateral { None } else { self.scopes.pop() };
                let columns = self.query(subquery)?;
                self.scopes.extend(beside);
                (Input { columns, ..Input::default() }, alias)
            }
            TableFactor::NestedJoin { table_with_joins, .. } => {
                return self.joins(std::slice::from_mut(table_with_joins));
            }
            TableFactor::UNNEST { array_exprs, alias, .. } => {
                self.exprs_without_input(array_exprs)?;
                (Input::of_function(Vec::new()), alias)
            }
            TableFactor::Function { args, alias, .. } => {
                self.exprs(args)?;
                (Input::of_function(Vec::new()), alias)
            }
            other => return self.exprs(other),
        };
        if let Some(alias) = alias {
            input.qualifier = vec![alias.name.value.clone()];
            input.relation = input.relation.filter(|_| alias.columns.is_empty());
            input.columns = rename(input.columns, alias);
        }
        self.scope().inputs.push(input);
        Ok(())
    }

    fn cte(&mut self, name: &mut Ident) -> Result<Input> {
        let found = names::find(name, self.ctes.iter().map(|cte| cte.name.as_str()))?;
        let Some(cte) = self.ctes.iter().rfind(|cte| Some(cte.name.as_str()) == found) else {
            return Ok(Input::default());
        };
        *name = names::exact(&cte.name, name.span);
        let input = Input {
            qualifier: vec![cte.name.clone()],
            columns: cte.columns.clone(),
            ..Input::default()
        };
        let outer_columns = cte.outer_columns.clone();
        self.count_reads(cte.reads)?;
        self.check_not_hidden(name, outer_columns)?;
        Ok(input)
    }

    fn count_reads(&mut self, reads: usize) -> Result<()> {
        self.reads += reads.max(1);
        if self.reads > MAX_READS {
            return plan_err!(
                "with its views and WITH queries written out, the statement has more than {MAX_READS} tables and SELECTs"
            );
        }
        Ok(())
    }

    /// The innermost scope.
    fn scope(&mut self) -> &mut Scope {
        if self.scopes.is_empty() {
            self.scopes.push(Scope::default());
        }
        let innermost = self.scopes.len() - 1;
        &mut self.scopes[innermost]
    }
}

/// Refuses a clause that DataFusion would parse and then ignore.
fn refuse(present: bool, clause: &str) -> Result<()> {
    if present {
        Err(error_at(Span::empty(), format!("{clause} is not supported")))
    } else {
        Ok(())
    }
}

fn binary(left: Expr, op: BinaryOperator, right: Expr) -> Expr {
    Expr::BinaryOp { left: Box::new(left), op, right: Box::new(right) }
}

/// Stops DataFusion from turning a name that the query defines to lower case.
fn keep_case(ident: &mut Ident) {
    ident.quote_style = Some('"');
}

/// The columns of something with this alias, which may name them anew.
fn rename(columns: Vec<Column>, alias: &mut TableAlias) -> Vec<Column> {
    keep_case(&mut alias.name);
    if alias.columns.is_empty() {
        return columns;
    }
    // Outputs without a name are not among `columns`, so positions agree only if none is missing.
    let mut types = (columns.len() == alias.columns.len())
        .then(|| columns.into_iter().map(|column| column.data_type));
    let renamed = alias.columns.iter_mut().map(|column| {
        keep_case(&mut column.name);
        Column {
            name: column.name.value.clone(),
            data_type: types.as_mut().and_then(Iterator::next).flatten(),
        }
    });
    renamed.collect()
}
