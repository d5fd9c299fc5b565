"""A run over many photos: its inputs, its output folder, and reading that folder back."""

from morphlight.run.errors import PhotoError, RunError
from morphlight.run.finding import Hints, HintSource
from morphlight.run.inputs import find_inputs, read_list
from morphlight.run.photos import reread_photo
from morphlight.run.pipeline import Outcome, fit_photos
from morphlight.run.points import PointSource
from morphlight.run.records import Record
from morphlight.run.results import Results, load_results

__all__ = [
    "HintSource",
    "Hints",
    "Outcome",
    "PhotoError",
    "PointSource",
    "Record",
    "Results",
    "RunError",
    "find_inputs",
    "fit_photos",
    "load_results",
    "read_list",
    "reread_photo",
]
