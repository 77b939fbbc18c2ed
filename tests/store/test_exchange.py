import json
import subprocess
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner

from cml_robot.cli.main import main
from cml_robot.store import Store
from cml_robot.util import archive

ROOT = Path(__file__).parents[2]
FIXTURE = ROOT / "tests/fixtures/skill-1.zip"


def run(*arguments):
    return CliRunner().invoke(main, [str(argument) for argument in arguments], catch_exceptions=False)


def test_an_exported_skill_opens_whole_and_never_overwrites(tmp_path):
    assert run("import", FIXTURE).exit_code == 0
    assert run("export", "wave", tmp_path / "wave.zip").exit_code == 0
    assert run("import", tmp_path / "wave.zip", "--as", "copy").exit_code == 0
    original, copy = (json.loads(run("show", skill, "--json").output) for skill in ("wave", "copy"))
    assert {**copy, "skill": "wave"} == original
    assert (original["robot"], len(original["tasks"]), len(original["priors"])) == ("panda", 2, 1)
    assert Store().tasks("copy")[0].scene.obstacles[0].name == "ball"
    assert Store().tasks("copy")[0].demonstrations[0].gripper == ((1.0, True),)
    again = run("import", FIXTURE)
    assert again.exit_code == 2 and "already" in again.output


@pytest.mark.parametrize(
    "change",
    [{"name": "../../out"}, {"name": "/tmp/out"}, {"priors": [0]}, {"tasks": [{"scene": None, "takes": []}]}],
)
def test_a_bad_archive_leaves_nothing(tmp_path, home, change):
    meta, members = archive.unpack(FIXTURE.read_bytes(), "skill", 1)
    (tmp_path / "bad.zip").write_bytes(archive.pack("skill", 1, {**meta, **change}, members))
    assert run("import", tmp_path / "bad.zip").exit_code == 2
    assert not Store().skills() and not list(home.rglob("*.npz"))


def test_an_archive_cannot_name_a_file_as_its_robot(tmp_path):
    meta, members = archive.unpack(FIXTURE.read_bytes(), "skill", 1)
    (tmp_path / "skill.zip").write_bytes(archive.pack("skill", 1, {**meta, "robot": str(FIXTURE)}, members))
    assert run("import", tmp_path / "skill.zip").exit_code == 0 and Store().robot("wave") is None


def test_learning_after_a_removal_forgets_what_was_removed():
    run("import", FIXTURE)
    assert run("remove", "wave", 1, 9).exit_code == 2
    assert run("remove", "wave", 2).exit_code == 0
    assert "afresh" in run("learn", "wave").output
    assert Store().load_prior("wave").tasks == 1
    assert "afresh" not in run("learn", "wave").output


def test_a_removed_task_stays_removed_through_export_and_import(tmp_path):
    run("import", FIXTURE)
    run("remove", "wave", 2)
    run("export", "wave", tmp_path / "before.zip")
    run("learn", "wave")
    run("export", "wave", tmp_path / "after.zip")
    for name in ("before", "after"):
        run("import", tmp_path / f"{name}.zip", "--as", name)
        assert ("afresh" in run("learn", name).output) == (name == "before")
        assert Store().load_prior(name).tasks == 1


def test_a_stored_export_of_version_2_opens_and_knows_its_outdated_prior():
    assert run("import", FIXTURE.with_name("skill-2.zip")).exit_code == 0
    assert [Store().prior_is_outdated("wave", version) for version in (1, 2)] == [True, False]
    assert "removed takes" in run("restore", "wave", 1).output
    assert "afresh" in run("learn", "wave").output
    assert Store().load_prior("wave").tasks == 1


def test_a_damaged_prior_blocks_neither_show_nor_export(tmp_path, home):
    run("import", FIXTURE)
    run("restore", "wave", 1)
    (home / "skills/wave/priors/000001.npz").write_bytes(b"damaged")
    assert "version 1: Cannot read" in run("show", "wave").output
    damaged, sound = json.loads(run("show", "wave", "--json").output)["priors"]
    assert "000001.npz" in damaged["error"] and "error" not in sound
    exported = run("export", "wave", tmp_path / "wave.zip")
    assert exported.exit_code == 0 and "version 1 is left out" in exported.output
    run("import", tmp_path / "wave.zip", "--as", "copy")
    assert Store().load_prior("copy").to_bytes() == Store().load_prior("wave").to_bytes()

    (home / "skills/wave/priors/000002.npz").write_bytes(b"")
    assert "--fresh" in run("learn", "wave").output
    assert "version 3" in run("learn", "wave", "--fresh").output


def test_a_damaged_take_or_skill_is_listed_with_the_rest(tmp_path, home):
    run("import", FIXTURE)
    run("import", FIXTURE, "--as", "broken")
    (home / "skills/broken/skill.json").write_text("{")
    (home / "skills/wave/tasks/000001/takes/000001.npz").write_bytes(b"damaged")
    assert "wave: 2 task(s)" in run("skills").output
    shown = run("show", "wave").output
    assert "take 1: Cannot read" in shown and "task 2" in shown
    refused = run("export", "wave", tmp_path / "wave.zip")
    assert refused.exit_code == 2 and "000001.npz" in refused.output and "remove" in refused.output


def test_kills_and_a_full_disk_lose_nothing(tmp_path):
    # In a process of its own, because it forks.
    command = [sys.executable, "-m", "benchmarks", "durability", "--quick", "--check", "--out", tmp_path]
    result = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, timeout=300)
    assert result.returncode == 0 and result.stdout.count("Met:") == 2, result.stdout + result.stderr
