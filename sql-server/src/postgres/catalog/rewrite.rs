//! Rewrites a query of `pg_catalog` into one that the engine plans.

use std::ops::ControlFlow;

use iceberg_datafusion::datafusion::sql::sqlparser::ast::{
    Expr, FunctionArg, FunctionArgExpr, FunctionArguments, Ident, ObjectName, Query, Select,
    SelectItem, SetExpr, TableAlias, TableFactor, Value, VisitMut, VisitorMut,
    visit_expressions_mut,
};
use iceberg_datafusion::script;

use super::{HOME, empty, functions, table};
use crate::postgres::error::{PgError, Result, code};

/// Functions that stand for other SQL, in which `_1` and `_2` are the arguments.
const MACROS: [(&str, &str); 5] = [
    (
        "obj_description",
        "(SELECT max(_d.description) FROM pg_description _d WHERE _d.objoid = _1 AND _d.objsubid = 0)",
    ),
    (
        "col_description",
        "(SELECT max(_d.description) FROM pg_description _d WHERE _d.objoid = _1 AND _d.objsubid = _2)",
    ),
    (
        "pg_get_viewdef",
        "(SELECT max(_v.definition) FROM pg_views _v WHERE _v.oid = regclass_oid(_1))",
    ),
    ("array_upper", "CAST(nullif(array_length(_1, _2), 0) AS INT)"),
    ("array_lower", "CASE WHEN array_length(_1, _2) > 0 THEN CAST(1 AS INT) END"),
];

/// PostgreSQL's own types, and what a cast to each stands for.
const CASTS: [(&str, &str); 9] = [
    ("oid", "CAST(_1 AS INT UNSIGNED)"),
    ("oid[]", "CAST(_1 AS INT UNSIGNED[])"),
    ("name", "CAST(_1 AS TEXT)"),
    ("name[]", "CAST(_1 AS TEXT[])"),
    ("\"char\"", "arrow_cast(CAST(_1 AS TEXT), 'LargeUtf8')"),
    ("regproc", "replace(_1, 'pg_catalog.', '')"),
    ("regclass", "regclass_oid(_1)"),
    ("regtype", "regtype_oid(_1)"),
    ("regnamespace", "regnamespace_oid(_1)"),
];

/// What a statement needs of the catalog.
#[derive(Clone, Copy, Default)]
pub(in crate::postgres) struct Usage {
    pub(in crate::postgres) reads_catalog: bool,
    /// Whether it calls a function that looks up tables.
    pub(in crate::postgres) needs_listing: bool,
}

pub(super) fn knows(word: &str) -> bool {
    MACROS.iter().chain(&CASTS).any(|(name, _)| name.eq_ignore_ascii_case(word))
}

pub(in crate::postgres) fn rewrite(query: &mut Query, database: &str) -> Result<Usage> {
    let mut finder = Rewriter { database, usage: Usage::default(), only_looks: true };
    finder.visit(query)?;
    let reads_catalog = finder.usage.reads_catalog;
    name_columns(&mut query.body, reads_catalog);
    let mut rewriter = Rewriter { only_looks: false, ..finder };
    if reads_catalog {
        empty::prune(query)?;
    }
    rewriter.visit(query)?;
    if let SetExpr::Select(select) = &mut *query.body {
        for item in &mut select.projection {
            if let SelectItem::UnnamedExpr(expr) | SelectItem::ExprWithAlias { expr, .. } = item
                && let Some(shown) = rewriter.shown(expr)?
            {
                *expr = shown;
            }
        }
    }
    Ok(rewriter.usage)
}

struct Rewriter<'a> {
    database: &'a str,
    usage: Usage,
    /// On the first pass, which only qualifies the names of tables.
    only_looks: bool,
}

