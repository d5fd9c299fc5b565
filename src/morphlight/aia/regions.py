"""Lets distant parts of a face vary independently, which a few dozen examples are too few to show."""

import torch
from jaxtyping import Float
from scipy.cluster.hierarchy import fcluster, ward
from torch import Tensor

_OVERLAP = 0.37


def region_weights(
    landmarks: Float[Tensor, "N 2"], places: Float[Tensor, "n 2"], count: int
) -> Float[Tensor, "regions n"]:
    """Group the landmarks into regions, and return each one's soft hold on each place, with squares that sum to 1.

    Copies of the examples, each faded by one region's weights, have the examples' own variance at every place, but
    less covariance between places that are far apart.
    """
    group = torch.from_numpy(fcluster(ward(landmarks.cpu().numpy()), count, "maxclust")).to(landmarks.device)
    centres = torch.stack([landmarks[group == number].mean(0) for number in group.unique()])
    return (-torch.cdist(centres, places).square() * len(centres) / _OVERLAP**2).softmax(0).sqrt()
