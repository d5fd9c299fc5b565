"""The training loop. It makes its own pictures as it goes, and goes on from its last checkpoint."""

from collections.abc import Iterator
from itertools import count
from pathlib import Path

import torch
from jaxtyping import Float
from torch import Tensor

from morphlight.geometry.mesh import SurfacePoints
from morphlight.io.whole import replacing
from morphlight.locate.landmarks import POINTS
from morphlight.locate.profile_network import ProfileNetwork
from morphlight.model.morphable import MorphableModel
from morphlight.settings.profiles import ProfileTrainSettings
from morphlight.train.profiles.album import Album
from morphlight.train.profiles.cards import Cards
from morphlight.train.profiles.figures import SCENE_SIZE
from morphlight.train.profiles.muon import Muon
from morphlight.train.profiles.scenes import Scenes
from morphlight.train.profiles.snapshots import Snapshots, clutter, snapshots

# Upper and lower points of the lids and of the lips. The gaps between them count apart from where they are.
_GAPS = [(159, 145), (158, 153), (160, 144), (386, 374), (385, 380), (387, 373), (13, 14), (82, 87), (312, 317)]
_DEPTH_WEIGHT, _GAP_WEIGHT, _SIGMA_WEIGHT = 0.4, 0.5, 0.1
# In sides of a crop.
_USUAL_ERROR, _FACELESS_ERROR = 0.015, 0.25
_WARM_UP_STEPS, _COOLING_SHARE, _CHECKPOINT_STEPS = 60, 0.7, 250
# The share of the pool that is filled before the first step.
_FIRST_FILL = 0.15


def loss_of(
    points: Float[Tensor, "B P 3"],
    sigma: Float[Tensor, "B P"],
    truth: Float[Tensor, "B P 3"],
    present: Float[Tensor, "B 1"],
) -> Float[Tensor, ""]:
    """Score points by their distance, and errors by their likelihood under a long-tailed distribution."""
    miss = points - truth
    distance = (miss[..., :2].square().sum(2) + 1e-8).sqrt()
    upper, lower = (list(side) for side in zip(*_GAPS, strict=True))
    gaps = (miss[:, upper, :2] - miss[:, lower, :2]).abs().sum(2).mean(1, keepdim=True)
    # Weights of 1 / sigma, as the likelihood has them, would give up on the hard faces, which the network is for.
    weights = present * (_USUAL_ERROR / sigma.detach()).sqrt().clamp(max=2)
    placing = weights * (distance + _DEPTH_WEIGHT * miss[..., 2].abs() + _GAP_WEIGHT * gaps) / _USUAL_ERROR
    observed = torch.where(present > 0, distance.detach(), _FACELESS_ERROR)
    # A density of exp(-√3 r / sigma) has the standard deviation sigma along each axis.
    return (placing + _SIGMA_WEIGHT * (3**0.5 * observed / sigma + 2 * sigma.log())).mean()


def train_network(
    model: MorphableModel, points: SurfacePoints, album: Album, files: tuple[Path, Path], settings: ProfileTrainSettings
) -> Iterator[str]:
    """Train on torch's default device. Now and then, write the network and a checkpoint, and yield a line."""
    torch.manual_seed(settings.seed)
    network = ProfileNetwork().to(memory_format=torch.channels_last)  # type: ignore[call-overload]
    muon = Muon([each for each in network.parameters() if each.ndim == 4], settings.weight_decay)
    adam = torch.optim.Adam([each for each in network.parameters() if each.ndim != 4], betas=(0.9, 0.98), fused=True)
    parts, (file, checkpoint), done = (network, muon, adam), files, 0
    if checkpoint.exists():
        done, *states = torch.load(checkpoint, torch.get_default_device(), weights_only=True)
        for part, state in zip(parts, states, strict=True):
            part.load_state_dict(state)
        torch.manual_seed(settings.seed + done)

    errors = []
    batches = _batches(Scenes(model, points, Cards.of(model, album)), settings)
    for step, (crops, truth, present) in zip(range(done + 1, settings.steps + 1), batches, strict=False):
        left = 1 - (step - 1) / settings.steps
        rate = settings.learning_rate * min(step / _WARM_UP_STEPS, 1, left / _COOLING_SHARE)
        muon.param_groups[0]["lr"], adam.param_groups[0]["lr"] = rate, rate / 2
        found, sigma = network(crops)
        network.zero_grad()
        loss_of(found, sigma, truth, present).backward()
        torch.nn.utils.clip_grad_norm_(network.parameters(), 2.0)
        adam.step()
        muon.step()
        errors.append((found.detach() - truth)[..., :2].norm(dim=2).mean(1))
        if step % _CHECKPOINT_STEPS == 0 or step == settings.steps:
            with replacing(file) as weights, replacing(checkpoint) as everything:
                network.save(weights)
                torch.save([step, *(part.state_dict() for part in parts)], everything)
            error = torch.cat(errors).median()
            yield f"Step {step} of {settings.steps}: the median face is off by {error:.2%} of its crop."
            errors.clear()


def _batches(scenes: Scenes, settings: ProfileTrainSettings) -> Iterator[Snapshots]:
    """Drawing a scene costs more than a step on it, so each is kept for a while, and cropped anew every time."""
    size, backgrounds = settings.batch_size, clutter(scenes.cards.album.crops, settings.backgrounds)
    pictures = torch.empty(settings.pool * size, 4, SCENE_SIZE, SCENE_SIZE, dtype=torch.uint8)
    labels = torch.empty(len(pictures), POINTS, 3)
    for drawn in count(1):
        first = (drawn - 1) % settings.pool * size
        pictures[first : first + size], labels[first : first + size] = scenes(size)
        for _ in range(settings.reuse if drawn >= _FIRST_FILL * settings.pool else 0):
            rows = torch.randint(min(drawn, settings.pool) * size, (size,))
            yield snapshots(pictures[rows], labels[rows], backgrounds)