impl Rewriter<'_> {
    fn visit(&mut self, node: &mut impl VisitMut) -> Result<()> {
        node.visit(self).break_value().map_or(Ok(()), Err)
    }

    fn expand(&mut self, template: &str, arguments: &[Expr]) -> Result<Expr> {
        let mut expr = expression(template)?;
        if let Expr::Subquery(query) = &mut expr {
            let mut finder = Rewriter { only_looks: true, ..*self };
            finder.visit(query)?;
            self.usage = finder.usage;
        }
        let missing = visit_expressions_mut(&mut expr, |part| {
            self.note_call(part);
            if let Expr::Identifier(name) = part
                && let Some(number) =
                    name.value.strip_prefix('_').and_then(|digits| digits.parse::<usize>().ok())
            {
                let Some(argument) = arguments.get(number - 1) else {
                    return ControlFlow::Break(());
                };
                *part = argument.clone();
            }
            ControlFlow::Continue(())
        });
        missing.continue_value().map(|()| expr).ok_or_else(|| {
            PgError::new(code::SYNTAX, "a function of pg_catalog has too few arguments")
        })
    }

    fn note_call(&mut self, expr: &Expr) {
        if let Some(name) = function_name(expr) {
            self.usage.needs_listing |= functions::NEED_LISTING.contains(&name.as_str());
            self.usage.reads_catalog |= self.usage.needs_listing;
        }
    }

    /// A value of a type such as `regclass` is an OID, which is shown as a name.
    fn shown(&mut self, expr: &Expr) -> Result<Option<Expr>> {
        let kind = function_name(expr).and_then(|name| {
            Some(name.strip_suffix("_oid").or(name.strip_prefix("to_"))?.to_owned())
        });
        match kind.filter(|kind| functions::is_ours(&format!("{kind}_name"))) {
            Some(kind) => {
                self.expand(&format!("{kind}_name(_1)"), std::slice::from_ref(expr)).map(Some)
            }
            None => Ok(None),
        }
    }

    fn replacement(&mut self, expr: &mut Expr) -> Result<Option<Expr>> {
        self.note_call(expr);
        let name = function_name(expr);
        match expr {
            Expr::Cast { expr: value, data_type, .. } => {
                let name = data_type.to_string().to_lowercase();
                if ["text", "varchar", "name"].contains(&name.as_str())
                    && let Some(shown) = self.shown(value)?
                {
                    return Ok(Some(shown));
                }
                let Some((_, template)) = CASTS.iter().find(|(own, _)| *own == name) else {
                    return Ok(None);
                };
                self.expand(template, std::slice::from_ref(value)).map(Some)
            }
            // A function is kept as its name, and none as a dash.
            Expr::BinaryOp { left, right, .. }
                if self.usage.reads_catalog && right.to_string() == "0" =>
            {
                if column_name(left).is_some_and(|name| {
                    ["typinput", "typoutput", "typreceive", "typsend"].contains(&name)
                }) {
                    **right = Expr::value(Value::SingleQuotedString("-".to_owned()));
                }
                Ok(None)
            }
            Expr::Function(call) => {
                match (&call.args, MACROS.iter().find(|(own, _)| Some(*own) == name.as_deref())) {
                    (FunctionArguments::Subquery(query), _) if name.as_deref() == Some("array") => {
                        gather(query.clone()).map(Some)
                    }
                    (FunctionArguments::List(list), Some((_, template))) => {
                        let arguments = list.args.iter().filter_map(|argument| match argument {
                            FunctionArg::Unnamed(FunctionArgExpr::Expr(expr)) => Some(expr.clone()),
                            _ => None,
                        });
                        self.expand(template, &arguments.collect::<Vec<_>>()).map(Some)
                    }
                    _ => Ok(None),
                }
            }
            _ => Ok(None),
        }
    }

    fn qualify(&mut self, factor: &mut TableFactor) {
        let TableFactor::Table { name, alias, args, .. } = factor else { return };
        let parts: Vec<_> =
            name.0.iter().filter_map(|part| Some(part.as_ident()?.value.as_str())).collect();
        let is_standard = |schema: &str| schema.eq_ignore_ascii_case("information_schema");
        let found = match parts[..] {
            [name] => table::find(name, false),
            [schema, name] if is_standard(schema) => table::find(name, true),
            [database, schema, name]
                if is_standard(schema) && database.eq_ignore_ascii_case(self.database) =>
            {
                table::find(name, true)
            }
            _ => None,
        };
        if let Some(table) = found {
            self.usage.reads_catalog = true;
            *name = ObjectName::from([HOME[0], HOME[1], table.name].map(Ident::new).to_vec());
            alias.get_or_insert_with(|| TableAlias {
                explicit: true,
                name: Ident::new(table.name),
                columns: Vec::new(),
                at: None,
            });
            *args = None;
        }
    }
}

