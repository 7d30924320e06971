//! Functions that give several rows or columns: `UNNEST` in FROM, and Spark's `explode` family wherever it stands.
//!
//! Each becomes outputs with `unnest` in them. The lists of one SELECT are unnested side by side, so `posexplode(l)` is
//! `unnest(positions(l)), unnest(l)`.

use datafusion::arrow::datatypes::DataType;
use datafusion::common::plan_err;
use datafusion::error::Result;
use datafusion::functions::core::expr_fn::{coalesce, get_field};
use datafusion::functions_nested::expr_fn::{make_array, map_keys, map_values};
use datafusion::logical_expr::expr::Unnest;
use datafusion::logical_expr::{Expr, cast, lit};
use datafusion::sql::sqlparser::ast::{
    self, FunctionArg, FunctionArgExpr, Ident, LateralView, TableAlias, TableFactor,
};
use icesql_functions::kernels::POSITIONS;
use icesql_functions::{Dialect, library, type_name};
use itertools::Itertools;

use super::columns::{Binding, Bound};
use super::outputs::Output;
use super::scope::Scope;
use super::select::Clauses;
use super::{Binder, calls, from, grouping};
use crate::error::{error_at, locate};
use crate::names;
use crate::syntax::parse::tokens::NO_NAME;

const GENERATORS: [&str; 8] = [
    "explode",
    "explode_outer",
    "inline",
    "inline_outer",
    "json_tuple",
    "posexplode",
    "posexplode_outer",
    "stack",
];

/// A call of such a function.
pub(super) struct Generator {
    name: Ident,
    arguments: Vec<ast::Expr>,
    with_ordinality: bool,
    pub(super) alias: Option<TableAlias>,
}

impl Generator {
    fn new(
        name: &ast::ObjectName,
        arguments: &[FunctionArg],
        alias: Option<&TableAlias>,
    ) -> Option<Self> {
        let [name] = <[Ident; 1]>::try_from(names::parts(name)).ok()?;
        let value = |argument: &FunctionArg| match argument {
            FunctionArg::Unnamed(FunctionArgExpr::Expr(value)) => Some(value.clone()),
            FunctionArg::Named { name, arg: FunctionArgExpr::Expr(value), .. }
                if names::matches(name, "collection") =>
            {
                Some(value.clone())
            }
            _ => None,
        };
        let arguments = arguments.iter().map(value).collect::<Option<_>>()?;
        Some(Self { name, arguments, with_ordinality: false, alias: alias.cloned() })
    }

    fn is(&self, names: &[&str]) -> bool {
        names.iter().any(|name| names::matches(&self.name, name))
    }
}

fn output(name: impl Into<String>, expr: Expr) -> Output {
    Output { table: None, name: name.into(), expr }
}

