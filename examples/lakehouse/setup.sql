CREATE NAMESPACE shop;

-- Bronze keeps each event as it arrived.
CREATE TABLE shop.bronze (json STRING);

-- Silver has one row an order, in its latest state. A late event does no harm.
CREATE MATERIALIZED VIEW shop.silver PARTITIONED BY (months(updated_at)) AS
SELECT
  json_get_int(json, 'order') AS order_id,
  CAST(json_get_str(json, 'at') AS TIMESTAMPTZ) AS updated_at,
  json_get_str(json, 'status') AS status,
  json_get_str(json, 'customer', 'country') AS country,
  CAST(json_get_json(json, 'amount') AS DECIMAL(12, 2)) AS amount
FROM shop.bronze
WHERE json_contains(json, 'order')
QUALIFY row_number() OVER (PARTITION BY order_id ORDER BY updated_at DESC) = 1;

CREATE MATERIALIZED VIEW shop.gold AS
SELECT country, count(*) AS orders, sum(amount) AS revenue
FROM shop.silver
WHERE status <> 'cancelled'
GROUP BY country;
