//! Parsed statements. Queries and expressions stay in sqlparser's form; the rest is ours, so that
//! every clause that parses has a field which somebody must handle.

pub(crate) mod ddl;

use datafusion::sql::parser::Statement as DataFusionStatement;
use datafusion::sql::sqlparser::ast::{
    self, DataType, Expr, Ident, ObjectName, Query, TableFactor,
};
use icesql_functions::Dialect;

use self::ddl::{Ddl, Mode, Show};

/// One statement.
#[derive(Clone)]
pub(crate) enum Statement {
    /// A query, or another statement of DataFusion's own: EXPLAIN, SET and so on.
    DataFusion(DataFusionStatement),
    Dml(Dml),
    /// The plan of the query that gives a statement's new and changed rows.
    ExplainDml(Dml),
    Ddl(Ddl),
    Show(Show),
    Call(Call),
    Refresh(Refresh),
    CopyTo(CopyTo),
    Use(Use),
    Set(Setting),
    Attach {
        uri: String,
        name: Ident,
        properties: Vec<(String, String)>,
    },
    Detach(Ident),
    Transaction(TransactionControl),
    /// `PREPARE name [(types)] AS statement`.
    Prepare {
        name: Ident,
        types: Vec<DataType>,
        statement: Box<Statement>,
        /// The highest `$n` in it.
        parameters: usize,
    },
    /// `EXECUTE name [(arguments)]`.
    Execute {
        name: Ident,
        arguments: Vec<Expr>,
    },
    /// `None` stands for `ALL`.
    Deallocate(Option<Ident>),
}

/// A change to the session that DataFusion has no part in.
#[derive(Clone)]
pub(crate) enum Setting {
    Dialect(Dialect),
    /// The query gives the value. With none, the variable is removed.
    Variable {
        name: Ident,
        value: Option<Box<Query>>,
    },
    /// Spark's `partitionOverwriteMode`.
    DynamicOverwrite(bool),
    /// `spark.wap.branch`.
    WapBranch(Option<Box<Expr>>),
    /// `spark.wap.id`.
    WapId(Option<Box<Expr>>),
    /// One of Spark's that holds already, or cannot change a result.
    Unchanged,
}

/// `BEGIN`, `COMMIT` or `ROLLBACK`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum TransactionControl {
    Begin { read_only: bool },
    Commit,
    Rollback,
}

