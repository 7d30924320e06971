//! One statement of each kind.

/// Every case starts from this table. A lost reply is looked into without a pause.
pub const SETUP: &str = "
    CREATE TABLE t (id INT, part STRING, n INT) PARTITIONED BY (part)
    TBLPROPERTIES ('commit.status-check.min-wait-ms' = '0', $properties);
    INSERT INTO t VALUES (1, 'a', 10), (2, 'a', 20), (3, 'a', 30), (4, 'b', 40);
    DELETE FROM t WHERE id = 1";

macro_rules! merge_on_read {
    ($version:literal) => {
        concat!(
            "'format-version' = '",
            $version,
            "', 'write.delete.mode' = 'merge-on-read', 'write.update.mode' = 'merge-on-read', ",
            "'write.merge.mode' = 'merge-on-read'"
        )
    };
}

const V1: &str = "'format-version' = '1'";
const V2: &str = "'format-version' = '2'";
const V3: &str = "'format-version' = '3'";
const V2_DELETES: &str = merge_on_read!(2);
const V3_VECTORS: &str = merge_on_read!(3);
/// Each commit also merges manifests, and deletes a metadata file.
const TIDY: &str = "'commit.manifest.min-count-to-merge' = '2', \
    'write.metadata.delete-after-commit.enabled' = 'true', 'write.metadata.previous-versions-max' = '1'";

const MERGE: &str = "MERGE INTO t USING (VALUES (2), (5)) AS s(id) ON t.id = s.id \
    WHEN MATCHED THEN UPDATE SET n = 0 WHEN NOT MATCHED THEN INSERT VALUES (id, 'a', 50)";
const EXPIRE: &str = "CALL system.expire_snapshots('t', older_than => TIMESTAMP '2200-01-01')";
const BRANCH: &str = "ALTER TABLE t CREATE BRANCH side";
const AHEAD: &str =
    "ALTER TABLE t CREATE BRANCH side; INSERT INTO t.branch_side VALUES (5, 'a', 50)";
const FORKED: &str = "ALTER TABLE t CREATE BRANCH side; INSERT INTO t VALUES (6, 'b', 60);
    INSERT INTO t.branch_side VALUES (5, 'a', 50)";
const VIEW: &str = "CREATE VIEW v AS SELECT id FROM t";
const MATERIALIZE: &str = "CREATE MATERIALIZED VIEW m TBLPROPERTIES ('commit.status-check.min-wait-ms' = '0', $properties)
    AS SELECT part, sum(n) AS n FROM t GROUP BY part";
const STALE: &str = "CREATE MATERIALIZED VIEW m TBLPROPERTIES ('commit.status-check.min-wait-ms' = '0', $properties)
    AS SELECT part, sum(n) AS n FROM t GROUP BY part; UPDATE t SET n = 0 WHERE id = 2";
const REFRESH: &str = "REFRESH MATERIALIZED VIEW m";
const SECOND: &str = "CREATE TABLE u TBLPROPERTIES ('commit.status-check.min-wait-ms' = '0', $properties) AS SELECT * FROM t WHERE id = 4";
const MOVE: &str =
    "BEGIN; INSERT INTO u SELECT * FROM t WHERE id = 2; DELETE FROM t WHERE id = 2; COMMIT";
const SWAP: &str =
    "BEGIN; DELETE FROM t WHERE id = 2; CREATE TABLE next AS SELECT * FROM t; DROP TABLE u;
    ALTER TABLE next RENAME TO u; CREATE VIEW v AS SELECT id FROM u; COMMIT";

pub struct Case {
    pub properties: &'static str,
    /// Statements that prepare for it.
    pub before: &'static str,
    pub statement: &'static str,
}

type Row = (&'static [&'static str], &'static str, &'static str);

fn cases(rows: &[Row]) -> Vec<Case> {
    let each = |&(tables, before, statement): &Row| {
        tables.iter().map(move |properties| Case { properties, before, statement })
    };
    rows.iter().flat_map(each).collect()
}

