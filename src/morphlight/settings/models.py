"""The settings of `morphlight model import`, and of `morphlight model train` on scans."""

from dataclasses import dataclass
from typing import Annotated

from pydantic import ConfigDict, Field, with_config

from morphlight.settings.schema import NonNegative, Positive, PositiveCount

TextureSize = Annotated[int, Field(ge=32, le=1024)]


@dataclass(frozen=True)
class RegistrationSettings:
    stiffness: Annotated[tuple[Positive, ...], Field(min_length=1)]
    steps: PositiveCount
    landmark_weight: NonNegative
    max_distance_mm: Positive


@with_config(ConfigDict(extra="forbid"))
@dataclass(frozen=True)
class ImportSettings:
    """How much of another maker's model is kept."""

    name: str | None
    max_vertices: Annotated[int, Field(ge=2000)] | None
    identity_modes: PositiveCount | None
    albedo_modes: PositiveCount | None
    texture_size: TextureSize
    registration: RegistrationSettings


@with_config(ConfigDict(extra="forbid"))
@dataclass(frozen=True)
class ScanSettings:
    """How a model is learned from scans."""

    name: str
    licence: str
    identity_modes: PositiveCount
    albedo_modes: PositiveCount
    texture_size: TextureSize
    kept_prior: NonNegative
    registration: RegistrationSettings
