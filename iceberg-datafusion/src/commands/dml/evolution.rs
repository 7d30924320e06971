//! `WITH SCHEMA EVOLUTION`: the columns and fields that the source has and the table lacks are added to it.

use std::sync::Arc;

use datafusion::arrow::datatypes::{DataType, Field as ArrowField, FieldRef};
use datafusion::common::plan_err;
use datafusion::error::Result;
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder};
use datafusion::sql::sqlparser::ast::Ident;
use iceberg_core::columnar::type_from_arrow;
use iceberg_core::commit::SchemaChange;
use iceberg_core::spec::{Field, FormatVersion, Type};
use iceberg_core::write::is_positional_name;
use itertools::Itertools;

use crate::error::external;
use crate::names;
use crate::planner::StatementContext;
use crate::provider::write::Branch;
use crate::syntax::ast::{Dml, Insert, InsertColumns, Merge, MergeAction};

/// The branch with any new fields. With evolution, also the plan of the statement's source, which must not be read twice.
pub(super) async fn evolve(
    context: &StatementContext,
    branch: Branch,
    statement: &Dml,
) -> Result<(Branch, Option<LogicalPlan>)> {
    let fields = branch.table.metadata().schema().fields();
    let (source, targets) = match statement {
        Dml::Insert(insert) if insert.evolves => {
            let source = context.plan_query(insert.source.as_ref().clone()).await?;
            let targets = inserted(insert, &source, fields)?;
            (source, targets)
        }
        Dml::Merge(merge) if merge.evolves => {
            let source = context.plan_relation(merge.source.clone()).await?;
            let stored =
                |field: &FieldRef| is_merged(merge, field.name()).then(|| field.name().clone());
            let targets = source.schema().fields().iter().map(stored).collect();
            (source, targets)
        }
        _ => return Ok((branch, None)),
    };
    let mut additions =
        Additions { version: branch.table.metadata().format_version(), changes: Vec::new() };
    let mut columns = Vec::new();
    for ((table, field), target) in source.schema().iter().zip(targets) {
        let column = Expr::from((table, field));
        let Some(name) = target else {
            columns.push(column);
            continue;
        };
        match additions.field(&[], fields, &ArrowField::clone(field).with_name(name))? {
            Some(stored) if stored == *field.data_type() => columns.push(column),
            Some(stored) => columns.push(
                datafusion::logical_expr::cast(column, stored)
                    .alias_qualified(table.cloned(), field.name()),
            ),
            None if matches!(
                statement,
                Dml::Insert(Insert { columns: InsertColumns::Listed(_), .. })
            ) =>
            {
                return plan_err!(
                    "the query gives only NULL for a new column, so its type is unknown; CAST it"
                );
            }
            // The conditions of a MERGE may still read it.
            None if matches!(statement, Dml::Merge(_)) => columns.push(column),
            None => {}
        }
    }
    let source = LogicalPlanBuilder::from(source).project(columns)?.build()?;
    Ok((branch.evolved(additions.changes)?, Some(source)))
}

fn is_named(field: &Field, name: &str) -> bool {
    names::matches(&Ident::new(name), field.name())
}

/// The name of the table's column that each of the query's goes into.
fn inserted(
    insert: &Insert,
    source: &LogicalPlan,
    fields: &[Field],
) -> Result<Vec<Option<String>>> {
    let given = source.schema().fields().iter().map(|field| field.name().clone()).collect_vec();
    let fixed = insert.partition.iter().filter(|(_, value)| value.is_some()).collect_vec();
    let free = fields
        .iter()
        .filter(|field| !fixed.iter().any(|(name, _)| is_named(field, &name.value)))
        .collect_vec();
    let names = match &insert.columns {
        InsertColumns::ByName => given,
        InsertColumns::Listed(listed) if listed.len() == given.len() => {
            listed.iter().map(|name| name.value.clone()).collect()
        }
        InsertColumns::Listed(listed) => {
            return plan_err!(
                "the query has {} columns, but INSERT names {}",
                given.len(),
                listed.len()
            );
        }
        // A new column in the middle would otherwise shift the values of those after it.
        InsertColumns::ByPosition => {
            match given.iter().zip(&free).find(|(name, field)| !is_named(field, name)) {
                Some((name, field)) => {
                    return plan_err!(
                        "the query has {name} where the table has {}; with SCHEMA EVOLUTION, write BY NAME or list the columns",
                        field.name()
                    );
                }
                None => given,
            }
        }
    };
    Ok(names.into_iter().map(Some).collect())
}

