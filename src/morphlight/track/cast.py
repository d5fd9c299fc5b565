"""The people of a clip, and which of them a new face is."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

import numpy as np
from jaxtyping import Float

from morphlight.fit.likeness import Look, degrees_apart, likeness
from morphlight.locate.detection import overlap
from morphlight.model.morphable import Scene

# These two bound the memory, and the time that it takes to recognise a face, however long the clip is.
_MOST_PEOPLE, _MOST_LOOKS = 100, 8
_SAME_VIEW_DEGREES = 12.0
# What equal coefficients add to the likeness of any two faces.
_WORTH_OF_SHARED_IDENTITY = 0.05
# A face that turns up where one was lost, this soon and in the same shot, needs so much less likeness to be that one.
_RETURN_SECONDS, _RETURN_OVERLAP, _RETURN_ALLOWANCE = 2.0, 0.3, 0.05


@dataclass(frozen=True)
class Place:
    """When and where a face was."""

    shot: int
    frame: int
    time: float
    box: Float[np.ndarray, "4"]

    def continues(self, earlier: "Place") -> bool:
        """Tell whether a face here could be the one that was there."""
        soon = self.shot == earlier.shot and self.time - earlier.time <= _RETURN_SECONDS
        return bool(soon and overlap(self.box, earlier.box) > _RETURN_OVERLAP)


@dataclass
class Person:
    """One face number. The identity and albedo of `scene` are theirs for the whole clip."""

    number: int
    scene: Scene
    place: Place
    looks: list[Look] = field(default_factory=list)

    def learn(self, look: Look) -> None:
        """Keep a look if it is from a new direction."""
        if len(self.looks) < _MOST_LOOKS and not _from_same_view(look, self.looks):
            self.looks.append(look)


def contradicts(look: Look, known: Sequence[Look], min_likeness: float) -> bool:
    """Tell whether a look is unlike those from its direction, though fitted as that person, as after a dissolve."""
    near = _from_same_view(look, known)
    return bool(near) and float(likeness([look], near).max()) < min_likeness + _WORTH_OF_SHARED_IDENTITY


def _from_same_view(look: Look, known: Sequence[Look]) -> list[Look]:
    return [each for each in known if degrees_apart([look], [each]) < _SAME_VIEW_DEGREES]


class Cast:
    """Numbers people in the order in which they appear."""

    def __init__(self, min_likeness: float) -> None:
        self.min_likeness = min_likeness
        self._people: dict[int, Person] = {}
        self._count = 0

    def identify(
        self, scene: Scene, looks: Sequence[Look], place: Place, elsewhere: Collection[int], fleeting: bool
    ) -> Person:
        """Return whom these looks show: someone new, or a known person who isn't `elsewhere` in the frame.

        A `fleeting` face is usually one that is being covered, so its place counts for more than its looks.
        """

        def score(person: Person) -> float:
            # A trail that ended with no gap has ended because the face changed.
            returned = place.frame > person.place.frame + 1
            allowance = self.min_likeness if fleeting else _RETURN_ALLOWANCE * returned
            return float(likeness(looks, person.looks).amax(1).mean()) + allowance * place.continues(person.place)

        scores = {number: score(person) for number, person in self._people.items() if number not in elsewhere}
        known = [number for number, value in scores.items() if value >= self.min_likeness]
        return self.enrol(max(known, key=scores.__getitem__, default=self._count), scene, place, looks)

    def enrol(self, number: int, scene: Scene, place: Place, looks: Sequence[Look]) -> Person:
        """Add looks to the person with this number, who gets the identity of `scene` if they are new."""
        person = self._people.setdefault(number, Person(number, scene, place))
        person.place, self._count = place, max(self._count, number + 1)
        for look in looks:
            person.learn(look)
        if len(self._people) > _MOST_PEOPLE:
            del self._people[min(self._people.values(), key=lambda each: each.place.time).number]
        return person
