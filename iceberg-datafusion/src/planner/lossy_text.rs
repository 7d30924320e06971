//! Keeps `1.10` in a CSV or JSON file from being stored in a STRING column as `1.1`.
//!
//! The types of such a file are inferred, so its reader cannot know that a version or a code was not meant as a number.
//! Each column of fractions is traced through the statement's plan for as long as its values are only passed on:
//!
//! ```sql
//! INSERT INTO names SELECT x FROM (SELECT max(v) AS x FROM 'g.csv')  -- refused
//! INSERT INTO names SELECT v * 2 FROM 'g.csv'                        -- a number that the query made
//! INSERT INTO names SELECT CAST(v AS STRING) FROM 'g.csv'            -- asked for
//! ```

use std::collections::{BTreeSet, HashMap};

use datafusion::arrow::datatypes::{DataType, Fields};
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{Column, DFSchema, plan_err};
use datafusion::datasource::source_as_provider;
use datafusion::error::Result;
use datafusion::logical_expr::utils::{grouping_set_to_exprlist, merge_schema};
use datafusion::logical_expr::{Distinct, Expr, ExprSchemable, LogicalPlan, Operator, Unnest};
use iceberg_core::spec::{Field, Type};
use iceberg_core::write::is_positional_name;
use icesql_functions::comparison::Canonical;
use icesql_workarounds::tree::map_named;

use crate::provider::write::assign;
use crate::syntax::parse::with_stack;

/// Functions that give one of their arguments, or join them as text. Those of lists are known by their types.
const PASSING_ON: &[&str] = &[
    "assign",
    "coalesce",
    "concat",
    "concat_ws",
    "greatest",
    "least",
    "nullif",
    "nvl",
    "nvl2",
    "any_value",
    "first_value",
    "lag",
    "last_value",
    "lead",
    "max",
    "min",
    "nth_value",
    "string_agg",
];

/// The steps of a path into a map.
const KEY: &str = "key";
const VALUE: &str = "value";

/// Values that a text file's reader took for fractions.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Fraction {
    /// Where they lie in the traced column: the names of struct fields, [`KEY`] and [`VALUE`]. A list adds no step.
    path: Vec<String>,
    /// Their name in the file.
    origin: String,
}

type Fractions = BTreeSet<Fraction>;

/// The columns in scope that hold fractions of a text file.
#[derive(Clone, Default)]
pub(crate) struct Lineage(HashMap<Column, Fractions>);

impl Lineage {
    /// For expressions over the output of `plan`.
    pub(crate) fn of(plan: &LogicalPlan) -> Result<Self> {
        let mut lineage = Self::default();
        lineage.add(plan.schema(), &lineage.outputs(plan)?);
        Ok(lineage)
    }

