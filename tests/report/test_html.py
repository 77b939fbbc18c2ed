import html
import json
import math
import re
from dataclasses import replace
from unittest.mock import patch

import numpy as np
import pytest
from jinja2 import DictLoader, Environment

from cml_robot.collision.checker import clearances
from cml_robot.errors import PlanningError
from cml_robot.geometry.shapes import Box, Cylinder, Mesh, Sphere
from cml_robot.report.answers import answers, lower_bound
from cml_robot.report.html import write_report
from cml_robot.report.outcome import Outcome
from cml_robot.report.plots import Plot
from cml_robot.report.template_cache import TemplateCache
from cml_robot.scene.scene import Scene
from cml_robot.simulation.simulator import Execution

MARKUP = "</script><img src=x>&{{ 7 * 7 }}"


@pytest.fixture
def certified(example_task, example_plan):
    return Outcome(example_task.robot, example_task.scene, example_plan, example_task.reference)


@pytest.fixture
def refused(example_task):
    shapes = [
        Sphere((0.4, 0, 0.3), 0.05, name=MARKUP),
        Box((0.5, 0, -0.1), (1, 1, 0.1)),
        Cylinder((0.3, 0.3, 0.1), 0.04, 0.2),
        Sphere((0.5, 0.3, 0.3), 0.03, position_std=0.01),
        Mesh((0.3, -0.4, 0), 0.2 * np.eye(3), [[0, 1, 2]]),
    ]
    refusal = PlanningError(MARKUP, link="panda_hand", obstacle=MARKUP, time=1.5)
    return Outcome(
        example_task.robot,
        Scene(shapes, regions=shapes[:3]),
        None,
        example_task.reference,
        None,
        refusal,
        MARKUP,
        {MARKUP: MARKUP},
    )


def page(folder, *runs, title="Report"):
    write_report(folder / "report.html", runs, title)
    return (folder / "report.html").read_text(encoding="utf-8")


def view_of(text):
    return json.loads(re.search(r'<script type="application/json">(.*?)</script>', text)[1])


def test_regions_are_outlined_on_their_surface(tmp_path, refused):
    view = view_of(page(tmp_path, refused))
    ball, box, cylinder = (np.vstack(region["lines"]) for region in view["regions"])
    assert np.allclose(np.linalg.norm(ball - (0.4, 0, 0.3), axis=1), 0.05, atol=1e-4)
    assert np.allclose(np.abs(box - (0.5, 0, -0.1)), (0.5, 0.5, 0.05))
    assert np.allclose(np.linalg.norm(cylinder[:, :2] - 0.3, axis=1), 0.04, atol=1e-4)


def test_the_page_is_offline_and_shows_the_plan(tmp_path, certified):
    text = page(tmp_path, certified)
    assert not re.search(r"https?:|\bsrc=|<link|@import", text)
    assert lower_bound(certified.plan.certificate.clearance) in text
    view = view_of(text)
    end = certified.robot.tool_pose(certified.plan.trajectory.positions[-1])[:3, 3]
    assert view["path"][-1] == pytest.approx(end, abs=1e-4)
    assert len(view["takes"]) == 3
    assert certified.robot.link_names[view["tightLink"]] == certified.plan.certificate.link


def test_users_text_stays_text(tmp_path, refused):
    text = page(tmp_path, refused, title=MARKUP)
    assert "<img" not in text
    assert html.escape(MARKUP) in text
    assert "Refused" in text and "Certified" not in text


def test_a_refusal_opens_where_the_demonstration_meets_the_obstacle(tmp_path, certified):
    robot, (ball,) = certified.robot, certified.scene.obstacles
    scene = Scene([Sphere((0, 0.6, 0), 0.05), ball])
    run = replace(certified, scene=scene, plan=None, refusal=PlanningError("blocked", obstacle=ball.name))
    view = view_of(page(tmp_path, run))
    assert [body["tight"] for body in view["obstacles"]] == [False, True]
    times = run.reference.times - run.reference.times[0]
    shown = run.reference.positions[np.abs(times - view["tightTime"]).argmin()]
    assert clearances(robot, Scene([ball]), shown[None])[0] == 0


