"""Small fixed tensors, made once for each device: sending one anew would stall a GPU, and can't be replayed."""

from functools import lru_cache
from typing import Any

import torch
from torch import Tensor


def constant(values: tuple[Any, ...], like: Tensor, dtype: torch.dtype | None = None) -> Tensor:
    """Return nested tuples as a tensor on the device of `like`, by default in its precision. Never write to it."""
    made = _made_once if like.is_cpu else _kept
    return made(values, dtype or like.dtype, like.device)


def _made(values: tuple[Any, ...], dtype: torch.dtype, device: torch.device) -> Tensor:
    # One made in inference mode couldn't serve a later backward pass.
    with torch.inference_mode(False):
        return torch.tensor(values, dtype=dtype, device=device)


_made_once = lru_cache(256)(_made)
# A captured graph holds only the address, so a GPU's constants are never dropped.
_kept = lru_cache(None)(_made)
