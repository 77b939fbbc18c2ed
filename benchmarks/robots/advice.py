"""Doing what a refusal says."""

from __future__ import annotations

import re
from pathlib import Path
from typing import Any

import yaml

import cml_robot as cml
from benchmarks.robots.trial import load_and_plan

_MOST_ROUNDS = 4
_LINE = re.compile(r"put '(.*?)'(?: or '.*')? in a robot profile")
_LOST_PACKAGE = re.compile(r"cannot find package://([\w-]+)/.*name its package's folder")


def follow_advice(urdf: Path, refusal: str, collections: Path, folder: Path) -> tuple[list[str], str | None]:
    """Put what each refusal asks for into a profile in ``folder``, and try again.

    Returns:
        The profile's keys, and the refusal that remains; None if the arm then plans.
    """
    settings: dict[str, Any] = {}
    profile = folder / f"{urdf.stem}.yaml"
    for _ in range(_MOST_ROUNDS):
        if not (asked := _asked_for(refusal, collections)):
            break
        for key, value in asked.items():
            settings[key] = {**settings.get(key, {}), **value} if isinstance(value, dict) else value
        profile.write_text(yaml.safe_dump({"urdf": str(urdf), **settings}), encoding="utf-8")
        try:
            load_and_plan(profile)
        except cml.CmlError as error:
            refusal = str(error)
        else:
            return list(settings), None
    return list(settings), refusal


def _asked_for(refusal: str, collections: Path) -> dict[str, Any]:
    """The line that a refusal spells out, or a package's folder if the dataset has just one of that name."""
    if line := _LINE.search(refusal):
        return dict(yaml.safe_load(line[1]))
    if lost := _LOST_PACKAGE.search(refusal):
        folders = list(collections.rglob(lost[1]))
        if len(folders) == 1:
            return {"packages": {lost[1]: str(folders[0])}}
    return {}
