use icesql_functions::Dialect;

use crate::error::ErrorKind;
use crate::syntax::ast::{Statement, TransactionControl};

fn statement(sql: &str) -> datafusion::error::Result<Statement> {
    super::statement(sql, Dialect::Icesql, &|_| None)
}

fn parameter_count(sql: &str) -> datafusion::error::Result<usize> {
    super::parameter_count(sql, Dialect::Icesql)
}

fn error(sql: &str) -> (ErrorKind, String) {
    let error = statement(sql).map(|parsed| parsed.tag()).expect_err(sql);
    (ErrorKind::of(&error), error.to_string())
}

#[test]
fn each_statement_is_told_from_those_that_start_alike() {
    for (sql, tag) in [
        ("with x as (select 1) select * from x;", "SELECT"),
        ("SELECT * FROM t FOR SYSTEM_VERSION AS OF 3 AS old", "SELECT"),
        ("EXPLAIN DELETE FROM t", "EXPLAIN"),
        ("REPLACE TABLE t (a INT)", "REPLACE TABLE"),
        ("CREATE OR REPLACE TABLE t AS SELECT 1", "CREATE TABLE"),
        ("CREATE OR REPLACE TEMPORARY VIEW v AS SELECT 1", "CREATE VIEW"),
        ("SET CATALOG c", "USE"),
        ("SET TIME ZONE '+08:00'", "SET"),
        ("/* end; */ END", "COMMIT"),
        ("PREPARE p (INT) AS DELETE FROM t WHERE a = $1", "PREPARE"),
    ] {
        assert_eq!(statement(sql).expect(sql).tag(), tag, "{sql}");
    }
}

#[test]
fn a_transaction_is_controlled_in_any_usual_spelling() {
    use TransactionControl::{Begin, Commit, Rollback};
    for (sql, expected) in [
        ("begin work", Begin { read_only: false }),
        ("START TRANSACTION ISOLATION LEVEL READ COMMITTED, READ ONLY", Begin { read_only: true }),
        ("BEGIN READ WRITE ISOLATION LEVEL SERIALIZABLE;", Begin { read_only: false }),
        ("COMMIT TRANSACTION AND NO CHAIN", Commit),
        ("ABORT", Rollback),
    ] {
        assert!(
            matches!(statement(sql), Ok(Statement::Transaction(found)) if found == expected),
            "{sql}"
        );
    }
}

#[test]
fn no_clause_is_dropped() {
    for (sql, kind, message) in [
        ("ROLLBACK TO s", ErrorKind::Unsupported, "savepoints"),
        ("COMMIT AND CHAIN", ErrorKind::Unsupported, "AND CHAIN"),
        ("BEGIN READ ONLY, READ WRITE", ErrorKind::Syntax, "READ"),
        ("DELETE FROM t WHERE a = 1 LIMIT 1", ErrorKind::Syntax, "LIMIT"),
        ("SELECT 1; SELECT 2", ErrorKind::InvalidStatement, "only one statement"),
    ] {
        let found = error(sql);
        assert!(found.0 == kind && found.1.contains(message), "{sql}: {found:?}");
    }
}

#[test]
fn a_faulty_attach_is_not_quoted() {
    assert!(!error("ATTACH 'x' AS c ('token' = hunter2 hunter2)").1.contains("hunter2"));
}

#[test]
fn parameters_are_counted_outside_strings_and_comments() {
    assert_eq!(parameter_count("SELECT $3, $1, '$7', \"$8\" -- $9").unwrap(), 3);
    assert_eq!(parameter_count("SELECT 1").unwrap(), 0);
}