    /// Fails if `row`, whose values have the types of `fields`, holds such a fraction as text.
    pub(crate) fn check<'a>(
        &self,
        row: &[Expr],
        schema: &DFSchema,
        fields: impl IntoIterator<Item = &'a Field>,
    ) -> Result<()> {
        for (value, field) in row.iter().zip(fields) {
            for Fraction { path, origin } in self.trace(value, schema)? {
                if follow(&value.get_type(schema)?, &path).is_some_and(|(_, leaf)| leaf.is_string())
                {
                    return plan_err!(
                        "the file's column {origin} was read as numbers, so 1.10 would be stored in {} as 1.1; \
                         keep its text with read_csv's text_columns => '{origin}' or read_json's raw => true, or CAST it",
                        field.name()
                    );
                }
            }
        }
        Ok(())
    }

    fn add(&mut self, schema: &DFSchema, columns: &[Fractions]) {
        for (column, fractions) in schema.iter().zip(columns) {
            match fractions.is_empty() {
                true if self.0.is_empty() => None,
                true => self.0.remove(&Column::from(column)),
                false => self.0.insert(Column::from(column), fractions.clone()),
            };
        }
    }

    /// What each output column of `plan` holds. `self` has the columns of the queries around it.
    fn outputs(&self, plan: &LogicalPlan) -> Result<Vec<Fractions>> {
        let (mut scope, mut inputs) = (self.clone(), Vec::new());
        for input in plan.inputs() {
            // A lateral join's right side sees its left.
            let outer = if matches!(plan, LogicalPlan::Join(_)) { &scope } else { self };
            let columns = with_stack(0, || outer.outputs(input))?;
            scope.add(input.schema(), &columns);
            inputs.push(columns);
        }
        let no_columns = DFSchema::empty();
        let schema = plan.inputs().first().map_or(&no_columns, |input| input.schema().as_ref());
        let traced = |exprs: &mut dyn Iterator<Item = &Expr>| -> Result<Vec<Fractions>> {
            exprs.map(|expr| scope.trace(expr, schema)).collect()
        };
        let width = plan.schema().fields().len();
        Ok(match plan {
            _ if is_text_scan(plan) => {
                let fields = plan.schema().fields().iter();
                fields.map(|field| fractions_in(field.name(), field.data_type())).collect()
            }
            LogicalPlan::TableScan(_) => vec![Fractions::new(); width],
            LogicalPlan::Projection(projection) => traced(&mut projection.expr.iter())?,
            LogicalPlan::Distinct(Distinct::On(distinct)) => {
                traced(&mut distinct.select_expr.iter())?
            }
            LogicalPlan::Window(window) => {
                [inputs.concat(), traced(&mut window.window_expr.iter())?].concat()
            }
            LogicalPlan::Aggregate(aggregate) => {
                let mut columns =
                    traced(&mut grouping_set_to_exprlist(&aggregate.group_expr)?.into_iter())?;
                // Grouping sets add a column of their own.
                columns.resize(width.saturating_sub(aggregate.aggr_expr.len()), Fractions::new());
                [columns, traced(&mut aggregate.aggr_expr.iter())?].concat()
            }
            LogicalPlan::Values(values) => {
                let rows = values.values.iter().map(|row| traced(&mut row.iter()));
                by_position(width, rows.collect::<Result<_>>()?)
            }
            LogicalPlan::Union(_)
            | LogicalPlan::RecursiveQuery(_)
            | LogicalPlan::SubqueryAlias(_) => by_position(width, inputs),
            LogicalPlan::Subquery(subquery) => self.outputs(&subquery.subquery)?,
            LogicalPlan::Unnest(unnest) => unnested(unnest, &inputs.concat()),
            _ => plan.schema().iter().map(|column| scope.column(&Column::from(column))).collect(),
        })
    }

    fn column(&self, column: &Column) -> Fractions {
        self.0.get(column).cloned().unwrap_or_default()
    }

    /// The fractions that `expr` passes on, as numbers or as text.
    fn trace(&self, expr: &Expr, schema: &DFSchema) -> Result<Fractions> {
        let passed = match expr {
            Expr::Column(_) if self.0.is_empty() => Fractions::new(),
            Expr::Column(column) => {
                let found = schema.qualified_field_from_column(column).map(Column::from);
                return Ok(self.column(found.as_ref().unwrap_or(column)));
            }
            Expr::OuterReferenceColumn(_, column) => return Ok(self.column(column)),
            Expr::ScalarSubquery(subquery) => {
                return Ok(self.outputs(&subquery.subquery)?.into_iter().flatten().collect());
            }
            Expr::Alias(alias) => return self.trace(&alias.expr, schema),
            _ if let Some(key) = Canonical::argument(expr) => return self.trace(key, schema),
            // Type resolution has made a function of each cast to text that the statement spells out over a column.
            Expr::Cast(cast) => {
                let rounds = cast.field.data_type().is_decimal()
                    && cast.expr.get_type(schema).is_ok_and(|from| from.is_floating());
                let is_implied = !rounds && cast.expr.any_column_refs();
                self.trace_all(is_implied.then_some(cast.expr.as_ref()), schema)?
            }
            Expr::Case(case) => {
                let results = case.when_then_expr.iter().map(|(_, then)| then);
                self.trace_all(results.chain(&case.else_expr).map(AsRef::as_ref), schema)?
            }
            Expr::BinaryExpr(binary) if binary.op == Operator::StringConcat => {
                self.trace_all([binary.left.as_ref(), binary.right.as_ref()], schema)?
            }
            Expr::ScalarFunction(call) => self.trace_call(expr, call.name(), &call.args, schema)?,
            Expr::AggregateFunction(call) => {
                self.trace_call(expr, call.func.name(), &call.params.args, schema)?
            }
            Expr::WindowFunction(call) => {
                self.trace_call(expr, call.fun.name(), &call.params.args, schema)?
            }
            _ => Fractions::new(),
        };
        if passed.is_empty() {
            return Ok(passed);
        }
        let result = expr.get_type(schema)?;
        let kept = |fraction: Fraction| {
            let (path, leaf) = follow(&result, &fraction.path)?;
            (is_fraction(leaf) || leaf.is_string()).then_some(Fraction { path, ..fraction })
        };
        Ok(passed.into_iter().filter_map(kept).collect())
    }

    fn trace_all<'a>(
        &self,
        exprs: impl IntoIterator<Item = &'a Expr>,
        schema: &DFSchema,
    ) -> Result<Fractions> {
        let mut all = Fractions::new();
        for expr in exprs {
            all.extend(with_stack(0, || self.trace(expr, schema))?);
        }
        Ok(all)
    }

    fn trace_call(
        &self,
        call: &Expr,
        function: &str,
        arguments: &[Expr],
        schema: &DFSchema,
    ) -> Result<Fractions> {
        let mut each = Vec::new();
        for argument in arguments {
            each.push(self.trace_all([argument], schema)?);
        }
        if each.iter().all(Fractions::is_empty) {
            return Ok(Fractions::new());
        }
        let result = call.get_type(schema)?;
        let all = each.iter().flatten().cloned();
        Ok(match (function, &result) {
            ("struct" | "named_struct", DataType::Struct(fields)) => {
                let stride = if function == "struct" { 1 } else { 2 };
                let values = each.iter().skip(stride - 1).step_by(stride);
                fields
                    .iter()
                    .zip(values)
                    .flat_map(|(field, value)| under(field.name(), value))
                    .collect()
            }
            ("map", _) => [KEY, VALUE]
                .into_iter()
                .zip(&each)
                .flat_map(|(step, part)| under(step, part))
                .collect(),
            ("map_keys", _) => within(KEY, all),
            ("map_values" | "map_extract", _) => within(VALUE, all),
            ("get_field", _) => {
                let (mut parent, mut found) = (arguments[0].get_type(schema)?, each[0].clone());
                for name in &arguments[1..] {
                    let name = name.as_literal().and_then(|name| name.try_as_str()).flatten();
                    let step =
                        name.filter(|_| !matches!(parent, DataType::Map(..))).unwrap_or(VALUE);
                    found = within(step, found);
                    let child = follow(&parent, &[step.to_owned()]).map(|(_, child)| child.clone());
                    parent = child.unwrap_or(DataType::Null);
                }
                found
            }
            _ if PASSING_ON.contains(&function)
                || result.is_nested()
                || arguments[0].get_type(schema)?.is_nested() =>
            {
                all.collect()
            }
            _ => Fractions::new(),
        })
    }
}

