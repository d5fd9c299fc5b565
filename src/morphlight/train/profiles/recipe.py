"""Labels the photos, and then trains the profile network on them."""

from collections.abc import Iterator
from pathlib import Path

from morphlight.fit.fitter import chosen_device
from morphlight.geometry.mesh import SurfacePoints
from morphlight.locate.profile_network import PACKAGED
from morphlight.model.file import load_model
from morphlight.model.morphable import MorphableModel
from morphlight.settings.compose import compose
from morphlight.settings.profiles import ProfileTrainSettings
from morphlight.settings.schema import TrainSettings
from morphlight.train.detector_points import cast_detector_points
from morphlight.train.photos import TrainingPhotos
from morphlight.train.profiles.album import LABELS, Album
from morphlight.train.profiles.labelling import label
from morphlight.train.profiles.loop import train_network

OUTPUTS = (PACKAGED.name, "checkpoint.pt", "album")


def mesh_points(model: MorphableModel) -> SurfacePoints:
    """Fix all 468 points of the face mesh to a model. Those that the model has already stay where they are."""
    cast, own = cast_detector_points(model, every=True).detector_points, model.detector_points
    rows = (model.detector_index,)
    return SurfacePoints(cast.triangle.index_put(rows, own.triangle), cast.weights.index_put(rows, own.weights))


def train(photos: TrainingPhotos, folder: Path, settings: ProfileTrainSettings, afresh: bool) -> Iterator[str]:
    """Write the `OUTPUTS`, yielding lines of progress. Unless `afresh`, go on from those that are there."""
    model, device = load_model(), chosen_device(settings.device)
    network, checkpoint, album_folder = (folder / name for name in OUTPUTS)
    if afresh or not (album_folder / LABELS).exists():
        for stale in (checkpoint, album_folder / LABELS):
            stale.unlink(missing_ok=True)
        people, portraits = [views[0].parent for views in photos.neutral], [path for (path,) in photos.congress]
        label(model, people, portraits, compose(TrainSettings).studio).save(album_folder)
    points, album = mesh_points(model), Album.load(album_folder, device)
    yield f"{len(album)} photos are labelled."
    points = SurfacePoints(points.triangle.to(device), points.weights.to(device))
    with device:
        yield from train_network(model.to(device), points, album, (network, checkpoint), settings)
    yield f"The network is {network}. To use it, copy it over {PACKAGED}."
