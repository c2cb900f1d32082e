"""The trees that Weka 3.6.14 grows from Titanic and from Quinlan's weather table.

A tree is an outline: a line a node, with its test and its rows of each class, No before Yes.
Weka lists branches as the values appear in its file. Here they are sorted, as stardt has them.
"""

from pathlib import Path

import duckdb

TITANIC_ID3 = """
all 1490 711
  gender = Female 126 344
    class = 1st 4 141
      age = Adult 4 140
      age = Child 0 1
    class = 2nd 13 93
      age = Adult 13 80
      age = Child 0 13
    class = 3rd 106 90
      age = Adult 89 76
      age = Child 17 14
    class = Crew 3 20
  gender = Male 1364 367
    class = 1st 118 62
      age = Adult 118 57
      age = Child 0 5
    class = 2nd 154 25
      age = Adult 154 14
      age = Child 0 11
    class = 3rd 422 88
      age = Adult 387 75
      age = Child 35 13
    class = Crew 670 192
""".strip().splitlines()

TITANIC_J48 = """
all 1490 711
  gender = Female 126 344
    class = 1st 4 141
    class = 2nd 13 93
    class = 3rd 106 90
    class = Crew 3 20
  gender = Male 1364 367
    class = 1st 118 62
      age = Adult 118 57
      age = Child 0 5
    class = 2nd 154 25
      age = Adult 154 14
      age = Child 0 11
    class = 3rd 422 88
    class = Crew 670 192
""".strip().splitlines()

WEATHER = """
all 5 9
  outlook = overcast 0 4
  outlook = rainy 2 3
    windy = false 0 3
    windy = true 2 0
  outlook = sunny 3 2
    humidity = high 3 0
    humidity = normal 0 2
""".strip().splitlines()


def outline(nodes):
    def line(node):
        test = node["condition"].partition(".")[2].replace("'", "") if node["depth"] else "all"
        counts = [str(node[name]) for name in sorted(node) if name.startswith("count_")]
        return "  " * node["depth"] + " ".join([test, *counts])

    return list(map(line, nodes))


def load_titanic(db):
    with duckdb.connect() as duck:
        duck.execute("SET VARIABLE copies = 1")
        duck.execute((Path(__file__).parents[2] / "benchmarks/titanic.sql").read_text())
        rows = duck.execute("FROM titanic").fetchall()
    columns = "id int PRIMARY KEY, class text, age text, gender text, survivor text"
    db.table("titanic", columns, rows)