/// Whether a MERGE stores the source's column of this name under the same one.
fn is_merged(merge: &Merge, name: &str) -> bool {
    let mentions = |path: &[Ident]| path.iter().take(2).any(|part| names::matches(part, name));
    merge.clauses.iter().any(|clause| match &clause.action {
        MergeAction::UpdateAll | MergeAction::InsertAll => true,
        MergeAction::Update(assignments) => {
            assignments.iter().any(|assignment| mentions(&assignment.path))
        }
        MergeAction::Insert { columns, .. } => columns.iter().any(|path| mentions(path)),
        MergeAction::Delete => false,
    })
}

struct Additions {
    version: FormatVersion,
    changes: Vec<SchemaChange>,
}

impl Additions {
    /// Adds what `given` has and the struct at `parent` lacks. Gives its type without the new parts that have no type
    /// yet, such as a field that is always NULL. They hold no value, and wait for a batch that has one.
    fn field(
        &mut self,
        parent: &[String],
        known: &[Field],
        given: &ArrowField,
    ) -> Result<Option<DataType>> {
        let exact = known.iter().find(|field| field.name() == given.name());
        if let Some(field) =
            exact.or_else(|| known.iter().find(|field| is_named(field, given.name())))
        {
            return self.inside(parent, field, given.data_type()).map(Some);
        }
        let Some(typed) = typed_parts(given.data_type()) else { return Ok(None) };
        let ty = type_from_arrow(&given.clone().with_data_type(typed.clone()), self.version)
            .map_err(external)?;
        self.changes.push(SchemaChange::Add {
            parent: parent.to_vec(),
            field: Field::optional(0, given.name(), ty),
            position: None,
        });
        Ok(Some(typed))
    }

    fn inside(&mut self, parent: &[String], field: &Field, given: &DataType) -> Result<DataType> {
        let path = [parent, &[field.name().to_owned()]].concat();
        Ok(match (field.ty(), given) {
            (Type::Struct(_), DataType::Struct(fields))
                if fields.iter().enumerate().all(|(at, it)| is_positional_name(it.name(), at)) =>
            {
                given.clone()
            }
            (Type::Struct(members), DataType::Struct(fields)) => {
                let stored = fields
                    .iter()
                    .map(|own| Ok(self.field(&path, members, own)?.map(|it| retyped(own, it))));
                DataType::Struct(stored.filter_map(Result::transpose).collect::<Result<_>>()?)
            }
            (Type::List(element), DataType::List(own)) => {
                DataType::List(retyped(own, self.inside(&path, element, own.data_type())?))
            }
            (Type::Map { value, .. }, DataType::Map(entry, _))
                if let DataType::Struct(pair) = entry.data_type() =>
            {
                self.inside(&path, value, pair[1].data_type())?;
                given.clone()
            }
            _ => given.clone(),
        })
    }
}

fn retyped(field: &FieldRef, to: DataType) -> FieldRef {
    Arc::new(ArrowField::clone(field).with_data_type(to))
}

fn typed_parts(data_type: &DataType) -> Option<DataType> {
    match data_type {
        DataType::Null => None,
        DataType::List(element) => {
            Some(DataType::List(retyped(element, typed_parts(element.data_type())?)))
        }
        DataType::Struct(fields) => {
            let typed = fields
                .iter()
                .filter_map(|field| Some(retyped(field, typed_parts(field.data_type())?)))
                .collect_vec();
            (!typed.is_empty()).then(|| DataType::Struct(typed.into()))
        }
        other => Some(other.clone()),
    }
}
