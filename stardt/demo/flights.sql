CREATE TABLE airlines (carrier text PRIMARY KEY, name text);
CREATE TABLE airports (
    faa text PRIMARY KEY, name text, lat float8, lon float8, alt integer, tz integer,
    dst text, tzone text
);
CREATE TABLE planes (
    tailnum text PRIMARY KEY, year integer, type text, manufacturer text, model text,
    engines integer, seats integer, speed integer, engine text
);
CREATE TABLE weather (
    origin text REFERENCES airports (faa), year integer, month integer, day integer, hour integer,
    temp float8, dewp float8, humid float8, wind_dir integer, wind_speed float8, wind_gust float8,
    precip float8, pressure float8, visib float8, time_hour timestamptz,
    PRIMARY KEY (origin, time_hour)
);
CREATE TABLE flights (
    id integer PRIMARY KEY, year integer, month integer, day integer, dep_time integer,
    sched_dep_time integer, dep_delay integer, arr_time integer, sched_arr_time integer,
    arr_delay integer, carrier text REFERENCES airlines (carrier), flight integer, tailnum text,
    origin text REFERENCES airports (faa), dest text, air_time integer, distance integer,
    hour integer, minute integer, time_hour timestamptz
);
ALTER TABLE flights ADD FOREIGN KEY (tailnum) REFERENCES planes (tailnum) NOT VALID;
ALTER TABLE flights ADD FOREIGN KEY (dest) REFERENCES airports (faa) NOT VALID;
ALTER TABLE flights ADD FOREIGN KEY (origin, time_hour) REFERENCES weather (origin, time_hour) NOT VALID;
