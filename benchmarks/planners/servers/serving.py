"""A server's end of the pipe: one line of JSON comes in, and one goes out.

The first line is the setup, which names the robot. Each further line is a problem. Its answer has ``seconds`` of
CPU time and, if it was solved, a ``path`` (N, D) or a ``trajectory``.
"""

from __future__ import annotations

import json
import os
import sys
from collections.abc import Callable
from typing import Any

Message = dict[str, Any]


def serve(make_planner: Callable[[Message], Callable[[Message], Message]]) -> None:
    """Answer until the input closes."""
    # Libraries print to the standard output, so the answers go to the descriptor that the argument names.
    answers = os.fdopen(int(sys.argv[1]), "w")
    setup = json.loads(sys.stdin.readline())
    planner = make_planner(setup)
    print("{}", file=answers, flush=True)
    for line in sys.stdin:
        answer = planner(json.loads(line))
        print(json.dumps(answer), file=answers, flush=True)
