"""What a run says while it works, and when it ends."""

from collections import Counter
from typing import NoReturn, Self

from tqdm import tqdm

from morphlight.cli.console import warn
from morphlight.run import Outcome, Record, load_results
from morphlight.run.folder import FACES, OVERLAYS, SUMMARY, TENSORBOARD, results_file
from morphlight.run.marker import REPORT, is_report
from morphlight.run.resume import Plan
from morphlight.settings.aia import AIAFitSettings
from morphlight.settings.schema import Settings

_SET_APART = (
    "set apart, as it is unlike the folder's other photos. If it is the same person, add person.set_apart=false."
)


class Progress:
    """A bar, on a terminal only, and a message for each input or face that is not ok."""

    def __init__(self) -> None:
        self._bar: tqdm[NoReturn] | None = None
        self._frames = Counter[str]()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._bar is not None:
            self._bar.close()

    def start(self, plan: Plan) -> None:
        """Show the bar."""
        for path, reason in plan.lost.items():
            warn(f"{path}: unreadable: {reason}" + ("" if path in plan.dropped else " Its earlier result is kept."))
        for path in plan.dropped:
            warn(f"{path} is gone, and its folder is being fitted again, so its earlier result is dropped.")
        total = plan.skipped + len(plan.photos)
        # Photos finish in bursts, so only the rate over the whole run means anything.
        self._bar = tqdm(
            desc="Fitting", total=total, initial=plan.skipped, unit=" photos", disable=None, leave=False, smoothing=0
        )

    def add(self, records: list[Record]) -> None:
        """Count a photo, or a frame of a video."""
        if records and records[0].get("frame") is not None:
            self._add_frame(records)
            return
        self._frames.clear()
        for record in records:
            if record["status"] != "ok":
                face = f", face {record['face']}" if len(records) > 1 else ""
                warn(f"{record['source']}{face}: {record['status']}: {record['message']}")
        if any(record.get("likeness") is not None for record in records) and not any(
            each["person"] for each in records
        ):
            warn(f"{records[0]['source']}: {_SET_APART}")
        if self._bar is not None:
            self._bar.update()

    def _add_frame(self, records: list[Record]) -> None:
        """A video gets one message, and not one for each frame."""
        first = records[0]
        self._frames.update({record["status"] for record in records} - {"ok"})
        if self._bar is not None:
            self._bar.set_postfix_str(f"frame {first['frame']}", refresh=first["frame"] % 8 == 0)
        if first["last_frame"]:
            if self._frames:
                counts = ", ".join(f"{status} in {count}" for status, count in self._frames.items())
                warn(f"{first['source']}: {counts} of its {first['frame'] + 1} frames. Their lines say why.")
            self.add([])


def closing_summary(outcome: Outcome, settings: Settings | AIAFitSettings) -> str:
    """Return what was found, and where the files are."""
    summary, folder = outcome.summary, outcome.folder
    statuses = ", ".join(f"{count} {status}" for status, count in summary["status"].items() if count)
    resumed = f" ({_counted(outcome.skipped, 'input')} already done)" if outcome.skipped else ""
    places = {"Results": results_file(folder), "Summary": folder / SUMMARY}
    if summary["faces"] == 1:
        face = next(load_results(folder).faces())
        places |= {name.title(): folder / face[name] for name in ("mesh", "preview") if face.get(name)}
    elif (folder / FACES).is_dir():
        places["Faces"] = folder / FACES
    if overlays := list((folder / OVERLAYS).glob("*.mp4")):
        places["Overlay"] = overlays[0] if len(overlays) == 1 else folder / OVERLAYS
    if is_report(folder / REPORT):
        places["Report"] = folder / REPORT
    if settings.tensorboard:
        places["TensorBoard"] = folder / TENSORBOARD
    heading = f"{_counted(summary['faces'], 'face')} in {_counted(summary['inputs'], 'input')}: {statuses}."
    lines = [f"  {title + ':':<13}{path}" for title, path in places.items()]
    return "\n".join([f"{heading} Took {outcome.seconds:.1f} s{resumed}.", *lines])


def _counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"
