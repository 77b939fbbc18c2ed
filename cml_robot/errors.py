"""Every exception that cml_robot raises on purpose."""

from __future__ import annotations


class CmlError(Exception):
    """The base of all errors in this package. The message is written for the user."""


class InputError(CmlError):
    """A file, field or argument is wrong."""


class PlanningError(CmlError):
    """No motion could be proved safe.

    Attributes:
        link: The link at fault, if one is.
        obstacle: The obstacle, region or other link that it meets, if one does.
        time: When, in seconds from the start of the motion, if known.
    """

    def __init__(
        self, message: str, link: str | None = None, obstacle: str | None = None, time: float | None = None
    ) -> None:
        super().__init__(message)
        self.link = link
        self.obstacle = obstacle
        self.time = time

    def within(self, context: str) -> PlanningError:
        """The same refusal, with ``context`` in front of its message."""
        return PlanningError(f"{context}{self}", self.link, self.obstacle, self.time)


class ExecutionError(CmlError):
    """A plan could not be started or was cut short."""


class SolverError(CmlError):
    """A numerical problem is not well posed."""
