"""Random pictures of people, with their points: a photo's card, turned, whose face a render may replace."""

from dataclasses import replace

import torch
from jaxtyping import Float, Int, UInt8
from torch import Tensor

from morphlight.geometry.camera import Camera
from morphlight.geometry.mesh import SurfacePoints, vertex_normals
from morphlight.geometry.rotations import angles_from_rotation, rotation_from_angles, rotation_towards
from morphlight.geometry.sampling import sample_pixels, sample_texture
from morphlight.locate.landmarks import MIRROR_ORDER
from morphlight.model.morphable import MorphableModel
from morphlight.render.mouth import mouth_shade
from morphlight.render.rasterise import rasterise
from morphlight.render.renderer import Fragments
from morphlight.train.profiles.album import Album
from morphlight.train.profiles.cards import Cards, face_weights, grid_pixels, grid_triangles
from morphlight.train.profiles.chance import Chance, soft
from morphlight.train.profiles.dressing import dressed, lit
from morphlight.train.profiles.figures import SCENE_MM, SCENE_SIZE, Figures
from morphlight.train.profiles.moods import Moods

# Shares of the scenes: on a studio photo, which alone show turned heads; with a rendered face; and with no card at all.
_STUDIO_SHARE, _RENDERED_SHARE, _BARE_SHARE = 0.8, 0.55, 0.1
_LEAST_BARE_YAW, _MOST_YAW, _PROFILE_FAVOUR = 25.0, 105.0, 2.5
# Every head is mirrored to face right. This is the error in the sine of the yaw by which that is decided.
_SIDE_DOUBT = 0.25


class Scenes:
    """Draws batches on torch's default device."""

    def __init__(self, model: MorphableModel, points: SurfacePoints, cards: Cards) -> None:
        self.model, self.points, self.cards = model, points, cards
        self._moods, self._face = Moods(model), face_weights(model)
        self._inner_mouth = model.any_region("teeth", "tongue", "mouth_interior")[:, None]
        self._grid = grid_triangles(), grid_pixels()
        studio = cards.album.in_studio
        favour = studio * (1 + _PROFILE_FAVOUR * cards.album.rotation[:, 2, 0].abs())
        self._odds = torch.where(studio, _STUDIO_SHARE * favour / favour.sum(), (1 - _STUDIO_SHARE) / (~studio).sum())

    def __call__(self, count: int) -> tuple[UInt8[Tensor, "B 4 S S"], Float[Tensor, "B 468 3"]]:
        """Return pictures with premultiplied alpha, and their points in units of a picture's side, from its middle."""
        model, chance = self.model, Chance(count, 1)
        rows, donors = (torch.multinomial(self._odds, count, replacement=True) for _ in range(2))
        photos, donor, kind = self.cards.album[rows], self.cards.album[donors], chance.uniform(0, 1)
        rendered, bare = (kind < _RENDERED_SHARE).float(), (kind < _BARE_SHARE).float()
        stranger = 0.6 * donor.identity + 0.8 * torch.randn_like(donor.identity)
        identity = photos.identity.lerp(stranger, rendered * chance.uniform(0.3, 1.3).clamp(max=1))
        vertices = model.vertices(identity, photos.expression.lerp(self._moods(donor.expression), rendered))
        vertices, relief = _reshaped(torch.cat([vertices, self.cards.vertices[rows]], 1)).split(
            [vertices.shape[1], self.cards.vertices.shape[1]], 1
        )
        points = self.points.on(vertices, model.triangles)
        camera = _camera(_turned(photos, rendered, bare), points.mean(1))

        # Some photos keep their own background.
        whole = (1 - rendered) * (chance.uniform(0, 1) < torch.where(photos.in_studio, 0.15, 0.6)[:, None])
        rendered, bare = rendered[..., None], bare[..., None]
        card, old_face = self._card(rows, relief, camera, whole)
        head, new_face = self._head(donor, vertices, camera)
        # The card's skin takes the colour of the new face.
        tones = [(each.colour * new_face).sum(2, keepdim=True) + 1 for each in (head, card)]
        gain = torch.lerp(torch.ones(1), (tones[0] / tones[1]).clamp(0.4, 1.5), rendered)
        head = replace(head, alpha=head.alpha * rendered * torch.maximum(soft(4 * (old_face + new_face) - 0.5), bare))
        kept = (1 - bare) * (1 - rendered * torch.maximum(old_face, new_face))
        figures = head.under(replace(card, colour=card.colour * gain, alpha=card.alpha * kept))
        # Few of the photos are of dark skin.
        darker = 1 + (chance.sometimes(0.2) * chance.uniform(0, 1))[..., None]
        figures = replace(figures, colour=(figures.colour.clamp(min=0) / darker) ** darker.sqrt())
        figures = dressed(figures, camera, points)

        pictures = torch.cat([lit(figures, camera) * figures.alpha, figures.alpha], 1)
        screen = camera.screen(points)
        depth = (screen[..., 2:] - screen[..., 2:].mean(1, keepdim=True)) / SCENE_MM
        labels = torch.cat([(screen[..., :2] + 0.5) / SCENE_SIZE - 0.5, depth], 2)
        pictures = (pictures * 255).round().byte().unflatten(2, (SCENE_SIZE, SCENE_SIZE))
        flipped = (camera.rotation[:, 2, :1] + chance.normal(_SIDE_DOUBT) < 0)[..., None]
        twins = labels[:, torch.as_tensor(MIRROR_ORDER)] * torch.tensor([-1, 1, 1])
        return torch.where(flipped[..., None], pictures.flip(3), pictures), torch.where(flipped, twins, labels)

    def _card(
        self, rows: Int[Tensor, " B"], relief: Float[Tensor, "B G 3"], camera: Camera, whole: Float[Tensor, "B 1"]
    ) -> tuple[Figures, Float[Tensor, "B 1 N"]]:
        """Return the turned photos, and where their faces are."""
        triangles, pixels = self._grid
        fragments, depth = _fragments(camera, relief, triangles)
        layers = sample_pixels(self.cards.layers[rows].float(), fragments.interpolate(pixels[None], triangles))
        colour, person, face, normal = layers.split([3, 1, 1, 3], 1)
        alpha = torch.maximum(person, whole[..., None]) * fragments.covered.flatten(1)[:, None]
        return Figures(colour, alpha, normal, depth), face

    def _head(
        self, donor: Album, vertices: Float[Tensor, "B V 3"], camera: Camera
    ) -> tuple[Figures, Float[Tensor, "B 1 N"]]:
        """Return renders in the donors' skins, and where their faces are."""
        model, count = self.model, len(vertices)
        fragments, depth = _fragments(camera, vertices, model.triangles)
        # Less light reaches further into a mouth.
        recess = ((vertices[..., 2:] - 5) / 35).clamp(0.1, 1) * Chance(count, 2).uniform(0.5, 1.1)
        shade = mouth_shade(model, vertices) * torch.lerp(torch.ones(1), recess, self._inner_mouth)
        surface = torch.cat([vertex_normals(vertices, model.triangles), shade, self._face.expand(count, -1, -1)], 2)
        normal, shade, face = fragments.interpolate(surface, model.triangles).split([3, 1, 1], 1)
        uvs = fragments.interpolate(model.uvs[None], model.uv_triangles)
        colour = sample_texture(self.cards.skins[donor.sitting].float(), uvs) * shade
        return Figures(colour, fragments.covered.flatten(1)[:, None].float(), normal, depth), face


