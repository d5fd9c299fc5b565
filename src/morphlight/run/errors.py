"""What can stop a run, or the reading of its results."""


class RunError(ValueError):
    """Inputs or a results folder that cannot be used; the message says why."""


class PhotoError(RunError):
    """A fitted photo that has since moved or changed."""


class WorkerError(Exception):
    """A job that crashed its process or ran out of time; the message says which, and what to do."""
