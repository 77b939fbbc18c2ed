"""A serial arm: kinematics, limits and collision body."""

from __future__ import annotations

import copy
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import numpy as np

from cml_robot.errors import InputError
from cml_robot.geometry.shapes import Shape
from cml_robot.geometry.solids import PackedSolids, pack_solids
from cml_robot.robot import cache
from cml_robot.robot.attachments import attach
from cml_robot.robot.body import (
    TOLERANCE,
    Hull,
    link_hulls,
    links_lacking_geometry,
    mesh_notes,
    shape_hulls,
    swept,
)
from cml_robot.robot.chain import ancestors, build_tree, drivers_of, motion_bounds, with_fixed_link
from cml_robot.robot.gripper import Gripper
from cml_robot.robot.kinematics_kernels import PRISMATIC, frame_jacobians, link_poses
from cml_robot.robot.limits import full_travel, read_limits
from cml_robot.robot.pieces import split_meshes
from cml_robot.robot.placeholders import placeholder_frames
from cml_robot.robot.profile import Attachment, Profile, load_profile
from cml_robot.robot.self_collision import checked_pairs, first_clear, rigid_groups
from cml_robot.robot.tool_guess import guess_tool
from cml_robot.robot.urdf import Description, read_urdf
from cml_robot.util.arrays import Array, fingerprint, finite_array
from cml_robot.util.fields import located, suggest