def test_pose_uncertainty_is_drawn_as_stated(tmp_path, panda):
    seen = [(0.4, 0.1, 0.3), (0.4, 0.12, 0.3)]
    shapes = [
        Sphere((0.5, 0, 0.3), 0.05),
        Sphere((0.5, 0, 0.3), 0.05, position_std=(0.02, 0, 0)),
        Sphere(seen[0], 0.05, observed_poses=seen),
    ]
    view = view_of(page(tmp_path, Outcome(panda, Scene(shapes), refusal="too few poses")))
    exact, gaussian, observed = (np.array(body["samples"]) for body in view["obstacles"])
    assert not exact.size and np.allclose(observed[:, :3], seen)
    assert 0.01 < gaussian[:, 0].std() < 0.03 and np.allclose(gaussian[:, 1:], (0, 0.3, 0, 0, 0, 1))


def test_little_to_report(tmp_path, panda):
    assert "no runs" in page(tmp_path)
    assert "out of reach" in page(tmp_path, Outcome(panda, Scene(), refusal="out of reach"))


def test_a_measured_contact_overrules_the_certificate(certified):
    hit = Execution(-0.001, 2, np.zeros(1), np.zeros((1, 7)))
    assert answers(certified)[0].headline == "Certified"
    assert answers(replace(certified, execution=hit))[0].headline == "Collided"


@pytest.mark.parametrize(
    ("errors", "headline"),
    [
        (None, "Used"),
        ((0.01, 0.02), "Yes"),
        ((0.02, 0.01), "No"),
        ((0.01, 0.0101), "No change"),
        ((0.1, math.inf), "Yes"),
    ],
)
def test_whether_the_prior_helped(certified, errors, headline):
    assert answers(certified)[3].headline == "Not used"
    run = replace(certified, plan=replace(certified.plan, prior_used=True), prior_errors=errors)
    assert answers(run)[3].headline == headline


def test_a_proved_distance_is_never_rounded_up():
    assert (lower_bound(0.01099), lower_bound(0.01)) == ("10.9 mm", "10.0 mm")


def test_thinning_a_curve_keeps_its_dip():
    plot, values = Plot("", duration=1, low=0, high=1), np.ones(10_000)
    values[4321] = 0
    plot.draw("plan", np.linspace(0, 1, 10_000), values)
    assert "43.21,100" in plot.curves[0][1].split()


USER = """<script>
const pause = () => new Promise((resume) => setTimeout(resume, 200));
window.requestAnimationFrame = (draw) => setTimeout(draw);  // virtual time advances timers, but not frames
(async () => {
  const shown = () => document.querySelector("section:not([hidden])"), seen = [], pictures = new Set();
  const send = (selector, event) => shown().querySelector(selector).dispatchEvent(event);
  for (const act of [
    () => {},
    () => { document.querySelector(".choice").click(); send("input", new Event("input")); },
    () => { shown().querySelector("input").value = 1; send("input", new Event("input")); },
    () => send("canvas", new KeyboardEvent("keydown", { key: "ArrowLeft" })),
  ]) {
    act();
    await pause();
    pictures.add(shown().querySelector("canvas").toDataURL());
    seen.push(shown().id);
  }
  document.title = [...seen, pictures.size, shown().querySelector("output").textContent].join();
})();
</script>"""


def test_the_view_turns_and_plays_in_a_browser(tmp_path, certified, refused, title_in_browser):
    assert title_in_browser(page(tmp_path, certified, refused) + USER) == "run-2,run-1,run-1,run-1,4,1.00 s"


def test_templates_are_compiled_once_and_a_damaged_or_unwritable_cache_does_no_harm(tmp_path, monkeypatch):
    def render(options="", source="{{ 6 * 7 }}"):
        environment = Environment(loader=DictLoader({"page": source}), bytecode_cache=TemplateCache(options))
        with patch.object(environment, "compile", wraps=environment.compile) as compiling:
            return environment.get_template("page").render(), compiling.call_count

    monkeypatch.setenv("CML_ROBOT_CACHE", str(tmp_path))
    assert render() == ("42", 1)
    assert render() == ("42", 0)
    (kept,) = (tmp_path / "templates").iterdir()
    kept.write_bytes(kept.read_bytes()[:-9])
    assert render() == ("42", 1)
    assert render(source="{{ 5 }}") == ("5", 1)
    assert render("other options", source="{{ 5 }}") == ("5", 1)
    monkeypatch.setenv("CML_ROBOT_CACHE", str(kept))
    assert render() == ("42", 1)
