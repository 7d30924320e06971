//! Whether a plan's rows can be kept current from its sources' changes, and in which way.
//!
//! An aggregate or a window gives its changes as the rows that its changed groups had and now have. At the top of a plan, the
//! old rows are those that the view holds. Lower down they are computed again, and so must come out the same each time.

use std::sync::Arc;

use datafusion::arrow::datatypes::{DataType, TimeUnit};
use datafusion::common::JoinType;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode, TreeNodeRecursion};
use datafusion::datasource::source_as_provider;
use datafusion::error::Result;
use datafusion::functions_table::generate_series::GenerateSeriesTable;
use datafusion::logical_expr::expr::WindowFunction;
use datafusion::logical_expr::{Aggregate, Expr, ExprSchemable, LogicalPlan, Window, ident};
use icesql_rules::type_resolution::subquery_of;
use itertools::Itertools;

use super::query::hidden_metadata_column;
use crate::IcebergTableProvider;
use crate::commands::plans::{self, columns, encoded, extend, project};

/// Aggregates that the order of their input does not change, unless they add floats.
const ORDERLESS: [&str; 10] =
    ["avg", "bit_and", "bit_or", "bit_xor", "bool_and", "bool_or", "count", "max", "min", "sum"];
/// Larger expressions are not followed through projections, where they can double with each.
const MAX_TRACED_SIZE: usize = 500;

pub(super) struct Shape {
    /// Optimized.
    pub(super) plan: LogicalPlan,
    /// Whether it has been made to choose among rows that tie.
    pub(super) breaks_ties: bool,
    pub(super) top: Option<Top>,
}

/// An aggregate or window that only filters and projections follow, and whose keys the view stores.
pub(super) struct Top {
    pub(super) node: LogicalPlan,
    /// What follows it, in order.
    pub(super) above: Vec<LogicalPlan>,
    /// Each over the node's input, with the column of the view that holds it.
    pub(super) keys: Vec<(Expr, usize)>,
}

impl Shape {
    /// The inner error says what stands in the way.
    pub(super) fn of(optimized: &LogicalPlan) -> Result<Result<Self, String>> {
        if let Some(name) = hidden_metadata_column(optimized) {
            return Ok(Err(format!("its column {name} hides the metadata column of that name")));
        }
        let mut above = Vec::new();
        let mut node = optimized;
        while let (true, [input]) = (keeps_rows_apart(node), &node.inputs()[..]) {
            above.insert(0, node.clone());
            node = input;
        }
        let keys = keys_of(node).and_then(|keys| {
            let stored = keys.into_iter().enumerate().map(|(at, key)| {
                let output = if matches!(node, LogicalPlan::Aggregate(_)) {
                    columns(node.schema()).swap_remove(at)
                } else {
                    key.clone()
                };
                Some((key, stored_column(optimized, node, &output)?))
            });
            stored.collect::<Option<Vec<_>>>()
        });
        let mut obstacle = None;
        optimized.apply(|each| {
            obstacle = obstacle_in(each, keys.is_some() && std::ptr::eq(each, node));
            Ok(if obstacle.is_some() {
                TreeNodeRecursion::Stop
            } else {
                TreeNodeRecursion::Continue
            })
        })?;
        if let Some(why) = obstacle {
            return Ok(Err(why));
        }
        let Some(keys) = keys else {
            let Transformed { data: plan, transformed: breaks_ties, .. } =
                optimized.clone().transform_up(break_ties)?;
            return Ok(Ok(Self { plan, breaks_ties, top: None }));
        };
        let node = node.clone().map_children(|input| input.transform_up(break_ties))?;
        let top = Top { node: node.data, above, keys };
        Ok(Ok(Self {
            plan: top.finish(top.node.clone())?,
            breaks_ties: node.transformed,
            top: Some(top),
        }))
    }
}

impl Top {
    pub(super) fn input(&self) -> &LogicalPlan {
        self.node.inputs()[0]
    }

    /// The view's rows, from rows such as the node gives.
    pub(super) fn finish(&self, rows: LogicalPlan) -> Result<LogicalPlan> {
        let mut steps = self.above.iter().filter(|step| !matches!(step, LogicalPlan::Sort(_)));
        steps.try_fold(rows, |rows, step| plans::over(step, rows))
    }

