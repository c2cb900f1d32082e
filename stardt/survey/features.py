"""Turning candidate columns into features: the bins or categories of each, or why it is dropped."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from functools import partial

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from stardt.counts import Bins
from stardt.engines.base import Engine
from stardt.errors import InputError
from stardt.star import Place
from stardt.star.definition import Definition
from stardt.star.roles import ROOT
from stardt.star.selection import NEAR_UNIQUE, Candidate, unlike_categories
from stardt.survey.census import Census
from stardt.survey.looks import Look, Looker
from stardt.survey.numbering import count_ranks, count_steps, guess_places, has_steps
from stardt.survey.positions import Positions, find_positions, values_at
from stardt.survey.sources import RoleRows
from stardt.survey.summaries import MOST_CATEGORIES, Summary
from stardt.values import ColumnType, to_text

COARSE_BINS = 255  # in exact mode, so that most codes fit a byte; they never change the tree
# With a bin for each value, no rows are read again to find a threshold. That pays on a short table.
MOST_EXACT_BINS, SHORT_ROWS = 4095, 500_000
EXACT_CELLS = 20_000  # such bins of all features, times classes; more cost more than they spare
SAMPLE_ROWS = 30_000
ROWS_FOR_A_ROUGH_BIN = 32
GUESSING_BINS = 16  # whose ends tell the decimal places of a float
MANY_VALUES = 100_000  # in a role's columns together: more are too slow to count one by one
MOSTLY_DISTINCT = 0.9  # of a sample
REPEATS_WORTH_COUNTING = 10  # training rows for each of a role's own


class Feature(Struct, frozen=True):
    role: int
    column: str
    type: ColumnType
    bins: Bins
    positions: Positions | None  # of an ordered type, even one that is treated as categories
    categories: tuple[str, ...] = ()  # by code, from 1


class Features(Struct, frozen=True):
    kept: list[Feature]
    left_out: dict[Place, str]
    for_bitmaps: bool  # if so, a coarse feature has one bin, and its positions are 1, 2, 3, ...


Glimpse = Callable[[], Sequence[Feature]]  # with bins from a sample alone
# Whether counts will come from bitmaps, given some features, how many more there are, and those.
BitmapChoice = Callable[[Sequence[Feature], int, Glimpse], bool]


def profile_features(
    engine: Engine,
    definition: Definition,
    candidates: Sequence[Candidate],
    census: Census,
    max_bins: int | None,
    choose_bitmaps: BitmapChoice | None,
    whole: Census,
) -> Features:
    """`whole` is the census again or, if that is of a sample, its forecast for all the rows."""
    profiler = _Profiler(engine, definition, candidates, census, max_bins, whole)
    return profiler.profile(choose_bitmaps)


class _Profiler:
    def __init__(
        self,
        engine: Engine,
        definition: Definition,
        candidates: Sequence[Candidate],
        census: Census,
        max_bins: int | None,
        whole: Census,
    ) -> None:
        self._engine = engine
        self._definition = definition
        self._candidates = candidates
        self._census, self._whole = census, whole
        self._max_bins = max_bins
        self._positions = find_positions(engine, definition.roles, candidates)
        self._looker = Looker(engine, self._positions, census.rows)
        self._left_out: dict[Place, str] = {}
        self._samples: dict[Candidate, Summary] = {}
        self._exact_cells = 0  # that columns with a bin for each value have taken so far

    def profile(self, choose_bitmaps: BitmapChoice | None) -> Features:
        roles = self._definition.roles
        # Bitmaps need no bins for columns that count in steps, so those wait for the choice.
        long = [c for c in self._candidates if self._own_rows(c.role) > 2 * SAMPLE_ROWS]
        waiting = [c for c in long if choose_bitmaps and has_steps(c) and self._sample_look(c)]
        kept = self._profile([c for c in self._candidates if c not in waiting])
        unnumbered = [c for c, its in kept.items() if choose_bitmaps and its.bins.coarse]
        guesses = self._guess_places(unnumbered)
        hopeful = [*waiting, *guesses]
        known = [its for c, its in kept.items() if c not in guesses]
        glimpse = partial(self._glimpsed, hopeful)
        bitmaps = bool(choose_bitmaps and choose_bitmaps(known, len(hopeful), glimpse))
        stepped = count_steps(self._engine, roles, hopeful if bitmaps else [], guesses, self._rows)
        kept |= self._profile([c for c in waiting if c not in stepped])
        coarse = [c for c, its in kept.items() if bitmaps and its.bins.coarse and c not in stepped]
        plain = {c: self._positions[c] for c in coarse}
        stepped |= count_ranks(self._engine, self._definition, self._whole, plain)
        kept |= {candidate: _numbered(candidate, *found) for candidate, found in stepped.items()}
        return Features([kept[c] for c in self._candidates if c in kept], self._left_out, bitmaps)

    def _guess_places(self, candidates: Sequence[Candidate]) -> dict[Candidate, int]:
        """Of the floats that seem to be short decimals, in the samples taken so far."""
        found = {}
        for candidate in candidates:
            bins = self._samples.get(candidate, Summary()).items
            seen = [end for ends in bins[:: len(bins) // GUESSING_BINS + 1] for end in ends]
            if seen and (places := guess_places(candidate.type, seen)) is not None:
                found[candidate] = places
        return found

    def _sampled(self, candidates: Sequence[Candidate]) -> dict[Candidate, Summary]:
        new = [c for c in candidates if c not in self._samples]
        self._samples |= self._summarise(new, self._sample_look)
        return {c: self._samples[c] for c in candidates if c in self._samples}

    def _glimpsed(self, candidates: Sequence[Candidate]) -> list[Feature]:
        return [
            Feature(c.role, c.column, c.type, self._bins(c, its, True), self._positions[c])
            for c, its in self._sampled(candidates).items()
            if its.distinct
        ]

    def _profile(self, candidates: Sequence[Candidate]) -> dict[Candidate, Feature]:
        # A sample settles the costly cases: a number with many values only needs rough edges, and
        # text that is mostly distinct can be ruled out from the first rows of its table.
        sampled = self._sampled(candidates)
        many = self._values_worth_bins(candidates, sampled)
        rough = {c: s for c, s in sampled.items() if not c.categorical and s.distinct > many}
        suspects = [c for c, s in sampled.items() if c.categorical and s.distinct > SAMPLE_ROWS / 4]
        probed = self._summarise(suspects, self._head_look)
        endless = {c: s for c, s in probed.items() if s.distinct > MOST_CATEGORIES}
        settled = rough | endless
        whole = self._summarise_whole([c for c in candidates if c not in settled], many)

        usable = []
        for candidate in candidates:
            summary = settled.get(candidate) or whole[candidate]
            if reason := "" if candidate in rough else self._reason_to_drop(candidate, summary):
                self._left_out[candidate.role, candidate.column] = reason
            else:
                usable.append((candidate, summary))
        labels = self._number_labels(
            [(c, s) for c, s in usable if c.categorical and c.type.ordered]
        )
        return {
            c: Feature(
                c.role,
                c.column,
                c.type,
                self._bins(c, summary, c in rough),
                self._positions.get(c),
                tuple(labels.get(c, summary.items) if c.categorical else ()),
            )
            for c, summary in usable
        }

    def _values_worth_bins(
        self, candidates: Sequence[Candidate], sampled: Mapping[Candidate, Summary]
    ) -> int:
        values = (
            sampled[c].distinct if c in sampled else min(self._own_rows(c.role), MOST_EXACT_BINS)
            for c in candidates
            if not c.categorical
        )
        bins = sum(count for count in values if COARSE_BINS < count <= MOST_EXACT_BINS)
        cells = self._exact_cells + bins * max(len(self._census.classes.rows), 2)
        if cells > EXACT_CELLS or self._whole.rows > SHORT_ROWS:
            return COARSE_BINS
        self._exact_cells = cells
        return MOST_EXACT_BINS

    def _rows(self, role: int) -> RoleRows:
        """A dimension that is far shorter than the root is read whole, which spares a join."""
        census = self._census
        long = role == ROOT or census.table_rows[role] >= NEAR_UNIQUE * census.reached[role]
        return RoleRows(
            self._engine, self._definition, role, long or census.rows <= 2 * SAMPLE_ROWS
        )

    def _own_rows(self, role: int) -> int:
        return min(self._census.table_rows.get(role, self._census.rows), self._census.reached[role])

    def _sample_look(self, candidate: Candidate) -> Look | None:
        role, census, condensed = candidate.role, self._census, self._definition.multiplicity
        if not candidate.type.ordered:
            if self._own_rows(role) <= 4 * MOST_CATEGORIES or (role == ROOT and condensed):
                return None
            share = SAMPLE_ROWS / census.table_rows.get(role, census.rows)
            return Look(RoleRows(self._engine, self._definition, role, False, share), None, False)
        few = census.reached[role] <= 2 * SAMPLE_ROWS or self._own_rows(role) <= COARSE_BINS
        if few or condensed or self._max_bins or candidate.categorical:
            return None
        return self._rough_look(candidate)

    def _rough_look(self, candidate: Candidate) -> Look:
        # Sampled through the root, a value that many rows lead to shows as heavy.
        role = candidate.role
        share = min(SAMPLE_ROWS, COARSE_BINS * ROWS_FOR_A_ROUGH_BIN) / self._census.reached[role]
        return Look(RoleRows(self._engine, self._definition, role, True, share), COARSE_BINS, False)

    def _head_look(self, candidate: Candidate) -> Look:
        return Look(self._rows(candidate.role), None, listed=False, limit=2 * MOST_CATEGORIES)

    def _full_look(self, candidate: Candidate, most_values: int = 0) -> Look:
        source = self._rows(candidate.role)
        if not candidate.type.ordered:
            return Look(source, None)
        if candidate.categorical:
            return Look(source, MOST_CATEGORIES)
        if self._max_bins:  # these quantiles shape the tree, so they are the training table's own
            return Look(replace(source, reached=True), self._max_bins)
        return Look(source, COARSE_BINS, most_values=most_values)

    def _summarise(
        self, candidates: Sequence[Candidate], choose: Callable[[Candidate], Look | None]
    ) -> dict[Candidate, Summary]:
        return self._looker.summarise({c: look for c in candidates if (look := choose(c))})

    def _summarise_whole(
        self, candidates: Sequence[Candidate], most_values: int
    ) -> dict[Candidate, Summary]:
        samples = self._sample_for_quantiles(candidates)
        to_sort = [c for c, sample in samples.items() if self._is_worth_sorting(c, sample)]
        self._sift({c: sample for c, sample in samples.items() if c not in to_sort})
        whole = self._summarise(
            candidates, lambda c: replace(self._full_look(c, most_values), sorts=c in to_sort)
        )
        return whole | self._summarise([c for c in to_sort if c not in whole], self._full_look)

    def _sample_for_quantiles(self, candidates: Sequence[Candidate]) -> dict[Candidate, Summary]:
        """Of the columns that may have many values."""
        if not self._max_bins or self._definition.multiplicity:
            return {}
        ordered = [c for c in candidates if not c.categorical]
        columns = Counter(c.role for c in ordered)
        long = [c for c in ordered if self._own_rows(c.role) * columns[c.role] >= 2 * MANY_VALUES]
        samples = self._summarise(long, self._rough_look)
        return {c: its for c, its in samples.items() if its.distinct > self._max_bins}

    def _is_worth_sorting(self, candidate: Candidate, sample: Summary) -> bool:
        """To count it would take a huge hash table, of its values or of a dimension's keys."""
        long = self._own_rows(candidate.role) * REPEATS_WORTH_COUNTING >= self._census.rows
        varied = candidate.role != ROOT or sample.distinct > sample.rows / 2
        none_heavy = all(low < high for low, high in sample.items)
        return long and varied and none_heavy and self._looker.sorts_at_once > 0

    def _sift(self, samples: Mapping[Candidate, Summary]) -> None:
        varied = [c for c, its in samples.items() if its.distinct > MOSTLY_DISTINCT * its.rows]
        for role in dict.fromkeys(c.role for c in varied):
            own = {c: samples[c] for c in varied if c.role == role}
            look = self._full_look(next(iter(own)))
            if look.most_bins and self._own_rows(role) * len(own) >= MANY_VALUES:
                self._looker.sift(look.source, own, look.most_bins)

    def _reason_to_drop(self, candidate: Candidate, summary: Summary) -> str:
        census, role = self._census, candidate.role
        reached = self._full_look(candidate).source.reached
        if not summary.distinct:
            return "always missing"
        complete = summary.rows == (census.reached[role] if reached else census.table_rows[role])
        if summary.distinct == 1 and complete and census.reached[role] == census.rows:
            return "constant"
        if not candidate.categorical:
            return ""
        doubt = unlike_categories(summary.distinct, summary.rows, summary.characters, reached)
        if doubt and not candidate.named and not candidate.type.ordered:
            return doubt
        if summary.distinct <= MOST_CATEGORIES:
            return ""
        reason = f"more than {MOST_CATEGORIES:,} categories"
        if candidate.named:
            name = self._definition.roles.feature_name(role, candidate.column)
            raise InputError(f"{name} has {reason}, which is the limit")
        return reason

    def _number_labels(
        self, numbers: list[tuple[Candidate, Summary]]
    ) -> dict[Candidate, list[str]]:
        wanted = ((self._positions[c], [low for low, _ in its.items]) for c, its in numbers)
        values = values_at(self._engine, wanted)
        return {
            c: [to_text(c.type, values[self._positions[c], low]) for low, _ in summary.items]
            for c, summary in numbers
        }

    def _bins(self, candidate: Candidate, summary: Summary, from_sample: bool) -> Bins:
        if not candidate.type.ordered:
            return Bins.of_categories(summary.distinct)
        low, high = np.array(summary.items, np.float64).T
        if from_sample:
            # These must hold any value, seen or not. A heavy value keeps a bin to itself.
            with np.errstate(over="ignore"):
                heavy = high[low == high]
                low = np.unique([-np.inf, *low[1:], *heavy, *np.nextafter(heavy, np.inf)])
                high = np.append(np.nextafter(low[1:], -np.inf), np.inf)
        return Bins(low, high, candidate.categorical, (low < high) & (self._max_bins is None))


def _numbered(candidate: Candidate, positions: Positions, last: int) -> Feature:
    bins = Bins(np.ones(1), np.array([float(last)]), False, np.ones(1, bool))
    return Feature(candidate.role, candidate.column, candidate.type, bins, positions)
