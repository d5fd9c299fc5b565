"""Scores probes against a gallery, and writes the scores and their measures."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from morphlight.recognition.labels import Labeller
from morphlight.recognition.measures import measure
from morphlight.recognition.plots import PLOTS, plot_measures
from morphlight.recognition.scores import match
from morphlight.recognition.tables import MEASURE_TABLES, SCORES, write_measures, write_scores
from morphlight.run.entries import Entry
from morphlight.run.errors import RunError
from morphlight.run.folder import SUMMARY, results_file
from morphlight.run.marker import write_whole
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
    scores = match([each.signature for each in gallery], [each.signature for each in probes], settings.score)
    # A photo's label is taken to be that of its largest face.
    people = ([who(each.source) if each.largest else None for each in side] for side in (gallery, probes))
    numbers: dict[Path, int] = {}
    columns, rows = (
        np.array([numbers.setdefault(each.source.resolve(), len(numbers)) for each in side])
        for side in (gallery, probes)
    )
    measures = measure(scores, next(people), next(people), rows[:, None] == columns)
    enrolled = [at for at, each in enumerate(gallery) if each.signature]
    for name in OUTPUTS:
        (folder / name).unlink(missing_ok=True)
    names = [gallery[at].name for at in enrolled], [each.name for each in probes]
    write_scores(folder / SCORES, scores[:, enrolled], *names, settings.top_k)
    if measures:
        write_measures(folder, measures)
        plot_measures(folder / PLOTS, measures)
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