    /// The column of the view that holds `value`, which is over the node's columns.
    pub(super) fn stored(&self, value: &Expr) -> Option<usize> {
        stored_column(self.above.last().unwrap_or(&self.node), &self.node, value)
    }
}

/// Whether each row that it gives comes from one row of its input, and each of those gives at most one.
fn keeps_rows_apart(node: &LogicalPlan) -> bool {
    use LogicalPlan::{Filter, Projection, Sort, SubqueryAlias};
    matches!(node, Filter(_) | Projection(_) | SubqueryAlias(_))
        || matches!(node, Sort(sort) if sort.fetch.is_none())
}

/// The expressions by which an aggregate or window divides its input.
pub(super) fn keys_of(node: &LogicalPlan) -> Option<Vec<Expr>> {
    match node {
        LogicalPlan::Aggregate(aggregate)
            if !aggregate.group_expr.iter().any(|key| matches!(key, Expr::GroupingSet(_))) =>
        {
            Some(aggregate.group_expr.iter().map(|key| key.clone().unalias()).collect())
        }
        LogicalPlan::Window(window) => {
            let mut each = calls(window).map(|call| call.params.partition_by);
            let first = each.next()?;
            let common = each.fold(first, |common, own| {
                common.into_iter().filter(|key| own.contains(key)).collect()
            });
            (!common.is_empty()).then_some(common)
        }
        _ => None,
    }
}

pub(super) fn calls(window: &Window) -> impl Iterator<Item = WindowFunction> {
    window.window_expr.iter().filter_map(|call| match call.clone().unalias_nested().data {
        Expr::WindowFunction(call) => Some(*call),
        _ => None,
    })
}

fn obstacle_in(node: &LogicalPlan, is_top: bool) -> Option<String> {
    let has_subquery = |expr: &Expr| {
        expr.exists(|part| Ok(subquery_of(&mut part.clone()).is_some())).unwrap_or(true)
    };
    let why = match node {
        _ if node.expressions().iter().any(has_subquery) => "it has a scalar subquery",
        LogicalPlan::TableScan(scan) if scan.fetch.is_none() => {
            let is_known = source_as_provider(&scan.source)
                .is_ok_and(|it| it.is::<IcebergTableProvider>() || it.is::<GenerateSeriesTable>());
            return (!is_known).then(|| "a subquery's rows must be computed only once".to_owned());
        }
        LogicalPlan::Join(join) => match join.join_type {
            JoinType::Full => "it has a full join",
            JoinType::LeftMark | JoinType::RightMark => {
                "it has EXISTS or IN under OR, or as a value"
            }
            _ if join.null_aware => "it has NOT IN with a subquery",
            _ => return None,
        },
        LogicalPlan::Aggregate(_) if keys_of(node).is_none() => "it has grouping sets",
        LogicalPlan::Window(_) if keys_of(node).is_none() => "it has a window without PARTITION BY",
        LogicalPlan::Aggregate(_) | LogicalPlan::Window(_) if is_top => return None,
        LogicalPlan::Aggregate(aggregate) => return unrepeatable_call(aggregate).map(must_be_last),
        LogicalPlan::Window(window) => {
            let mut names = calls(window).map(|call| call.fun.name().to_owned());
            return names
                .find(|name| !["row_number", "rank", "dense_rank"].contains(&name.as_str()))
                .map(must_be_last);
        }
        LogicalPlan::Union(_)
        | LogicalPlan::Unnest(_)
        | LogicalPlan::Values(_)
        | LogicalPlan::EmptyRelation(_) => return None,
        _ if keeps_rows_apart(node) => return None,
        LogicalPlan::RecursiveQuery(_) => "it is recursive",
        LogicalPlan::Limit(_) | LogicalPlan::Sort(_) | LogicalPlan::TableScan(_) => {
            "it has a LIMIT"
        }
        _ => "it has an operator whose changes are unknown",
    };
    Some(why.to_owned())
}

fn must_be_last(call: String) -> String {
    format!(
        "{call} needs each of its GROUP BY or PARTITION BY keys as a column of the view, and no join or grouping after it"
    )
}

