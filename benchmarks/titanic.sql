-- The 2,201 people aboard the Titanic, repeated `copies` times (a DuckDB variable). The 32 counts
-- are from Robert J. MacG. Dawson (1995), Journal of Statistics Education 3(3).
CREATE TABLE titanic AS
WITH cells(class, age, gender, died, lived) AS (VALUES
    ('1st',  'Adult', 'Female',   4, 140), ('1st',  'Child', 'Female',  0,  1),
    ('1st',  'Adult', 'Male',   118,  57), ('1st',  'Child', 'Male',    0,  5),
    ('2nd',  'Adult', 'Female',  13,  80), ('2nd',  'Child', 'Female',  0, 13),
    ('2nd',  'Adult', 'Male',   154,  14), ('2nd',  'Child', 'Male',    0, 11),
    ('3rd',  'Adult', 'Female',  89,  76), ('3rd',  'Child', 'Female', 17, 14),
    ('3rd',  'Adult', 'Male',   387,  75), ('3rd',  'Child', 'Male',   35, 13),
    ('Crew', 'Adult', 'Female',   3,  20), ('Crew', 'Child', 'Female',  0,  0),
    ('Crew', 'Adult', 'Male',   670, 192), ('Crew', 'Child', 'Male',    0,  0)
), people AS (
    SELECT row_number() OVER (ORDER BY class, age, gender, n) AS person,
           class, age, gender, if(n < died, 'No', 'Yes') AS survivor
    FROM cells, range(died + lived) AS seats(n)
)
SELECT (lap * 2201 + person)::int AS id, class, age, gender, survivor
FROM people, range(getvariable('copies')) AS laps(lap)
ORDER BY id;
