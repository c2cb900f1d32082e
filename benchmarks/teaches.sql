-- Who teaches whom what: three wide dimensions and a stored, noisy label that depends on all of
-- them. Runs in DuckDB, with the variable `scale` set. Hashes make it repeatable on any number of
-- threads.
CREATE MACRO uniform(id, salt) AS (hash(id * 1000 + salt) % 1000000) / 1e6;
CREATE MACRO pick(id, salt, n) AS floor(uniform(id, salt) * n)::int;
CREATE MACRO scaled(n) AS greatest(10, n * getvariable('scale'))::int;
CREATE MACRO dimension(n, s) AS TABLE
SELECT id::int AS id,
       uniform(id, s + 1) AS f1,
       uniform(id, s + 2) AS f2,
       uniform(id, s + 3) * 100 AS f3,
       uniform(id, s + 4) * 2 - 1 AS f4,
       uniform(id, s + 5) + uniform(id, s + 25) AS f5,
       uniform(id, s + 6) * uniform(id, s + 26) AS f6,
       -ln(1 - uniform(id, s + 7)) AS f7,
       exp(5 * uniform(id, s + 8)) AS f8,
       pick(id, s + 9, 2) AS i1,
       pick(id, s + 10, 5) AS i2,
       pick(id, s + 11, 10) AS i3,
       pick(id, s + 12, 20) AS i4,
       pick(id, s + 13, 50) AS i5,
       pick(id, s + 14, 100) AS i6,
       'v' || pick(id, s + 15, 3) AS c1,
       'v' || pick(id, s + 16, 5) AS c2,
       'v' || pick(id, s + 17, 8) AS c3,
       'v' || pick(id, s + 18, 12) AS c4,
       'v' || pick(id, s + 19, 20) AS c5,
       'v' || pick(id, s + 20, 30) AS c6
FROM range(scaled(n)) AS ids(id);

CREATE TABLE professor AS SELECT * RENAME (id AS professor_id) FROM dimension(1000, 100);
CREATE TABLE student AS SELECT * RENAME (id AS student_id) FROM dimension(100000, 200);
CREATE TABLE course AS SELECT * RENAME (id AS course_id) FROM dimension(1000, 300);
CREATE TABLE teaches AS
SELECT t.*,
       uniform(t.id, 4) < 1 / (1 + exp(-(
           1.6 * (p.f1 - 0.5)
           + 0.7 * (p.c2 IN ('v1', 'v3'))::int
           - 0.1 * (p.i3 - 4.5)
           + 1.2 * (s.f5 - 1)
           - 0.8 * (s.c4 IN ('v0', 'v5', 'v7'))::int
           + 0.9 * (s.i2 > 2 AND c.f2 > 0.4)::int
           - 0.7 * c.f4
           + 0.6 * (c.c1 = 'v2')::int
           - 0.5
       ))) AS label
FROM (
    SELECT id,
           pick(id, 1, scaled(1000)) AS professor_id,
           pick(id, 2, scaled(100000)) AS student_id,
           pick(id, 3, scaled(1000)) AS course_id
    FROM range(scaled(4000000)) AS ids(id)
) t
JOIN professor p USING (professor_id)
JOIN student s USING (student_id)
JOIN course c USING (course_id)
ORDER BY t.id;
