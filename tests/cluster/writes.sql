CREATE TABLE t (id BIGINT NOT NULL, region STRING, price DECIMAL(9, 2)) PARTITIONED BY (truncate(1, region))
  TBLPROPERTIES ('format-version' = '$version', 'write.delete.mode' = '$mode', 'write.update.mode' = '$mode', 'write.merge.mode' = '$mode');
INSERT INTO t SELECT value, ['north', 'south', 'east'][value % 4 + 1], value / 8.0 FROM range(200);
INSERT INTO t VALUES (200, 'west', 1.5), (201, 'north', NULL);
ALTER TABLE t CREATE TAG loaded;
CREATE TABLE changes AS SELECT id + 190 AS id, region, price + 1 AS price FROM t WHERE id < 20;
DELETE FROM t WHERE id % 10 = 3;
UPDATE t SET price = price * 2, region = 'east' WHERE id IN (SELECT id - 190 FROM changes);
MERGE INTO t USING changes c ON t.id = c.id
  WHEN MATCHED AND c.id % 2 = 0 THEN DELETE WHEN MATCHED THEN UPDATE SET price = c.price WHEN NOT MATCHED THEN INSERT *;
ALTER TABLE t RENAME COLUMN price TO cost;
SELECT * FROM t ORDER BY id;
SELECT count(*), sum(price) FROM t VERSION AS OF 'loaded' WHERE id % 2 = 1;
SELECT content, count(*), sum(record_count) FROM t.files GROUP BY content ORDER BY content;
CALL system.rewrite_data_files('t', strategy => 'sort', sort_order => 'zorder(id, cost)', options => map('rewrite-all', 'true'));
INSERT OVERWRITE t SELECT * FROM t WHERE id > 5;
SELECT * FROM t ORDER BY id;
SELECT operation, summary['added-records'], summary['total-data-files'] FROM t.snapshots ORDER BY committed_at;
CALL system.check_table('t');
DROP TABLE t PURGE;
DROP TABLE changes PURGE;