fn unrepeatable_call(aggregate: &Aggregate) -> Option<String> {
    aggregate.aggr_expr.iter().find_map(|call| {
        let Expr::AggregateFunction(call) = call.clone().unalias_nested().data else {
            return Some("an aggregate".to_owned());
        };
        let is_float = |argument: &Expr| {
            argument.get_type(aggregate.input.schema()).is_ok_and(|it| it.is_floating())
        };
        match call.func.name() {
            name @ ("sum" | "avg") if call.params.args.iter().any(is_float) => {
                Some(format!("{name} in floats"))
            }
            name => (!ORDERLESS.contains(&name)).then(|| name.to_owned()),
        }
    })
}

/// Has `row_number` order rows that tie by all their columns.
fn break_ties(node: LogicalPlan) -> Result<Transformed<LogicalPlan>> {
    const TIE: &str = "$tie";
    let LogicalPlan::Window(window) = &node else { return Ok(Transformed::no(node)) };
    let mut rows = extend(
        window.input.as_ref().clone(),
        [encoded(columns(window.input.schema())).alias(TIE)],
    )?;
    let own = window.schema.fields().iter().skip(window.input.schema().fields().len());
    for (mut call, field) in calls(window).zip(own) {
        call.params
            .order_by
            .extend((call.fun.name() == "row_number").then(|| ident(TIE).sort(true, false)));
        rows = LogicalPlan::Window(Window::try_new(
            vec![Expr::from(call).alias(field.name())],
            Arc::new(rows),
        )?);
    }
    project(rows, columns(&window.schema)).map(Transformed::yes)
}

fn stored_column(view: &LogicalPlan, node: &LogicalPlan, value: &Expr) -> Option<usize> {
    let wanted = traced(value.clone(), node)?;
    let mut fields = columns(view.schema()).into_iter().zip(view.schema().fields());
    fields.position(|(column, field)| {
        is_stored_exactly(field.data_type()) && traced(column, view).is_some_and(|it| it == wanted)
    })
}

/// `expr`, which is over the columns of `plan`, in terms of the first operator below that does more than add columns.
pub(super) fn traced(expr: Expr, plan: &LogicalPlan) -> Option<Expr> {
    let (values, input) = match plan {
        LogicalPlan::Projection(projection) => (projection.expr.clone(), &*projection.input),
        LogicalPlan::SubqueryAlias(alias) => (columns(alias.input.schema()), &*alias.input),
        LogicalPlan::Filter(_) | LogicalPlan::Sort(_) | LogicalPlan::Window(_) => {
            (Vec::new(), plan.inputs()[0])
        }
        _ => return Some(expr),
    };
    let mut size = 0;
    let inlined = expr.transform_up(|part| {
        size += 1;
        let value = part
            .try_as_col()
            .and_then(|column| values.get(plan.schema().maybe_index_of_column(column)?));
        Ok(value.map_or(Transformed::no(part), |value| {
            Transformed::yes(value.clone().unalias_nested().data)
        }))
    });
    traced(inlined.data().ok().filter(|_| size <= MAX_TRACED_SIZE)?, input)
}

/// Whether values of this type that differ still do in a table.
fn is_stored_exactly(data_type: &DataType) -> bool {
    use DataType::{FixedSizeList, LargeList, List, Map, Struct, Time64, Timestamp};
    match data_type {
        Time64(TimeUnit::Nanosecond) | Timestamp(TimeUnit::Nanosecond, _) => false,
        List(element) | LargeList(element) | FixedSizeList(element, _) | Map(element, _) => {
            is_stored_exactly(element.data_type())
        }
        Struct(fields) => fields.iter().map(|field| field.data_type()).all(is_stored_exactly),
        other => {
            plans::is_plain(other) || other.is_floating() || other.is_binary() || other.is_null()
        }
    }
}

/// The plan as text, with what a refresh does at each operator that takes more than passing changes on.
pub(super) fn outline(plan: &LogicalPlan, note: &dyn Fn(&LogicalPlan) -> Option<String>) -> String {
    let own = format!(
        "{}{}",
        plan.display(),
        note(plan).map(|note| format!("\n  -- {note}")).unwrap_or_default()
    );
    let inputs = plan.inputs().into_iter().map(|input| outline(input, note));
    inputs.fold(own, |text, input| {
        text + "\n" + &input.lines().map(|line| format!("  {line}")).join("\n")
    })
}
