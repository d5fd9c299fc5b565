"""Video files as upright frames with square pixels, and frames as a video file."""

import os
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path
from typing import BinaryIO, NoReturn

import av
import numpy as np
from av.container import InputContainer
from av.sidedata.sidedata import Type as SideData
from av.stream import Disposition
from av.video.reformatter import VideoReformatter
from PIL import Image, ImageSequence

VIDEO_SUFFIXES = frozenset({
    ".3gp", ".avi", ".flv", ".m2ts", ".m4v", ".mkv", ".mov", ".mp4", ".mpeg", ".mpg", ".mts", ".mxf", ".ogv",
    ".ts", ".vob", ".webm", ".wmv", ".y4m",
})  # fmt: skip
"""The lower-case endings by which a video is told from other files."""

# FFmpeg tells formats by content, and some are playlists. None of these is, and no protocol may open anything.
_OPEN_OPTIONS = {
    "format_whitelist": "asf,avi,flv,matroska,mov,mpeg,mpegts,mpegvideo,mxf,ogg,yuv4mpegpipe",
    "protocol_whitelist": "none",
}
_MAX_PIXELS = 8192 * 4608
_PIXEL_SHAPES = (1 / 4, 4)
_USUAL_FRAME_SECONDS = 0.04
# A header's length is seldom exactly that of the packets.
_LENGTH_SLACK_SECONDS = 0.25
# Browsers show a GIF's frame for the second of these times, in milliseconds, if it asks for less than the first.
_GIF_SHORTEST, _GIF_USUAL = 20, 100
_TICK = Fraction(1, 90_000)
_Transpose = Image.Transpose
# By the signs of the display matrix's upper left corner.
_ORIENTATIONS = {
    (-1, 0, 0, 1): _Transpose.FLIP_LEFT_RIGHT,
    (1, 0, 0, -1): _Transpose.FLIP_TOP_BOTTOM,
    (-1, 0, 0, -1): _Transpose.ROTATE_180,
    (0, -1, 1, 0): _Transpose.ROTATE_90,
    (0, 1, -1, 0): _Transpose.ROTATE_270,
    (0, 1, 1, 0): _Transpose.TRANSPOSE,
    (0, -1, -1, 0): _Transpose.TRANSVERSE,
}


class UnreadableVideo(ValueError):  # noqa: N818
    """A video that can't be read, or not all of it. The message names the cause."""


@dataclass(frozen=True)
class Frame:
    """A picture as a player shows it, its number from 0, and its timestamp in seconds."""

    index: int
    time: float
    picture: Image.Image


def is_video(path: Path) -> bool:
    """Tell a video by its ending, and an animated GIF by its second frame."""
    if path.suffix.lower() != ".gif" or not os.path.isfile(path):  # noqa: PTH113 (never raises)
        return path.suffix.lower() in VIDEO_SUFFIXES
    try:
        with Image.open(path, formats=["GIF"]) as picture:
            return bool(getattr(picture, "is_animated", False))
    except Exception:  # reading it as a photo gives the reason
        return False


def read_video(path: str | Path) -> Iterator[Frame]:
    """Yield every frame that can be decoded. If any can't, or there is none, then raise `UnreadableVideo`."""
    if not os.path.isfile(path):  # noqa: PTH113 (never raises)
        raise UnreadableVideo("There is no such file. Check the path.")
    count, faults = 0, list[str]()
    try:
        with Path(path).open("rb") as file:
            for frame in (_gif_frames if file.peek().startswith(b"GIF8") else _frames)(file, faults):
                count += 1
                yield frame
    except (av.FFmpegError, OSError) as error:
        faults = [str(error.strerror or error)]
    if not count:
        raise UnreadableVideo("The video has no frames that can be read. Replace it with a copy that plays.")
    if faults:
        raise UnreadableVideo(
            f"The video is truncated or damaged: {faults[0]}. Its {count} readable frames are kept. "
            "Replace it with a whole copy for the rest."
        )


def _open(file: BinaryIO) -> InputContainer:
    def refuse(url: str, *_: object) -> NoReturn:
        raise UnreadableVideo(f"The video refers to {url}, which is not opened. Save it as one file.")

    try:
        return av.open(file, "r", container_options=_OPEN_OPTIONS, io_open=refuse)
    except (av.FFmpegError, OSError) as error:
        raise UnreadableVideo(
            "The file is not a video in a known format (MP4, MOV, MKV, WebM, AVI, MPEG...), or is empty or truncated. "
            "Replace it with a copy that plays."
        ) from error


