"""The people of a clip, and which of them a new face is."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

import numpy as np
from jaxtyping import Float

from morphlight.fit.face import Face
from morphlight.fit.likeness import Look, degrees_apart, likeness
from morphlight.locate.detection import overlap
from morphlight.model.morphable import Scene

# These two bound the memory, and the time that it takes to recognise a face, however long the clip is.
_MOST_PEOPLE, _MOST_LOOKS = 100, 8
_SAME_VIEW_DEGREES = 12.0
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
        """Tell whether a face here is likely to be the one that was there."""
        soon = self.shot == earlier.shot and self.time - earlier.time <= _RETURN_SECONDS
        # A trail that ends with no gap has ended because the face changed.
        return bool(soon and self.frame > earlier.frame + 1 and overlap(self.box, earlier.box) > _RETURN_OVERLAP)


@dataclass
class Person:
    """One face number. The identity and albedo of `scene` are theirs for the whole clip."""

    number: int
    scene: Scene
    place: Place
    looks: list[Look] = field(default_factory=list)

    def learn(self, look: Look) -> None:
        """Keep a look if it is from a new direction."""
        if len(self.looks) < _MOST_LOOKS and not self._looks_like(look):
            self.looks.append(look)

    def contradicts(self, look: Look, least: float) -> bool:
        """Tell whether a look is too unlike those from the same direction, as after a dissolve to someone else."""
        return bool(near := self._looks_like(look)) and float(likeness([look], near).max()) < least

    def _looks_like(self, look: Look) -> list[Look]:
        return [kept for kept in self.looks if degrees_apart([look], [kept]) < _SAME_VIEW_DEGREES]


class Cast:
    """Numbers people in the order in which they appear."""

    def __init__(self, min_likeness: float) -> None:
        self.min_likeness = min_likeness
        self._people: dict[int, Person] = {}
        self._count = 0

    def identify(self, faces: Sequence[Face], place: Place, elsewhere: Collection[int]) -> Person:
        """Return who these fits of one face are: someone new, or a known person who isn't `elsewhere` in the frame."""
        looks = [Look.of(face) for face in faces]

        def score(person: Person) -> float:
            best = float(likeness(looks, person.looks).amax(1).mean())
            return best + _RETURN_ALLOWANCE * place.continues(person.place)

        scores = {number: score(person) for number, person in self._people.items() if number not in elsewhere}
        known = [number for number, value in scores.items() if value >= self.min_likeness]
        return self.enrol(max(known, key=scores.__getitem__, default=self._count), faces[0].scene, place, looks)

    def enrol(self, number: int, scene: Scene, place: Place, looks: Sequence[Look]) -> Person:
        """Add looks to the person with this number, who gets the identity of `scene` if they are new."""
        person = self._people.setdefault(number, Person(number, scene, place))
        person.place, self._count = place, max(self._count, number + 1)
        for look in looks:
            person.learn(look)
        if len(self._people) > _MOST_PEOPLE:
            del self._people[min(self._people.values(), key=lambda each: each.place.time).number]
        return person
