"""The faces of a results folder, from `fit` or from `aia fit`, as entries to be matched."""

import io
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from jaxtyping import Int8
from torch import Tensor

from morphlight.io.whole import write_whole
from morphlight.recognition import texture
from morphlight.recognition.scores import Signature
from morphlight.run.errors import RunError
from morphlight.run.folder import results_file
from morphlight.run.parquet import count_rows, read_parquet
from morphlight.run.photos import LastPhoto
from morphlight.run.records import FAILED, FITTED, Record, parsed
from morphlight.run.results import Results, fit_digest, load_results
from morphlight.run.spreading import Failure, spread


@dataclass(frozen=True)
class Entry:
    """One face, or a photo that gave none. Without a `signature`, the message says why."""

    name: str
    source: Path
    largest: bool
    signature: Signature | None
    message: str | None = None
    failed: bool = False


def holds_results(path: Path) -> bool:
    """Tell a results folder or file from photos."""
    return results_file(path).is_file() or path.suffix in (".jsonl", ".parquet")


class Fits:
    """The lines of a results folder; if `sources` are given, only theirs."""

    def __init__(self, path: Path, sources: Collection[str] | None = None) -> None:
        self.file = results_file(path) if path.is_dir() else path
        self._sources, self._photo = sources, LastPhoto()
        first = next((line for line in self._lines() if line["status"] in FITTED), {})
        self.flat = "illumination" in first
        self.model = first.get("model")
        try:
            self.size = len(self._coefficients(first)) if first else None
        except (TypeError, ValueError) as error:
            raise RunError(f"{self.file} has a line whose coefficients are damaged. Fit again.") from error
        if not self.flat:
            load_results(self.file)

    @cached_property
    def results(self) -> Results:
        """The 3D fits."""
        return load_results(self.file)

    def __bool__(self) -> bool:
        return any(self._lines())

    def __len__(self) -> int:
        """Count the file's lines without parsing them."""
        if self.file.suffix == ".parquet":
            return count_rows(self.file)
        with self.file.open("rb", 1 << 20) as lines:
            return sum(1 for _ in lines)

    def entries(self, cache: Path | None, on_entry: Callable[[], object] = lambda: None) -> list[Entry]:
        """Return an entry for each line. With a `cache`, it has skin detail, which is read from each photo once."""
        sign, lines, read = partial(self._signature, cache), self._lines(), []
        # Coefficients alone take less time to read than to send to a worker.
        for line, made in spread(sign, lines, in_workers=cache is not None):
            outcome: tuple[Signature | None, str | None, bool]
            if isinstance(made, Failure):
                outcome = None, made.message, True
            elif made is None:
                outcome = None, f"{line['source']}: {line['status']}: {line.get('message')}", line["status"] in FAILED
            else:
                outcome = made, None, False
            read.append((line["source"], line.get("frame") or 0, line.get("face") or 0, outcome))
            on_entry()
        counts = Counter(source for source, *_ in read)
        return [
            Entry(source if counts[source] == 1 else f"{source}#{frame}#{face}", Path(source), face == 0, *outcome)
            for source, frame, face, outcome in read
        ]

    def _lines(self) -> Iterator[Record]:
        for line in read_parquet(self.file) if self.file.suffix == ".parquet" else self._parsed():
            ours = isinstance(line, dict) and isinstance(line.get("source"), str) and "status" in line
            if ours and (self._sources is None or line["source"] in self._sources):
                yield line

    def _parsed(self) -> Iterator[Any]:
        with self.file.open("rb") as lines:
            for text in lines:
                with suppress(ValueError):  # a run that was stopped leaves half a line
                    yield parsed(text)

    def _signature(self, cache: Path | None, _: int, line: Record) -> Signature | None:
        if line["status"] not in FITTED:
            return None
        if cache is None:
            return Signature(self._coefficients(line))
        try:
            detail = self._detail(line, cache)
        except RunError as error:
            raise RunError(f"{error} score=coefficients needs only the results.") from error
        return Signature(self._coefficients(line), detail, texture.typicality(detail, self.results.model))

    def _coefficients(self, line: Record) -> Tensor:
        values = [*line.get("identity", ()), *([] if self.flat else line.get("albedo", ()))]
        return torch.from_numpy(np.array(values, np.float32))

    def _detail(self, line: Record, cache: Path) -> Int8[Tensor, "3 H W"]:
        digest = fit_digest(line)
        file = cache / digest[:2] / f"{digest[2:32]}-{texture.VERSION}.npy"
        with suppress(OSError, ValueError, EOFError):
            return torch.from_numpy(np.load(file))
        detail, content = texture.describe(self.results.face(line, self._photo(line))), io.BytesIO()
        np.save(content, detail.numpy())
        file.parent.mkdir(parents=True, exist_ok=True)
        write_whole(file, content.getvalue())
        return detail


def check_comparable(gallery: Fits, probes: Fits) -> None:
    """Refuse coefficients of two different models, between which a cosine would mean nothing."""
    kinds = [(fits.flat, fits.model, fits.size) for fits in (gallery, probes) if fits.size is not None]
    if len(kinds) == 2 and kinds[0] != kinds[1]:
        raise RunError(f"{gallery.file} and {probes.file} were fitted with different models. Fit both with one.")