def _fragments(
    camera: Camera, vertices: Float[Tensor, "B V 3"], triangles: Int[Tensor, "F 3"]
) -> tuple[Fragments, Float[Tensor, "B 1 N"]]:
    screen = camera.screen(vertices)
    raster = rasterise(screen, triangles, (SCENE_SIZE, SCENE_SIZE), "builtin")
    return Fragments.of(raster, screen, triangles), raster.depth.flatten(1)[:, None].clamp(max=1e5)


def _reshaped(vertices: Float[Tensor, "B V 3"]) -> Float[Tensor, "B V 3"]:
    """Stretch and ripple heads, the same on both sides, so that no person's shape can be learned by heart."""
    count = len(vertices)
    folded = torch.cat([vertices[..., :1].abs(), vertices[..., 1:]], 2)
    waves = (folded @ (torch.randn(count, 3, 6) / 40) + 6.3 * torch.rand(count, 1, 6)).sin()
    across, up, forward = (waves @ (0.9 * torch.randn(count, 6, 3))).unbind(2)
    ripple = torch.stack([across * (vertices[..., 0] / 40).tanh(), up, forward], 2)
    return (vertices + ripple) * (0.035 * torch.randn(count, 1, 3)).exp()


def _turned(photos: Album, rendered: Float[Tensor, "B 1"], bare: Float[Tensor, "B 1"]) -> Float[Tensor, "B 3 3"]:
    """Return rotations near the photos' own. A card can't show what its photo hides, so its turn is limited."""
    chance = Chance(len(photos), 1)
    own = rotation_towards(photos.translation).mT @ photos.rotation
    yaw = angles_from_rotation(own)[:, :1].rad2deg()
    limit = torch.where(yaw.abs() > 65, 14, 30) + 14 * rendered
    turn = chance.normal(0.6).clamp(-1.2, 1.2) * limit + chance.uniform(0, 14) * rendered * (yaw / 40).round().eq(1)
    turn = torch.lerp(turn, chance.uniform(_LEAST_BARE_YAW, _MOST_YAW) * yaw.sign() - yaw, bare)
    turn = (yaw + turn).clamp(-_MOST_YAW, _MOST_YAW) - yaw
    rise = chance.normal(1).clamp(-2.3, 2.3) * (11 + 6 * rendered + 7 * bare)
    zero, upright = torch.zeros_like(turn), torch.tensor([1.0, -1, -1])
    about_y, about_x = (
        rotation_from_angles(torch.cat(angles, 1).deg2rad()) * upright
        for angles in ([turn, zero, zero], [zero, rise, zero])
    )
    return about_x @ about_y @ own


def _camera(rotation: Float[Tensor, "B 3 3"], middle: Float[Tensor, "B 3"]) -> Camera:
    count = len(rotation)
    distance = (1200 * (0.55 * torch.randn(count)).exp()).clamp(330, 4000)
    translation = distance[:, None] * torch.tensor([0, 0, 1]) - (rotation @ middle[..., None])[..., 0]
    return Camera(rotation, translation, distance * SCENE_SIZE / SCENE_MM, torch.full((count, 2), (SCENE_SIZE - 1) / 2))
