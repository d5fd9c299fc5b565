"""The binary glTF container: a JSON document, and the one buffer that its accessors point into."""

import json
import struct
from collections import defaultdict
from typing import Any

import numpy as np
from jaxtyping import Float, Shaped

VERTICES, INDICES = 34962, 34963
_COMPONENT_TYPES = {"<u2": 5123, "<u4": 5125, "<f4": 5126}
_ELEMENT_TYPES = {(): "SCALAR", (2,): "VEC2", (3,): "VEC3", (4,): "VEC4"}


class Container:
    """Collects a glTF document. What adds an item returns its index, by which other items refer to it."""

    def __init__(self) -> None:
        self._lists: dict[str, list[dict[str, Any]]] = defaultdict(list)
        self._buffer = bytearray()

    def add(self, kind: str, **item: Any) -> int:
        """Append to one of the document's lists, such as "nodes"."""
        self._lists[kind].append(item)
        return len(self._lists[kind]) - 1

    def view(self, content: bytes, target: int | None = None) -> int:
        """Put bytes into the buffer."""
        place = {"byteOffset": len(self._buffer), "byteLength": len(content)} | ({"target": target} if target else {})
        self._buffer += _aligned(content, b"\0")
        return self.add("bufferViews", buffer=0, **place)

    def accessor(self, values: Shaped[np.ndarray, "N *columns"], target: int | None = None) -> int:
        """Store an array of indices or of real numbers."""
        stored = _as_stored(values)
        return self.add("accessors", bufferView=self.view(stored.tobytes(), target), **_described(stored))

    def sparse_accessor(self, values: Float[np.ndarray, "N 3"]) -> int:
        """Store only the rows that are not zero."""
        stored = _as_stored(values)
        # The format wants at least one row.
        rows = _as_stored(np.flatnonzero(stored.any(1)) if stored.any() else np.zeros(1, int))
        indices = {"bufferView": self.view(rows.tobytes()), "componentType": _COMPONENT_TYPES[rows.dtype.str]}
        sparse = {"count": len(rows), "indices": indices, "values": {"bufferView": self.view(stored[rows].tobytes())}}
        return self.add("accessors", sparse=sparse, **_described(stored))

    def as_glb(self, **top_level: Any) -> bytes:
        """Return the file."""
        document = {**top_level, **self._lists, "buffers": [{"byteLength": len(self._buffer)}]}
        text = _aligned(json.dumps(document, allow_nan=False, separators=(",", ":")).encode(), b" ")
        chunks = struct.pack("<I4s", len(text), b"JSON") + text + struct.pack("<I4s", len(self._buffer), b"BIN\0")
        return struct.pack("<4sII", b"glTF", 2, 12 + len(chunks) + len(self._buffer)) + chunks + self._buffer


def _aligned(content: bytes, filler: bytes) -> bytes:
    return content + filler * (-len(content) % 4)


def _as_stored(values: Shaped[np.ndarray, "*shape"]) -> Shaped[np.ndarray, "*shape"]:
    # The largest value of an index's type is reserved.
    return values.astype("<f4" if values.dtype.kind == "f" else "<u2" if values.max() < 0xFFFF else "<u4")


def _described(stored: Shaped[np.ndarray, "N *columns"]) -> dict[str, Any]:
    rows = stored.reshape(len(stored), -1)
    return {
        "componentType": _COMPONENT_TYPES[stored.dtype.str],
        "type": _ELEMENT_TYPES[stored.shape[1:]],
        "count": len(stored),
        "min": rows.min(0).tolist(),
        "max": rows.max(0).tolist(),
    }
