"""Tells a face's skin from its surroundings by chroma (thesis section 3.3.2).

The thesis has fixed limits on Cb and Cr. Here they are learnt from the face itself, and chroma is taken relative to
luma, in proportion to which it shrinks on dark skin and in shade.
"""

import numpy as np
import scipy
import torch
from jaxtyping import Bool, Float
from torch import Tensor

# Added to the luma, so that the noise of black pixels doesn't become a strong colour.
_DARK = 0.08
_LEAST_SPREAD = 0.012
_SPREADS = 3.5
_MAD_TO_SIGMA = 1.4826


def skin_mask(image: Float[Tensor, "3 H W"], seed: Bool[Tensor, "H W"]) -> Bool[Tensor, "H W"]:
    """Return the region of the same colour as `seed`, a part of the face, that is joined to it, with holes filled.

    If the seed is empty, or its colour can't be told from grey, everything counts as skin.
    """
    if not seed.any():
        return torch.ones_like(seed)
    # Slow to load, and most fits don't come here.
    from kornia.color import rgb_to_ycbcr
    from kornia.filters import gaussian_blur2d

    ycbcr = rgb_to_ycbcr(gaussian_blur2d(image[None], 5, (1.2, 1.2)))[0]
    chroma = (ycbcr[1:] - 0.5) / (ycbcr[0] + _DARK)
    centre = chroma[:, seed].median(1).values
    offsets = chroma - centre[:, None, None]
    spread = (_MAD_TO_SIGMA * offsets[:, seed].abs().median(1).values).clamp(min=_LEAST_SPREAD)
    if centre.norm() < 2 * _LEAST_SPREAD:
        return torch.ones_like(seed)
    alike = ((offsets / spread[:, None, None]).norm(dim=0) < _SPREADS).numpy()
    # Opening cuts the thin bridges to things of the same colour.
    regions = scipy.ndimage.label(scipy.ndimage.binary_opening(alike, iterations=2) | seed.numpy())[0]
    return torch.from_numpy(scipy.ndimage.binary_fill_holes(np.isin(regions, regions[seed.numpy()])))
