"""The light models' settings. Their values and meanings are in conf/light."""

from dataclasses import dataclass
from typing import Annotated, Literal

from pydantic import Field

_Positive = Annotated[float, Field(gt=0, allow_inf_nan=False)]


@dataclass(frozen=True)
class HarmonicsSettings:
    model: Literal["sh"]
    exposure_sigma: _Positive
    colour_sigma: _Positive
    direction_sigma: _Positive


@dataclass(frozen=True)
class PhongSettings:
    model: Literal["phong"]
    lamps: Annotated[int, Field(ge=1, le=3)]
    shadows: bool
    contrast_sigma: _Positive
    shininess: Annotated[float, Field(ge=2, le=1000)]
    exposure_sigma: _Positive
    colour_sigma: _Positive


LightSettings = Annotated[HarmonicsSettings | PhongSettings, Field(discriminator="model")]
