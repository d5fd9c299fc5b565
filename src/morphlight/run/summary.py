"""summary.json: the figures by which to compare runs."""

import json
from collections import Counter, defaultdict
from pathlib import Path
from typing import Any

from morphlight.io.whole import write_whole
from morphlight.run import journal
from morphlight.run.folder import RESULTS, SUMMARY
from morphlight.run.records import FITTED, FORMAT_VERSION, STATUSES


def write_summary(folder: Path, seconds: float, faces_fitted: int) -> dict[str, Any]:
    """Summarise all of a folder's lines. This run's time and work are added to those of the runs it resumed."""
    statuses, counts = dict.fromkeys(STATUSES, 0), Counter[str]()
    totals: dict[str, float] = defaultdict(float)
    sources = set()
    for record in journal.read_records(folder / RESULTS):
        statuses[record["status"]] += 1
        sources.add(record["source"])
        if record["status"] in FITTED:
            for name, value in {**record["quality"], "iterations": record["iterations"]}.items():
                if isinstance(value, int | float):
                    totals[name] += value
                    counts[name] += 1
    earlier_seconds, earlier_faces = _earlier_work(folder)
    seconds, faces_fitted = seconds + earlier_seconds, faces_fitted + earlier_faces
    summary = {
        "format_version": FORMAT_VERSION,
        "inputs": len(sources),
        "faces": sum(statuses[status] for status in FITTED),
        "status": statuses,
        "mean": {name: round(total / counts[name], 5) for name, total in totals.items()},
        "time": {
            "seconds": round(seconds, 3),
            "faces_fitted": faces_fitted,
            "seconds_per_face": round(seconds / faces_fitted, 4) if faces_fitted else None,
        },
    }
    write_whole(folder / SUMMARY, json.dumps(summary, indent=2, allow_nan=False).encode() + b"\n")
    return summary


def summary_metrics(summary: dict[str, Any]) -> dict[str, float]:
    """Return a summary's numbers under one name each."""
    groups = {group: summary[group] for group in ("status", "mean", "time")}
    return {
        f"{group}/{name}": value
        for group, values in groups.items()
        for name, value in values.items()
        if value is not None
    }


def _earlier_work(folder: Path) -> tuple[float, int]:
    try:
        time = json.loads((folder / SUMMARY).read_bytes())["time"]
        return float(time["seconds"]), int(time["faces_fitted"])
    except (OSError, ValueError, KeyError, TypeError):
        return 0.0, 0
