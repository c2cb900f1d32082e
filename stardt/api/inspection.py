"""`inspect`: the star as training would see it."""

import re
import shlex
from collections.abc import Iterator

from msgspec import Struct
from msgspec.structs import replace

from stardt import names
from stardt.api.roots import check_root_named
from stardt.arguments import check_choice
from stardt.engines.base import Engine
from stardt.log import counted, printable, visible
from stardt.star.checks import Gaps
from stardt.star.derived.offers import Offer, offers
from stardt.star.resolve import StarSpec, resolve
from stardt.star.roles import ROOT, Age
from stardt.star.selection import SUMMARY
from stardt.star.suggestions import Suggestion, suggest_links
from stardt.survey.scale import TASKS, with_task
from stardt.survey.survey import survey


class RoleReport(Struct, frozen=True):
    role: str
    table: str
    join: str | None
    reason_left_out: str | None
    rows: int | None  # in the table; for the root, those that would train; None if summarised
    null_keys: int | None  # training rows that get as far as this join, and have no key for it
    orphans: int | None  # likewise, with a key that finds no row
    features: dict[str, str]  # column: "ordered" or "categorical"
    left_out: dict[str, str]  # column: reason
    dimensions: list[RoleReport]

    def feature_names(self) -> Iterator[str]:
        """Its own and its dimensions', as `--features` takes them."""
        for column in self.features:
            qualified = ".".join(map(names.quoted_if_needed, (self.role, column)))
            yield column if SUMMARY.match(column) else qualified
        for dimension in self.dimensions:
            yield from dimension.feature_names()


class Inspection(Struct, frozen=True):
    root: RoleReport
    target: str | None
    classes: dict[str, int]
    unlabelled: int
    span: tuple[float, float] | None = None  # the least and greatest value of a regression's target
    children: tuple[Offer, ...] = ()  # one-to-many tables that could be added
    suggestions: tuple[Suggestion, ...] = ()  # links that were neither declared nor given

    def __str__(self) -> str:
        lines = list(_draw(self.root, "", ""))
        if self.target is not None:
            listed = [f"{visible(c)}: {rows:,}" for c, rows in list(self.classes.items())[:10]]
            more = [f"and {len(self.classes) - 10:,} more"] * (len(self.classes) > 10)
            values = f"classes: {'; '.join(listed + more)}"
            if self.span:
                values = f"numbers from {self.span[0]:.10g} to {self.span[1]:.10g}"
            lines += ["", f"Target {self.target}", f"  {values}"]
            lines += [f"  NULL, so not trained on: {self.unlabelled:,}"] * (self.unlabelled > 0)
        if self.suggestions:
            lines += [
                "",
                "Likely links, not joined. `inspect --out SPEC.toml` saves them for training.",
            ]
        for link in self.suggestions:
            lines += [f"  --join {_for_a_shell(link.join)}", f"      {link.evidence}"]
        if self.children:
            lines += ["", "Child tables that could be added:", *(f"  {c}" for c in self.children)]
        return "\n".join(map(printable, lines))

    __repr__ = __str__


def inspect(engine: Engine, spec: StarSpec, task: str | None) -> Inspection:
    check_choice("task", task or TASKS[0], TASKS)
    check_root_named(engine, spec)
    spec = replace(spec, classifies=task == "classification")
    star = with_task(engine, resolve(engine, spec), task)
    roles, selection = star.found.roles, star.selection
    kept = {role for role in star.found.tables if role not in selection.roles_left_out}
    # Before the snapshot is taken, since an error in some other table would end its transaction.
    children = tuple(offers(engine.catalog, roles, kept, engine.dialect.name))
    suggestions = tuple(suggest_links(engine, star, spec.lists.exclude))
    seen = survey(engine, star, roles.on_the_way({*kept, *star.used_dimensions}))
    census, left_out = seen.census, selection.left_out | seen.features.left_out
    ordered = {(f.role, f.column): not f.bins.categorical for f in seen.features.kept}

    def report(role: int) -> RoleReport:
        gaps = None if roles[role].computed else census.gaps.get(role)
        ages = [child for child in roles.children(role) if isinstance(roles[child].derived, Age)]
        places = [(own, c) for own in (role, *ages) for c in star.found.tables[own].columns]
        return RoleReport(
            role=roles[role].name,
            table=str(roles[role].table),
            join=None if role == ROOT else roles.describe_link(role),
            reason_left_out=selection.roles_left_out.get(role),
            rows=None
            if roles[role].computed
            else {**census.table_rows, ROOT: census.rows}.get(role),
            null_keys=gaps.null_keys if gaps else None,
            orphans=gaps.orphans if gaps else None,
            features={
                place[1]: "ordered" if ordered[place] else "categorical"
                for place in places
                if place in ordered
            },
            left_out={place[1]: left_out[place] for place in places if place in left_out},
            dimensions=[report(child) for child in roles.children(role) if child not in ages],
        )

    classes = dict(zip(census.classes.labels, census.classes.rows, strict=True))
    span = (census.scale.least, census.scale.greatest) if census.scale else None
    listed = classes if spec.target and not span else {}
    return Inspection(
        report(ROOT), spec.target, listed, census.unlabelled, span, children, suggestions
    )


def _for_a_shell(text: str) -> str:
    """Double quotes work on Windows too."""
    return f'"{text}"' if re.fullmatch(r"[\w .=]+", text) else shlex.quote(text)


def _draw(role: RoleReport, fork: str, indent: str) -> Iterator[str]:
    heading = f"{fork}{role.role} ({role.table})"
    if role.reason_left_out:
        yield f"{heading}: left out, {role.reason_left_out}"
        return
    unit = "row" if role.join else "training row"
    yield f"{heading}: {'summarised' if role.rows is None else counted(role.rows, unit)}"
    details = [f"join: {role.join}"] if role.join else []
    if role.orphans or role.null_keys:
        details.append(f"no match: {Gaps(role.null_keys or 0, role.orphans or 0)}")
    for kind in ("ordered", "categorical"):
        if columns := [column for column, its in role.features.items() if its == kind]:
            details.append(f"{kind} features: {', '.join(columns)}")
    for reason in dict.fromkeys(role.left_out.values()):
        columns = [column for column, its in role.left_out.items() if its == reason]
        details.append(f"left out ({reason}): {', '.join(columns)}")
    yield from (f"{indent}{'│' if role.dimensions else ' '}   {detail}" for detail in details)
    for child in role.dimensions:
        is_last = child is role.dimensions[-1]
        yield from _draw(
            child, indent + ("└─ " if is_last else "├─ "), indent + ("   " if is_last else "│  ")
        )
