//! ALTER TABLE. Each statement is one change.

use datafusion::error::Result;
use datafusion::sql::sqlparser::ast::Ident;
use iceberg_core::Table;
use iceberg_core::commit::{PartitionChange, Position, SchemaChange};
use iceberg_core::scan::Version;
use iceberg_core::spec::{Field, RefKind, Schema, TableMetadata, Transform, Type};
use iceberg_core::transaction::{RefChange, RefMode, Transaction};

use super::columns;
use crate::error::{error_at, external, hinted};
use crate::names;
use crate::planner::StatementContext;
use crate::syntax::ast::ddl::{Alter, ColumnChange, Mode, PartitionField, Placement, SetRef, Term};

pub(super) async fn table(context: &StatementContext, table: &Table, change: Alter) -> Result<()> {
    table.check_writable().map_err(external)?;
    let (metadata, schema) = (table.metadata(), table.metadata().schema());
    let mut transaction = Transaction::new(table);
    let changed = match change {
        Alter::Columns(changes) => {
            let mut resolved = Vec::new();
            for (path, change) in changes {
                resolved.extend(column_change(context, schema, &path, change).await?);
            }
            transaction.alter_schema(resolved)
        }
        Alter::SetIdentifierFields(paths) => {
            let paths = paths
                .iter()
                .map(|path| Ok(columns::resolve(schema, path)?.0))
                .collect::<Result<_>>()?;
            transaction.alter_schema(vec![SchemaChange::SetIdentifierFields { paths }])
        }
        Alter::DropIdentifierFields(paths) => {
            transaction.alter_schema(vec![without_identifier_fields(schema, &paths)?])
        }
        Alter::Partitioning { drop, add } => {
            let mut changes = Vec::new();
            changes.extend(drop.map(|term| dropped_partition_field(metadata, term)).transpose()?);
            changes.extend(
                add.map(|field| columns::partition_term(schema, field).map(PartitionChange::Add))
                    .transpose()?,
            );
            transaction.alter_partitioning(changes)
        }
        Alter::Write { order, distribution } => {
            if let Some(order) = order {
                let terms = order
                    .into_iter()
                    .map(|key| columns::sort_term(schema, key))
                    .collect::<Result<_>>()?;
                transaction.set_sort_order(terms).map_err(external)?;
            }
            let mode =
                distribution.map(|mode| ("write.distribution-mode".to_owned(), mode.to_owned()));
            transaction.set_properties(mode.into_iter().collect())
        }
        Alter::SetProperties(properties) => transaction.set_properties(properties),
        Alter::UnsetProperties(keys) => transaction.remove_properties(keys),
        Alter::SetLocation(location) => transaction.set_location(&location),
        Alter::SetRef(change) => {
            let change = ref_change(transaction.table(), change)?;
            transaction.set_ref(change)
        }
        Alter::DropRef { name, if_exists: true, .. }
            if !metadata.refs().contains_key(&name.value) =>
        {
            return Ok(());
        }
        Alter::DropRef { kind: RefKind::Branch, name, .. } => {
            transaction.remove_branch(&name.value)
        }
        Alter::DropRef { name, .. } => transaction.remove_tag(&name.value),
    };
    changed.map_err(external)?;
    context.transaction().apply(transaction, None).await.map_err(external).map(drop)
}

