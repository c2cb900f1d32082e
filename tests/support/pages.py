"""The manual's pages, and the examples in them."""

import re
from pathlib import Path


def read_page(name):
    return (Path(__file__).parents[2] / name).read_text("utf-8")


def code_blocks(page):
    """Each fenced block, as (language, text)."""
    return re.findall(r"^```(\w*)\n(.*?)^```", page, re.DOTALL | re.MULTILINE)
