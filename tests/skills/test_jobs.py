"""A skill that works at objects is learned in one layout, and planned in any."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import cml_robot as cml
from benchmarks.jobs import family
from cml_robot.demo.pick import TABLE, PickLayout, pick_demonstration
from cml_robot.planning.imitation import UNLIKE_NOTE
from cml_robot.reference.transfer import reference_in_layout
from cml_robot.report.deviation import deviation
from cml_robot.scene.objects import SceneObject
from cml_robot.util import archive

LAYOUTS = [
    PickLayout(),
    PickLayout((0.58, 0.15), 0.7, (0.42, -0.28)),
    PickLayout((0.42, 0.29), -0.6, (0.58, -0.16)),
]
TODAY = PickLayout((0.56, 0.28), -0.4, (0.55, -0.27))


def shown(panda, layout, seed=0):
    return cml.fit_reference([pick_demonstration(panda, layout, np.random.default_rng(seed))])


def learned(panda, references, steps=0):
    learner = cml.SkillLearner(panda)
    for reference in references:
        learner.add(reference)
    return cml.Prior.from_bytes(learner.train(steps).prior.to_bytes())


@pytest.fixture(scope="module")
def references(panda):
    return [shown(panda, layout, seed) for seed, layout in enumerate(LAYOUTS)]


@pytest.fixture(scope="module")
def prior(panda, references):
    return learned(panda, references, steps=4)


@pytest.fixture(scope="module")
def todays_take(panda):
    return shown(panda, TODAY, seed=7)


def plan_today(panda, **given):
    """A plan that is checked to take the block and put it on the tray."""
    plan = cml.plan(cml.Task(panda, obstacles=[TABLE], objects=TODAY.objects, **given), budget=30)
    grasp, release = panda.tool_pose(plan.trajectory.sample([event.at for event in plan.gripper]))
    assert plan.handled == ("block", "block")
    assert grasp[:3, 3] == pytest.approx([*TODAY.block, 0.13], abs=0.001)
    assert release[:2, 3] == pytest.approx(TODAY.tray, abs=0.001)
    turn = Rotation.from_matrix(grasp[:3, :3] @ panda.tool_pose(panda.home)[:3, :3].T)
    assert turn.as_rotvec() == pytest.approx([0, 0, TODAY.angle], abs=0.01)
    return plan


def error(panda, plan, reference):
    return deviation(
        panda, plan.trajectory.sample(np.linspace(0, plan.trajectory.duration, 500)), reference.takes
    )


def test_a_skill_and_todays_objects_are_enough(panda, prior, todays_take):
    plan = plan_today(panda, prior=prior)
    unmoved = deviation(panda, prior.job.layout.path, todays_take.takes)
    assert plan.prior_used and error(panda, plan, todays_take) < unmoved / 3


def test_tasks_in_different_places_become_alike(panda, prior, references):
    carried = np.array(list(prior.knowledge.solutions.values())).reshape(3, -1, 7)
    between_carried = deviation(panda, carried[1], [carried[2]])
    assert between_carried < deviation(panda, references[1].positions, references[2].takes) / 3


def test_a_task_that_is_carried_to_the_skills_layout_and_back_stays_as_shown(panda, prior, references):
    carried = prior.job.layout.carry(panda, references[1]).reference
    back = reference_in_layout(panda, carried, references[1].objects)
    assert deviation(panda, back.positions, references[1].takes) < 0.005


def test_the_residual_gives_the_shape_that_a_layout_calls_for(panda):
    rng = np.random.default_rng(0)
    takes = [family.demonstration(panda, PickLayout.random(rng), rng) for _ in range(24)]
    prior = learned(panda, [cml.fit_reference([take]) for take in takes])
    blind = replace(prior, job=replace(prior.job, kernel=None))
    unseen = cml.fit_reference([family.demonstration(panda, TODAY, rng)])
    with_residual, without = (error(panda, plan_today(panda, prior=each), unseen) for each in (prior, blind))
    assert with_residual < 0.7 * without


def test_taught_objects_do_not_overrule_the_skills_own_layout(panda, prior):
    plan_today(panda, prior=prior, taught_objects=LAYOUTS[1].objects)


def test_takes_are_drawn_to_the_prior_and_keep_their_grasp(panda, prior, references):
    assert plan_today(panda, prior=prior, reference=references[2]).prior_used


def test_takes_without_a_layout_are_placed_where_they_fit(panda, prior, references, todays_take):
    known = plan_today(panda, prior=prior, reference=replace(references[2], objects=()))
    assert known.prior_used and not known.notes
    first = plan_today(panda, prior=prior, reference=replace(shown(panda, LAYOUTS[0], seed=9), objects=()))
    assert any("layout of the skill's first task" in note for note in first.notes)
    fresh = plan_today(panda, prior=prior, reference=replace(todays_take, objects=()))
    assert fresh.prior_used and not any("first task" in note for note in fresh.notes)


def test_takes_of_another_job_set_the_prior_aside(panda, prior, todays_take):
    objects = [replace(thing, name=f"other {thing.name}") for thing in TODAY.objects]
    plan = cml.plan(cml.Task(panda, replace(todays_take, objects=objects), prior=prior, objects=objects))
    assert not plan.prior_used and UNLIKE_NOTE in plan.notes


@pytest.mark.parametrize("present", [TODAY.objects[:1], ()])
def test_a_taught_object_that_is_missing_is_named(panda, prior, present):
    with pytest.raises(cml.InputError, match=r"taught with .*tray"):
        cml.plan(cml.Task(panda, prior=prior, objects=present))


def test_gripper_poses_stand_in_for_the_objects(panda, prior):
    places = [(0.45, 0.25, 0.15), (0.55, -0.25, 0.15)]
    plan = cml.plan(cml.Task(panda, prior=prior, gripper_poses=[cml.ToolGoal(place) for place in places]))
    reached = panda.tool_pose(plan.trajectory.sample([event.at for event in plan.gripper]))[:, :3, 3]
    assert reached == pytest.approx(np.array(places), abs=0.001)


def test_a_bystander_is_forgotten_once_a_task_lacks_it(panda, references):
    among_more = replace(references[0], objects=(*references[0].objects, SceneObject("mug", (0.9, 0.6, 0))))
    assert [thing.name for thing in learned(panda, [among_more]).objects] == ["block", "tray", "mug"]
    assert [thing.name for thing in learned(panda, [among_more, references[1]]).objects] == ["block", "tray"]


def test_a_symmetric_object_is_turned_to_suit_the_first_grasp(panda, references):
    """The block is turned by more than a right angle, so its least turn back would reverse the hand."""
    first = shown(panda, PickLayout(angle=-0.9))
    job = learned(panda, [first, shown(panda, PickLayout(angle=0.9))]).job
    grasps = panda.tool_pose(job.gripper_positions[:, 0])
    assert grasps[1] == pytest.approx(grasps[0], abs=0.005)


def test_tasks_that_do_another_job_are_refused(panda, prior, references):
    block, tray = TODAY.objects
    other = shown(panda, TODAY)
    crosswise = replace(block, orientation=Rotation.from_euler("z", TODAY.angle + np.pi / 2).as_quat())
    learner = cml.SkillLearner(panda, prior)
    for objects, message in (
        ((), "does not say where"),
        ((block, replace(tray, position=(0.9, 0.6, 0))), "opens at no known object"),
        ((crosswise, tray), "90° from where"),
    ):
        with pytest.raises(cml.InputError, match=message):
            learner.add(replace(other, objects=objects))
    learner.add(other)
    assert learner.train(0).prior.tasks == 4

    plain = cml.SkillLearner(panda)
    plain.add(replace(references[0], objects=()))
    with pytest.raises(cml.InputError, match="begun without objects"):
        plain.add(other)


def test_learning_goes_on_from_a_stored_prior(panda, prior, references, todays_take):
    learner = cml.SkillLearner(panda, prior)
    assert not learner.add(references[1]) and learner.add(todays_take)
    later = learner.train(0).prior
    assert later.objects == prior.objects and len(later.job.tasks) == later.tasks == 4


def test_a_job_that_begins_and_ends_with_the_gripper(panda):
    def from_grasp_to_release(layout):
        take = pick_demonstration(panda, layout, np.random.default_rng(0))
        kept = (take.times > take.gripper[0].at - 0.1) & (take.times < take.gripper[1].at + 0.1)
        return cml.fit_reference([replace(take, times=take.times[kept], positions=take.positions[kept])])

    plan = plan_today(panda, prior=learned(panda, map(from_grasp_to_release, LAYOUTS[:2])))
    assert plan.gripper[0].at == 0 and plan.gripper[1].at == pytest.approx(plan.trajectory.duration - 1)


def test_a_stored_prior_of_a_job_opens(panda):
    stored = cml.Prior.from_bytes((Path(__file__).parents[1] / "fixtures/prior-2.zip").read_bytes())
    assert stored.knowledge.spreads and stored.job.kernel is not None
    plan_today(panda, prior=stored)


@pytest.mark.parametrize("damage", [{"followed": ["mug"]}, {"followed": 3}, {"gripper": []}, {"noise": 1.0}])
def test_a_damaged_job_is_refused(prior, damage):
    meta, arrays = archive.unpack(prior.to_bytes(), "prior", 2)
    meta["job"] |= damage
    with pytest.raises(cml.InputError, match="prior"):
        cml.Prior.from_bytes(archive.pack("prior", 2, meta, arrays))
