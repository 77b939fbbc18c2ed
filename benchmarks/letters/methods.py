"""Every method, with the settings that ``python -m benchmarks.letters.tuning`` chose."""

from __future__ import annotations

import json
from functools import partial
from pathlib import Path

from benchmarks.letters.classical import Dmp, Gaussian, Kmp
from benchmarks.letters.neural import Maml, PapersForm, Scratch
from benchmarks.letters.ours import Ours
from benchmarks.letters.playing import Method
from benchmarks.letters.tasks import COUNTS

BOTH = "Ours: φ and covariance"
AT_ONCE = "Ours: constrained at once"
PHI_ALONE = "Ours: φ alone"
PAPER = "The paper's form"
OURS = {
    BOTH: Ours,
    AT_ONCE: partial(Ours, predicts=False),
    PHI_ALONE: partial(Ours, rank=0, predicts=False),
    "Ours: covariance alone": partial(Ours, neural=False),
}
NEURAL = {PAPER: PapersForm, "MAML with a penalty": Maml, "Network from scratch": Scratch}
METHODS = {**OURS, "Gaussian over past references": Gaussian, "KMP": Kmp, "DMP": Dmp, **NEURAL}
SETTINGS = Path(__file__).with_name("settings.json")


def build(name: str, protocol: str, seed: int, settings: dict[str, float] | None = None) -> Method:
    """A method that has seen no task yet, by default with its tuned settings."""
    if settings is None:
        settings = json.loads(SETTINGS.read_text(encoding="utf-8"))[protocol][name]
    return METHODS[name](seed, COUNTS[protocol], **settings)
