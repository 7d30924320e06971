//! Parsed statements that define or describe things.

use datafusion::sql::sqlparser::ast::{Expr, Ident, ObjectName, Query};
use iceberg_core::scan::Version;
use iceberg_core::spec::{NullOrder, Properties, RefKind, SortDirection, Transform, Type};

/// A statement that changes a catalog or a table's metadata.
pub(crate) enum Ddl {
    CreateNamespace { name: ObjectName, if_not_exists: bool, properties: Properties },
    AlterNamespace { name: ObjectName, set: Properties, remove: Vec<String> },
    DropNamespace { name: ObjectName, if_exists: bool },
    CreateTable(Box<CreateTable>),
    AlterTable { name: ObjectName, if_exists: bool, change: Box<Alter> },
    RenameTable { name: ObjectName, if_exists: bool, to: ObjectName },
    DropTable { name: ObjectName, if_exists: bool, purge: bool },
    CreateView(Box<CreateView>),
    DropView { name: ObjectName, if_exists: bool },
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
    pub(super) name: ObjectName,
    pub(super) mode: Mode,
    pub(super) columns: Vec<(Ident, ColumnType)>,
    pub(super) partitioning: Vec<PartitionField>,
    pub(super) location: Option<String>,
    pub(super) properties: Properties,
    pub(super) query: Option<Box<Query>>,
}

pub(crate) struct CreateView {
    pub(super) name: ObjectName,
    pub(super) mode: Mode,
    pub(super) temporary: bool,
    /// Names and comments.
    pub(super) columns: Vec<(Ident, Option<String>)>,
    pub(super) properties: Properties,
    pub(super) query: Box<Query>,
    /// The query as it was written.
    pub(super) sql: String,
}

/// What follows the name in a column's definition.
#[derive(Clone)]
pub(crate) struct ColumnType {
    pub(super) ty: Type,
    pub(super) required: bool,
    pub(super) comment: Option<String>,
    pub(super) default: Option<Expr>,
}

/// `column` or `transform(column)`.
#[derive(Clone)]
pub(crate) struct Term {
    pub(super) column: Vec<Ident>,
    pub(super) transform: Transform,
}

#[derive(Clone)]
pub(crate) struct PartitionField {
    pub(super) term: Term,
    pub(super) name: Option<Ident>,
}

pub(crate) struct SortKey {
    pub(super) term: Term,
    pub(super) direction: SortDirection,
    pub(super) null_order: NullOrder,
}

/// Where a column goes among its siblings.
pub(crate) enum Placement {
    First,
    After(Ident),
}

/// What `ALTER TABLE` changes.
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
pub(crate) struct SetRef {
    pub(super) kind: RefKind,
    pub(super) mode: Mode,
    pub(super) name: Ident,
    pub(super) version: Version,
    pub(super) max_ref_age_ms: Option<i64>,
    pub(super) min_snapshots_to_keep: Option<i32>,
    pub(super) max_snapshot_age_ms: Option<i64>,
}

/// SHOW and DESCRIBE.
pub(crate) enum Show {
    List { what: Listed, within: Option<ObjectName>, pattern: Option<String> },
    CurrentNamespace,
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
}
