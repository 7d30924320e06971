//! Row ids and last-updated sequence numbers in format version 3.

use tests::Warehouse;

use super::write_modes;

#[tokio::test]
async fn rows_keep_their_ids_when_they_move_and_their_numbers_until_they_change() {
    for properties in write_modes().iter().filter(|properties| properties.contains("= '3'")) {
        let warehouse = Warehouse::default();
        let lineage = warehouse
            .run(&format!(
                "CREATE TABLE t (id INT, value INT) TBLPROPERTIES ({properties});
                 INSERT INTO t VALUES (0, 0), (1, 0), (2, 0), (3, 0);
                 DELETE FROM t WHERE id = 0;
                 UPDATE t SET value = 1 WHERE id = 1;
                 MERGE INTO t USING (VALUES (2), (4)) AS s(id) ON t.id = s.id
                 WHEN MATCHED THEN UPDATE SET value = 2 WHEN NOT MATCHED THEN INSERT VALUES (id, 0);
                 CALL system.rewrite_data_files('t', sort_order => 'id DESC', options => map('rewrite-all', 'true'));
                 SELECT id, least(_row_id, 4), _last_updated_sequence_number FROM t ORDER BY id"
            ))
            .await;
        assert_eq!(lineage, ["1|1|3", "2|2|4", "3|3|1", "4|4|4"], "{properties}");
    }
}
