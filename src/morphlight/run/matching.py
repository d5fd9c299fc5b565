"""Scores probes against a gallery, and writes the scores and their measures."""

import json
import os
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from jaxtyping import Float, Int

from morphlight.io.whole import partial_path, write_whole
from morphlight.recognition.labels import Labeller
from morphlight.recognition.measures import Tally
from morphlight.recognition.plots import PLOTS, plot_measures
from morphlight.recognition.scores import match_blocks
from morphlight.recognition.tables import MEASURE_TABLES, SCORES, write_measures, write_scores
from morphlight.run.entries import Entry
from morphlight.run.errors import RunError
from morphlight.run.folder import SUMMARY, results_file
from morphlight.settings.match import MatchSettings

OUTPUTS = (SCORES, SUMMARY, PLOTS, *MEASURE_TABLES)


def refuse_results_folder(folder: Path) -> None:
    """Keep a fit's own summary from being replaced."""
    if results_file(folder).exists():
        raise RunError(f"{folder} holds a fit's results. Choose another folder, such as {folder / 'match'}.")


def write_matches(
    gallery: Sequence[Entry], probes: Sequence[Entry], settings: MatchSettings, who: Labeller, folder: Path
) -> dict[str, Any]:
    """Write the `OUTPUTS`, and return the summary. Its `measures` are None unless `who` tells people apart."""
    # A photo's label is taken to be that of its largest face.
    tally = Tally(*([who(each.source) if each.largest else None for each in side] for side in (gallery, probes)))
    enrolled = [at for at, each in enumerate(gallery) if each.signature]
    columns, rows = _photo_numbers(gallery, probes) if tally.is_needed else (None, None)

    def scores() -> Iterator[Float[np.ndarray, " G"]]:
        done, score = 0, "combined" if settings.score == "auto" else settings.score
        for block in match_blocks([g.signature for g in gallery], [p.signature for p in probes], score):
            tally.add(block, None if rows is None else rows[done : done + len(block), None] == columns)
            done += len(block)
            yield from block if len(enrolled) == len(gallery) else block.take(enrolled, 1)

    # The files come into the folder only once all of them are whole.
    (staging := partial_path(folder / "match")).mkdir(exist_ok=True)
    try:
        names = [gallery[at].name for at in enrolled], [each.name for each in probes]
        write_scores(staging / SCORES, scores(), *names, settings.top_k)
        if measures := tally.measures():
            write_measures(staging, measures)
            plot_measures(staging / PLOTS, measures)
        for name in OUTPUTS:
            (folder / name).unlink(missing_ok=True)
        for name in (SCORES, *([PLOTS, *MEASURE_TABLES] if measures else [])):
            (staging / name).replace(folder / name)
    finally:
        shutil.rmtree(staging)
    summary = {
        "score": settings.score,
        "gallery": len(gallery),
        "gallery_scored": len(enrolled),
        "probes": len(probes),
        "probes_scored": sum(each.signature is not None for each in probes),
        "measures": measures.summary() if measures else None,
    }
    write_whole(folder / SUMMARY, json.dumps(summary, indent=2, allow_nan=False).encode())
    return summary


def _photo_numbers(*sides: Sequence[Entry]) -> list[Int[np.ndarray, " N"]]:
    """Number the entries so that those of one photo, by whatever path, are alike."""
    numbers: dict[str, int] = {}
    return [
        np.array([numbers.setdefault(os.path.realpath(each.source), len(numbers)) for each in side], np.int32)
        for side in sides
    ]