class Robot:
    """An arm of D joints and L links. Make one with ``Robot.load``.

    Attributes:
        joint_names: The independent joints from the base to the tool; every joint vector is in this order.
        home: Joint positions (D,) at which the simulator starts: the profile's, or else a clear posture.
        held_joints: Where the other joints, such as fingers, stand.
        hulls: The collision body.
        pieces: Of its concave meshes, in their own frames.
        attached: Tools and held objects. Each is also a link, of the same name.
        carried: What ``carrying`` has fixed to the tool, posed in the tool's frame.
        unladen: This robot without that.
        missing_geometry: Links that cannot be checked. While there are any, nothing is certified.
        notes: Defaults and guesses that the user should know of.
    """

    def __init__(self, profile: Profile) -> None:
        self.profile = profile
        self._before_holding: Robot | None = None
        self.carried: Shape | None = None
        self.unladen = self
        with located(profile.where):
            bare = read_urdf(profile)  # without attachments
            description = bare
            self.tool_link = str(profile.tool_frame or guess_tool(bare))
            self.attached: tuple[Shape, ...] = ()
            if profile.attached:
                xml, shapes = attach(bare, profile.attached, self.tool_link)
                description = read_urdf(replace(profile, urdf=xml, tool_offset=None))
                self.attached = tuple(shapes)
            self._description = description
            self.name: str = profile.name or description.name
            self.link_names: tuple[str, ...] = tuple(link.name for link in description.links)
            self.base_link = self.link_names[0]
            drivers = drivers_of(description, self.tool_link)
            self.joint_names = tuple(name for name in drivers if name not in profile.held_joints)
            if not self.joint_names:
                raise InputError(
                    f"no joint moves the tool link {self.tool_link}; set 'tool' in a robot profile"
                )
            self.limits, notes = read_limits(description, self.joint_names, profile.joint_limits)
            self.pieces = split_meshes(bare, profile.extra_hulls, TOLERANCE)
            hulls = link_hulls(description, self.pieces)
            self._link_hulls = hulls
            frames = placeholder_frames(bare)
            notes += mesh_notes(description, frames)
            self.held_joints, self.hulls = self._hold_other_joints(hulls)
            self.tree = build_tree(description, self.joint_names, self.held_joints)
            self.missing_geometry = self._missing_geometry(bare, hulls, frames)
            self.self_pairs, pair_notes = self._self_pairs(hulls)
            notes += pair_notes
            self.home = self._home()
        if not profile.tool:
            notes.append(f"The tool is taken to be {self.tool_link}; 'tool' in a robot profile changes that.")
        self.notes = (*profile.notes, *bare.notes, *notes)

    @classmethod
    def load(cls, source: str | Path) -> Robot:
        """Load a shipped profile by name, a profile file, a URDF, or a xacro file, whose code is run."""
        return cls(load_profile(source))

    def holding(self, shapes: Shape | Sequence[Shape], link: str | None = None) -> Robot:
        """This robot with shapes fixed to ``link``, by default the tool, and posed in that link's frame.

        They keep clear of obstacles, and of the arm's links except those in their ``touchable_by``.
        """
        listed = [shapes] if isinstance(shapes, Shape) else list(shapes)
        for shape in listed:
            if not isinstance(shape, Shape):
                raise InputError(f"a held object must be a Sphere, Box, Cylinder or Mesh, not {shape!r:.60}")
        if not listed:
            return self
        added = [Attachment(shape, link) for shape in listed]
        laden = Robot(replace(self.profile, attached=(*self.profile.attached, *added)))
        laden._before_holding = self
        return laden

    def carrying(self, shape: Shape, padding: float = 0.0) -> Robot:
        """This robot with a grasped shape as one more link, posed in the tool's frame and grown by ``padding`` m.

        Unlike ``holding``, this loads nothing and leaves the URDF alone, so it suits an object that comes and goes.
        """
        if self.carried is not None:
            raise InputError(f"{self.name} cannot take {shape.name} while it carries {self.carried.name}")
        if shape.name in self.link_names:
            raise InputError(f"the carried shape '{shape.name}' needs a name that no link has")
        tool = self.link_names.index(self.tool_link)
        groups = rigid_groups(self.tree)
        hulls = [
            replace(hull, radius=hull.radius + padding) for hull in shape_hulls(shape, len(self.link_names))
        ]
        own = range(len(self.hulls), len(self.hulls) + len(hulls))
        others = [index for index, hull in enumerate(self.hulls) if groups[hull.link] != groups[tool]]
        pairs = np.array([(other, index) for other in others for index in own], dtype=np.int64).reshape(-1, 2)

        laden = self._copy()
        laden.carried = shape
        laden.unladen = self
        laden.link_names = (*self.link_names, shape.name)
        laden.tree = with_fixed_link(self.tree, tool, shape.pose)
        laden.hulls = (*self.hulls, *hulls)
        laden.self_pairs = np.vstack([self.self_pairs, pairs])
        return laden

    def _copy(self) -> Robot:
        """A copy to alter, without what was derived from this one."""
        other = copy.copy(self)
        for name, member in vars(Robot).items():
            if isinstance(member, cached_property):
                vars(other).pop(name, None)
        return other

    @cached_property
    def gripper(self) -> Gripper:
        """Its fingers."""
        return Gripper(self, self._description, self._link_hulls)

    def with_moving_gripper(self) -> Robot:
        """This robot with a body that covers the whole travel of the held joints that do not move the tool."""
        return self if self.profile.moving_gripper else self._with_moving_gripper

    @cached_property
    def _with_moving_gripper(self) -> Robot:
        return Robot(replace(self.profile, moving_gripper=True))

    @property
    def visual_only_links(self) -> list[str]:
        """Those of ``missing_geometry`` for which ``collision_from_visual`` has something to check."""
        drawn = {link.name for link in self._description.links if link.visuals and not link.collisions}
        excused = self.profile.links_without_geometry
        return [name for name in self.missing_geometry if name in drawn and name not in excused]

    @property
    def geometry_advice(self) -> str:
        """What to do about ``missing_geometry``, as the end of a sentence."""
        if self.visual_only_links:
            return (
                "to check the visual geometry instead, put 'collision_from_visual: true' in a robot profile, "
                "which 'cml-robot check-robot' writes; a mere frame goes under links_without_geometry"
            )
        return "add some, or list a mere frame under links_without_geometry in a robot profile"

    def __repr__(self) -> str:
        return f"<Robot {self.name}: {len(self.joint_names)} joints, tool {self.tool_link}>"

    def link_poses(self, positions: Array | Sequence[float]) -> Array:
        """Base-from-link poses (..., L, 4, 4) at joint positions (..., D)."""
        poses = link_poses(self.tree, self._rows(positions))
        return poses.reshape(*np.shape(positions)[:-1], *poses.shape[1:])

    def tool_pose(self, positions: Array | Sequence[float]) -> Array:
        """Base-from-tool poses (..., 4, 4) at joint positions (..., D)."""
        tool = self.link_names.index(self.tool_link)
        return self.link_poses(positions)[..., tool, :, :]

    def fixed_link_poses(self) -> dict[str, Array]:
        """Base-from-link poses (4, 4) of the links that no joint moves, by name."""
        links = zip(self.link_names, self.link_poses(self.home), rigid_groups(self.tree))
        return {name: pose for name, pose, group in links if group == 0}

    def tool_jacobian(self, positions: Array) -> tuple[Array, Array]:
        """At positions (N, D): tool poses (N, 4, 4), and base-frame Jacobians (N, 6, D), linear first."""
        tool = self.link_names.index(self.tool_link)
        return frame_jacobians(self.tree, self._rows(positions), tool)

    @property
    def urdf(self) -> Path:
        """A copy of the URDF with absolute mesh paths, which PyBullet loads."""
        xml = self._description.xml
        return cache.write(f"{fingerprint(xml.decode())}.urdf", xml)

    @cached_property
    def fingerprint(self) -> str:
        """Equal for robots that are the same in all that a certificate rests on."""
        limits = [self.limits.lower, self.limits.upper, *self.limits.rates]
        if self.limits.envelope is not None:
            limits += vars(self.limits.envelope).values()
        body = (self.solids.vertices, self.solids.offsets, self.solids.rounding, self.hull_links)
        arrays = [*self.tree, *limits, self.self_pairs, *body]
        # Rounded, so that machines whose maths libraries differ in the last bit agree.
        rounded = (np.round(array, 7) + 0.0 for array in arrays)
        return fingerprint(*self.joint_names, *self.link_names, self.tool_link, *rounded)

    def _extends(self, certified: str) -> bool:
        """Whether this is the robot of a fingerprint, but for its gripper's travel and what it has picked up."""
        if certified == self.fingerprint or certified == self.with_moving_gripper().fingerprint:
            return True
        return self._before_holding is not None and self._before_holding._extends(certified)

    @cached_property
    def solids(self) -> PackedSolids:
        """The hulls, for compiled code."""
        return pack_solids([hull.solid for hull in self.hulls], with_tables=True)

    @cached_property
    def hull_links(self) -> Array:
        """(H,): the index of the link that each hull moves with."""
        return np.array([hull.link for hull in self.hulls], dtype=np.int64)

    @cached_property
    def hull_motion_bounds(self) -> Array:
        """(H, L): how far a hull can move, in m per unit of the joint that drives each link."""
        lower = self.limits.lower
        upper = self.limits.upper
        rows = [motion_bounds(self.tree, hull.link, hull.solid.reach, lower, upper) for hull in self.hulls]
        return np.array(rows).reshape(len(self.hulls), len(self.link_names))

    @cached_property
    def reach(self) -> tuple[Array, float]:
        """The centre (3,) and the radius, in m, of a ball that no link which moves ever leaves."""
        tree = self.tree
        is_moved = rigid_groups(tree) > 0
        origins = self.link_poses(np.zeros(len(self.joint_names)))[:, :3, 3]
        centre = origins[is_moved.argmax()]
        offsets = np.linalg.norm(tree.origin[:, :3, 3], axis=1)
        farthest = np.maximum(np.abs(self.limits.lower), np.abs(self.limits.upper))[tree.driver]
        lengths = np.linalg.norm(origins - centre, axis=1)  # right for the links that stand
        for link in np.flatnonzero(is_moved):
            if is_moved[tree.parent[link]]:
                lengths[link] = lengths[tree.parent[link]] + offsets[link]
            if tree.kind[link] == PRISMATIC:
                # A held slide has no driver, and zero times a continuous joint's range is not a number.
                travel = abs(tree.gain[link]) * farthest[link] if tree.gain[link] else 0.0
                lengths[link] += travel + abs(tree.offset[link])
        hulls = (hull for hull in self.hulls if is_moved[hull.link])
        return centre, float(max((lengths[hull.link] + hull.solid.reach for hull in hulls), default=0.0))

    @cached_property
    def pair_motion_bounds(self) -> Array:
        """(pairs, L): the same for the hulls of each of ``self_pairs`` against each other."""
        first, second = self.hull_motion_bounds[self.self_pairs.T]
        return np.where((first > 0) & (second > 0), 0, first + second)  # a joint above both moves them as one

    def _rows(self, positions: Array | Sequence[float]) -> Array:
        """Joint positions (..., D) as the contiguous (N, D) that compiled code takes."""
        rows = np.array(positions, dtype=float, order="C")
        if rows.shape[-1:] != (len(self.joint_names),):
            raise InputError(
                f"{self.name} has {len(self.joint_names)} joints, but got positions of shape {rows.shape}"
            )
        return rows.reshape(-1, rows.shape[-1])

    def _self_pairs(self, hulls: Sequence[Hull]) -> tuple[Array, list[str]]:
        """The pairs (P, 2) of the unswept ``hulls`` to check, and notes on those that overlap."""
        index = {name: link for link, name in enumerate(self.link_names)}
        allowed = [(shape.name, link) for shape in self.attached for link in shape.touchable_by]
        allowed += self.profile.ignored_pairs
        ignored = [(index[a], index[b]) for a, b in allowed if a in index and b in index]
        attached = {index[shape.name] for shape in self.attached}
        return checked_pairs(self._description, self.tree, hulls, ignored, attached)

    def _missing_geometry(self, bare: Description, hulls: Sequence[Hull], frames: list[str]) -> list[str]:
        # Judged without attachments, which are no stand-in for the link that holds them.
        groups = rigid_groups(build_tree(bare, self.joint_names, self.held_joints))
        lacking = links_lacking_geometry(bare, groups, self.profile.links_without_geometry, frames)
        attached = {self.link_names.index(shape.name) for shape in self.attached}
        has_own_hull = any(hull.link not in attached for hull in hulls)
        if not lacking and not has_own_hull:
            return [self.tool_link]
        return lacking

    def _hold_other_joints(self, hulls: Sequence[Hull]) -> tuple[dict[str, float], tuple[Hull, ...]]:
        """Values for the joints outside the arm, and hulls that cover the travel of those left free."""
        description = self._description
        fixed = self.profile.held_joints
        independent = [j.name for j in description.joints[1:] if j.type != "fixed" and j.mimic is None]
        for name in fixed:
            if name not in independent:
                raise InputError(
                    f"held_joints: '{name}' is no independent joint; {suggest(name, independent)}"
                )
        arm = drivers_of(description, self.tool_link)
        free = [j for j in independent if j not in arm and (j not in fixed or self.profile.moving_gripper)]
        if not free:
            return dict(fixed), tuple(hulls)
        lower, upper = full_travel(description, free)
        nearest_zero = np.clip(0.0, lower, upper)
        rest = np.array([fixed.get(name, value) for name, value in zip(free, nearest_zero, strict=True)])
        lower = np.minimum(lower, rest)
        upper = np.maximum(upper, rest)
        arm_at_zero = dict.fromkeys(self.joint_names, 0.0)
        gripper = build_tree(description, free, {**fixed, **arm_at_zero})
        free_at_rest = dict(zip(free, rest.tolist(), strict=True))
        held = {**fixed, **free_at_rest}
        # A swept hull is rigid in its link's frame, which an arm joint below a free one would belie.
        arm_tree = build_tree(description, self.joint_names, held)
        for link in np.flatnonzero(arm_tree.gain).tolist():
            for above in ancestors(gripper, link):
                if gripper.gain[above]:
                    raise InputError(
                        f"{self.link_names[link]} follows the arm but hangs from "
                        f"{free[gripper.driver[above]]}; give that joint a value under held_joints"
                    )
        return held, tuple(swept(hull, gripper, rest, lower, upper) for hull in hulls)

    def _home(self) -> Array:
        """(D,): the profile's home, or else a position in which the arm is clear of itself."""
        lower = self.limits.lower
        upper = self.limits.upper
        if self.profile.home is None:
            return first_clear(self.tree, self.hulls, self.self_pairs, _home_candidates(lower, upper))
        home = finite_array(self.profile.home, (len(lower),), "home")
        for name, value, low, high in zip(self.joint_names, home, lower, upper, strict=True):
            if not low <= value <= high:
                raise InputError(f"home: {name} = {value:g} is outside its limits [{low:g}, {high:g}]")
        return home


def _home_candidates(lower: Array, upper: Array) -> Array:
    """Positions (N, D) within limits (D,), best first: zero where it is inside, the middle, then seeded draws."""
    nearest_zero = np.clip(0.0, lower, upper)
    # A range may be open at one end.
    low = np.maximum(lower, nearest_zero - 2 * np.pi)
    high = np.minimum(upper, nearest_zero + 2 * np.pi)
    middle = (low + high) / 2
    spans_zero = (lower < 0) & (upper > 0)
    draws = np.random.default_rng(0).uniform(low, high, (100, len(lower)))
    return np.vstack([np.where(spans_zero, 0.0, middle), middle, draws])