def _gif_frames(file: BinaryIO, faults: list[str]) -> Iterator[Frame]:
    """Read with Pillow, as FFmpeg silently skips frames that state no delay."""
    milliseconds = 0
    try:
        with Image.open(file, formats=["GIF"]) as gif:
            for index, picture in enumerate(ImageSequence.Iterator(gif)):
                if picture.width * picture.height > _MAX_PIXELS:
                    return
                yield Frame(index, milliseconds / 1000, picture.convert("RGB"))
                delay = picture.info.get("duration", 0)
                milliseconds += delay if delay >= _GIF_SHORTEST else _GIF_USUAL
    except Exception:  # the decoder has no one error type
        faults.append(f"the frame at {milliseconds / 1000:.2f} s can't be decoded")


def _frames(file: BinaryIO, faults: list[str]) -> Iterator[Frame]:
    with _open(file) as container:
        yield from _decoded(container, faults)


def _decoded(container: InputContainer, faults: list[str]) -> Iterator[Frame]:
    """Decode past any damage, and add what is wrong to `faults`."""
    stream = next((each for each in container.streams.video if not each.disposition & Disposition.attached_pic), None)
    if stream is None or stream.codec_context is None:
        return
    stream.codec_context.options["max_pixels"] = str(_MAX_PIXELS)
    pixel_shape = float(np.clip(float(stream.sample_aspect_ratio or 1), *_PIXEL_SHAPES))
    interval = 1 / float(stream.guessed_rate) if stream.guessed_rate else _USUAL_FRAME_SECONDS
    converter, index, time, reached = VideoReformatter(), 0, -interval, 0.0
    # Other streams are demuxed too, as the header's length is that of the longest.
    for packet in container.demux():
        if (stamp := packet.dts if packet.pts is None else packet.pts) is not None and packet.time_base:
            end = float((stamp + (packet.duration or 0)) * packet.time_base)
            reached = max(reached, end)
        if packet.stream is not stream:
            continue
        try:
            decoded = stream.decode(packet)
        except av.FFmpegError:
            faults.append(f"a frame after {max(time, 0):.2f} s can't be decoded")
            continue
        for frame in decoded:
            if frame.is_corrupt or packet.is_corrupt:
                faults.append(f"frame {index} is not whole")
            # Clips that were joined end to end start their clocks again.
            time = frame.time if frame.time is not None and (frame.time > time or not index) else time + interval
            yield Frame(index, time, _as_shown(frame, pixel_shape, converter))
            index += 1
    # FFmpeg shortens an AVI's length to suit the file's size, but leaves its count of frames.
    declared = (
        stream.frames * float(stream.time_base or 0)
        if container.format.name == "avi"
        else (container.duration or 0) / av.time_base
    )
    if reached < declared - max(_LENGTH_SLACK_SECONDS, 2 * interval):
        faults.insert(0, f"it ends at {reached:.2f} s of {declared:.2f} s")


def _as_shown(frame: av.VideoFrame, pixel_shape: float, converter: VideoReformatter) -> Image.Image:
    rgb = converter.reformat(frame, max(round(frame.width * pixel_shape), 1), frame.height, "rgb24", threads=1)
    picture = Image.fromarray(rgb.to_ndarray())
    if (matrix := frame.side_data.get(SideData.DISPLAYMATRIX)) is None:
        return picture
    corner = np.frombuffer(bytes(matrix), np.int32)[[0, 1, 3, 4]] / 1.0
    turn = _ORIENTATIONS.get(tuple(np.rint(corner / max(np.abs(corner).max(), 1)).astype(int).tolist()))
    return picture if turn is None else picture.transpose(turn)


class VideoWriter:
    """Encodes an MP4 with each frame's own timestamp. The first frame sets the size."""

    def __init__(self, file: BinaryIO) -> None:
        self._container = av.open(file, "w", format="mp4")
        self._stream: av.VideoStream | None = None
        self._converter, self._ticks = VideoReformatter(), -1

    def add(self, frame: Frame) -> None:
        """Append a frame."""
        stream = self._stream = self._stream or self._new_stream(frame.picture.size)
        context, picture = stream.codec_context, av.VideoFrame.from_ndarray(np.asarray(frame.picture), "rgb24")
        picture = self._converter.reformat(picture, context.width, context.height, "yuv420p", threads=1)
        self._ticks = max(round(frame.time / _TICK), self._ticks + 1)
        picture.pts, picture.time_base = self._ticks, _TICK
        self._container.mux(stream.encode(picture))

    def close(self) -> None:
        """Finish the file."""
        with closing(self._container):
            if self._stream is not None:
                self._container.mux(self._stream.encode())

    def _new_stream(self, size: tuple[int, int]) -> av.VideoStream:
        # Without B-frames, the file's length stays right when frames are unevenly spaced.
        stream = self._container.add_stream("h264", options={"preset": "superfast", "crf": "21", "bf": "0"})
        context = stream.codec_context
        # Chroma at half resolution needs even sides.
        context.width, context.height = (side + side % 2 for side in size)
        context.pix_fmt, context.time_base, context.thread_count = "yuv420p", _TICK, 1
        return stream
