import html
import json
import re
from dataclasses import replace

import numpy as np
import pytest
import yaml
from click.testing import CliRunner
from scipy.spatial.transform import Rotation

import cml_robot as cml
from cml_robot.cli.main import main
from cml_robot.collision.checker import clearances
from cml_robot.report import job
from cml_robot.report.answers import answers
from cml_robot.report.html import write_report
from cml_robot.report.motion import shown_motion
from cml_robot.report.outcome import Outcome
from cml_robot.report.plots import clearance_plot, planned_distances, tool_speeds
from cml_robot.util.assets import asset_path

PICK = asset_path("sim/tasks/pick.yaml")
MARKUP = "</script><img src=x>&{{ 7 * 7 }}"


@pytest.fixture(scope="module")
def pick():
    task = cml.read_task(PICK)
    return Outcome(task.robot, task.scene, cml.plan(task))


def shipped():
    content = yaml.safe_load(PICK.read_text())
    return {**content, "demonstrations": [str(PICK.parent / "pick/1.csv")]}


def run(folder, content):
    (folder / "job.yaml").write_text(yaml.safe_dump(content))
    result = CliRunner().invoke(
        main, ["plan", str(folder / "job.yaml"), "--out", str(folder), "--budget", "120"]
    )
    return result, (folder / "report.html").read_text(encoding="utf-8")


def view_of(text):
    return json.loads(re.search(r'<script type="application/json">(.*?)</script>', text)[1])


@pytest.fixture(scope="module")
def sequence(tmp_path_factory):
    """The block, whose name is markup, goes onto the tray and from there onto a plate."""
    content = shipped()
    block, tray = content["objects"]
    taught_block, taught_tray = content.pop("taught_objects")
    block["name"] = taught_block["name"] = MARKUP
    content["objects"].append({**tray, "name": "plate", "position": [0.38, -0.3, 0.055]})
    takes = content.pop("demonstrations")
    content["steps"] = [
        {
            "name": name,
            "demonstrations": takes,
            "taught_objects": [taught_block, {**taught_tray, "name": goal}],
        }
        for name, goal in ((MARKUP, "tray"), ("", "plate"))
    ]
    folder = tmp_path_factory.mktemp("sequence")
    result, text = run(folder, content)
    assert result.exit_code == 0, result.output
    return folder, result.output, text


def test_an_object_is_drawn_where_the_certificate_has_it(pick):
    standing, held, put = job.placements(pick, pick.scene.object("block"))
    before, _, carrying, _, after = (stage.checker for stage in pick.stages)
    assert [each.is_held for each in (standing, held, put)] == [False, True, False]
    assert [held.start, put.start] == [event.at for event in pick.plan.gripper]
    assert standing.pose == pytest.approx(before.scene.object("block").pose)
    assert held.pose == pytest.approx(carrying.robot.carried.pose)
    assert put.pose == pytest.approx(after.scene.object("block").pose)
    assert len(job.placements(pick, pick.scene.object("tray"))) == 1


def test_an_object_without_a_shape_is_carried_too(tmp_path):
    task = cml.read_task(PICK)
    task = replace(task, objects=[replace(thing, shape=None) for thing in task.objects], obstacles=[])
    outcome = Outcome(task.robot, task.scene, cml.plan(task))
    write_report(tmp_path / "report.html", [outcome], "")
    block, tray = view_of((tmp_path / "report.html").read_text(encoding="utf-8"))["objects"]
    assert block["placements"][-1]["pose"][:2] == pytest.approx(tray["placements"][0]["pose"][:2], abs=0.005)
    assert "contact zone" not in answers(outcome)[0].detail


def test_the_fingers_close_on_the_object_and_open_again(pick):
    grasp, release = job.events(pick)
    times = np.array([grasp.start, grasp.end, release.start, release.end])
    poses = job.link_poses(pick, times, pick.plan.trajectory.sample(times))
    left, right = (pick.robot.link_names.index(f"panda_{side}finger") for side in ("left", "right"))
    openings = np.linalg.norm(poses[:, left, :3, 3] - poses[:, right, :3, 3], axis=1)
    assert openings == pytest.approx([0.08, 0.03, 0.03, 0.08], abs=0.003)


def test_the_clearance_is_that_of_each_stage(pick):
    motion = shown_motion(pick)
    times, distances, with_allowance = planned_distances(pick, motion)
    grasp, release = job.events(pick)
    assert with_allowance.min() >= pick.plan.certificate.clearance
    assert distances[(grasp.start < times) & (times < grasp.end)].max() < 0.001  # the block is on the table
    # The block passes the divider, which the arm alone is far from.
    passing = np.abs(times - pick.tightest.time).argmin()
    position = pick.plan.trajectory.sample(times[[passing]])
    assert distances[passing] < 0.02 < 0.05 < clearances(pick.robot, pick.scene, position)[0]
    # The hand leaves the block on the tray, not where it first stood.
    assert distances[times > release.end][0] < 0.03
    zones = clearance_plot(pick, motion).marks
    assert len(zones) == 2
    for zone, event in zip(zones, (grasp, release)):
        middle = 100 * (event.start + event.end) / 2 / times[-1]
        assert zone.left < middle < zone.left + zone.width


