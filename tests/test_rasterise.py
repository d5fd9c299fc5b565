import pytest
import torch
from scenes import make_scene, noise, renderer_in, tensor
from torch.testing import assert_close

from morphlight.render import zbuffer
from morphlight.render.rasterise import Raster, pytorch3d_problem, rasterise

needs_pytorch3d = pytest.mark.skipif(pytorch3d_problem() is not None, reason="PyTorch3D is not installed")
needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")
RASTERISERS = {
    "loop": lambda screen, triangles, size, cull=False: rasterise(screen, triangles, size, "builtin", cull),
    "scatter": lambda *arguments: Raster(*zbuffer.zbuffer_scatter(*arguments)),
    "cuda": lambda screen, triangles, *rest: Raster(
        *(part.cpu() for part in zbuffer.zbuffer_scatter(screen.cuda(), triangles.cuda(), *rest))
    ),
    "pytorch3d": lambda screen, triangles, size, cull=False: rasterise(screen, triangles, size, "pytorch3d", cull),
}
OTHERS = ["scatter", pytest.param("cuda", marks=needs_gpu), pytest.param("pytorch3d", marks=needs_pytorch3d)]
each_rasteriser = pytest.mark.parametrize("name", ["loop", *OTHERS])
CORNER = tensor([[-0.5, -0.5, 10], [4.2, -0.5, 10], [-0.5, 4.2, 10]])
PAIR = torch.arange(6).view(2, 3)


@each_rasteriser
@pytest.mark.parametrize("size", [(5, 8), (8, 5)])
@pytest.mark.parametrize("winding", [[0, 1, 2], [2, 1, 0]])
def test_covers_the_pixel_centres_inside_a_triangle(name, size, winding):
    raster = RASTERISERS[name](CORNER[None], torch.tensor([winding]), size)
    inside = torch.arange(size[0])[:, None] + torch.arange(size[1]) <= 3
    assert_close(raster.triangle[0], inside.long() - 1)
    assert_close(raster.depth[0], torch.where(inside, tensor(10), torch.inf), atol=1e-4, rtol=0)


@each_rasteriser
def test_depth_is_perspective_correct_and_the_nearest_wins(name):
    slanted = tensor([[-10, -10, 10], [30, -10, 50], [-10, 30, 10]])
    flat = tensor([[-10, -10, 14], [30, -10, 14], [-10, 30, 14]])
    raster = RASTERISERS[name](torch.cat([slanted, flat])[None], PAIR, (2, 8))
    depth = 1 / (0.1 - 0.002 * (torch.arange(8.0).double() + 10))
    assert_close(raster.depth[0, 0], depth.clamp(max=14), atol=1e-4, rtol=0)
    assert raster.triangle[0, 0].tolist() == [0] * 5 + [1] * 3


@each_rasteriser
@pytest.mark.parametrize(
    "corner",
    [[0, 9, -5], [0, 9, 0.5], [torch.nan, 9, 5], [0, 9, torch.nan], [0, torch.inf, 5], [0, 9, torch.inf], [4, -1, 5]],
    ids=["behind", "too near", "NaN x", "NaN depth", "infinite y", "infinite depth", "no area"],
)
def test_drops_unusable_triangles(name, corner):
    screen = torch.cat([tensor([corner, [-1, -1, 5], [9, -1, 5]]), CORNER])[None]
    found, alone = RASTERISERS[name](screen, PAIR, (6, 7)), RASTERISERS[name](CORNER[None], PAIR[:1], (6, 7))
    assert_close(found.depth, alone.depth)
    assert_close(found.triangle == 1, alone.triangle == 0)


@each_rasteriser
def test_a_mesh_out_of_view_draws_nothing(name):
    screen = torch.stack([CORNER + tensor([1e12, 0, 0]), CORNER - tensor([0, 50, 0])])
    raster = RASTERISERS[name](screen, PAIR[:1], (4, 4))
    assert (raster.triangle == -1).all()
    assert raster.depth.isinf().all()


@pytest.mark.parametrize("name", OTHERS)
def test_agree_on_heads(name):
    size, model = (44, 36), renderer_in(torch.float32).model
    scene = make_scene(size, torch.float32)
    screen = scene.camera.screen(model.vertices(scene.identity, scene.expression))
    found, expected = (RASTERISERS[each](screen, model.triangles, size) for each in (name, "loop"))
    same = found.triangle == expected.triangle
    assert (expected.triangle >= 0).sum() > 600
    # Rounding may hand a pixel on an edge to the neighbouring triangle.
    assert (~same).sum() <= 2
    assert_close(found.depth[same], expected.depth[same], atol=0.05, rtol=0)


def test_scatter_gives_the_same_in_several_passes(monkeypatch):
    screen, triangles = noise(3, 60, 3) * 12 + tensor([10, 8, 25]), torch.arange(60).view(-1, 3)
    monkeypatch.setattr(zbuffer, "_PIXELS_PER_PASS", 501)
    assert_close(*(RASTERISERS[name](screen, triangles, (16, 21)).triangle for name in ("scatter", "loop")))


@needs_pytorch3d
@pytest.mark.parametrize("size", [(30, 44), (44, 30)])
def test_camera_agrees_with_pytorch3ds_own_conversion(size):
    from pytorch3d.utils import cameras_from_opencv_projection

    camera, points = make_scene(size, torch.float32).camera, 60 * noise(2, 20, 3).float()
    sizes = torch.tensor([size] * 2)
    theirs = cameras_from_opencv_projection(camera.rotation, camera.translation, camera.intrinsics, sizes)
    assert_close(theirs.transform_points_screen(points)[..., :2], camera.project(points), atol=1e-3, rtol=0)


@each_rasteriser
def test_culling_drops_what_faces_away_and_leaves_a_face_as_it_is(model, name):
    def depth(triangles, cull):
        return RASTERISERS[name](screen, triangles, (24, 24), cull).depth

    screen = (model.mean_shape * torch.tensor([0.25, -0.25, -1]) + torch.tensor([12, 12, 1000]))[None]
    whole = depth(model.triangles, False)
    assert_close(depth(model.triangles, True), whole)
    assert (depth(model.triangles.flip(1), True) > whole).all()
