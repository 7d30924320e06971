SELECT zone, count(*) AS trips, sum(fare) FROM taxis GROUP BY zone ORDER BY 2;
SELECT committed_at, snapshot_id, operation FROM taxis.snapshots;
SELECT count(*) FROM taxis FOR VERSION AS OF 'january';
EXPLAIN SELECT * FROM taxis WHERE pickup_at >= '2025-03-01';
UPDATE taxis SET tip = 0 WHERE tip IS NULL;
\log taxis
\tree taxis
