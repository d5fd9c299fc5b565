"""Scores and measures as CSV files."""

import csv
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np
from jaxtyping import Float

from morphlight.recognition.measures import Measures

SCORES = "scores.csv"
MEASURE_TABLES = ("cmc.csv", "roc.csv", "watch_list.csv")
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def write_scores(
    file: Path,
    scores: Iterable[Float[np.ndarray, " G"]],
    gallery: Sequence[str],
    probes: Sequence[str],
    top_k: int | None,
) -> None:
    """Write a row for each probe, or with `top_k` a row for each of its best matches. NaN becomes an empty cell."""
    gallery, probes = [*map(as_text, gallery)], [*map(as_text, probes)]
    if top_k is None:
        rows = ([probe, *map(_number, row.tolist())] for probe, row in zip(probes, scores, strict=True))
        _write(file, ["probe", *gallery], rows)
    else:
        _write(file, ["probe", "rank", "gallery", "score"], _best(scores, gallery, probes, top_k))


def write_measures(folder: Path, measures: Measures) -> None:
    """Write the points of the three curves."""
    roc, watch = measures.verification, measures.watch_list
    tables = (
        {"rank": np.arange(1, measures.people + 1), "identification_rate": measures.cmc},
        {"threshold": roc.threshold, "far": roc.false_rate, "frr": 1 - roc.true_rate},
        {"threshold": watch.threshold, "false_alarm_rate": watch.false_rate, "detection_rate": watch.true_rate},
    )
    for name, columns in zip(MEASURE_TABLES, tables, strict=True):
        # Nine digits keep a threshold apart from the next single-precision number.
        _write(
            folder / name,
            list(columns),
            ([f"{cell:.9g}" for cell in row] for row in zip(*columns.values(), strict=True)),
        )


def as_text(name: str) -> str:
    """Keep a spreadsheet from running a name as a formula."""
    return f"'{name}" if name.startswith(_FORMULA_STARTS) else name


def _best(
    scores: Iterable[Float[np.ndarray, " G"]], gallery: Sequence[str], probes: Sequence[str], count: int
) -> Iterator[list[str]]:
    for probe, row in zip(probes, scores, strict=True):
        # Sorting only what can be among the best is far quicker, and still puts ties in the gallery's order.
        least = -np.partition(-row, count - 1)[count - 1] if count < len(row) else np.nan
        near = np.flatnonzero(np.isfinite(row) if np.isnan(least) else row >= least)
        best = near[np.argsort(-row[near], kind="stable")[:count]]
        yield from [[probe, str(rank), gallery[at], _number(row[at])] for rank, at in enumerate(best, 1)] or [
            [probe, "", "", ""]
        ]


def _number(score: float) -> str:
    return f"{score:.6f}".replace("nan", "")


def _write(file: Path, header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    with file.open("w", newline="", encoding="utf-8", errors="surrogateescape") as stream:
        writer = csv.writer(stream)
        writer.writerow(header)
        writer.writerows(rows)
