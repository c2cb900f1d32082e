"""The colours of classes."""

from stardt.model.tree import Fitted

# Okabe and Ito's, which people with any common colour blindness can tell apart.
COLOURS = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#f0e442")
GREY = "#9aa0a8"
MOST_MARKED = 12


def marks(model: Fitted) -> dict[int, int]:
    """A number for each of the commonest classes, which picks its colour and its pattern."""
    counts = model.counts or model.tree.nodes[0].counts
    commonest = sorted(range(len(model.classes)), key=lambda k: -counts[k])[:MOST_MARKED]
    return {k: mark for mark, k in enumerate(sorted(commonest))}


def colour(mark: int | None) -> str:
    return GREY if mark is None else COLOURS[mark % len(COLOURS)]
