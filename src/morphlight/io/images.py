"""Picture files, arrays and tensors as upright 8-bit sRGB."""

import contextlib
import io
import math
import os
import threading
import zlib
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import pillow_heif
import torch
from jaxtyping import Shaped, UInt8
from PIL import ExifTags, Image, ImageCms, ImageOps, UnidentifiedImageError

pillow_heif.register_heif_opener()

IMAGE_SUFFIXES = frozenset({
    ".avif", ".bmp", ".gif", ".heic", ".heif", ".hif", ".jfif", ".jp2", ".jpe", ".jpeg", ".jpg", ".mpo", ".pbm", ".pgm",
    ".png", ".pnm", ".ppm", ".tga", ".tif", ".tiff", ".webp",
})  # fmt: skip
"""The lower-case endings by which a folder's pictures are told from its other files."""

MAX_PIXELS = 210_000_000
"""The largest picture that is read: above any medium-format camera, and a phone's 200 megapixels."""

ImageLike = str | Path | np.ndarray | torch.Tensor | Image.Image

# Named, because Pillow would otherwise hand a PostScript file to Ghostscript.
_FORMATS = ("JPEG", "PNG", "WEBP", "TIFF", "BMP", "GIF", "PPM", "AVIF", "HEIF", "JPEG2000", "TGA")
_SENSOR_SHAPES = [4 / 3, 3 / 2, 16 / 9]
_CHANNEL_COUNTS = (1, 3, 4)
_PILLOW_LIMIT_LOCK = threading.Lock()
_FLOAT_OVERSHOOT = 0.05  # bicubic resizing and rounding leave values a little outside [0, 1]


class UnreadableImage(ValueError):  # noqa: N818
    """A file that can't be read as a picture. The message names the cause."""


def read_image(source: Path | bytes) -> Image.Image:
    """Read a picture file, or its bytes, as 8-bit sRGB in mode "RGB", upright after its EXIF orientation.

    A file of several pictures gives its main one, and transparency is ignored: the stored colours are kept.
    Of the metadata only `info["focal_35mm"]` stays, where EXIF gives one that can be believed.
    """
    name = "the image data" if isinstance(source, bytes) else str(source)
    with _open_stream(source) as stream:
        if not stream.read(1):
            raise UnreadableImage(f"{name} is empty")
        stream.seek(0)
        return _decode(stream, name)


def as_picture(image: ImageLike, *, borrow: bool = False) -> Image.Image:
    """Turn a path, array, tensor or PIL image into what `read_image` gives.

    Arrays and tensors are grey, RGB or RGBA; (H, W), (H, W, C) or (C, H, W), perhaps in a batch of one; and uint8,
    uint16 or floats in [0, 1]. A caller who neither keeps nor changes the result may `borrow` a PIL image's pixels.
    """
    if isinstance(image, str | os.PathLike):
        return read_image(Path(image))
    if isinstance(image, Image.Image):
        if 0 in image.size:
            raise ValueError(f"the image has no pixels: its size is {image.size}")
        return _upright_srgb(image) if borrow else _upright_srgb(image).copy()
    if isinstance(image, torch.Tensor):
        tensor = image.detach().cpu()
        image = (tensor.float() if tensor.is_floating_point() else tensor).numpy()
    if not isinstance(image, np.ndarray):
        raise TypeError(f"an image must be a path, array, tensor or PIL image, not {type(image).__name__}")
    return _upright_srgb(Image.fromarray(_to_8_bits(_channels_last(image))))


def to_picture(image: Shaped[torch.Tensor, "3 height width"]) -> Image.Image:
    """Round an sRGB image to 8 bits, clipping it to [0, 1]."""
    bands = (image.detach() * 255 + 0.5).nan_to_num_().clamp_(0, 255).byte().cpu().numpy()
    return Image.merge("RGB", [Image.fromarray(band) for band in bands])


def as_png(picture: Image.Image) -> bytes:
    """Return a picture's PNG file."""
    content = io.BytesIO()
    # On photos, run lengths alone give as small a file in under half the time.
    picture.save(content, "PNG", compress_type=zlib.Z_RLE)
    return content.getvalue()


def _open_stream(source: Path | bytes) -> BinaryIO:
    if isinstance(source, bytes):
        return io.BytesIO(source)
    path = Path(source)
    try:
        if path.is_dir():
            raise UnreadableImage(f"{path} is a folder, not a picture")
        if path.exists() and not path.is_file():  # opening a pipe would wait for ever
            raise UnreadableImage(f"{path} is not an ordinary file: save the picture to one")
        return path.open("rb")
    except FileNotFoundError:
        raise UnreadableImage(f"{path} is missing: there is no such file") from None
    except OSError as error:
        raise UnreadableImage(f"{path} can't be opened: {error.strerror}") from error


def _decode(stream: BinaryIO, name: str) -> Image.Image:
    too_large = f"{name} is too large: the limit is {MAX_PIXELS // 1_000_000} megapixels; scale it down"
    try:
        with _opened(stream) as opened:
            if opened.width * opened.height <= MAX_PIXELS:
                return _upright_srgb(opened)
    except UnidentifiedImageError:
        raise UnreadableImage(
            f"{name} is not a picture in a known format (JPEG, PNG, HEIC, WebP, TIFF...), or its header is damaged"
        ) from None
    except Image.DecompressionBombError:
        raise UnreadableImage(too_large) from None
    except MemoryError:
        raise
    except Exception as error:  # the decoders share no error type
        raise UnreadableImage(f"{name} is truncated or damaged: {str(error).strip()}") from error
    raise UnreadableImage(too_large)


