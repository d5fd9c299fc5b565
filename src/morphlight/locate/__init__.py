"""Finding faces and their landmarks, with MediaPipe's networks run by LiteRT and one of our own for profiles."""

from morphlight.locate.detection import Detection
from morphlight.locate.locator import FaceLocator

__all__ = ["Detection", "FaceLocator"]
