"""Train through the Python API, given the options of `stardt train` that the benchmark uses."""

import json
import sys

import stardt

if __name__ == "__main__":
    source, *words = sys.argv[1:-1]  # The last is --json.
    pairs = list(zip(words[::2], words[1::2], strict=True))
    given = {name[2:].replace("-", "_"): value for name, value in pairs}
    star = stardt.Star(
        source,
        join=[value for name, value in pairs if name == "--join"],
        **{name: given[name] for name in ("schema", "table", "target", "features")},
    )
    tree = stardt.DecisionTree(
        max_depth=int(given["max_depth"]),
        prune=given["prune"],
        strategy=given.get("strategy", "auto"),
    )
    print(json.dumps({"statements": tree.fit(star, given["out"]).training.statements, "trees": 1}))
