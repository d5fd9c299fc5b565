"""Finds the one person of a folder's photos, and fits their faces with one shape and albedo."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import torch
from jaxtyping import Float, Int
from torch import Tensor

from morphlight.fit.face import Face
from morphlight.fit.likeness import Look, likeness
from morphlight.fit.starter import Start
from morphlight.settings.schema import PersonSettings

# Each face is compared with those of so many photos, and not with all, which keeps the time linear.
_COMPARED_PHOTOS, _CANDIDATES_A_PHOTO = 16, 6
# A profile is like a three-quarter view, which is like a frontal one: each round reaches one step further.
_ROUNDS = 4
# The range about the limit over which a likeness comes to count as a whole vote.
_VOTE_WIDTH = 0.08
# In a folder whose photos all agree poorly, a face must be this much worse than the usual one to be a stranger's.
_LEAST_SHORTFALL = 0.07

Solve = Callable[[Sequence[Start], Sequence[int]], Sequence[Face]]


def as_one_person(
    starts: Sequence[Sequence[Start]], alone: Sequence[Sequence[Face]], solve: Solve, settings: PersonSettings
) -> list[list[Face]]:
    """Given each photo's faces as fitted `alone`, fit the person's again together. The others stay as they are."""
    photos = [list(faces) for faces in alone]
    members = {photo: 0 for photo, faces in enumerate(photos) if faces}
    if len(members) > 1 and settings.set_apart:
        members, scores = find_person([[Look.of(face) for face in faces] for faces in photos], settings.min_likeness)
        photos = [
            [replace(face, likeness=score) for face, score in zip(faces, row, strict=True)]
            for faces, row in zip(photos, scores, strict=True)
        ]
    chosen = list(members.items())
    together = [photos[photo][rank] for photo, rank in chosen]
    if len(chosen) > 1:
        together = list(solve([starts[photo][rank] for photo, rank in chosen], [0] * len(chosen)))
    for (photo, rank), face in zip(chosen, together, strict=True):
        # The solver's copies of the shared unknowns differ by rounding.
        scene = replace(face.scene, identity=together[0].scene.identity, albedo=together[0].scene.albedo)
        photos[photo][rank] = replace(face, scene=scene, shared=True, likeness=photos[photo][rank].likeness)
    return photos


def find_person(photos: Sequence[Sequence[Look]], min_likeness: float) -> tuple[dict[int, int], list[list[float]]]:
    """Find who is in the most photos: return their face in each of those, and every face's likeness to them.

    At least two photos must have a face.
    """
    looks = [look for faces in photos for look in faces]
    owner = torch.tensor([photo for photo, faces in enumerate(photos) for _ in faces])
    rows = [row for row in torch.arange(len(looks)).split([len(faces) for faces in photos]) if len(row)]

    def compared_with(columns: Int[Tensor, " C"]) -> Float[Tensor, "faces C"]:
        scores = likeness(looks, [looks[column] for column in columns])
        return scores.masked_fill(owner[:, None] == owner[columns], -1)

    candidates = torch.cat([rows[index][:_CANDIDATES_A_PHOTO] for index in _spread(len(rows))])
    scores = compared_with(candidates)
    by_photo = torch.stack([scores[row].amax(0) for row in rows])
    limit = min(min_likeness, float(by_photo.amax(1).quantile(0.75)) - _LEAST_SHORTFALL)
    # Votes are capped, or two copies of a stranger's photo would outweigh several different ones of the person.
    seed = int(((by_photo - limit) / _VOTE_WIDTH + 0.5).clamp(0, 1).sum(0).argmax())

    members, best = candidates[[seed]], scores[:, seed]
    for _ in range(_ROUNDS):
        leaders = torch.stack(
            [row[best[row].argmax()] if candidates[seed] not in row else candidates[seed] for row in rows]
        )
        found = leaders[(best[leaders] >= limit) | (leaders == candidates[seed])]
        if found.equal(members):
            break
        members = found
        best = best.maximum(compared_with(members[_spread(len(members))]).amax(1))
    ranks = {int(owner[member]): int((owner[:member] == owner[member]).sum()) for member in members}
    values = best.masked_fill(best <= -1, torch.nan).split([len(faces) for faces in photos])
    return ranks, [row.tolist() for row in values]


def _spread(count: int) -> list[int]:
    return torch.linspace(0, count - 1, min(count, _COMPARED_PHOTOS)).round().long().tolist()
