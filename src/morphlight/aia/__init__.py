"""The 2D path: an Active Illumination and Appearance model, which keeps identity and light apart."""

from morphlight.aia.drawing import mode_sheets
from morphlight.aia.examples import Example
from morphlight.aia.face import AIAFace
from morphlight.aia.file import load_aia, save_aia
from morphlight.aia.fitter import AIAFitter
from morphlight.aia.measures import point_to_curve, point_to_point
from morphlight.aia.model import AIAModel
from morphlight.aia.training import train_aia

__all__ = [
    "AIAFace",
    "AIAFitter",
    "AIAModel",
    "Example",
    "load_aia",
    "mode_sheets",
    "point_to_curve",
    "point_to_point",
    "save_aia",
    "train_aia",
]
