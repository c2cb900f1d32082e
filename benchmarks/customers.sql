-- TPC-H with a stored, noisy label on each customer, which depends on their orders and line items
-- before 1997. Runs in DuckDB, over views named raw_<table> on the generator's Parquet files.
CREATE TABLE orders AS FROM raw_orders;
CREATE TABLE lineitem AS FROM raw_lineitem;
CREATE TABLE customer AS
SELECT c.*,
       (hash(c_custkey) % 1000000) / 1e6 < 1 / (1 + exp(-(
           (c_acctbal - 4500) / 6000
           + coalesce(
               (11 - placed) / 5 + (idle - 150) / 200 + 200 * (0.05 - discount) + 12 * (air - 0.14),
               0.5)
       ))) AS label
FROM raw_customer c
LEFT JOIN (
    SELECT o_custkey, count(DISTINCT o_orderkey) AS placed,
           DATE '1997-01-01' - max(o_orderdate) AS idle,
           avg(l_discount) AS discount, avg((l_shipmode = 'AIR')::int) AS air
    FROM orders JOIN lineitem ON l_orderkey = o_orderkey
    WHERE l_shipdate < DATE '1997-01-01' GROUP BY ALL
) ON o_custkey = c_custkey
ORDER BY c_custkey;
