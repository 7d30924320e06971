//! Parsed statements that define or describe things.

use datafusion::sql::sqlparser::ast::{Expr, Ident, ObjectName, Query};
use iceberg_core::scan::Version;
use iceberg_core::spec::{NullOrder, Properties, RefKind, SortDirection, Transform, Type};

/// A statement that changes a catalog or a table's metadata.
#[derive(Clone)]
pub(crate) enum Ddl {
    CreateNamespace { name: ObjectName, if_not_exists: bool, properties: Properties },
    AlterNamespace { name: ObjectName, set: Properties, remove: Vec<String> },
    DropNamespace { name: ObjectName, if_exists: bool, cascade: bool },
    CreateTable(Box<CreateTable>),
    AlterTable { name: ObjectName, if_exists: bool, change: Box<Alter> },
    RenameTable { name: ObjectName, if_exists: bool, to: ObjectName },
    DropTable { name: ObjectName, if_exists: bool, purge: bool },
    CreateView(Box<CreateView>),
    AlterView { name: ObjectName, set: Properties, remove: Vec<String> },
    RenameView { name: ObjectName, to: ObjectName },
    DropView { name: ObjectName, if_exists: bool },
    DropMaterializedView { name: ObjectName, if_exists: bool, purge: bool },
}

/// What to do if the thing to create does or does not exist.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Mode {
    Create,
    CreateIfAbsent,
    Replace,
    CreateOrReplace,
}

#[derive(Clone)]
pub(crate) struct CreateTable {
    pub(crate) name: ObjectName,
    pub(crate) mode: Mode,
    pub(crate) temporary: bool,
    /// The table whose definition it copies.
    pub(crate) like: Option<ObjectName>,
    pub(crate) columns: Vec<(Ident, ColumnType)>,
    pub(crate) partitioning: Vec<PartitionField>,
    pub(crate) location: Option<String>,
    pub(crate) properties: Properties,
    pub(crate) query: Option<Box<Query>>,
    /// For a materialized view, its query as it was written.
    pub(crate) definition: Option<String>,
}

#[derive(Clone)]
pub(crate) struct CreateView {
    pub(crate) name: ObjectName,
    pub(crate) mode: Mode,
    pub(crate) temporary: bool,
    /// Names and comments.
    pub(crate) columns: Vec<(Ident, Option<String>)>,
    pub(crate) properties: Properties,
    pub(crate) query: Box<Query>,
    /// The query as it was written.
    pub(crate) sql: String,
}

/// What follows the name in a column's definition.
#[derive(Clone)]
pub(crate) struct ColumnType {
    pub(crate) ty: Type,
    pub(crate) required: bool,
    pub(crate) comment: Option<String>,
    pub(crate) default: Option<Expr>,
}

/// `column` or `transform(column)`.
#[derive(Clone)]
pub(crate) struct Term {
    pub(crate) column: Vec<Ident>,
    pub(crate) transform: Transform,
}

#[derive(Clone)]
pub(crate) struct PartitionField {
    pub(crate) term: Term,
    pub(crate) name: Option<Ident>,
}

#[derive(Clone)]
pub(crate) struct SortKey {
    pub(crate) term: Term,
    pub(crate) direction: SortDirection,
    pub(crate) null_order: NullOrder,
}

/// Where a column goes among its siblings.
#[derive(Clone)]
pub(crate) enum Placement {
    First,
    After(Ident),
}

/// What `ALTER TABLE` changes.
#[derive(Clone)]
pub(crate) enum Alter {
    Columns(Vec<(Vec<Ident>, ColumnChange)>),
    SetIdentifierFields(Vec<Vec<Ident>>),
    DropIdentifierFields(Vec<Vec<Ident>>),
    /// ADD, DROP or REPLACE PARTITION FIELD.
    Partitioning {
        drop: Option<Term>,
        add: Option<PartitionField>,
    },
    /// `WRITE ..`. What is `None` stays as it is.
    Write {
        order: Option<Vec<SortKey>>,
        distribution: Option<&'static str>,
    },
    SetProperties(Properties),
    UnsetProperties(Vec<String>),
    SetLocation(String),
    SetRef(SetRef),
    DropRef {
        kind: RefKind,
        name: Ident,
        if_exists: bool,
    },
}

#[derive(Clone)]
pub(crate) enum ColumnChange {
    Add { column: ColumnType, placement: Option<Placement>, if_not_exists: bool },
    Drop { if_exists: bool },
    Rename(Ident),
    SetType(Type),
    SetRequired(bool),
    SetComment(String),
    SetDefault(Option<Expr>),
    Move(Placement),
}

/// CREATE or REPLACE of a branch or tag.
#[derive(Clone)]
pub(crate) struct SetRef {
    pub(crate) kind: RefKind,
    pub(crate) mode: Mode,
    pub(crate) name: Ident,
    pub(crate) version: Version,
    pub(crate) max_ref_age_ms: Option<i64>,
    pub(crate) min_snapshots_to_keep: Option<i32>,
    pub(crate) max_snapshot_age_ms: Option<i64>,
}

/// SHOW and DESCRIBE.
#[derive(Clone)]
pub(crate) enum Show {
    List { what: Listed, within: Option<ObjectName>, pattern: Option<String> },
    CurrentNamespace,
    Functions { pattern: Option<String> },
    Summary(Box<Query>),
    Properties { table: ObjectName, key: Option<String> },
    Create(ObjectName),
    Columns(ObjectName),
    DescribeTable { name: ObjectName, extended: bool },
    DescribeQuery(Box<Query>),
    DescribeNamespace(ObjectName),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Listed {
    Catalogs,
    Namespaces,
    Tables,
    Views,
    MaterializedViews,
}
