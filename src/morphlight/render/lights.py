"""The light models, by name."""

from collections.abc import Mapping
from typing import Any

from morphlight.render.harmonics import SphericalHarmonics
from morphlight.render.light import Light
from morphlight.render.phong import Phong

LIGHTS: dict[str, type[Light]] = {"sh": SphericalHarmonics, "phong": Phong}


def make_light(settings: Mapping[str, Any]) -> Light:
    """Return the light model that the settings of a `light` group describe."""
    return LIGHTS[settings["model"]](**{key: value for key, value in settings.items() if key != "model"})
