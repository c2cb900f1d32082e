CREATE TABLE professors (
    id integer PRIMARY KEY, title text, years_teaching integer, office_hours integer
);
CREATE TABLE students (id integer PRIMARY KEY, major text, study_year integer, gpa numeric(3, 2));
CREATE TABLE courses (id integer PRIMARY KEY, subject text, has_lab boolean, weekly_hours integer);
CREATE TABLE teaches (
    id integer PRIMARY KEY,
    professor_id integer REFERENCES professors (id),
    student_id integer REFERENCES students (id),
    course_id integer REFERENCES courses (id),
    starts_at time,
    satisfied boolean
);
