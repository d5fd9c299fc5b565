"""The settings of `morphlight export`. Their values and meanings are in conf/export.yaml."""

from dataclasses import dataclass
from typing import Annotated, Any, Literal, get_args

from pydantic import BeforeValidator, ConfigDict, Field, ValidationInfo, with_config

from morphlight.settings.views import LARGEST_SIZE

MapName = Literal["depth", "normal", "albedo", "shading", "mask", "face_mask"]


def _listed(maps: Any, others: ValidationInfo) -> Any:
    if not maps and others.data.get("format") == "none":
        raise ValueError("format=none leaves nothing to write without maps. Add maps=all.")
    if maps == "all" or maps is True:
        return get_args(MapName)
    return [maps] if isinstance(maps, str) else maps or []


@with_config(ConfigDict(extra="forbid"))
@dataclass(frozen=True)
class ExportSettings:
    """Everything that an export can be told."""

    format: Literal["glb", "obj", "ply", "csv", "none"]
    maps: Annotated[tuple[MapName, ...], BeforeValidator(_listed)]
    texture_size: Annotated[int, Field(ge=32, le=LARGEST_SIZE)]
    surface: Literal["photo", "model"]
    lux: Annotated[float, Field(ge=0, allow_inf_nan=False)]
