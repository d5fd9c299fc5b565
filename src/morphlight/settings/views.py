"""The settings of `morphlight render`. Their values and meanings are in conf/render.yaml."""

from dataclasses import dataclass
from typing import Annotated, Literal

from pydantic import ConfigDict, Field, with_config

LARGEST_SIZE = 4096

_Degrees = Annotated[float, Field(allow_inf_nan=False)]
_Share = Annotated[float, Field(ge=0, le=1)]


@dataclass(frozen=True)
class TurntableSettings:
    frames: Annotated[int, Field(ge=2, le=360)]
    sweep: Annotated[float, Field(gt=0, le=180)]
    seconds: Annotated[float, Field(gt=0, le=60)]


@with_config(ConfigDict(extra="forbid"))
@dataclass(frozen=True)
class RenderSettings:
    """Everything that new pictures of fitted faces can be told."""

    view: Literal["frontal", "fitted", "left", "right", "left_profile", "right_profile", "shape", "turntable"]
    yaw: _Degrees | None
    pitch: _Degrees | None
    roll: _Degrees | None
    relight: str | tuple[_Degrees, _Degrees]
    ambient: _Share
    expression: str | dict[str, float]
    surface: Literal["photo", "model", "shape"]
    background: str | tuple[_Share, _Share, _Share]
    size: Annotated[int, Field(ge=16, le=LARGEST_SIZE)]
    format: Literal["png", "jpg", "webp"]
    texture: bool
    turntable: TurntableSettings
