-- Made-up trips, 100 a day for the first 90 days of 2025.
CREATE TABLE trips AS
SELECT
  n AS trip_id,
  CAST(1 + n % 3 AS INT) AS vendor_id,
  CAST(to_timestamp_seconds(1735689600 + (n - 1) * 864 + n * n % 601) AS TIMESTAMP) AS pickup_at,
  (['Midtown', 'Midtown', 'Midtown', 'Harlem', 'SoHo', 'SoHo', 'Astoria', 'JFK Airport'])[1 + n * n % 1009 % 8] AS zone,
  CAST(5 + n * n % 1013 % 120 AS DOUBLE) / 10 AS miles,
  CAST(CASE WHEN n % 250 = 0 THEN -1 ELSE 1 END * (4.25 + n * n % 1013 % 120 * 0.25) AS DECIMAL(8, 2)) AS fare
FROM generate_series(1, 9000) AS series(n);

CREATE TABLE taxis (
  trip_id BIGINT NOT NULL,
  vendor_id INT,
  pickup_at TIMESTAMP,
  zone STRING,
  miles DOUBLE,
  fare DECIMAL(8, 2) COMMENT 'US dollars'
)
PARTITIONED BY (months(pickup_at))
TBLPROPERTIES ('write.delete.mode' = 'merge-on-read');

INSERT INTO taxis SELECT * FROM trips WHERE pickup_at < '2025-02-01';
ALTER TABLE taxis CREATE TAG january;
INSERT INTO taxis SELECT * FROM trips WHERE pickup_at >= '2025-02-01' AND pickup_at < '2025-03-01';

ALTER TABLE taxis CREATE BRANCH audit;
INSERT INTO taxis.branch_audit VALUES (9001, 2, TIMESTAMP '2025-02-28 23:55:00', 'Harlem', 2.4, 9.25);

ALTER TABLE taxis ADD COLUMN tip DECIMAL(8, 2);
INSERT INTO taxis SELECT *, CAST(trip_id % 7 * 0.75 AS DECIMAL(8, 2)) FROM trips WHERE pickup_at >= '2025-03-01';
DELETE FROM taxis WHERE fare < 0;

DROP TABLE trips PURGE;