impl Binder<'_> {
    /// The generator that an item of a select list or a LATERAL VIEW calls, if any.
    pub(super) fn generator_in(&self, expr: &ast::Expr) -> Option<Generator> {
        let ast::Expr::Function(
            call @ ast::Function { args: ast::FunctionArguments::List(list), .. },
        ) = expr
        else {
            return None;
        };
        let is_ours = !library::is_applications(self.planner.state(), &names::of_function(call));
        Generator::new(&call.name, &list.args, None)
            .filter(|it| it.is(&GENERATORS) && is_ours && calls::refuse_clauses(call).is_ok())
    }

    /// The generator that an item of FROM is, if any.
    pub(super) fn generator_of(&self, factor: &TableFactor) -> Option<Generator> {
        let (generator, with_ordinality) = match factor {
            TableFactor::UNNEST {
                array_exprs, alias, with_offset: false, with_ordinality, ..
            } => {
                let (name, arguments) = (Ident::new("unnest"), array_exprs.clone());
                (
                    Generator { name, arguments, with_ordinality: false, alias: alias.clone() },
                    with_ordinality,
                )
            }
            TableFactor::Function { name, args, alias, with_ordinality, .. } => {
                (Generator::new(name, args, alias.as_ref())?, with_ordinality)
            }
            TableFactor::Table {
                name,
                args: Some(args),
                alias,
                with_ordinality,
                sample: None,
                ..
            } => (Generator::new(name, &args.args, alias.as_ref())?, with_ordinality),
            _ => return None,
        };
        let is_ours = !self
            .planner
            .state()
            .table_functions()
            .contains_key(&generator.name.value.to_lowercase());
        if *with_ordinality && generator.is(&from::SERIES) {
            let list = calls::call(&generator.name.value, generator.arguments);
            return Some(Generator {
                name: Ident::new("unnest"),
                arguments: vec![list],
                with_ordinality: true,
                ..generator
            });
        }
        let suits = generator.is(&["unnest"]) || generator.is(&GENERATORS) && !with_ordinality;
        (is_ours && suits).then_some(Generator { with_ordinality: *with_ordinality, ..generator })
    }

    /// Its columns. With `keeps_empty`, a row that would give none gives one of NULLs.
    pub(super) fn generate(
        &mut self,
        generator: &Generator,
        keeps_empty: bool,
        scope: &Scope,
    ) -> Result<Vec<Output>> {
        let name = generator.name.value.to_lowercase();
        let outer = keeps_empty || name.ends_with("_outer");
        let unnest = |list: Expr| Expr::Unnest(Unnest { expr: Box::new(list), outer });
        let outputs = match name.trim_end_matches("_outer") {
            "json_tuple" => self.json_tuple(&generator.arguments, scope),
            "stack" => self.stack(&generator.arguments, scope, unnest),
            "unnest" => self.unnest_all(generator, scope, unnest),
            kind => self.explode(kind, &generator.arguments, scope, unnest),
        };
        outputs.map_err(|error| locate(error, generator.name.span))
    }

    fn explode(
        &mut self,
        kind: &str,
        arguments: &[ast::Expr],
        scope: &Scope,
        unnest: impl Fn(Expr) -> Expr,
    ) -> Result<Vec<Output>> {
        let [collection] = arguments else { return plan_err!("{kind} takes one argument") };
        let (Output { expr, .. }, data_type) = self.typed_expr(collection.clone(), scope)?;
        let (list, columns) = match (kind, &data_type) {
            ("inline", DataType::List(element))
                if let DataType::Struct(fields) = element.data_type() =>
            {
                let field =
                    |name: &String| output(name, get_field(unnest(expr.clone()), name.as_str()));
                return Ok(fields.iter().map(|own| field(own.name())).collect());
            }
            ("inline", _) => {
                return plan_err!("inline takes a list of structs, not {}", type_name(&data_type));
            }
            (_, DataType::Map(..)) => (map_keys(expr.clone()), entries(expr, &unnest)),
            (_, list) if is_list(list) => (expr.clone(), vec![output("col", unnest(expr))]),
            _ => return plan_err!("{kind} takes a list or a map, not {}", type_name(&data_type)),
        };
        let position =
            (kind == "posexplode").then(|| output("pos", unnest(self.positions(list, 0))));
        Ok(position.into_iter().chain(columns).collect())
    }

    fn positions(&self, list: Expr, first: i32) -> Expr {
        POSITIONS.call(&self.planner.time_zone(), vec![list, lit(first)])
    }

    /// A list of structs gives a column for each field if the alias names that many columns, as it does in Trino.
    fn unnest_all(
        &mut self,
        generator: &Generator,
        scope: &Scope,
        unnest: impl Fn(Expr) -> Expr,
    ) -> Result<Vec<Output>> {
        let (mut whole, mut by_field, mut positions) = (Vec::new(), Vec::new(), Vec::new());
        for argument in &generator.arguments {
            let (Output { name, expr, .. }, data_type) =
                self.typed_expr(argument.clone(), scope)?;
            let fields_of = |row: Expr, fields: &datafusion::arrow::datatypes::Fields| {
                fields
                    .iter()
                    .map(|it| output(it.name(), get_field(row.clone(), it.name().as_str())))
                    .collect_vec()
            };
            let columns = match &data_type {
                DataType::Struct(fields) => fields_of(expr.clone(), fields),
                DataType::Map(..) => entries(expr.clone(), &unnest),
                list if is_list(list) => {
                    vec![output(format!("UNNEST({name})"), unnest(expr.clone()))]
                }
                other => {
                    return plan_err!(
                        "UNNEST needs a list, a map or a struct, not {}",
                        type_name(other)
                    );
                }
            };
            match &data_type {
                DataType::List(element) if let DataType::Struct(fields) = element.data_type() => {
                    by_field.extend(fields_of(unnest(expr.clone()), fields));
                }
                _ => by_field.extend(columns.clone()),
            }
            match data_type {
                DataType::Struct(_) => {}
                DataType::Map(..) => positions.push(unnest(self.positions(map_keys(expr), 1))),
                _ => positions.push(unnest(self.positions(expr, 1))),
            }
            whole.extend(columns);
        }
        let named = generator.alias.as_ref().map_or(0, |alias| alias.columns.len());
        let spreads = self.planner.dialect() == Dialect::Trino
            || named > whole.len() + usize::from(generator.with_ordinality);
        let mut columns = if spreads { by_field } else { whole };
        // As in PostgreSQL, the alias of a lone column names it too.
        if let ([only], Some(alias), 0) = (columns.as_mut_slice(), &generator.alias, named)
            && only.name.starts_with("UNNEST(")
        {
            only.name.clone_from(&alias.name.value);
        }
        if generator.with_ordinality {
            let number = if positions.is_empty() { lit(1) } else { coalesce(positions) };
            columns.push(output("ordinality", cast(number, DataType::Int64)));
        }
        Ok(columns)
    }

    fn json_tuple(&mut self, arguments: &[ast::Expr], scope: &Scope) -> Result<Vec<Output>> {
        let [json, keys @ ..] = arguments else {
            return plan_err!("json_tuple takes JSON and its keys");
        };
        let member = |(index, key): (usize, &ast::Expr)| {
            Ok(output(
                format!("c{index}"),
                self.expr(calls::call("kernel.json_member", [json.clone(), key.clone()]), scope)?,
            ))
        };
        if keys.is_empty() {
            plan_err!("json_tuple needs a key")
        } else {
            keys.iter().enumerate().map(member).collect()
        }
    }

    /// Deals the values out into so many rows, the last padded with NULL.
    fn stack(
        &mut self,
        arguments: &[ast::Expr],
        scope: &Scope,
        unnest: impl Fn(Expr) -> Expr,
    ) -> Result<Vec<Output>> {
        const MAX_ROWS: usize = 10_000;
        let rows = arguments
            .first()
            .and_then(|rows| rows.to_string().parse().ok())
            .filter(|rows| (1..=MAX_ROWS).contains(rows));
        let (Some(rows), [_, values @ ..]) = (rows, arguments) else {
            return plan_err!("stack takes a number of rows from 1 to {MAX_ROWS}, and values");
        };
        let values: Vec<_> =
            values.iter().map(|value| self.expr(value.clone(), scope)).try_collect()?;
        let width = values.len().div_ceil(rows).max(1);
        let cell = |row: usize, column: usize| {
            values.get(row * width + column).cloned().unwrap_or_default()
        };
        let column = |column| {
            output(
                format!("col{column}"),
                unnest(make_array((0..rows).map(|row| cell(row, column)).collect())),
            )
        };
        Ok((0..width).map(column).collect())
    }

    /// Joins each row to those that the generator gives for it. That needs no join in the plan.
    pub(super) fn expand(
        &mut self,
        input: Bound,
        generator: &Generator,
        keeps_empty: bool,
    ) -> Result<Bound> {
        let scope = Scope::of(&input);
        let outputs = self.generate(generator, keeps_empty, &scope)?;
        outputs
            .iter()
            .try_for_each(|it| grouping::refuse_aggregates(&it.expr, "FROM", &scope.schema))?;
        let kept = Binding::all_of(input.plan.schema());
        let all = kept.iter().map(Output::from).chain(outputs).collect();
        let mut rows = self.plan_clauses(input.plan, Clauses::new(all, None), &scope)?;
        rows.columns.drain(..kept.len());
        if let Some(alias) = &generator.alias {
            rows = from::aliased(rows, alias)?;
        }
        Ok(Bound { plan: rows.plan, columns: [input.columns, rows.columns].concat() })
    }

    pub(super) fn lateral_view(&mut self, input: Bound, view: LateralView) -> Result<Bound> {
        let LateralView {
            lateral_view: call,
            lateral_view_name: name,
            lateral_col_alias: columns,
            outer,
        } = view;
        let (Some(mut generator), Ok([name])) =
            (self.generator_in(&call), <[Ident; 1]>::try_from(names::parts(&name)))
        else {
            let message =
                format!("LATERAL VIEW takes one of {}, and an alias", GENERATORS.join(", "));
            return Err(error_at(ast::Spanned::span(&call), message));
        };
        let columns = columns
            .into_iter()
            .filter(|name| name.quote_style != Some(NO_NAME))
            .map(|name| ast::TableAliasColumnDef { name, data_type: None })
            .collect();
        generator.alias = Some(TableAlias { explicit: false, name, columns, at: None });
        self.expand(input, &generator, outer)
    }
}

fn is_list(data_type: &DataType) -> bool {
    matches!(data_type, DataType::List(_) | DataType::LargeList(_) | DataType::FixedSizeList(..))
}

fn entries(map: Expr, unnest: &impl Fn(Expr) -> Expr) -> Vec<Output> {
    vec![output("key", unnest(map_keys(map.clone()))), output("value", unnest(map_values(map)))]
}
