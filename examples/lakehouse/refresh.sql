-- Silver, gold and the bookmark change together or not at all.
BEGIN;

-- Pin the end of the batch. Events that land later wait for the next run, and are no conflict for this one.
ALTER TABLE shop.bronze CREATE OR REPLACE TAG batch_end;

-- Only a newer event changes an order, so late events do no harm.
MERGE INTO shop.silver AS orders
USING (
  SELECT *
  FROM (
    SELECT
      json_get_int(json, 'order') AS order_id,
      CAST(json_get_str(json, 'at') AS TIMESTAMPTZ) AS updated_at,
      json_get_str(json, 'status') AS status,
      json_get_str(json, 'customer', 'country') AS country,
      CAST(json_get_json(json, 'amount') AS DECIMAL(12, 2)) AS amount
    FROM table_changes('shop.bronze', 'bookmark', 'batch_end')
    WHERE _change_type = 'INSERT' AND json_contains(json, 'order')
  )
  QUALIFY row_number() OVER (PARTITION BY order_id ORDER BY updated_at DESC) = 1
) AS events
ON orders.order_id = events.order_id
WHEN MATCHED AND events.updated_at > orders.updated_at THEN UPDATE SET *
WHEN NOT MATCHED THEN INSERT *;

ALTER TABLE shop.bronze REPLACE TAG bookmark AS OF VERSION 'batch_end';

-- Gold is small, so it is replaced whole.
CREATE OR REPLACE TABLE shop.gold AS
SELECT country, count(*) AS orders, sum(amount) AS revenue
FROM shop.silver
WHERE status <> 'cancelled'
GROUP BY country;
COMMIT;
