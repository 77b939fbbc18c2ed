"""What a benchmark is given, and where it reports."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np


class MissingInput(Exception):
    """Data or a peer's package that a benchmark needs is not there."""


class BadInput(Exception):
    """What a benchmark was given cannot be used."""


class Results:
    """Prints tables and targets as Markdown, and keeps them in ``folder``/results.md."""

    def __init__(self, folder: Path, data: Path, quick: bool, **options: Any) -> None:
        self.options = options  # those of a single benchmark
        folder.mkdir(parents=True, exist_ok=True)
        self.folder = folder
        self.quick = quick
        self._verdicts: list[bool] = []
        self._data, self._file = data, folder / "results.md"
        self._file.write_text("")

    @property
    def all_met(self) -> bool:
        """Whether there were targets, and each was measured and met."""
        return bool(self._verdicts) and all(self._verdicts)

    def data(self, name: str) -> Path:
        """A file or folder of the real data."""
        if not (self._data / name).exists():
            raise MissingInput(f"there is no {self._data / name}; name the data folder with --data")
        return self._data / name

    def chosen(self, option: str, known: Sequence[str]) -> list[str]:
        """Those of ``known`` that an option lists, with commas between; all of them if it was not given."""
        listed = self.options.get(option)
        names = [name.strip() for name in listed.split(",")] if listed else known
        for name in names:
            if name not in known:
                raise BadInput(f"--{option}: there is no '{name}'; choose from {', '.join(known)}")
        return [name for name in known if name in names]

    def every(self, quick: int) -> int:
        """One problem in this many is run: what --every says, or else ``quick`` in a quick run."""
        return self.options.get("every") or (quick if self.quick else 1)

    def say(self, text: str) -> None:
        """Report a paragraph."""
        print(text, end="\n\n", flush=True)
        with self._file.open("a", encoding="utf-8") as file:
            file.write(f"{text}\n\n")

    def table(self, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
        """Report a table."""
        lines = [header, ["---"] * len(header), *rows]
        self.say("\n".join(f"| {' | '.join(map(str, line))} |" for line in lines))

    def target(self, name: str, measured: str, met: bool) -> None:
        """Report a figure against its target."""
        self._verdicts.append(bool(met))
        self.say(f"{'Met' if met else 'MISSED'}: {name}. Measured: {measured}.")

    def not_measured(self, reason: object) -> None:
        """Report that targets had to be skipped. They count as missed."""
        self._verdicts.append(False)
        self.say(f"NOT MEASURED: {str(reason).rstrip('.')}.")


def mean_and_error(values: Sequence[float], digits: int = 1) -> str:
    """The mean ± its standard error."""
    error = np.std(values, ddof=1) / np.sqrt(len(values)) if len(values) > 1 else 0.0
    return f"{np.mean(values):.{digits}f} ± {error:.{digits}f}"