/// `None` if there is nothing to do.
async fn column_change(
    context: &StatementContext,
    schema: &Schema,
    written: &[Ident],
    change: ColumnChange,
) -> Result<Option<SchemaChange>> {
    let Some((name, parent)) = written.split_last() else { return Ok(None) };
    let (parent, siblings): (Vec<String>, Vec<&Field>) = match parent {
        [] => (Vec::new(), schema.fields().iter().collect()),
        parent => {
            columns::resolve(schema, parent).map(|(path, field)| (path, field.ty().children()))?
        }
    };
    let siblings: Vec<&str> = siblings.into_iter().map(Field::name).collect();
    let exists = siblings.iter().any(|sibling| names::matches(name, sibling));
    let position = |placement| match placement {
        Placement::First => Ok(Position::First),
        // It may be a column that this statement adds.
        Placement::After(other) => names::find(&other, siblings.iter().copied())
            .map(|found| Position::After(found.unwrap_or(&other.value).to_owned())),
    };
    let path = || columns::resolve(schema, written).map(|(path, _)| path);
    let field = || columns::resolve(schema, written).map(|(_, field)| field);
    Ok(Some(match change {
        ColumnChange::Add { if_not_exists: true, .. } if exists => return Ok(None),
        ColumnChange::Add { column, placement, .. } => {
            columns::check_is_new(name, siblings.iter().copied())?;
            let position = placement.map(position).transpose()?;
            SchemaChange::Add {
                parent,
                field: columns::field(context, name, column).await?,
                position,
            }
        }
        ColumnChange::Drop { if_exists: true } if !exists => return Ok(None),
        ColumnChange::Drop { .. } => SchemaChange::Drop { path: path()? },
        ColumnChange::Rename(new) => {
            let old = field()?.name();
            columns::check_is_new(
                &new,
                siblings.iter().copied().filter(|sibling| *sibling != old),
            )?;
            SchemaChange::Rename { path: path()?, name: new.value }
        }
        ColumnChange::SetType(Type::Struct(_) | Type::List(_) | Type::Map { .. })
            if field()?.ty().is_nested() =>
        {
            let hint = format!(
                "alter the fields inside it, such as {}.{}",
                names::dotted(written),
                inner_name(field()?)
            );
            return Err(hinted(
                names::span(written),
                "a nested type cannot be changed as a whole",
                Some(hint),
            ));
        }
        ColumnChange::SetType(to) => SchemaChange::Widen { path: path()?, to },
        ColumnChange::SetRequired(true) if field()?.is_required() => return Ok(None),
        ColumnChange::SetRequired(true) => {
            let message = format!(
                "{} cannot be made NOT NULL, because old rows may hold nulls",
                names::dotted(written)
            );
            return Err(error_at(names::span(written), message));
        }
        ColumnChange::SetRequired(false) => SchemaChange::MakeOptional { path: path()? },
        ColumnChange::SetComment(comment) => {
            SchemaChange::SetDoc { path: path()?, doc: Some(comment).filter(|doc| !doc.is_empty()) }
        }
        ColumnChange::SetDefault(default) => SchemaChange::SetDefault {
            path: path()?,
            default: columns::default_value(context, default, field()?.ty()).await?,
        },
        ColumnChange::Move(placement) => {
            SchemaChange::Move { path: path()?, position: position(placement)? }
        }
    }))
}

fn inner_name(field: &Field) -> String {
    field.ty().children().last().map(|inner| names::quote(inner.name())).unwrap_or_default()
}

fn without_identifier_fields(schema: &Schema, dropped: &[Vec<Ident>]) -> Result<SchemaChange> {
    let mut ids = schema.identifier_field_ids().to_vec();
    for path in dropped {
        let id = columns::resolve(schema, path)?.1.id();
        if ids.extract_if(.., |own| *own == id).count() == 0 {
            return Err(error_at(
                names::span(path),
                format!("{} is not an identifier field", names::dotted(path)),
            ));
        }
    }
    let path = |id| Some(schema.path(id)?.iter().map(|field| field.name().to_owned()).collect());
    Ok(SchemaChange::SetIdentifierFields { paths: ids.into_iter().filter_map(path).collect() })
}

/// A bare name is that of a partition field if there is one, and otherwise that of a column.
fn dropped_partition_field(metadata: &TableMetadata, term: Term) -> Result<PartitionChange> {
    if let ([name], Transform::Identity) = (term.column.as_slice(), &term.transform) {
        let fields = || metadata.spec().fields().iter().map(|field| field.name());
        if let Some(name) = names::find(name, fields())? {
            return Ok(PartitionChange::DropNamed(name.to_owned()));
        }
        if columns::resolve(metadata.schema(), &term.column).is_err() {
            return Err(names::unknown("partition field", name, fields()));
        }
    }
    columns::partition_term(metadata.schema(), PartitionField { term, name: None })
        .map(PartitionChange::Drop)
}

fn ref_change(table: &Table, change: SetRef) -> Result<RefChange> {
    let SetRef {
        kind,
        mode,
        name,
        version,
        max_ref_age_ms,
        min_snapshots_to_keep,
        max_snapshot_age_ms,
    } = change;
    let change = if kind == RefKind::Branch {
        RefChange::branch(name.value)
    } else {
        RefChange::tag(name.value)
    };
    let mut change = change.with_mode(match mode {
        Mode::Create => RefMode::Create,
        Mode::CreateIfAbsent => RefMode::CreateIfAbsent,
        Mode::Replace => RefMode::Replace,
        Mode::CreateOrReplace => RefMode::CreateOrReplace,
    });
    if !matches!(version, Version::Current) {
        let snapshot = table.snapshot_at(&version).map_err(external)?;
        change = snapshot.into_iter().fold(change, |change, snapshot| change.at(snapshot.id()));
    }
    change = max_ref_age_ms.into_iter().fold(change, RefChange::with_max_ref_age_ms);
    change = min_snapshots_to_keep.into_iter().fold(change, RefChange::with_min_snapshots_to_keep);
    Ok(max_snapshot_age_ms.into_iter().fold(change, RefChange::with_max_snapshot_age_ms))
}
