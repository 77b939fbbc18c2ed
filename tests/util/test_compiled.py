import subprocess
import sys

import pytest

from cml_robot.util import compiled

KERNEL = """
from cml_robot.util.compiled import compiled

@compiled
def double(x):
    return 2 * x

assert double(2.0) == 4
print(sum(double.stats.cache_misses.values()))
"""

NOTHING_LEFT_TO_LOAD = """
import sys
from dataclasses import replace
import numpy as np
from numba.core.dispatcher import Dispatcher
import cml_robot as cml
from benchmarks.jobs.generated import generated_job
from cml_robot.planning import warm_up
from cml_robot.util.assets import asset_path

def loaded():
    modules = [module for name, module in sys.modules.items() if name.endswith("_kernels") and "cml_robot" in name]
    kernels = [value for module in modules for value in vars(module).values() if isinstance(value, Dispatcher)]
    return {(kernel.__name__, signature) for kernel in kernels for signature in kernel.signatures}

if sys.argv[1] == "linkage":
    task = generated_job(cml.Robot.load("xarm_gripper"), np.random.default_rng(0))
else:
    task = cml.read_task(asset_path(f"sim/tasks/{sys.argv[1]}.yaml"))
task = replace(task, pace=sys.argv[2])
is_uncertain = sys.argv[3] == "True"
if is_uncertain:
    task = replace(task, obstacles=[replace(task.obstacles[0], position_std=0.007)], risk=0.05)
warm_up(task.robot, is_uncertain)
before = loaded()
cml.plan(task)
print(len(before), [name for name, _ in loaded() - before])
"""


def test_processes_that_start_together_compile_a_kernel_once(tmp_path):
    script = tmp_path / "double_kernels.py"
    script.write_text(KERNEL)
    processes = [subprocess.Popen([sys.executable, script], stdout=subprocess.PIPE) for _ in range(3)]
    assert sorted(int(process.communicate()[0]) for process in processes) == [0, 0, 1]


def test_a_kernel_is_compiled_again_when_a_step_in_another_file_changes(tmp_path, monkeypatch):
    (tmp_path / "cml_robot").mkdir()
    step = tmp_path / "cml_robot/step_kernels.py"
    kernel = tmp_path / "cml_robot/main_kernels.py"
    kernel.write_text("from cml_robot.step_kernels import step\n")
    monkeypatch.setattr(compiled, "_ROOT", tmp_path)
    digests = set()
    for text in ("step = 1", "step = 2"):
        step.write_text(text)
        compiled._digest.cache_clear()
        digests.add(compiled._digest(kernel))
    assert len(digests) == 2


@pytest.mark.parametrize(
    ("example", "pace", "uncertain"),
    [("letter", "shown", True), ("pick", "fastest", False), ("linkage", "shown", False)],
)
def test_warming_up_leaves_a_plan_no_kernel_to_compile_within_its_budget(example, pace, uncertain):
    output = subprocess.check_output(
        [sys.executable, "-c", NOTHING_LEFT_TO_LOAD, example, pace, str(uncertain)], text=True
    )
    count, late = output.split(maxsplit=1)
    assert int(count) > 25
    assert late.strip() == "[]"
