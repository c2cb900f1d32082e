-- One star, bent into other shapes by variables: `rows`, `classes`, `signal` (how far features
-- decide the label), `skew` (of the keys) and `nulls` (their share in features), and by the
-- macro `key`, which spells a key. Runs in DuckDB.
CREATE MACRO uniform(id, salt) AS (hash(id * 1000 + salt) % 1000000) / 1e6;
CREATE MACRO pick(id, salt, n) AS floor(uniform(id, salt) * n)::int;
CREATE MACRO scaled(n) AS greatest(10, n * getvariable('scale'))::int;
CREATE MACRO holed(x, id, salt) AS if(uniform(id, salt + 500) < getvariable('nulls'), NULL, x);
CREATE MACRO skewed(id, salt, n) AS floor(uniform(id, salt) ** getvariable('skew') * n)::int;

CREATE TABLE store AS
SELECT key(id) AS store_id,
       holed(exp(6 * uniform(id, 11)), id, 11) AS area,
       holed(1950 + pick(id, 12, 70), id, 12) AS opened,
       holed('region ' || pick(id, 13, 12), id, 13) AS region
FROM range(1000) AS ids(id);

CREATE TABLE buyer AS
SELECT key(id) AS buyer_id,
       holed(18 + pick(id, 21, 70), id, 21) AS age,
       holed(exp(9 + 3 * uniform(id, 22))::decimal(12, 2), id, 22) AS income,
       holed(uniform(id, 23), id, 23) AS score,
       holed('segment ' || pick(id, 24, 40), id, 24) AS segment
FROM range(scaled(100000)) AS ids(id);

CREATE TABLE sale AS
SELECT s.*,
       least(getvariable('classes') - 1, floor(getvariable('classes') / (1 + exp(
           ln(1 / (uniform(id, 9) + 1e-7) - 1 + 1e-6) - getvariable('signal') * (
               0.4 * coalesce(ln(price) - 3.5, 0)
               + 0.8 * coalesce(weight - 1, 0)
               - 0.7 * coalesce((channel IN ('channel 1', 'channel 4'))::int, 0)
               + 0.5 * (hash(item) % 3 = 0)::int
               + 0.02 * coalesce(age - 50, 0)
               + coalesce(score - 0.5, 0)
               + 0.6 * coalesce((area > 40)::int, 0)
           )
       ))))::int AS label
FROM (
    SELECT id,
           key(skewed(id, 1, 1000)) AS store_id,
           key(skewed(id, 2, scaled(100000))) AS buyer_id,
           holed(exp(7 * uniform(id, 3))::decimal(10, 2), id, 3) AS price,
           holed(uniform(id, 4) + uniform(id, 14), id, 4) AS weight,
           holed(1 + pick(id, 5, 20), id, 5) AS quantity,
           holed(DATE '2020-01-01' + pick(id, 6, 1500), id, 6) AS day,
           holed('channel ' || pick(id, 7, 6), id, 7) AS channel,
           'item ' || pick(id, 8, scaled(50000)) AS item
    FROM range(scaled(getvariable('rows'))) AS ids(id)
) s
JOIN store USING (store_id)
JOIN buyer USING (buyer_id)
ORDER BY id;
