"""Proved bounds on how much of its position-based velocity limits a trajectory uses.

On a piece, a joint's distance δ to an end and its speed v towards it form a planar Bézier curve of degree 5. Outside
the dead zone the allowed speed g(δ) is concave, so the set v ≤ λ g(δ) is convex for any λ ≥ 0. It holds the whole
curve if it holds the six Bézier points. Where that does not decide, the curve is halved.
"""

from __future__ import annotations

import numpy as np
from scipy.special import comb

from cml_robot.errors import PlanningError
from cml_robot.motion.envelope import STILL, VelocityEnvelope
from cml_robot.motion.trajectory import NANOSECONDS, Trajectory
from cml_robot.util.arrays import Array

_HALVINGS = 10  # each makes a bound about four times tighter
_LOOSENESS = 1.01  # of the bound on a share that is known to be above 1

_ROW, _COLUMN = np.indices((6, 6))
_TO_BEZIER = comb(_ROW, _COLUMN) / comb(5, _COLUMN)  # from a quintic's coefficients
_TO_SLOPE_BEZIER = _TO_BEZIER @ np.diag(np.arange(1.0, 6), k=1)
_FIRST_HALF = comb(_ROW, _COLUMN) / 2.0**_ROW  # de Casteljau's rule
_SECOND_HALF = _FIRST_HALF[::-1, ::-1]


def envelope_shares(trajectory: Trajectory, envelope: VelocityEnvelope) -> Array:
    """Upper bounds (K - 1, E) on speed over allowed speed, on each piece and for each limit.

    Those above 1 are tight. They are infinite where a joint moves on into a dead zone.
    """
    shares = _box_shares(trajectory, envelope)
    pieces, rows = np.nonzero(shares > 1)
    shares[pieces, rows] = 0.0
    points = _bezier_points(trajectory, envelope, pieces, rows)
    for halvings in range(_HALVINGS + 1):
        if not len(pieces):
            break
        bound, attained = _hull_shares(points, envelope, rows)
        is_tight = (attained > 1) & (bound <= _LOOSENESS * attained)
        is_settled = (bound <= 1) | is_tight | (halvings == _HALVINGS)
        np.maximum.at(shares, (pieces[is_settled], rows[is_settled]), bound[is_settled])
        unsettled = points[..., ~is_settled]
        points = np.concatenate([_FIRST_HALF @ unsettled, _SECOND_HALF @ unsettled], axis=2)
        pieces = np.tile(pieces[~is_settled], 2)
        rows = np.tile(rows[~is_settled], 2)
    return shares


def require_within_envelope(trajectory: Trajectory, envelope: VelocityEnvelope) -> None:
    """Raise PlanningError unless every limit is proved for all t."""
    shares = envelope_shares(trajectory, envelope)
    is_proved = shares <= 1
    if is_proved.all():
        return
    # A dead zone is named first, since no slower pace mends that.
    is_barred = np.isinf(shares)
    piece, row = np.argwhere(is_barred if is_barred.any() else ~is_proved)[0]
    name = trajectory.joint_names[envelope.joint[row]]
    time = float(trajectory.times[piece : piece + 2].mean())
    reason = f"{name} passes its position-based velocity limit at {time:.2f} s"
    if is_barred.any():
        reason = f"{name} moves too near the end of its range at {time:.2f} s: {envelope.dead_zone(row)}"
    raise PlanningError(reason, time=time)


def dead_zone_error(trajectory: Trajectory, envelope: VelocityEnvelope) -> PlanningError:
    """The refusal to time a path that, as ``trajectory``, moves on into a dead zone."""
    row = int(envelope_shares(trajectory, envelope).max(axis=0).argmax())
    name = trajectory.joint_names[envelope.joint[row]]
    return PlanningError(f"the path takes {name} too near the end of its range: {envelope.dead_zone(row)}")


def _box_shares(trajectory: Trajectory, envelope: VelocityEnvelope) -> Array:
    """(K - 1, E): each piece's highest speed over the least that it allows. That is enough for most."""
    nearest = np.minimum(*map(envelope.distances, trajectory.bounds(0)))
    fastest = np.maximum(*map(envelope.approach, trajectory.bounds(1)))
    return _share(fastest, envelope.allowed(nearest))


def _bezier_points(trajectory: Trajectory, envelope: VelocityEnvelope, pieces: Array, rows: Array) -> Array:
    """δ and v, (2, 6, N), for pairs of ``pieces`` (N,) and limits ``rows`` (N,)."""
    coefficients = trajectory.coefficients[pieces, :, envelope.joint[rows]].T
    spans = np.diff(trajectory.nanoseconds)[pieces] / NANOSECONDS
    distances = envelope.end[rows] - _TO_BEZIER @ coefficients
    speeds = _TO_SLOPE_BEZIER @ coefficients / spans
    return envelope.direction[rows] * np.array([distances, speeds])


def _hull_shares(points: Array, envelope: VelocityEnvelope, rows: Array) -> tuple[Array, Array]:
    """For curves (2, 6, N): a bound (N,) on each one's share, and the greater share (N,) at its two ends."""
    distances, speeds = points
    allowed = envelope.allowed(distances, rows)
    shares = _share(speeds, allowed)
    # With its dead zone the allowed set is not convex. A curve that may touch it must not approach at all.
    bound = np.where(
        (allowed > 0).all(axis=0), shares.max(axis=0), _share(speeds.max(axis=0), allowed.min(axis=0))
    )
    return bound, shares[[0, -1]].max(axis=0)


def _share(speeds: Array, allowed: Array) -> Array:
    """Of speeds beyond ``STILL``: 0 for a joint that does not approach, and else infinite where none is allowed."""
    approach = speeds - STILL
    shares = np.divide(approach, allowed, out=np.full(approach.shape, np.inf), where=allowed > 0)
    return np.where(approach <= 0, 0.0, shares)
