"""Reads the arrays of a pickled dictionary. Nothing that the pickle names is imported or called, NumPy included."""

import io
import pickle
import re
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from scipy import sparse

from morphlight.model.file import ModelError, check_size

# The top package and the name of all that FLAME's releases hold, whichever Python and NumPy wrote them.
_KNOWN = {
    "numpy": {"ndarray", "dtype", "_reconstruct", "_frombuffer", "scalar"},
    "scipy": {"csc_matrix", "csr_matrix", "csc_array", "csr_array"},
    "chumpy": {"Ch"},
    "_codecs": {"encode"},
    **{module: {"set", "object", "bytes"} for module in ("builtins", "__builtin__")},
    **{module: {"_reconstructor"} for module in ("copyreg", "copy_reg")},
}


class _StandIn:
    """Notes what a pickle would have called, with what, and the state that it would have set."""

    name = ""
    arguments: tuple[Any, ...] = ()
    state: Any = None

    def __new__(cls, *arguments: Any) -> "_StandIn":
        made = super().__new__(cls)
        made.arguments = arguments
        return made

    def __setstate__(self, state: Any) -> None:
        self.state = state


class _Unpickler(pickle._Unpickler):
    """The one written in Python: the one in C takes as much memory as a few bytes of pickle ask for."""

    # So would this one, for a bytearray.
    dispatch = pickle._Unpickler.dispatch | {pickle.BYTEARRAY8[0]: pickle._Unpickler.dispatch[pickle.BINBYTES8[0]]}

    def find_class(self, module: str, name: str) -> type:
        if name not in _KNOWN.get(module.partition(".")[0], ()):
            raise ModelError(f"its pickle asks to run {module[:60]!a}.{name[:60]!a}, which no face model needs.")
        # A class of its own each time, because a pickle can set a class's attributes.
        return type(name, (_StandIn,), {"name": name})


class PickledArrays(Mapping[str, np.ndarray]):
    """A pickled dictionary, whose values become arrays when they are asked for."""

    def __init__(self, content: bytes) -> None:
        self._values = _Unpickler(io.BytesIO(content), encoding="latin1").load()
        if not isinstance(self._values, dict):
            raise ModelError("its pickle holds no dictionary.")

    def __getitem__(self, name: str) -> np.ndarray:
        return _array(self._values[name])

    def __contains__(self, name: object) -> bool:
        return name in self._values

    def __iter__(self) -> Iterator[str]:
        return iter(self._values)

    def __len__(self) -> int:
        return len(self._values)


def _array(value: Any) -> np.ndarray:
    name = value.name if isinstance(value, _StandIn) else type(value).__name__
    if name == "_reconstructor":
        name = value.arguments[0].name
    if name == "Ch":
        return _array(value.state["x"])
    if name == "_reconstruct":
        shape, kind, by_columns, content = value.state[-4:]
        return _from_bytes(content, kind, shape, by_columns)
    if name == "_frombuffer":
        content, kind, shape, order = value.arguments[:4]
        return _from_bytes(content, kind, shape, order == "F")
    if name in _KNOWN["scipy"]:
        rows, columns = map(int, value.state["_shape"])
        check_size(8 * max(rows, 1) * max(columns, 1))
        parts = tuple(_array(value.state[key]) for key in ("data", "indices", "indptr"))
        matrix = (sparse.csc_array if "csc" in name else sparse.csr_array)(parts, (rows, columns))
        # Unchecked indexes would write outside the array.
        matrix.check_format(full_check=True)
        return matrix.toarray()
    raise ModelError(f"its pickle holds a {name} where an array belongs.")


def _from_bytes(content: Any, kind: _StandIn, shape: tuple[int, ...], by_columns: bool) -> np.ndarray:
    code = kind.state[1] + kind.arguments[0]
    if not re.fullmatch(r"[<>|=][fiub][1248]", code):
        raise ModelError("its pickle holds an array of something other than numbers.")
    # Python 2 wrote bytes as text, and Python 3 does so under the old protocols.
    content = content.arguments[0] if isinstance(content, _StandIn) else content
    content = content.encode("latin1") if isinstance(content, str) else content
    return np.frombuffer(content, code).reshape(shape, order="F" if by_columns else "C")
