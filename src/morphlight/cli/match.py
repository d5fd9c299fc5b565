"""`morphlight match`."""

import argparse
import re
from collections.abc import Sequence
from dataclasses import fields, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from morphlight.cli.console import say, warn
from morphlight.cli.options import Commands, add_command, add_config_options, add_output_options, split_words, user_path

if TYPE_CHECKING:
    from morphlight.recognition.labels import Labeller
    from morphlight.run.entries import Entry, Fits
    from morphlight.settings.match import MatchSettings
    from morphlight.settings.schema import Settings

_DEFAULT_PARENT = Path("outputs")
_FIT_FOLDERS, _DETAIL_FOLDER = ("gallery-fits", "probe-fits"), ".detail"
_MANY_PAIRS = 2_000_000
_SETTINGS_HELP = """\
GALLERY and PROBES are each a photo, a folder of photos, or the output of `fit` or `aia fit`.

settings (--cfg job prints them all):
  score=auto|combined|texture|coefficients
  top_k=N                      list only each probe's best N
  labels=folder|prefix|none    who is in a photo, for the measures
  any setting of `fit`, such as light=phong or max_faces=1

exit status: 0 if every input was read, 1 if some failed, 2 for a wrong call"""


def register(commands: Commands) -> None:
    """Add the command."""
    parser = add_command(commands, "match", "score how alike each probe is to each gallery face", run, _SETTINGS_HELP)
    parser.add_argument("words", nargs="*", metavar="GALLERY PROBES KEY=VALUE", help="two paths, and settings")
    parser.add_argument("--labels", type=user_path, metavar="FILE", help="a CSV file of photo and person")
    add_output_options(parser, _DEFAULT_PARENT)
    add_config_options(parser)
    parser.add_argument("-m", "--multirun", action="store_true", help="run each value of KEY=A,B into DIR/<n>/")


def run(arguments: argparse.Namespace) -> int:
    """Match the probes to the gallery, once or for each run of a sweep."""
    from morphlight.run import RunError
    from morphlight.run.marker import fresh_folder
    from morphlight.settings.compose import sweep, to_yaml
    from morphlight.settings.match import MatchSettings

    words, overrides = split_words(arguments.words, MatchSettings)
    paths = [user_path(word).absolute() for word in words + arguments.literal_paths]
    variants = sweep(overrides) if arguments.multirun else [overrides]
    runs = [_compose([*_model_of(paths), *variant], arguments.config_dir) for variant in variants]
    if arguments.cfg:
        say("---\n".join(to_yaml(own) + to_yaml(fitting) for own, fitting in runs).rstrip())
        return 0
    if len(paths) != 2:
        raise RunError("Name a gallery and probes: each a photo, a folder of photos, or a results folder.")
    sides, root, status = [_open(path) for path in paths], arguments.output, 0
    for number, (asked, fitting) in enumerate(runs):
        settings, who = _usable(asked, sides), _labeller(asked, arguments.labels)
        root = root or fresh_folder(_DEFAULT_PARENT)
        folder = root / str(number) if arguments.multirun else root
        status |= _match(paths, sides, settings, fitting, who, folder, arguments.overwrite)
    return status


def _compose(overrides: Sequence[str], config_dir: Path | None) -> tuple["MatchSettings", "Settings"]:
    from morphlight.settings.compose import compose
    from morphlight.settings.match import MatchSettings
    from morphlight.settings.schema import Settings

    names = {field.name for field in fields(MatchSettings)}
    own = [item for item in overrides if re.split("[=.]", item.lstrip("+~"))[0] in names]
    rest = [item for item in overrides if item not in own]
    return compose(MatchSettings, own, config_dir), compose(Settings, rest, config_dir)


def _model_of(paths: Sequence[Path]) -> list[str]:
    """Have photos fitted with the model and the kind of light of any results that they are to be compared with."""
    from morphlight.run.entries import Fits, holds_results
    from morphlight.run.folder import model_copy, saved_config

    done = [path for path in paths if holds_results(path)]
    if len(done) != 1 or (fits := Fits(done[0])).flat or not fits.model:
        return []
    folder = fits.file.parent
    return [f"model={model_copy(folder, fits.model['hash'])}", f"light={saved_config(folder)['light']['model']}"]


def _open(path: Path) -> "Fits | list[Path]":
    from morphlight.run import RunError, find_inputs
    from morphlight.run.entries import Fits, holds_results

    if not path.exists():
        raise RunError(f"There is no {path}. Check the path.")
    side = Fits(path) if holds_results(path) else find_inputs([path])
    if not side:
        raise RunError(f"There are no pictures or results in {path}.")
    return side