impl VisitorMut for Rewriter<'_> {
    type Break = PgError;

    fn pre_visit_table_factor(&mut self, factor: &mut TableFactor) -> ControlFlow<PgError> {
        if self.only_looks {
            self.qualify(factor);
        }
        ControlFlow::Continue(())
    }

    fn post_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<PgError> {
        let new = if self.only_looks { Ok(None) } else { self.replacement(expr) };
        empty::replace(expr, new)
    }
}

/// `ARRAY(SELECT x … ORDER BY y)` as `(SELECT array_agg(x ORDER BY y) …)`, which is empty where that gives NULL.
fn gather(mut query: Box<Query>) -> Result<Expr> {
    let refusal = || PgError::unsupported("this form of ARRAY(query)");
    let order =
        query.order_by.take().map(|order| order.to_string()).filter(|order| order != "ORDER BY 1");
    let is_plain = query.limit_clause.is_none() && query.fetch.is_none();
    let SetExpr::Select(select) = &mut *query.body else { return Err(refusal()) };
    match &mut select.projection[..] {
        [SelectItem::UnnamedExpr(expr) | SelectItem::ExprWithAlias { expr, .. }]
            if is_plain && select.distinct.is_none() && !empty::is_grouped(&select.group_by) =>
        {
            *expr = expression(&format!(
                "array_agg({expr} {})",
                order.unwrap_or(format!("ORDER BY {expr}"))
            ))?;
        }
        _ => return Err(refusal()),
    }
    let mut array = expression("coalesce(NULL, [])")?;
    if let Expr::Function(call) = &mut array
        && let FunctionArguments::List(list) = &mut call.args
    {
        list.args[0] = FunctionArg::Unnamed(FunctionArgExpr::Expr(Expr::Subquery(query)));
    }
    Ok(array)
}

/// Names the columns of a result as PostgreSQL does: all of them, or else those that call its functions.
fn name_columns(body: &mut SetExpr, names_all: bool) {
    match body {
        SetExpr::Select(select) => {
            for item in &mut select.projection {
                if let SelectItem::UnnamedExpr(expr) = item
                    && !matches!(expr, Expr::Identifier(_) | Expr::CompoundIdentifier(_))
                    && let Some(name) =
                        result_name(expr).filter(|name| names_all || functions::is_ours(name))
                {
                    let name = if name == "getpgusername" { "current_user" } else { &name };
                    *item = SelectItem::ExprWithAlias {
                        expr: expr.clone(),
                        alias: Ident::with_quote('"', name),
                    };
                }
            }
        }
        SetExpr::Query(query) => name_columns(&mut query.body, names_all),
        SetExpr::SetOperation { left, .. } => name_columns(left, names_all),
        _ => {}
    }
}

fn result_name(expr: &Expr) -> Option<String> {
    match expr {
        Expr::Cast { expr, .. } | Expr::Nested(expr) => result_name(expr),
        _ => function_name(expr).or_else(|| column_name(expr).map(str::to_owned)),
    }
}

pub(super) fn column_name(expr: &Expr) -> Option<&str> {
    match expr {
        Expr::Identifier(name) => Some(&name.value),
        Expr::CompoundIdentifier(parts) => Some(&parts.last()?.value),
        _ => None,
    }
}

pub(super) fn function_name(expr: &Expr) -> Option<String> {
    let Expr::Function(call) = expr else { return None };
    Some(call.name.0.last()?.as_ident()?.value.to_lowercase())
}

pub(super) fn select(sql: &str) -> Result<Box<Select>> {
    match *script::parse_query(sql)?.body {
        SetExpr::Select(select) => Ok(select),
        _ => Err(PgError::new(code::INTERNAL, "a template is no SELECT")),
    }
}

pub(super) fn expression(sql: &str) -> Result<Expr> {
    match select(&format!("SELECT {sql}"))?.projection.pop() {
        Some(SelectItem::UnnamedExpr(expr)) => Ok(expr),
        _ => Err(PgError::new(code::INTERNAL, "a template is no expression")),
    }
}
