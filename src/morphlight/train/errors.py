"""What stops training, a registration or an import."""

from morphlight.model.file import ModelError


class TrainingError(ModelError):
    """Training cannot go on; the message says why."""
