"""Learns skin colour from fitted photos: divide out the light, unwrap, merge, and find the principal modes."""

from collections.abc import Sequence

import torch
from jaxtyping import Float
from torch import Tensor

from morphlight.fit.face import Face
from morphlight.fit.unwrap import Unwrapper
from morphlight.model.morphable import MorphableModel
from morphlight.model.pca import pca
from morphlight.render.colour import luma
from morphlight.train.markup import LOWER_INNER_LIP, UPPER_INNER_LIP
from morphlight.train.template import fill_gaps

# Seen this little, a texel is half the photos' and half the current model's.
_PRIOR_WEIGHT = 0.03
_SPREAD_MM = 35.0
_HAIR_CONTRAST = 0.12
_TONE_BANDWIDTH = 0.06


class AlbedoLearner:
    """Makes one complete, mirror-symmetric albedo texture for each person."""

    def __init__(self, model: MorphableModel) -> None:
        self.model, self.size = model, model.mean_albedo.shape[-1]
        self.unwrap = Unwrapper(model, self.size)
        texels = self.unwrap.texels
        self.covered = texels.covered[0]
        regions = texels.interpolate(model.region_weights.T[None], model.triangles)[0]
        self.regions = dict(zip(model.info.region_names, regions, strict=True))
        position = texels.interpolate(model.mean_shape[None], model.triangles)[0]
        x, y, _ = position
        outer = (self.regions["skin"] + self.regions["neck"]).clamp(max=1)
        # Bare skin is the cheeks and the forehead; its colour is carried on over scalp, ears and neck.
        self._bare = (
            outer
            * self.regions["face"] ** 4
            * (((y > -28) & (y < 8) & (x.abs() > 24)) | ((y > 58) & (y < 75) & (x.abs() < 35)))
        )
        temples = torch.minimum((y - 47) / 5, (x.abs() - 44) / 8)
        self._near_hair = outer * torch.stack([(y - 56) / 8, (x.abs() - 56) / 8, temples]).amax(0).clamp(0, 1)
        self._beyond = outer * (1 - self.regions["face"] ** 2)
        self._inside_mouth = (
            sum((self.regions[name] for name in ("teeth", "tongue", "mouth_interior")), 0 * x).ceil().clamp(0, 1)
        )
        self._sources = self._bare.nonzero()[::16, 0]
        self._spread = torch.softmax(-torch.cdist(position.T, position.T[self._sources]) / _SPREAD_MM, 1)

    def texture(self, faces: Sequence[Face], *, studio: bool) -> Float[Tensor, "3 H W"]:
        """Merge one person's photos. A studio's light is taken to be white and of one strength for everybody."""
        views = [self._view(face, studio) for face in faces]
        total = (
            sum(albedo * weight for albedo, weight in views)
            + _PRIOR_WEIGHT * self.model.texture(faces[0].scene.albedo)[0]
        )
        weight = sum(weight for _, weight in views) + _PRIOR_WEIGHT
        seen = ((total + total.flip(-1)) / (weight + weight.flip(-1))).flatten(1)  # type: ignore[union-attr]

        bare = seen[:, self._sources]
        usual = bare.median(1, keepdim=True).values
        skin = torch.lerp(bare, usual, self._unlike(bare, usual)) @ self._spread.T
        hidden = torch.maximum(self._beyond, self._near_hair * self._unlike(seen, skin))
        # The fit doesn't follow teeth and tongue closely enough to learn their colour.
        complete = torch.lerp(torch.lerp(seen, skin, hidden), self.model.mean_albedo.flatten(1), self._inside_mouth)
        return fill_gaps(complete.unflatten(1, (self.size, self.size)), self.covered)

    def model_from(
        self, textures: Float[Tensor, "N 3 H W"], trust: Float[Tensor, " N"], modes: int
    ) -> tuple[MorphableModel, Tensor]:
        """Return the model with these textures' principal modes, and the modes' variances.

        A rare skin tone counts for more, so that the model serves it as well as a common one.
        """
        tone = luma(textures).flatten(1) @ self._bare / self._bare.sum()
        commonness = torch.exp(-0.5 * ((tone[:, None] - tone) / _TONE_BANDWIDTH) ** 2) @ trust
        importance = (self.regions["sampling"] / self.regions["sampling"].sum()).view(self.size, self.size)
        mean, basis, variances = pca(textures, modes, trust * commonness**-0.7, importance.clamp(min=0))
        return self.model.replace(mean_albedo=mean, albedo_basis=basis), variances

    def _view(self, face: Face, studio: bool) -> tuple[Float[Tensor, "3 H W"], Float[Tensor, "1 H W"]]:
        albedo, weight = self.unwrap(face, normalise_light=studio)
        # Where the mouth is open, the least misfit would paint teeth on the lips.
        gap = face.landmarks_3d[UPPER_INNER_LIP, 1] - face.landmarks_3d[LOWER_INNER_LIP, 1]
        openness = min(max(float(gap.mean() - 2) / 2, 0), 1)
        return albedo, weight * (1 - openness * (2 * self.regions["lips"]).clamp(0, 1).view_as(weight))

    @staticmethod
    def _unlike(colours: Float[Tensor, "3 N"], skin: Float[Tensor, "3 #N"]) -> Float[Tensor, " N"]:
        ratio = ((colours - skin).norm(dim=0) / skin.norm(dim=0) / _HAIR_CONTRAST) ** 4
        return ratio / (1 + ratio)
