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
    people = {name: at for at, name in enumerate(dict.fromkeys(gallery_people).keys() - {None})}
    counted = np.ones(scores.shape, bool) if same_photo is None else ~same_photo
    best = np.full((len(scores), len(people)), -np.inf, scores.dtype)
    own = np.zeros(best.shape, bool)
    number = np.array([people.get(name, -1) for name in probe_people])
    for column, name in enumerate(gallery_people):
        if name is not None:
            at = people[name]
            best[:, at] = np.fmax(best[:, at], np.where(counted[:, column], scores[:, column], np.nan))
            own[:, at] |= counted[:, column] & (number == at)
    labelled = np.array([name is not None for name in probe_people], bool)
    best, own = best[labelled], own[labelled]
    known, genuine, others = own.any(1), best[own], np.where(own, -np.inf, best)
    if not known.any() or not np.isfinite(others).any():
        return None
    ranks = np.where(np.isfinite(genuine), 1 + (others[known] >= genuine[:, None]).sum(1), np.inf)
    alarms = others.max(1)
    strangers = ~known & np.isfinite(alarms)
    verification = Curve.of(genuine, others[np.isfinite(others)])
    alarms = alarms[strangers if strangers.any() else np.isfinite(alarms)]
    watch_list = Curve.of(np.where(ranks == 1, genuine, -np.inf), alarms)
    return Measures(len(people), ranks, int(strangers.sum()), verification, watch_list)