/// Prepares the plan of a view, whose readers resolve its types again.
///
/// That would make its implied casts to text, as in a UNION of numbers with words, look like those it spells out.
pub(crate) fn keep_traceable(plan: LogicalPlan) -> Result<LogicalPlan> {
    let search = plan.apply_with_subqueries(|node| match is_text_scan(node) {
        true => Ok(TreeNodeRecursion::Stop),
        false => Ok(TreeNodeRecursion::Continue),
    });
    if search? != TreeNodeRecursion::Stop {
        return Ok(plan);
    }
    let text = Field::optional(0, "text", Type::String);
    let rewritten = plan.transform_up_with_subqueries(|node| {
        let schema = merge_schema(&node.inputs());
        let mark = |mut expr: Expr| {
            let Expr::Cast(cast) = &mut expr else { return Ok(Transformed::no(expr)) };
            let is_implied = cast.field.data_type().is_string()
                && cast.expr.any_column_refs()
                && cast.expr.get_type(&schema).is_ok_and(|from| is_fraction(&from));
            if is_implied {
                *cast.expr = assign(cast.expr.as_ref().clone(), &schema, &text)?;
            }
            Ok(Transformed::new_transformed(expr, is_implied))
        };
        map_named(node, |expr| expr.transform_up(mark))
    });
    Ok(rewritten?.data)
}

