"""The GPU's rasteriser, as far as it can be tested without a GPU."""

import os
import subprocess
import sys

import pytest

triton = pytest.importorskip("triton")

INTERPRETED = """
import torch, triton.language
from morphlight.render import barycentric, zbuffer, zbuffer_kernel

barycentric.tl = triton.language  # the interpreter looks for it beside each function
torch.manual_seed(0)
screen = torch.rand(2, 60, 3) * torch.tensor([12, 9, 50]) + torch.tensor([-2, -2, 20])
arguments = screen, torch.randint(60, (20, 3)), (6, 8)
expected = zbuffer.zbuffer_scatter(*arguments)
zbuffer.fill_by_scatter = zbuffer_kernel.fill
assert (expected[0] >= 0).float().mean() > 0.5
torch.testing.assert_close(zbuffer.zbuffer_scatter(*arguments), expected)
"""


def test_the_kernel_draws_what_the_scatter_does():
    subprocess.run([sys.executable, "-c", INTERPRETED], env=os.environ | {"TRITON_INTERPRET": "1"}, check=True)


def test_the_kernel_compiles_for_an_h100(tmp_path, monkeypatch):
    from triton.backends.compiler import GPUTarget

    from morphlight.render.zbuffer_kernel import _fill

    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path))
    types = dict(zip(_fill.arg_names, ["*fp32", "*i32", "*i64", *["i32"] * 4, *["constexpr"] * 2], strict=True))
    source = triton.compiler.ASTSource(_fill, types, {"triangles": 32, "pixels": 8})
    assert "min.s64" in triton.compile(source, GPUTarget("cuda", 90, 32)).asm["ptx"]
