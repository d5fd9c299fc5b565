"""Identification, verification and watch-list measures (thesis section 2.5), from any table of scores.

A person with several gallery pictures gets the best of their scores. A tie counts against the true person. A probe
without a score is a miss and a false rejection, but is left out of the false acceptances, which it would flatter.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from jaxtyping import Bool, Float

_RANKS, _FALSE_RATES = (1, 5, 10), (0.1, 0.01, 0.001)
_FALSE_STEPS = 200


@dataclass(frozen=True)
class Curve:
    """At each rising threshold, the shares of true and of false claims that score at least as much."""

    threshold: Float[np.ndarray, " T"]
    true_rate: Float[np.ndarray, " T"]
    false_rate: Float[np.ndarray, " T"]

    @classmethod
    def of(cls, true: Float[np.ndarray, " N"], false: Float[np.ndarray, " M"]) -> "Curve":
        """Find every corner of the curve. A true claim that can never succeed scores minus infinity."""
        true, false = np.sort(true), np.sort(false)
        # The corners are at the true scores. A sample of the false ones, dense at the top, traces the rate between.
        sample = false[-np.geomspace(1, len(false), _FALSE_STEPS).round().astype(int)]
        steps = np.concatenate([true[np.isfinite(true)], sample])
        threshold = np.unique([steps, np.nextafter(steps, np.inf)])
        return cls(threshold, *(1 - np.searchsorted(each, threshold) / len(each) for each in (true, false)))

    def true_rate_at(self, false_rate: float) -> float:
        """Return the best true rate at no more than this false rate."""
        return float(self.true_rate[self.false_rate <= false_rate + 1e-12].max())

    @property
    def equal_error(self) -> tuple[float, float]:
        """The rate at which false acceptances and false rejections are equal, and its threshold."""
        gap = 1 - self.true_rate - self.false_rate
        if (equal := gap == 0).any():
            return float(self.false_rate[equal][0]), float(self.threshold[equal][[0, -1]].mean())
        after = max(int(np.argmax(gap >= 0)), 1)
        near = slice(after - 1, after + 1)
        rate, threshold = (float(np.interp(0, gap[near], each[near])) for each in (self.false_rate, self.threshold))
        return rate, threshold


@dataclass(frozen=True)
class Measures:
    """`ranks` has the true person's place for each probe of someone in the gallery, and infinity for a miss.

    `strangers` counts the scored probes of people who are not in it. Without any, the watch list's false alarms come
    from the other probes, each with its own person taken off the list.
    """

    people: int
    ranks: Float[np.ndarray, " N"]
    strangers: int
    verification: Curve
    watch_list: Curve

    @property
    def cmc(self) -> Float[np.ndarray, " people"]:
        """The share of probes whose person is among the first 1, 2, 3 and so on."""
        return np.searchsorted(np.sort(self.ranks), np.arange(1, self.people + 1), "right") / len(self.ranks)

    def summary(self) -> dict[str, Any]:
        """Return the headline figures."""
        eer, threshold = self.verification.equal_error
        return {
            "people": self.people,
            "known_probes": len(self.ranks),
            "stranger_probes": self.strangers,
            **{f"rank_{rank}": float(np.mean(self.ranks <= rank)) for rank in _RANKS},
            "eer": eer,
            "eer_threshold": threshold,
            **{f"frr_at_far_{rate}": 1 - self.verification.true_rate_at(rate) for rate in _FALSE_RATES},
            **{f"detection_at_false_alarm_{rate}": self.watch_list.true_rate_at(rate) for rate in _FALSE_RATES},
        }


def measure(
    scores: Float[np.ndarray, "P G"],
    gallery_people: Sequence[str | None],
    probe_people: Sequence[str | None],
    same_photo: Bool[np.ndarray, "P G"] | None = None,
) -> Measures | None:
    """Measure scores, in which NaN is a failure. Faces of no known person and pairs in `same_photo` are left out.

    There are no measures, and the result is None, unless both a true and a false claim can be tried.
    """
    tally = Tally(gallery_people, probe_people)
    tally.add(scores, same_photo)
    return tally.measures()


class Tally:
    """`measure` for a table whose rows come in blocks. It keeps one number for each probe and person."""

    def __init__(self, gallery_people: Sequence[str | None], probe_people: Sequence[str | None]) -> None:
        people = dict.fromkeys(name for name in gallery_people if name is not None)
        numbers: dict[str | None, int] = {name: at for at, name in enumerate(people)}
        owners = np.array([numbers.get(name, -1) for name in gallery_people], np.int32)
        # The labelled columns, person by person, and where each person's begin.
        self._columns = np.argsort(owners, kind="stable")[np.count_nonzero(owners < 0) :]
        self._starts = np.searchsorted(owners[self._columns], np.arange(len(numbers)))
        self._owners, self._claims = owners, np.array([numbers.get(name, -1) for name in probe_people], np.int32)
        self._labelled = np.array([name is not None for name in probe_people], bool)
        strangers = (self._labelled & (self._claims < 0)).any()
        self.is_needed = bool((self._claims >= 0).any() and (len(numbers) > 1 or strangers))
        self._row = 0
        self._parts: list[tuple[np.ndarray, ...]] = []

    def add(self, scores: Float[np.ndarray, "rows G"], same_photo: Bool[np.ndarray, "rows G"] | None = None) -> None:
        """Take the next probes' scores."""
        rows, self._row = slice(self._row, self._row + len(scores)), self._row + len(scores)
        if not self.is_needed:
            return
        claims, labelled = self._claims[rows], self._labelled[rows]
        own = self._owners == claims[:, None]
        best = np.fmax(scores, -np.inf)
        if same_photo is not None:
            best[same_photo], own[same_photo] = -np.inf, False
        known = (own.any(1) & (claims >= 0))[labelled]
        best, claims = best[labelled].take(self._columns, 1), claims[labelled]
        if len(self._starts) < len(self._columns):
            best = np.maximum.reduceat(best, self._starts, 1)
        genuine = best[known, claims[known]]
        best[known, claims[known]] = -np.inf
        ranks = np.where(np.isfinite(genuine), 1 + np.count_nonzero(best[known] >= genuine[:, None], 1), np.inf)
        self._parts.append((known, genuine, ranks, best.max(1), best[np.isfinite(best)]))

    def measures(self) -> Measures | None:
        """Return the measures of all the rows."""
        if not self._parts:
            return None
        self._parts = [tuple(map(np.concatenate, zip(*self._parts, strict=True)))]
        known, genuine, ranks, alarms, false = self._parts[0]
        if not (known.any() and len(false)):
            return None
        strangers = ~known & np.isfinite(alarms)
        alarms = alarms[strangers if strangers.any() else np.isfinite(alarms)]
        watch_list = Curve.of(np.where(ranks == 1, genuine, -np.inf), alarms)
        return Measures(len(self._starts), ranks, int(strangers.sum()), Curve.of(genuine, false), watch_list)
