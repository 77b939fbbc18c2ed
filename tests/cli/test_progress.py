import io
import sys

import numba

from cml_robot.cli.progress import announcing_compilation, working
from cml_robot.util.compilation_notice import COMPILING


def test_compiling_is_announced_once_and_only_when_it_happens():
    first, second, said = numba.njit(lambda: 1), numba.njit(lambda: 2), []
    with announcing_compilation(said.append):
        assert first() + second() == 3
    assert said == [COMPILING]
    with announcing_compilation(said.append):
        first()
    assert said == [COMPILING]


def test_only_a_terminal_gets_the_status_line(monkeypatch):
    for is_terminal in (False, True):
        stream = io.StringIO()
        stream.isatty = lambda answer=is_terminal: answer
        monkeypatch.setattr(sys, "stderr", stream)
        with working("Planning"):
            pass
        assert ("Planning... 00:0" in stream.getvalue()) == is_terminal