impl Statement {
    /// What kind of statement it is, in PostgreSQL's words.
    pub(crate) fn tag(&self) -> &'static str {
        match self {
            Self::DataFusion(DataFusionStatement::Statement(statement)) => match **statement {
                ast::Statement::Query(_) => "SELECT",
                ast::Statement::Set(_) => "SET",
                ast::Statement::CreateFunction(_) => "CREATE FUNCTION",
                ast::Statement::DropFunction(_) => "DROP FUNCTION",
                _ => "SHOW",
            },
            Self::DataFusion(DataFusionStatement::Explain(_)) | Self::ExplainDml(_) => "EXPLAIN",
            Self::DataFusion(DataFusionStatement::CreateExternalTable(_)) => "CREATE TABLE",
            Self::DataFusion(DataFusionStatement::Reset(_)) => "RESET",
            Self::DataFusion(DataFusionStatement::CopyTo(_)) | Self::CopyTo(_) => "COPY",
            Self::Dml(Dml::Insert(_)) => "INSERT",
            Self::Dml(Dml::Delete(_)) => "DELETE",
            Self::Dml(Dml::Update(_)) => "UPDATE",
            Self::Dml(Dml::Merge(merge)) => match merge.verb {
                Verb::Merge => "MERGE",
                Verb::Update => "UPDATE",
                Verb::Delete => "DELETE",
            },
            Self::Dml(Dml::Truncate(_)) => "TRUNCATE TABLE",
            Self::Ddl(Ddl::CreateNamespace { .. }) => "CREATE NAMESPACE",
            Self::Ddl(Ddl::AlterNamespace { .. }) => "ALTER NAMESPACE",
            Self::Ddl(Ddl::DropNamespace { .. }) => "DROP NAMESPACE",
            Self::Refresh(Refresh::One { explains: true, .. }) => "EXPLAIN",
            Self::Refresh(_) => "REFRESH MATERIALIZED VIEW",
            Self::Ddl(Ddl::CreateTable(table)) if table.definition.is_some() => {
                "CREATE MATERIALIZED VIEW"
            }
            Self::Ddl(Ddl::DropMaterializedView { .. }) => "DROP MATERIALIZED VIEW",
            Self::Ddl(Ddl::CreateTable(table)) if table.mode == Mode::Replace => "REPLACE TABLE",
            Self::Ddl(Ddl::CreateTable(_)) => "CREATE TABLE",
            Self::Ddl(Ddl::AlterTable { .. } | Ddl::RenameTable { .. }) => "ALTER TABLE",
            Self::Ddl(Ddl::DropTable { .. }) => "DROP TABLE",
            Self::Ddl(Ddl::CreateView(view)) if view.mode == Mode::Replace => "ALTER VIEW",
            Self::Ddl(Ddl::CreateView(_)) => "CREATE VIEW",
            Self::Ddl(Ddl::AlterView { .. } | Ddl::RenameView { .. }) => "ALTER VIEW",
            Self::Ddl(Ddl::DropView { .. }) => "DROP VIEW",
            Self::Show(_) => "SHOW",
            Self::Call(_) => "CALL",
            Self::Use(_) => "USE",
            Self::Set(_) => "SET",
            Self::Attach { .. } => "ATTACH",
            Self::Detach(_) => "DETACH",
            Self::Transaction(TransactionControl::Begin { .. }) => "BEGIN",
            Self::Transaction(TransactionControl::Commit) => "COMMIT",
            Self::Transaction(TransactionControl::Rollback) => "ROLLBACK",
            Self::Prepare { .. } => "PREPARE",
            Self::Execute { .. } => "EXECUTE",
            Self::Deallocate(_) => "DEALLOCATE",
        }
    }
}

/// `[EXPLAIN] REFRESH MATERIALIZED VIEW name [FULL]`, or `REFRESH MATERIALIZED VIEWS [IN namespace]`.
#[derive(Clone)]
pub(crate) enum Refresh {
    One { name: ObjectName, in_full: bool, explains: bool },
    All { within: Option<ObjectName> },
}

/// What `USE` makes current.
#[derive(Clone)]
pub(crate) enum Use {
    Catalog(Ident),
    /// A namespace, or a catalog if there is one of that name.
    Namespace(ObjectName),
}

/// `CALL [catalog.]system.procedure(arguments)`.
#[derive(Clone)]
pub(crate) struct Call {
    pub(crate) procedure: ObjectName,
    pub(crate) arguments: Vec<(Option<Ident>, Expr)>,
}

/// `COPY source TO 'target' (options)`.
#[derive(Clone)]
pub(crate) struct CopyTo {
    pub(crate) source: Box<Query>,
    /// `None` for `STDOUT`.
    pub(crate) target: Option<Box<Expr>>,
    pub(crate) partition_by: Vec<Ident>,
    pub(crate) options: Vec<(String, String)>,
}

/// A statement that changes the rows of a table.
#[derive(Debug, Clone)]
pub(crate) enum Dml {
    Insert(Insert),
    Delete(Delete),
    Update(Update),
    Merge(Box<Merge>),
    Truncate(ObjectName),
}

impl Dml {
    /// The name of the table that changes.
    pub(crate) fn table(&self) -> &ObjectName {
        match self {
            Self::Insert(Insert { table, .. })
            | Self::Delete(Delete { table, .. })
            | Self::Update(Update { table, .. })
            | Self::Truncate(table) => table,
            Self::Merge(merge) => &merge.table,
        }
    }
}

