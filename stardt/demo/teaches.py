"""Made-up professors, students and courses, in the shape of the Star_DT paper's first example."""

from typing import Any

import numpy as np

from stardt.demo.loading import load_tables

SCHEMA = "stardt_demo"
ABOUT = "This data is made up: 100 professors teach 100 courses to 10,000 students, four each."
STAR: dict[str, Any] = {"table": "teaches", "target": "satisfied"}

_SUBJECTS = ["biology", "economics", "history", "law", "mathematics", "physics"]


def load(source: object, schema: str = SCHEMA) -> None:
    random = np.random.default_rng(0)
    title = random.choice(["assistant", "associate", "full"], 100)
    years, office_hours = random.integers(1, 35, 100), random.integers(0, 7, 100)
    major, study_year = random.choice(_SUBJECTS, 10_000), random.integers(1, 5, 10_000)
    gpa = random.normal(3, 0.45, 10_000).clip(1, 4).round(2)
    subject, has_lab = random.choice(_SUBJECTS, 100), random.random(100) < 0.35
    weekly_hours = random.integers(2, 13, 100)

    student = np.repeat(np.arange(10_000), 4)
    professor, course = random.integers(0, 100, (2, len(student)))
    hour = random.integers(8, 18, len(student))
    liking = (
        2.4 * (office_hours[professor] >= 3)
        - 3.2 * ((weekly_hours[course] > 7) & (gpa[student] < 3.1))
        + 1.5 * (has_lab[course] & (office_hours[professor] < 3))
        - 2.0 * (hour == 8)
        - 0.5
    )
    satisfied = random.logistic(size=len(student)) < liking
    starts_at = np.char.add(hour.astype(str), ":00:00")
    columns = {
        "professors": [title, years, office_hours],
        "students": [major, study_year, gpa],
        "courses": [subject, has_lab, weekly_hours],
        "teaches": [professor + 1, student + 1, course + 1, starts_at, satisfied],
    }
    rows = {
        name: zip(range(1, len(arrays[0]) + 1), *(array.tolist() for array in arrays), strict=True)
        for name, arrays in columns.items()
    }
    load_tables(source, schema, "teaches.sql", rows)