def _opened(stream: BinaryIO) -> Image.Image:
    """Read the header without Pillow's own limit, which warns of a phone's 108 megapixels and refuses its 200."""
    with _PILLOW_LIMIT_LOCK:
        usual, Image.MAX_IMAGE_PIXELS = Image.MAX_IMAGE_PIXELS, None
        try:
            return Image.open(stream, formats=_FORMATS)
        finally:
            Image.MAX_IMAGE_PIXELS = usual


def _upright_srgb(picture: Image.Image) -> Image.Image:
    picture.load()
    profile = picture.info.get("icc_profile")
    kept = {}
    with contextlib.suppress(Exception):  # damaged metadata doesn't make good pixels unreadable
        kept = _lens_info(picture)
        if picture.getexif().get(ExifTags.Base.Orientation, 1) != 1:
            picture = ImageOps.exif_transpose(picture)
    # The same pixels with metadata of their own. Copying them would take a third as long as decoding a JPEG.
    picture = picture._new(picture.im)
    if picture.mode.startswith(("I", "F")):
        picture = _grey_to_8_bits(picture)
    picture.info = {}  # transparency is ignored
    picture = _to_srgb(picture, profile)
    picture.info = kept  # nothing else, so that a second conversion changes nothing
    return picture


def _lens_info(picture: Image.Image) -> dict[str | tuple[int, int], Any]:
    """Return EXIF's focal length, unless the picture's shape says that it has been cropped since."""
    tags = picture.getexif().get_ifd(ExifTags.IFD.Exif)
    focal = picture.info.get("focal_35mm") or tags.get(ExifTags.Base.FocalLengthIn35mmFilm)
    shape = max(picture.size) / min(picture.size)
    shapes = _SENSOR_SHAPES
    if all(recorded := [tags.get(tag, 0) for tag in (ExifTags.Base.ExifImageWidth, ExifTags.Base.ExifImageHeight)]):
        shapes = [each for each in shapes if math.isclose(each, max(recorded) / min(recorded), rel_tol=0.01)]
    whole = any(math.isclose(each, shape, rel_tol=0.01) for each in shapes)
    return {"focal_35mm": float(focal)} if focal and whole and 5 <= focal <= 5000 else {}


def _grey_to_8_bits(picture: Image.Image) -> Image.Image:
    """Scale deep grey, which Pillow's `convert` would clip to white."""
    values = np.nan_to_num(np.asarray(picture, dtype=np.float32), posinf=0, neginf=0)
    brightest = float(values.max())
    # Modes "I" and "F" don't say what white is: take the first usual scale that holds the picture.
    scales = {"F": (1, 255, 65535), "I": (255, 65535)}.get(picture.mode, (65535,))
    white = next((scale for scale in scales if brightest <= scale * (1 + _FLOAT_OVERSHOOT)), brightest)
    return Image.fromarray(np.rint(np.clip(values / white, 0, 1) * 255).astype(np.uint8))


def _to_srgb(picture: Image.Image, profile: bytes | None) -> Image.Image:
    if picture.mode not in ("RGB", "L", "CMYK"):
        picture = picture.convert("L" if picture.mode in ("1", "LA") else "RGB")
    if profile:
        # A broken profile, or one for another colour space, is ignored, as viewers do.
        with contextlib.suppress(ImageCms.PyCMSError):
            converted = ImageCms.profileToProfile(
                picture, io.BytesIO(profile), ImageCms.createProfile("sRGB"), outputMode="RGB"
            )
            picture = converted or picture
    return picture if picture.mode == "RGB" else picture.convert("RGB")


def _channels_last(array: Shaped[np.ndarray, "..."]) -> Shaped[np.ndarray, "height width *channels"]:
    if array.size == 0:
        raise ValueError(f"the image has no pixels: its shape is {array.shape}")
    if array.ndim == 4 and len(array) == 1:
        array = array[0]
    if array.ndim == 2:
        return array
    if array.ndim != 3:
        raise ValueError(f"expected one image as (H, W), (H, W, C) or (C, H, W), not shape {array.shape}")
    first, last = array.shape[0] in _CHANNEL_COUNTS, array.shape[-1] in _CHANNEL_COUNTS
    if first and last:
        raise ValueError(f"shape {array.shape} is ambiguous: the channels could be first or last; pass a PIL image")
    if not (first or last):
        raise ValueError(f"an image needs 1, 3 or 4 channels, first or last, but its shape is {array.shape}")
    array = np.moveaxis(array, 0, -1) if first else array
    return array[..., 0] if array.shape[-1] == 1 else array


def _to_8_bits(array: Shaped[np.ndarray, "*shape"]) -> UInt8[np.ndarray, "*shape"]:
    if array.dtype == np.uint8:
        return array
    if array.dtype.kind == "u" and array.dtype.itemsize == 2:
        return np.rint(array / np.float32(257)).astype(np.uint8)
    if array.dtype.kind != "f":
        raise ValueError(f"the range of a {array.dtype} image is ambiguous: use uint8, uint16 or floats in [0, 1]")
    if not np.isfinite(array).all():
        raise ValueError("the image holds NaN or infinite values")
    low, high = array.min(), array.max()
    if low < -_FLOAT_OVERSHOOT or high > 1 + _FLOAT_OVERSHOOT:
        raise ValueError(
            f"a float image must lie in [0, 1], but this one spans [{low:.3g}, {high:.3g}]: "
            "divide it by 255, or undo its normalisation"
        )
    return np.rint(np.clip(array.astype(np.float32), 0, 1) * 255).astype(np.uint8)
