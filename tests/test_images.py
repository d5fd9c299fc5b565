import io
import os
import struct
import zlib

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from PIL import Image, ImageCms

from morphlight.io.images import IMAGE_SUFFIXES, UnreadableImage, as_picture, read_image

PIXELS = np.random.default_rng(0).integers(0, 256, (24, 32, 3), dtype=np.uint8)
ORIENTATION = 0x0112
repeatable = settings(derandomize=True, deadline=None, database=None, max_examples=50)


def encoded(picture, file_format="PNG", **options):
    stream = io.BytesIO()
    picture.save(stream, file_format, **options)
    return stream.getvalue()


def png_claiming(width, height):
    content = encoded(Image.new("L", (1, 1)))
    header = b"IHDR" + struct.pack(">II", width, height) + content[24:29]
    return content[:12] + header + struct.pack(">I", zlib.crc32(header)) + content[33:]


@pytest.mark.parametrize("file_format", ["PNG", "TIFF"])
@pytest.mark.parametrize(
    ("orientation", "stored"),
    [
        (1, PIXELS),
        (2, PIXELS[:, ::-1]),
        (3, PIXELS[::-1, ::-1]),
        (4, PIXELS[::-1]),
        (5, PIXELS.swapaxes(0, 1)),
        (6, np.rot90(PIXELS)),
        (7, PIXELS[::-1, ::-1].swapaxes(0, 1)),
        (8, np.rot90(PIXELS, -1)),
    ],
)
def test_orientation_is_applied_once(file_format, orientation, stored):
    exif = Image.Exif()
    exif[ORIENTATION] = orientation
    content = encoded(Image.fromarray(stored), file_format, exif=exif)
    np.testing.assert_array_equal(read_image(content), PIXELS)
    np.testing.assert_array_equal(as_picture(read_image(content)), PIXELS)
    np.testing.assert_array_equal(as_picture(Image.open(io.BytesIO(content))), PIXELS)


@pytest.mark.parametrize("file_format", ["PNG", "TIFF", "PPM"])
@pytest.mark.parametrize("brightest", [0, 255])
def test_deep_grey_is_scaled_not_clipped(file_format, brightest):
    grey = np.minimum(PIXELS[..., 0], brightest)
    picture = read_image(encoded(Image.fromarray(grey.astype(np.uint16) * 257), file_format))
    np.testing.assert_array_equal(picture, np.dstack([grey] * 3))


def test_transparency_is_ignored():
    rgba = np.dstack([PIXELS, np.full((24, 32), 255, np.uint8)])
    rgba[:5, :, 3] = 0
    np.testing.assert_array_equal(read_image(encoded(Image.fromarray(rgba))), PIXELS)


def test_colour_profile_is_applied_once():
    srgb = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    red_for_blue = srgb.replace(b"rXYZ", b"____").replace(b"bXYZ", b"rXYZ").replace(b"____", b"bXYZ")
    picture = read_image(encoded(Image.fromarray(PIXELS[..., ::-1]), icc_profile=red_for_blue))
    np.testing.assert_allclose(np.asarray(as_picture(picture), dtype=int), PIXELS, atol=2)


@pytest.mark.parametrize("metadata", [{"icc_profile": b"not a profile"}, {"exif": b"Exif\0\0not a directory"}])
def test_damaged_metadata_is_ignored(metadata):
    np.testing.assert_array_equal(read_image(encoded(Image.fromarray(PIXELS), **metadata)), PIXELS)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "empty"),
        (b"<html>Not found</html>", "not a picture"),
        (encoded(Image.fromarray(PIXELS))[:-200], "truncated"),
        (encoded(Image.fromarray(PIXELS), "JPEG")[:-200], "truncated"),
        (png_claiming(14_500, 14_500), "210 megapixels"),
        (png_claiming(100_000, 100_000), "210 megapixels"),
    ],
    ids=["empty", "text", "short png", "short jpeg", "just too large", "far too large"],
)
def test_a_bad_file_is_named_with_the_cause(tmp_path, content, cause):
    path = tmp_path / "photo.jpg"
    path.write_bytes(content)
    with pytest.raises(UnreadableImage, match=rf"photo\.jpg.*{cause}"):
        read_image(path)


@pytest.mark.filterwarnings("error")
def test_a_phones_200_megapixels_are_not_refused_for_their_size():
    usual = Image.MAX_IMAGE_PIXELS
    with pytest.raises(UnreadableImage, match="truncated"):
        read_image(png_claiming(16_320, 12_240))
    assert usual == Image.MAX_IMAGE_PIXELS


def test_a_named_pipe_is_not_waited_for(tmp_path):
    os.mkfifo(tmp_path / "photo.jpg")
    with pytest.raises(UnreadableImage, match="not an ordinary file"):
        read_image(tmp_path / "photo.jpg")


