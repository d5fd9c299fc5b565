"""The training photos: the Face Research Lab London Set and the portraits of the US Congress."""

from dataclasses import dataclass
from pathlib import Path

from morphlight.settings.profiles import ProfileTrainSettings
from morphlight.settings.schema import TrainSettings
from morphlight.train.errors import TrainingError

VIEWS = ("front", "left_3quarter", "right_3quarter")
PROFILES = ("left_profile", "right_profile")


@dataclass(frozen=True)
class TrainingPhotos:
    """Lists of photos, one list for each person."""

    neutral: list[list[Path]]
    profiles: list[list[Path]]
    congress: list[list[Path]]


def london_people(data: Path, hold_out: int) -> tuple[list[Path], list[Path]]:
    """Return the folders of the people to train on, and of every Nth person, who is left out."""
    people = sorted(path.parent for path in (data / "london").glob("*/neutral_front.jpg"))
    left_out = people[hold_out - 1 :: hold_out] if hold_out else []
    return [person for person in people if person not in left_out], left_out


def training_photos(data: Path, settings: TrainSettings | ProfileTrainSettings) -> TrainingPhotos:
    """List the photos that the settings ask for."""
    people = london_people(data, settings.london_hold_out)[0][: settings.london_people]
    if len(people) < 3:
        raise TrainingError(
            f"{data / 'london'} must hold at least three people, as PERSON/neutral_front.jpg and so on."
        )
    congress = sorted((data / "congress").glob("*.jpg"))
    wanted = len(congress) if settings.congress_photos is None else settings.congress_photos
    if wanted and not congress:
        raise TrainingError(f"{data / 'congress'} holds no photos. Add them, or use congress_photos=0.")

    def views(names: tuple[str, ...]) -> list[list[Path]]:
        return [[path for name in names if (path := person / f"neutral_{name}.jpg").exists()] for person in people]

    chosen = sorted({index * len(congress) // wanted for index in range(wanted)})
    return TrainingPhotos(views(VIEWS), views(PROFILES), [[congress[index]] for index in chosen])
