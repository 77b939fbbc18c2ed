"""Images by class, from folders or zip files, and few-shot tasks drawn from them."""

from __future__ import annotations

import io
import zipfile
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path, PurePath
from typing import NamedTuple

import numpy as np
import torch
from PIL import Image

from benchmarks.results import BadInput
from cml_robot.util.arrays import Array

WAYS = 5
FEWEST = 10  # images of a class: five shots and five queries
_SUFFIXES = {".png", ".jpg", ".jpeg", ".bmp"}


class Batch(NamedTuple):
    """Images (N, channels, size, size) from 0 to 1, and labels (N,)."""

    images: torch.Tensor
    labels: torch.Tensor


def read_classes(source: Path, size: int) -> list[Array]:
    """For each folder of images under ``source``, also inside zip files, its images (N, channels, size, size) as bytes.

    Folders whose last two names agree are one class, and there a file name counts once. Omniglot's two small sets
    share two alphabets, which could otherwise be both trained on and tested.
    """
    classes: dict[tuple[str, ...], dict[str, Array]] = defaultdict(dict)
    for path, data in _files(source):
        try:
            image = Image.open(io.BytesIO(data)).convert("RGB").resize((size, size), Image.LANCZOS)
        except OSError as error:
            raise BadInput(f"{source}: {path} is not a readable image: {error}") from None
        classes[path.parts[-3:-1]][path.name] = np.asarray(image).transpose(2, 0, 1)
    stacks = [
        np.array(list(images.values())) for _, images in sorted(classes.items()) if len(images) >= FEWEST
    ]
    if len(stacks) < 7 * WAYS:
        raise BadInput(
            f"{source} has {len(stacks)} folders of at least {FEWEST} images, and {7 * WAYS} are needed"
        )
    is_grey = all((stack == stack[:, :1]).all() for stack in stacks)
    return [stack[:, :1] for stack in stacks] if is_grey else stacks


def _files(source: Path) -> Iterator[tuple[PurePath, bytes]]:
    def is_image(path: PurePath) -> bool:
        return path.suffix.lower() in _SUFFIXES and not path.name.startswith(".")

    for file in sorted(source.rglob("*")) if source.is_dir() else [source]:
        if file.suffix.lower() == ".zip":
            try:
                with zipfile.ZipFile(file) as archive:
                    for name in filter(lambda name: is_image(PurePath(name)), sorted(archive.namelist())):
                        yield PurePath(name), archive.read(name)
            except zipfile.BadZipFile as error:
                raise BadInput(f"{file}: {error}") from None
        elif is_image(file):
            yield file.relative_to(source.parent), file.read_bytes()


def split_classes(classes: Sequence[Array]) -> list[list[Array]]:
    """Training, validation and test classes, at random in mini-ImageNet's shares of 64, 16 and 20%."""
    order = np.random.default_rng(0).permutation(len(classes))
    parts = np.split(order, [int(0.64 * len(order)), int(0.8 * len(order))])
    return [[classes[index] for index in part] for part in parts]


class Episode:
    """Five classes, each with ``shots`` + 15 images or as many as it has."""

    def __init__(self, classes: Sequence[Array], shots: int, rng: np.random.Generator) -> None:
        self.key, self._shots = rng.bytes(8).hex(), shots
        chosen = rng.choice(len(classes), WAYS, replace=False)
        self._images = [rng.permutation(classes[index])[: shots + 15] for index in chosen]

    def draw(self, rng: np.random.Generator, queries: int) -> tuple[Batch, Batch]:
        """A fresh support set, and a query set with so many images of each class."""
        images = np.array([rng.permutation(each)[: self._shots + queries] for each in self._images])
        support, query = (
            Batch(
                torch.from_numpy(np.concatenate(part)) / 255,
                torch.arange(WAYS).repeat_interleave(part.shape[1]),
            )
            for part in np.split(images, [self._shots], axis=1)
        )
        return support, query