fn is_text_scan(plan: &LogicalPlan) -> bool {
    let LogicalPlan::TableScan(scan) = plan else { return false };
    source_as_provider(&scan.source).is_ok_and(|table| icesql_files::is_text(table.as_ref()))
}

fn is_fraction(data_type: &DataType) -> bool {
    data_type.is_floating() || data_type.is_decimal()
}

/// The fractions in a file's column, at any depth.
fn fractions_in(name: &str, data_type: &DataType) -> Fractions {
    let data_type = element(data_type);
    if is_fraction(data_type) {
        return [Fraction { path: Vec::new(), origin: name.to_owned() }].into();
    }
    let DataType::Struct(fields) = data_type else { return Fractions::new() };
    let inner = fields.iter().flat_map(|field| {
        let name = format!("{name}.{}", field.name());
        under(field.name(), &fractions_in(&name, field.data_type()))
    });
    inner.collect()
}

/// The fractions of a value that becomes the field `step` of another.
fn under(step: &str, fractions: &Fractions) -> Fractions {
    let moved = |fraction: &Fraction| Fraction {
        path: [&[step.to_owned()], fraction.path.as_slice()].concat(),
        origin: fraction.origin.clone(),
    };
    fractions.iter().map(moved).collect()
}

/// The fractions of the field `step` of a value.
fn within(step: &str, fractions: impl IntoIterator<Item = Fraction>) -> Fractions {
    let moved = |Fraction { path, origin }: Fraction| {
        let (first, rest) = path.split_first()?;
        (first == step).then(|| Fraction { path: rest.to_vec(), origin })
    };
    fractions.into_iter().filter_map(moved).collect()
}

fn by_position(width: usize, rows: Vec<Vec<Fractions>>) -> Vec<Fractions> {
    let mut columns = vec![Fractions::new(); width];
    for row in rows {
        columns.iter_mut().zip(row).for_each(|(column, more)| column.extend(more));
    }
    columns
}

/// A list's elements keep its paths. A struct becomes a run of columns, one for each field.
fn unnested(unnest: &Unnest, input: &[Fractions]) -> Vec<Fractions> {
    let sources = &unnest.dependency_indices;
    let column =
        |(at, &source): (usize, &usize)| match unnest.input.schema().field(source).data_type() {
            DataType::Struct(fields) if unnest.struct_type_columns.contains(&source) => {
                let nth = sources[..at].iter().filter(|earlier| **earlier == source).count();
                within(fields[nth].name(), input[source].clone())
            }
            _ => input[source].clone(),
        };
    sources.iter().enumerate().map(column).collect()
}

/// What a list, or a list of lists, holds. Any other type is its own element.
fn element(mut data_type: &DataType) -> &DataType {
    while let DataType::List(field)
    | DataType::LargeList(field)
    | DataType::FixedSizeList(field, _) = data_type
    {
        data_type = field.data_type();
    }
    data_type
}

/// Where `path` leads once a value is converted to `data_type`, as that type spells it, and what lies there.
fn follow<'a>(data_type: &'a DataType, path: &[String]) -> Option<(Vec<String>, &'a DataType)> {
    let (mut spelled, mut at) = (Vec::new(), element(data_type));
    for step in path {
        let (name, child) = match at {
            DataType::Struct(fields) => {
                let field = &fields[position(fields, step)?];
                (field.name(), field.data_type())
            }
            DataType::Map(entries, _) => {
                let DataType::Struct(parts) = entries.data_type() else { return None };
                (step, parts.get(usize::from(step == VALUE))?.data_type())
            }
            _ => return None,
        };
        spelled.push(name.clone());
        at = element(child);
    }
    Some((spelled, at))
}

fn position(fields: &Fields, name: &str) -> Option<usize> {
    let names = || fields.iter().map(|field| field.name());
    (names().position(|own| own == name))
        .or_else(|| names().position(|own| own.to_lowercase() == name.to_lowercase()))
        .or_else(|| (0..fields.len()).find(|index| is_positional_name(name, *index)))
}
