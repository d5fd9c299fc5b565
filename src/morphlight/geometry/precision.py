"""Keeps a caller's mixed precision out of a fit. Even TF32 moves landmarks by a pixel or more."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import torch


@contextmanager
def full_precision() -> Iterator[None]:
    """Suspend autocast, and any lower precision that was allowed for matrix products. Also a decorator."""
    with ExitStack() as stack:
        for device in ("cpu", "cuda"):
            stack.enter_context(torch.autocast(device, enabled=False))
        if hasattr(torch.backends, "fp32_precision"):  # from torch 2.9, where the older setting may refuse to be read
            for products in (torch.backends.cuda.matmul, torch.backends.mkldnn.matmul):  # type: ignore[attr-defined]
                if products.fp32_precision in ("tf32", "bf16"):
                    stack.callback(setattr, products, "fp32_precision", products.fp32_precision)
                    products.fp32_precision = "ieee"
        elif (allowed := torch.get_float32_matmul_precision()) != "highest":
            stack.callback(torch.set_float32_matmul_precision, allowed)
            torch.set_float32_matmul_precision("highest")
        yield