def test_no_distance_is_claimed_where_contact_is_allowed(pick):
    safety, tightest, *_ = answers(pick)
    assert "clear outside the contact zones" in safety.detail and "throughout" not in safety.detail
    assert tightest.headline == "divider" and "from block" in tightest.detail
    _, distance = pick.tightest_outside_zones
    assert pick.plan.certificate.clearance <= distance < 0.02


def test_the_tool_s_speed_adds_up_to_its_path(pick):
    trajectory = pick.plan.trajectory
    times, step = np.linspace(0, trajectory.duration, 4000, retstep=True)
    places = pick.robot.tool_pose(trajectory.sample(times))[:, :3, 3]
    travelled = np.r_[0, np.cumsum(np.linalg.norm(np.diff(places, axis=0), axis=1))]
    assert np.cumsum(tool_speeds(pick.robot, trajectory, times)) * step == pytest.approx(travelled, abs=0.002)


def test_a_sequence_shows_its_steps_and_names_stay_text(sequence):
    folder, output, text = sequence
    first, second = view_of(text)["steps"]
    assert [first["label"], second["label"]] == [f"Step 1: {MARKUP}", "Step 2"]
    for step in (first, second):
        assert [event["label"] for event in step["events"]] == [f"Grasp {MARKUP}", f"Release {MARKUP}"]
    assert first["events"][-1]["start"] + 1 < second["start"] < second["events"][0]["start"]
    assert "<img" not in text and f"Grasp {html.escape(MARKUP)}" in text
    assert "except for the contacts allowed" in output
    assert [event["object"] for event in json.loads((folder / "report.json").read_text())["gripper"]] == [
        MARKUP
    ] * 4
    assert set(json.loads((folder / "trajectory.json").read_text())) == {"joint_names", "points"}


def test_a_refused_job_shows_its_objects_and_the_motion_that_was_wanted(tmp_path):
    content = shipped()
    for thing in content["objects"]:
        del thing["symmetry"]  # or each of its turns is tried before the refusal
    lid = {"name": "lid", "shape": "box", "size": [0.1, 0.1, 0.02], "position": [0.56, -0.24, 0.2]}
    result, text = run(tmp_path, {**content, "objects": [*content["objects"], lid]})
    assert result.exit_code == 3 and "collides with lid" in result.output, result.output
    view = view_of(text)
    assert [(body["name"], body["tight"]) for body in view["objects"]] == [
        ("block", False),
        ("tray", False),
        ("lid", True),
    ]
    block = content["objects"][0]
    assert view["objects"][0]["placements"][0]["pose"][:3] == block["position"]
    turn = Rotation.from_quat(view["objects"][0]["placements"][0]["pose"][3:])
    assert (turn * Rotation.from_quat(block["orientation"]).inv()).magnitude() < 1e-3
    assert np.linalg.norm(np.array(view["path"])[:, :2] - block["position"][:2], axis=1).min() < 0.005
    assert "Moved demonstration (not a plan)" in text and "Clearance (mm)" not in text


USER = """<script>
window.requestAnimationFrame = (draw) => setTimeout(draw);  // virtual time advances timers, but not frames
(async () => {
  const seen = [], viewer = new Viewer(document.querySelector("section"));
  for (const button of document.querySelectorAll(".moments button")) {
    button.click();
    await new Promise((resume) => setTimeout(resume, 100));
    const [block] = viewer.objects(viewer.linkPoses()[viewer.data.tool]);
    const row = [...document.querySelectorAll(".moments")].findIndex((each) => each.matches(".current"));
    seen.push([row, ...block.centre.slice(0, 2)]);
  }
  document.title = JSON.stringify(seen);
})();
</script>"""


def test_the_buttons_lead_through_a_sequence_in_a_browser(sequence, title_in_browser):
    _, _, text = sequence
    seen = np.array(json.loads(title_in_browser(text + USER)))
    at_first = (0.42, 0.27)
    on_tray = (0.56, -0.24)
    on_plate = (0.38, -0.3)
    assert seen[:, 0].tolist() == [0, 0, 0, 1, 1, 1]
    assert seen[:, 1:] == pytest.approx(np.array([*[at_first] * 2, *[on_tray] * 3, on_plate]), abs=0.005)
