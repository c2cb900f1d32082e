-- TPC-H with a stored, noisy label that depends on features of every table. Runs in DuckDB,
-- over views named raw_<table> on the generator's Parquet files.
CREATE TABLE region AS FROM raw_region;
CREATE TABLE nation AS FROM raw_nation;
CREATE TABLE supplier AS FROM raw_supplier;
CREATE TABLE customer AS FROM raw_customer;
CREATE TABLE part AS FROM raw_part;
CREATE TABLE orders AS FROM raw_orders;
CREATE TABLE lineitem AS
SELECT l.*,
       (hash(l_orderkey, l_linenumber) % 1000000) / 1e6 < 1 / (1 + exp(-(
           (l_quantity - 25) / 30
           + 9 * (l_discount - 0.05)
           + 0.7 * (l_shipmode IN ('AIR', 'REG AIR'))::int
           + (o_totalprice - 190000) / 140000
           - 0.8 * (o_orderpriority IN ('1-URGENT', '2-HIGH'))::int
           + 0.6 * (o_orderdate > DATE '1995-06-01')::int
           + (c_acctbal - 4500) / 6000
           + 0.5 * (c_mktsegment = 'BUILDING')::int
           + (p_size - 25) / 35
           - (p_retailprice - 1500) / 900
           + 0.7 * (s_acctbal > 6000)::int
           - 0.6 * (cn.n_nationkey % 3 = 0)::int
           + 0.6 * (sn.n_regionkey = 2)::int
           - 0.4
       ))) AS label
FROM raw_lineitem l
JOIN orders ON l_orderkey = o_orderkey
JOIN customer ON o_custkey = c_custkey
JOIN nation cn ON c_nationkey = cn.n_nationkey
JOIN part ON l_partkey = p_partkey
JOIN supplier ON l_suppkey = s_suppkey
JOIN nation sn ON s_nationkey = sn.n_nationkey
ORDER BY l_orderkey, l_linenumber;
