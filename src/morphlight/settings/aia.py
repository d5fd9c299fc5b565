"""The settings of `morphlight aia`. Their values and meanings are in conf/aia_*.yaml."""

from dataclasses import dataclass
from typing import Annotated, Literal

from pydantic import ConfigDict, Field, with_config

from morphlight.settings.schema import (
    Count,
    DeviceName,
    ModelSettings,
    NonNegative,
    Positive,
    PositiveCount,
    SolverSettings,
)

Features = Literal["intensity", "log", "edges"]
Resolution = Annotated[int, Field(ge=12, le=256)]
_Share = Annotated[float, Field(ge=0, le=1)]
_Angle = Annotated[float, Field(gt=0, le=180)]
_Degrees = Annotated[float, Field(allow_inf_nan=False)]
_strict = with_config(ConfigDict(extra="forbid"))


@dataclass(frozen=True)
class ShapeSettings:
    modes: PositiveCount
    locality: _Share
    margin: Annotated[float, Field(gt=0, le=0.25)]


@dataclass(frozen=True)
class SubspaceSettings:
    identity_modes: PositiveCount
    illumination_modes: Count
    regions: Annotated[int, Field(ge=1, le=32)]
    evidence: Positive


@dataclass(frozen=True)
class AlignmentSettings(SubspaceSettings):
    resolutions: Annotated[tuple[Resolution, ...], Field(min_length=1)]
    features: Features
    pixels: Annotated[int, Field(ge=100)]
    focus: Annotated[float, Field(ge=0, lt=1)]


@dataclass(frozen=True)
class AppearanceSettings(SubspaceSettings):
    resolution: Resolution


@dataclass(frozen=True)
class LightingSettings:
    people: PositiveCount
    lamps: Annotated[int, Field(ge=2)]
    max_angle: _Angle
    correct_identity: bool


@_strict
@dataclass(frozen=True)
class AIATrainSettings:
    """How an AIA model is learned."""

    name: str
    credit: str
    labels: Literal["files", "fit"]
    mirror: bool
    shape: ShapeSettings
    alignment: AlignmentSettings
    appearance: AppearanceSettings
    lighting: LightingSettings
    detector_pictures: Count
    tensorboard: bool

    @property
    def resolution(self) -> int:
        """The pixels across a face in the finest texture."""
        return max(*self.alignment.resolutions, self.appearance.resolution)


@dataclass(frozen=True)
class AIAQualitySettings:
    min_likeness: float
    min_agreement: float
    min_weakest_part: float
    unconfirmed_margin: NonNegative
    max_shape_rms: Positive
    min_inside: _Share
    min_size: NonNegative
    max_drift: Positive


@dataclass(frozen=True)
class AIAOutputSettings:
    preview: bool
    tensorboard_faces: Count


@_strict
@dataclass(frozen=True)
class AIAFitSettings:
    """How an AIA model is fitted."""

    model: ModelSettings
    solver: SolverSettings
    steps: Annotated[tuple[Count, ...], Field(min_length=1)]
    search_reach: Annotated[float, Field(ge=0, le=0.5)]
    shape_prior: Positive
    quality: AIAQualitySettings
    output: AIAOutputSettings
    device: DeviceName
    batch_size: PositiveCount
    max_faces: PositiveCount | None
    min_face_size: Positive | None
    tensorboard: bool


@_strict
@dataclass(frozen=True)
class AIARenderSettings:
    """What is drawn of an AIA model or its fits."""

    view: Literal["all", "modes", "reconstruction", "identity", "normalised", "relit"]
    relight: str | tuple[_Degrees, _Degrees]
    modes: PositiveCount
    sigmas: Positive
    size: Annotated[int, Field(ge=32, le=1024)]