/// A statement that writes, a refresh, one that deletes files, and one that ends the table.
pub fn few() -> Vec<Case> {
    cases(&[
        (&[V3_VECTORS], "", MERGE),
        (&[V2_DELETES], STALE, REFRESH),
        (&[V2], "", EXPIRE),
        (&[V2], "", "DROP TABLE t PURGE"),
    ])
}

/// What every catalog can do.
#[rustfmt::skip]
pub fn common() -> Vec<Case> {
    const MODES: &[&str] = &[V2, V2_DELETES, V3, V3_VECTORS];
    const DELETES: &[&str] = &[V2_DELETES, V3_VECTORS];
    const STAGED: &str = "ALTER TABLE t SET TBLPROPERTIES ('write.wap.enabled' = 'true'); SET spark.wap.id = w; DELETE FROM t";
    cases(&[
        (DELETES, "", "SELECT * FROM t ORDER BY id"),
        (&[V1, V2, V3, TIDY], "", "INSERT INTO t VALUES (5, 'a', 50), (6, 'c', 60)"),
        (&[V2], BRANCH, "INSERT INTO t.branch_side SELECT * FROM t WHERE id = 4"),
        (DELETES, "", "INSERT OVERWRITE t VALUES (5, 'a', 50)"),
        (&[V2_DELETES], "", "INSERT OVERWRITE t PARTITION (part = 'a') VALUES (5, 50)"),
        (&[V3_VECTORS], "", "INSERT OVERWRITE t PARTITION (part) VALUES (5, 'a', 50)"),
        (DELETES, "", "TRUNCATE TABLE t"),
        (MODES, "", "DELETE FROM t WHERE id IN (2, 4)"),
        (MODES, "", "UPDATE t SET n = 0 WHERE id = 2"),
        (MODES, "", MERGE),
        (MODES, "", "BEGIN; INSERT INTO t VALUES (5, 'a', 50); UPDATE t SET n = n + 1; DELETE FROM t WHERE id = 2; COMMIT"),
        (&[V2, TIDY], "", "BEGIN; ALTER TABLE t ADD COLUMN extra INT; INSERT INTO t VALUES (5, 'a', 50, 1); COMMIT"),
        (&[V2], "", "BEGIN READ ONLY; SELECT * FROM t; COMMIT"),

        (&[V2], "", "CREATE TABLE u (id INT) TBLPROPERTIES ('commit.status-check.min-wait-ms' = '0')"),
        (&[V2], "", "CREATE TABLE u TBLPROPERTIES ('commit.status-check.min-wait-ms' = '0') AS SELECT 1 AS id"),
        (&[V2, V3], "", "CREATE OR REPLACE TABLE t AS SELECT id FROM t WHERE part = 'b'"),
        (&[V2], "", "REPLACE TABLE t (other STRING)"),
        (&[V2], "", "DROP TABLE t"),
        (&[V2_DELETES], "", "DROP TABLE t PURGE"),
        (&[V2], "", "ALTER TABLE t ADD COLUMN extra INT"),
        (&[V2], "", "ALTER TABLE t REPLACE PARTITION FIELD part WITH bucket(2, id)"),
        (&[V2], "", "ALTER TABLE t WRITE ORDERED BY n"),
        (&[V2], "", "ALTER TABLE t SET TBLPROPERTIES ('format-version' = '3')"),
        (&[V2], "", "ALTER TABLE t CREATE TAG kept"),
        (&[V2], "", BRANCH),
        (&[V2], BRANCH, "ALTER TABLE t REPLACE BRANCH side AS OF VERSION $oldest"),
        (&[V2], BRANCH, "ALTER TABLE t DROP BRANCH side"),
        (&[V2], "", MATERIALIZE),
        (MODES, STALE, REFRESH),
        (&[V2], STALE, "REFRESH MATERIALIZED VIEW m FULL"),
        (&[V2], STALE, "REFRESH MATERIALIZED VIEWS"),
        (&[V2], MATERIALIZE, "DROP MATERIALIZED VIEW m PURGE"),
        (&[V2], "", "CREATE NAMESPACE db COMMENT 'new'"),
        (&[V2], "CREATE NAMESPACE db COMMENT 'old'", "ALTER NAMESPACE db SET PROPERTIES ('k' = 'v')"),
        (&[V2], "CREATE NAMESPACE db COMMENT 'old'", "DROP NAMESPACE db"),

        (&[V2], "COPY (SELECT * FROM t WHERE id = 4) TO '$dir/in.parquet'", "CALL system.add_files('t', '$dir/in.parquet')"),
        (DELETES, "", "CALL system.adopt_warehouse()"),
        (&[V2], "", "CALL system.ancestors_of('t')"),
        (&[V2], "", "CALL system.check_table('t')"),
        (&[V2], FORKED, "CALL system.cherrypick_snapshot('t', $newest)"),
        (&[V2], "", "CALL system.claim_files('t')"),
        (&[V2], "", "CALL system.compute_partition_stats('t')"),
        (&[V2], "", "CALL system.compute_table_stats('t')"),
        (&[V2], "", "CALL system.create_changelog_view('t'); SELECT * FROM t_changes ORDER BY ALL"),
        (&[V2, V3_VECTORS], "DELETE FROM t WHERE id = 2", EXPIRE),
        (&[V2], AHEAD, "CALL system.fast_forward('t', 'main', 'side')"),
        (DELETES, "", "CALL system.maintain()"),
        (&[V2], STAGED, "CALL system.publish_changes('t', wap_id => 'w')"),
        (&[V2], "ALTER TABLE t SET TBLPROPERTIES ('write.metadata.previous-versions-max' = '1')", "CALL system.remove_old_metadata('t')"),
        (&[V2], "", "CALL system.remove_orphan_files('t')"),
        (DELETES, "", "CALL system.rewrite_data_files('t', options => map('rewrite-all', 'true'))"),
        (&[V2], "INSERT INTO t VALUES (5, 'a', 50)", "CALL system.rewrite_manifests('t')"),
        (DELETES, "", "CALL system.rewrite_position_delete_files('t', options => map('rewrite-all', 'true'))"),
        (&[V2_DELETES], "", "CALL system.rewrite_table_path('t', '$dir', '/elsewhere', staging_location => '$dir/staged')"),
        (&[V2], "", "CALL system.rollback_to_snapshot('t', $oldest)"),
        (&[V2], "", "CALL system.rollback_to_timestamp('t', to_timestamp_millis($time))"),
        (&[V2], "", "CALL system.set_current_snapshot('t', $oldest)"),
        (&[V2], "COPY t TO '$dir/in/a.parquet'", "CALL system.snapshot('$dir/in', 'u')"),
    ])
}

/// What a catalog of folders alone cannot do.
pub fn beyond_folders() -> Vec<Case> {
    cases(&[
        (&[V2], "", "ALTER TABLE t RENAME TO u"),
        (&[V2], "", "ALTER TABLE t SET LOCATION '$dir/moved'"),
        (
            &[V2],
            "COPY t TO '$dir/in/a.parquet'",
            "CALL system.migrate('u', source_table => '$dir/in')",
        ),
        (&[V2], "DROP TABLE t", "CALL system.register_table('u', '$file')"),
        (&[V2], "", VIEW),
        (&[V2], VIEW, "CREATE OR REPLACE VIEW v AS SELECT n FROM t"),
        (&[V2], VIEW, "DROP VIEW v"),
        (&[V2, V3_VECTORS, TIDY], SECOND, MOVE),
    ])
}

/// A transaction that changes rows and names.
pub fn swap() -> Vec<Case> {
    cases(&[(&[V2_DELETES], SECOND, SWAP)])
}
