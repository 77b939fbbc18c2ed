"""Choosing episodes by number."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Sequence
from numbers import Integral
from typing import Any

from cml_robot.demos.limits import MAX_TAKES
from cml_robot.errors import InputError

_RANGE = re.compile(r"([0-9]{1,9})(?:-([0-9]{1,9}))?")


def episode_numbers(value: Any) -> tuple[int, ...]:
    """From a number, a text such as "0, 3, 5-9", or a list of either. Each number is kept once."""
    is_list = isinstance(value, Iterable) and not isinstance(value, (str, bytes, dict))
    items = list(value) if is_list else [value]
    texts = [str(item) if isinstance(item, (str, Integral)) else "?" for item in items]
    words = re.sub(r"\s*[-–]\s*", "-", ",".join(texts)).replace(",", " ").split()
    numbers: dict[int, None] = {}
    for word in words or ["?"]:
        match = _RANGE.fullmatch(word)
        wanted = range(int(match[1]), int(match[2] or match[1]) + 1) if match else range(0)
        if not wanted:
            raise InputError(f"episodes must be numbers or ranges, such as 0,3,5-9; not {value!r:.60}")
        numbers.update(dict.fromkeys(wanted[: MAX_TAKES + 1]))
        if len(numbers) > MAX_TAKES:
            raise InputError(f"episodes may list at most {MAX_TAKES:,}")
    return tuple(numbers)


def chosen_episodes(where: object, present: Collection[int], wanted: Sequence[int] | None) -> list[int]:
    """The ``wanted`` numbers, or else all that are ``present``."""
    if not present:
        raise InputError(f"{where}: holds no episodes")
    if wanted is None and len(present) > MAX_TAKES:
        raise InputError(
            f"{where}: holds {len(present):,} episodes, and the limit is {MAX_TAKES:,}; "
            "choose some with the option 'episodes'"
        )
    for number in wanted or ():
        if number not in present:
            raise InputError(
                f"{where}: has no episode {number}; its {len(present):,} episode(s) are numbered "
                f"from {min(present)} to {max(present)}"
            )
    return sorted(present) if wanted is None else list(wanted)