@pytest.mark.parametrize(
    ("file_format", "mode"),
    [("AVIF", "RGB"), ("HEIF", "RGB"), ("MPO", "RGB"), ("TIFF", "CMYK"), ("WEBP", "RGBA"), ("PPM", "L")],
)
def test_a_picture_is_told_by_its_content_and_turned_upright(tmp_path, photo, file_format, mode):
    upright, exif = Image.open(photo).reduce(2).convert(mode), Image.Exif()
    exif[ORIENTATION] = 6
    stored = upright if file_format == "PPM" else upright.rotate(90, expand=True)
    options = {"TIFF": {}, "MPO": {"save_all": True, "append_images": [upright], "quality": 95}}
    content = encoded(stored, file_format, exif=exif.tobytes(), **options.get(file_format, {"quality": 95}))
    (tmp_path / "photo.PNG").write_bytes(content)
    assert np.abs(np.asarray(read_image(tmp_path / "photo.PNG"), float) - np.asarray(upright.convert("RGB"))).mean() < 4


def test_missing_files_and_folders(tmp_path):
    with pytest.raises(UnreadableImage, match="is missing"):
        as_picture(str(tmp_path / "absent.jpg"))
    with pytest.raises(UnreadableImage, match="is a folder"):
        read_image(tmp_path)


@repeatable
@given(st.sampled_from(["PNG", "JPEG", "WEBP", "BMP", "GIF"]), st.floats(0, 1))
def test_a_cut_file_is_read_whole_or_refused(file_format, share):
    content = encoded(Image.fromarray(PIXELS), file_format)
    try:
        picture = read_image(content[: int(share * len(content))])
    except UnreadableImage:
        return
    np.testing.assert_array_equal(picture, read_image(content))


@repeatable
@given(arrays(np.uint8, st.tuples(st.integers(5, 9), st.integers(5, 9), st.just(3))))
def test_every_layout_gives_the_same_picture(pixels):
    tensor = torch.from_numpy(pixels).permute(2, 0, 1)
    floats = (tensor / 255).requires_grad_()
    for image in (pixels, pixels / 255, pixels.astype(np.uint16) * 257, tensor, floats, floats[None], floats.half()):
        np.testing.assert_array_equal(as_picture(image), pixels)
    grey = pixels[..., :1]
    for image in (grey, grey[..., 0], tensor[:1]):
        np.testing.assert_array_equal(as_picture(image), grey.repeat(3, axis=-1))


@pytest.mark.parametrize(
    ("image", "cause"),
    [
        (np.zeros((3, 8, 3), np.uint8), "ambiguous"),
        (np.zeros((8, 8, 3), np.int64), "ambiguous"),
        (np.zeros((8, 8, 2), np.uint8), "channels"),
        (np.zeros((2, 3, 8, 8), np.uint8), "one image"),
        (np.zeros((0, 8, 3), np.uint8), "no pixels"),
        (np.full((8, 8), np.nan), "NaN"),
        (np.full((8, 8), 200.0), "255"),
        (np.full((8, 8), -1.0), "normalisation"),
    ],
)
def test_doubtful_arrays_are_refused(image, cause):
    with pytest.raises(ValueError, match=cause):
        as_picture(image)


def test_other_types_are_refused():
    with pytest.raises(TypeError, match="NoneType"):
        as_picture(None)


def test_every_encoding_shows_the_reference(data):
    folder = data / "formats" / "one_face"
    reference = read_image(folder / "reference.png")
    for path in sorted(folder.iterdir()):
        expected = reference.convert("L").convert("RGB") if "grey" in path.name else reference
        assert np.abs(np.asarray(read_image(path), dtype=float) - np.asarray(expected)).mean() < 3, path.name


def test_every_encoding_gives_the_fit_of_the_reference(data, fitter):
    paths = sorted((data / "formats" / "one_face").iterdir())
    fits = {path.name: faces[0].landmarks for path, faces in zip(paths, fitter.fit_many(paths), strict=True)}
    for name, landmarks in fits.items():
        distances = np.linalg.norm(landmarks - fits["reference.png"], axis=1)
        limit = 2 if name.startswith(("grey", "palette")) else 1
        assert distances.mean() < limit, name
        assert distances.max() < 3 * limit, name


def test_every_sample_format_is_read(data):
    for path in sorted((data / "formats").glob("*/*")):
        if path.stem != "LICENSE":
            picture = read_image(path)
            assert path.suffix in IMAGE_SUFFIXES
            assert picture.mode == "RGB"
            if not path.name.startswith("LA_16"):  # black, drawn only in its alpha channel
                assert np.asarray(picture.reduce(4)).std() > 5, path.name


def test_a_callers_image_is_neither_changed_nor_shared():
    theirs = Image.new("RGB", (4, 4), "red")
    theirs.info["comment"] = "mine"
    as_picture(theirs, borrow=True)
    ours = as_picture(theirs)
    theirs.paste("blue", (0, 0, 4, 4))
    assert (theirs.info, ours.getpixel((0, 0))) == ({"comment": "mine"}, (255, 0, 0))