/// `INSERT {INTO | OVERWRITE} table [PARTITION (..)] [(columns) | BY NAME] query`.
#[derive(Debug, Clone)]
pub(crate) struct Insert {
    pub(crate) table: ObjectName,
    pub(crate) overwrite: bool,
    /// `WITH SCHEMA EVOLUTION`.
    pub(crate) evolves: bool,
    /// `PARTITION (a = 1, b)`: a static partition has a value, a dynamic one has none.
    pub(crate) partition: Vec<(Ident, Option<Expr>)>,
    pub(crate) columns: InsertColumns,
    pub(crate) source: Box<Query>,
}

/// How the columns of an inserted query meet those of the table.
#[derive(Debug, Clone)]
pub(crate) enum InsertColumns {
    ByPosition,
    ByName,
    Listed(Vec<Ident>),
}

/// `DELETE FROM table [alias] [WHERE condition]`.
#[derive(Debug, Clone)]
pub(crate) struct Delete {
    pub(crate) table: ObjectName,
    pub(crate) alias: Option<Ident>,
    pub(crate) condition: Option<Expr>,
}

/// `UPDATE table [alias] SET assignments [WHERE condition]`.
#[derive(Debug, Clone)]
pub(crate) struct Update {
    pub(crate) table: ObjectName,
    pub(crate) alias: Option<Ident>,
    pub(crate) assignments: Vec<Assignment>,
    pub(crate) condition: Option<Expr>,
}

/// `path = value`.
#[derive(Debug, Clone)]
pub(crate) struct Assignment {
    /// As written: perhaps the table's alias, then a column, then any struct fields. Never empty.
    pub(crate) path: Vec<Ident>,
    pub(crate) value: Expr,
}

/// `MERGE INTO table [alias] USING source ON condition` and its `WHEN` clauses.
#[derive(Debug, Clone)]
pub(crate) struct Merge {
    pub(crate) verb: Verb,
    /// `WITH SCHEMA EVOLUTION`.
    pub(crate) evolves: bool,
    pub(crate) table: ObjectName,
    pub(crate) alias: Option<Ident>,
    pub(crate) source: TableFactor,
    pub(crate) on: Expr,
    /// In the order written. The parser has checked that each action suits its kind.
    pub(crate) clauses: Vec<MergeClause>,
}

/// What a [`Merge`] was written as. `UPDATE .. FROM` and `DELETE .. USING` are one with a single `WHEN MATCHED`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Verb {
    Merge,
    Update,
    Delete,
}

/// `WHEN kind [AND condition] THEN action`.
#[derive(Debug, Clone)]
pub(crate) struct MergeClause {
    pub(crate) kind: MergeKind,
    pub(crate) condition: Option<Expr>,
    pub(crate) action: MergeAction,
}

/// The rows that a `WHEN` clause is about.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum MergeKind {
    Matched,
    /// Source rows with no target row.
    NotMatched,
    /// Target rows with no source row.
    NotMatchedBySource,
}

/// What a `WHEN` clause does.
#[derive(Debug, Clone)]
pub(crate) enum MergeAction {
    Delete,
    Update(Vec<Assignment>),
    /// `UPDATE SET *`.
    UpdateAll,
    /// With no column list, `columns` is empty and the values go by position.
    Insert {
        columns: Vec<Vec<Ident>>,
        values: Vec<Expr>,
    },
    /// `INSERT *`.
    InsertAll,
}

/// The item of a FROM clause that is just `name`.
pub(crate) fn table_factor(name: ObjectName) -> TableFactor {
    TableFactor::Table {
        name,
        alias: None,
        args: None,
        with_hints: Vec::new(),
        version: None,
        with_ordinality: false,
        partitions: Vec::new(),
        json_path: None,
        sample: None,
        index_hints: Vec::new(),
    }
}
