"""Cost-complexity pruning in the user's units, and its table.

`--cp` is rpart's: a price as a share of the root's errors. `--ccp-alpha` is scikit-learn's: a price
in mean impurity. In regression both go by squared error.
"""

from stardt.counts import MASS
from stardt.fitting.problem import Problem, Table
from stardt.learning import complexity
from stardt.learning.complexity import Path
from stardt.learning.criteria import TERMS, impurity
from stardt.learning.nodes import Node


class Pricing:
    def __init__(self, problem: Problem, root: Node) -> None:
        units, settings = problem.units(), problem.settings
        by_errors = units is None and settings.ccp_alpha is None
        saving = complexity.errors_saved if by_errors else complexity.impurity_saved
        self.path = Path(root, saving, as_rpart=by_errors)
        if units:
            self.risk = max(float(units.error(root.stats)), units.resolution)
        else:
            self.risk = (
                root.errors if by_errors else float(impurity(root.stats, TERMS[settings.criterion]))
            )
        alpha = float(root.stats[MASS].sum()) / (units.step**2 if units else 1)
        self.prices = {"cp": self.risk, "ccp_alpha": alpha}  # that a value of 1 stands for
        if units is None:
            del self.prices["ccp_alpha" if by_errors else "cp"]

    def table(self, price: float) -> list[dict[str, float]]:
        subtrees = list(self.path.subtrees())
        chosen = next(subtree for subtree in subtrees if complexity.goes(subtree.price, price))
        return [
            {
                **{option: subtree.price / unit for option, unit in self.prices.items()},
                "splits": subtree.splits,
                "relative_error": max(1 - subtree.saved / self.risk, 0.0),
                "chosen": int(subtree is chosen),
            }
            for subtree in subtrees
        ]


def prune_at_price(problem: Problem, root: Node) -> Table:
    pricing = Pricing(problem, root)
    option = "cp" if problem.settings.ccp_alpha is None else "ccp_alpha"
    price = getattr(problem.settings, option) * pricing.prices[option]
    table = pricing.table(price)
    pricing.path.prune(price)
    return tuple(table)
