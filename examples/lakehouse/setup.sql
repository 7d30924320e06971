CREATE NAMESPACE shop;

-- Bronze keeps each event as it arrived. A heartbeat gives it a snapshot for the bookmark to point at.
CREATE TABLE shop.bronze AS SELECT '{"heartbeat": true}' AS json;
ALTER TABLE shop.bronze CREATE TAG bookmark;

-- Silver has one row an order, in its latest state.
CREATE TABLE shop.silver (
  order_id BIGINT NOT NULL,
  updated_at TIMESTAMPTZ,
  status STRING,
  country STRING,
  amount DECIMAL(12, 2)
)
PARTITIONED BY (months(updated_at))
TBLPROPERTIES ('write.merge.mode' = 'merge-on-read');
