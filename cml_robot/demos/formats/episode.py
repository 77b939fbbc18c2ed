"""What a dataset says of an episode without reading it."""

from __future__ import annotations

from typing import NamedTuple


class Episode(NamedTuple):
    """One entry of a dataset's list.

    Attributes:
        number: The dataset's own, by which the option ``episodes`` chooses.
        rate: Samples a second, if the dataset says.
        task: What was to be done, in the dataset's words.
    """

    number: int
    samples: int
    rate: float | None
    task: str = ""