def _usable(settings: "MatchSettings", sides: Sequence["Fits | list[Path]"]) -> "MatchSettings":
    """Settle the score. The 2D model has only coefficients, and nothing else is quick enough for very long lists."""
    from morphlight.run import RunError

    if not any(not isinstance(side, list) and side.flat for side in sides):
        if settings.score != "auto":
            return settings
        if not (settings.top_k and (pairs := len(sides[0]) * len(sides[1])) > _MANY_PAIRS):
            return replace(settings, score="combined")
        warn(f"The {pairs:,} pairs are ranked by coefficients alone. score=combined is more accurate, and far slower.")
        return replace(settings, score="coefficients")
    if any(isinstance(side, list) for side in sides):
        raise RunError("Results of `aia fit` match only others from the same model. Run it on the photos first.")
    if settings.score in ("combined", "texture"):
        raise RunError(f"Results of `aia fit` have no skin texture for score={settings.score}. Leave it out.")
    return replace(settings, score="coefficients")


def _labeller(settings: "MatchSettings", file: Path | None) -> "Labeller":
    from morphlight.recognition.labels import RULES, read_labels
    from morphlight.run import RunError

    try:
        return read_labels(file) if file else RULES[settings.labels]
    except ValueError as error:
        raise RunError(str(error)) from error


def _match(
    paths: Sequence[Path],
    sides: Sequence["Fits | list[Path]"],
    settings: "MatchSettings",
    fitting: "Settings",
    who: "Labeller",
    folder: Path,
    overwrite: bool,
) -> int:
    from morphlight.run import RunError
    from morphlight.run.entries import check_comparable
    from morphlight.run.matching import OUTPUTS, refuse_results_folder, write_matches
    from morphlight.run.products import claimed

    refuse_results_folder(folder)
    with claimed(folder, "match", settings, {"gallery": paths[0], "probes": paths[1]}, OUTPUTS, overwrite):
        fits: dict[Path, Fits] = {}
        for path, side, name in zip(paths, sides, _FIT_FOLDERS, strict=True):
            if path not in fits:
                fits[path] = _fit(side, fitting, folder / name, overwrite) if isinstance(side, list) else side
        check_comparable(fits[paths[0]], fits[paths[1]])
        cache = None if settings.score == "coefficients" else folder / _DETAIL_FOLDER
        entries = {path: _read(each, cache) for path, each in fits.items()}
        gallery, probes = (entries[path] for path in paths)
        if not any(entry.signature or entry.failed for entry in gallery):
            raise RunError(f"There is no face in the gallery, {paths[0]}.")
        if cache and (pairs := len(gallery) * len(probes)) > _MANY_PAIRS:
            warn(f"Comparing the skin of {pairs:,} pairs will take a while. score=coefficients takes seconds.")
        say(_closing_summary(write_matches(gallery, probes, settings, who, folder), folder))
    return int(any(entry.failed for entry in gallery + probes))


def _fit(photos: list[Path], settings: "Settings", folder: Path, overwrite: bool) -> "Fits":
    from morphlight.cli.progress import Progress
    from morphlight.fit.fitter import Fitter
    from morphlight.run import RunError, fit_photos
    from morphlight.run.entries import Fits

    fitter = Fitter(settings=replace(settings, output=replace(settings.output, mesh=False)))
    # Even with --overwrite, fits from the same settings are kept: they are most of the work.
    for afresh in (False, True):
        try:
            with Progress() as progress:
                fit_photos(
                    fitter,
                    photos,
                    folder,
                    overwrite=afresh,
                    on_plan=progress.start,
                    on_photo=lambda _: progress.add([]),
                )
            break
        except RunError:
            if afresh or not overwrite:
                raise
    return Fits(folder, {str(photo) for photo in photos})


def _read(fits: "Fits", cache: Path | None) -> list["Entry"]:
    from tqdm import tqdm

    with tqdm(desc="Reading", unit=" faces", disable=None, leave=False) as bar:
        entries = fits.entries(cache, bar.update)
    for entry in entries:
        if entry.message:
            warn(entry.message)
    return entries


def _closing_summary(summary: dict[str, Any], folder: Path) -> str:
    from morphlight.recognition.plots import PLOTS
    from morphlight.recognition.tables import SCORES

    lines = [
        "Scored {probes_scored} of {probes} probes against {gallery_scored} of {gallery} gallery entries".format(
            **summary
        )
        + f": {folder / SCORES}"
    ]
    if measures := summary["measures"]:
        figures = "Rank 1: {rank_1:.1%} of {known_probes} probes among {people} people. EER: {eer:.2%}.".format(
            **measures
        )
        return "\n".join([*lines, f"{figures} Curves: {folder / PLOTS}"])
    hint = "For error rates, say who is who: a folder for each person, labels=prefix, or --labels FILE."
    return "\n".join([*lines, hint])
