import importlib
import io
import sys

import pytest

from cml_robot.cli.progress import announcing_compilation, working
from cml_robot.util import compilation_notice
from cml_robot.util.compilation_notice import COMPILING


def test_compiling_is_announced_with_progress_and_only_when_it_happens(tmp_path, monkeypatch, caplog):
    source = tmp_path / "tiny_kernels.py"
    kernels = "".join(f"@compiled\ndef kernel_{n}():\n    return {n}\n" for n in range(3))
    source.write_text("from cml_robot.util.compiled import compiled\n" + kernels)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(compilation_notice, "_INTERVAL", 0.0)
    tiny = importlib.import_module("tiny_kernels")
    said = []
    with announcing_compilation(said.append):
        assert tiny.kernel_0() + tiny.kernel_1() == 1
    assert said[0] == COMPILING
    assert [line.split(" of ")[0] for line in said[1:]] == ["Compiled 1", "Compiled 2"]

    from_cache = importlib.reload(tiny)
    with announcing_compilation(pytest.fail):
        assert from_cache.kernel_1() == 1
    caplog.clear()
    assert from_cache.kernel_2() == 2
    assert "kernels" in caplog.text  # a library's user is told through the log


def test_only_a_terminal_gets_the_status_line(monkeypatch):
    for is_terminal in (False, True):
        stream = io.StringIO()
        stream.isatty = lambda answer=is_terminal: answer
        monkeypatch.setattr(sys, "stderr", stream)
        with working("Planning"):
            pass
        assert ("Planning... 00:0" in stream.getvalue()) == is_terminal
