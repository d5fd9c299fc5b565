"""Draws the faces of a results folder into files."""

import io
import math
import re
from collections.abc import Iterator
from functools import partial
from itertools import starmap
from pathlib import Path
from typing import Any

from PIL import Image

from morphlight.fit.face import Face
from morphlight.io.images import as_png, to_picture
from morphlight.io.whole import write_whole
from morphlight.model.morphable import MorphableModel
from morphlight.render.phong import Phong
from morphlight.run.photos import LastPhoto
from morphlight.run.products import Product, claimed, listed, remove_listed
from morphlight.run.records import Record
from morphlight.run.results import Results, fit_digest
from morphlight.run.spreading import spread
from morphlight.run.writing import sharded, short_stem
from morphlight.settings.compose import SettingsError
from morphlight.settings.views import RenderSettings
from morphlight.views.drawing import ground_colour
from morphlight.views.staging import VIEWS, expression_weights, lamp_parameters

INDEX = "renders.jsonl"
_OUR_PICTURE = re.compile(r"(\d{3,}/)?[\w-]+-[0-9a-f]{12}(-texture)?\.(png|jpg|webp|gif)")
_QUALITY = 92


def render_results(results: Results, settings: RenderSettings, folder: Path, overwrite: bool) -> Iterator[Product]:
    """Draw every face that has no picture in the folder yet. A face that fails stops no other."""
    check_settings(settings, results.model)
    with claimed(folder, "render", settings, {"results": results.file}, [INDEX], overwrite):
        if overwrite:
            remove_listed(folder, INDEX, _OUR_PICTURE)
        drawn = spread(partial(_draw, results, LastPhoto(), settings, folder, overwrite), results.faces())
        yield from listed(folder / INDEX, starmap(Product.of, drawn))


def _draw(
    results: Results,
    photo_of: LastPhoto,
    settings: RenderSettings,
    folder: Path,
    overwrite: bool,
    number: int,
    record: Record,
) -> list[str]:
    files = _file_names(record, number, settings)
    if overwrite or not all((folder / name).exists() for name in files):
        photo = photo_of(record) if _needs_photo(settings) else None
        _write(results.face(record, photo), photo, settings, [folder / name for name in files])
    return files


def check_settings(settings: RenderSettings, model: MorphableModel) -> None:
    """Refuse at once what would fail for every face."""
    try:
        expression_weights(model, model.expression_bounds[:1], settings.expression)
        if settings.relight != "fitted":
            lamp_parameters(Phong(), settings.relight, settings.ambient)
        if settings.background != "photo":
            ground_colour(settings.background)
    except ValueError as error:
        raise SettingsError(str(error)) from error
    if settings.background == "transparent" and _suffix(settings) in ("jpg", "gif"):
        raise SettingsError(f"A .{_suffix(settings)} file can't hold background=transparent. Add format=webp.")


def _suffix(settings: RenderSettings) -> str:
    return "gif" if settings.view == "turntable" and settings.format != "webp" else settings.format


def _surface(settings: RenderSettings) -> str:
    return "shape" if settings.view == "shape" else settings.surface


def _needs_photo(settings: RenderSettings) -> bool:
    return _surface(settings) != "shape" or settings.background == "photo" or settings.texture


def _file_names(record: Record, number: int, settings: RenderSettings) -> list[str]:
    # With the fit's hash in its name, a picture of an earlier fit is never taken for this one's.
    name = sharded(number, f"{short_stem(Path(record['source']))}-{record['face']}-{fit_digest(record)[:12]}")
    return [f"{name}.{_suffix(settings)}", *([f"{name}-texture.png"] if settings.texture else [])]


def _write(face: Face, photo: Image.Image | None, settings: RenderSettings, files: list[Path]) -> None:
    given = settings.yaw, settings.pitch, settings.roll
    yaw, pitch, roll = (usual if own is None else own for own, usual in zip(given, VIEWS[settings.view], strict=True))
    options: dict[str, Any] = {"pitch": pitch, "roll": roll, "light": settings.relight, "ambient": settings.ambient}
    options |= {"expression": settings.expression, "surface": _surface(settings), "size": settings.size}
    options |= {"into": photo} if settings.background == "photo" else {"background": settings.background}
    yaws = [(yaw or 0) + turn for turn in _turns(settings)] if settings.view == "turntable" else [yaw]
    # A turntable passes each angle twice.
    pictures = {each: _picture(face, each, options) for each in dict.fromkeys(yaws)}
    _save([pictures[each] for each in yaws], files[0], settings.turntable.seconds)
    if settings.texture:
        _save([to_picture(face.texture(max(settings.size, 32)))], files[1])


def _turns(settings: RenderSettings) -> list[float]:
    phases = [frame / settings.turntable.frames for frame in range(settings.turntable.frames)]
    if (sweep := settings.turntable.sweep) == 180:
        return [360 * phase for phase in phases]
    return [round(sweep * math.sin(math.tau * phase), 3) for phase in phases]


def _picture(face: Face, yaw: float | None, options: dict[str, Any]) -> Image.Image:
    image = face.render(yaw=yaw, **options)
    picture = to_picture(image[:3])
    if len(image) == 4:
        picture.putalpha(to_picture(image[3:].expand(3, -1, -1)).getchannel(0))
    return picture


def _save(frames: list[Image.Image], file: Path, seconds: float = 0) -> None:
    file.parent.mkdir(exist_ok=True)
    if file.suffix == ".png":
        write_whole(file, as_png(frames[0]))
        return
    content, (first, *rest) = io.BytesIO(), frames
    motion = {"save_all": True, "append_images": rest, "duration": round(1000 * seconds / len(frames)), "loop": 0}
    first.save(content, Image.registered_extensions()[file.suffix], quality=_QUALITY, **(motion if rest else {}))
    write_whole(file, content.getvalue())
