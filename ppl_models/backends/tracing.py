"""Replaying a torch function from a record of its operations, without the Python that led to them.

Pyro's handlers cost ten times what a small model's arithmetic does. A record holds for one shape, so it is made for a
block of points, and replayed block by block.
"""

import copy
import inspect
import math
import time
import warnings
from collections.abc import Callable
from contextlib import suppress
from functools import partial

import torch
from torch import Tensor
from torch.fx import GraphModule, Node

from ppl_models.backends import tally
from ppl_models.backends.repeats import spare_repeats
from ppl_models.backends.threads import GLOBAL_STATE, in_parallel

BLOCK_TERMS, NARROWEST, WIDEST = 2**15, 4, 256
HEAVY = 2e-3  # seconds of a replay. A quicker one is mostly Python, and threads would only wait for its lock
WORTH_TRACING, TERMS_PER_CALL = 40, 2**16  # calls that cost as much as a trace does; terms that cost as much as a call
REORDERED = ("where",)  # as a method, it takes its arguments in another order
OfPoints = Callable[[Tensor], tuple[Tensor, ...]]  # each result has the points along its last dimension


class Traced:
    """For a function that does not branch on its values. It is traced once it has been called enough."""

    def __init__(self, function: OfPoints, terms: int) -> None:
        self.function, self.terms, self.spent = function, terms, 0.0
        self.width = min(max(BLOCK_TERMS // terms, NARROWEST), WIDEST)
        self.replay: OfPoints | None = None
        self.quickest = math.inf  # of the replays so far, in seconds

    def __call__(self, points: Tensor) -> tuple[Tensor, ...]:
        with GLOBAL_STATE:  # while it records, torch changes how every module is called
            return self._evaluate(points)

    def _evaluate(self, points: Tensor) -> tuple[Tensor, ...]:
        if self.spent < WORTH_TRACING:
            self.spent += 1 + points.shape[-1] * self.terms / TERMS_PER_CALL
            if self.spent >= WORTH_TRACING:
                self.replay = self._record(self._blocks(points)[0])
        if self.replay is None or points.requires_grad:
            return self.function(points)
        try:
            with torch.inference_mode():
                found = list((in_parallel if self.quickest > HEAVY else map)(self._timed_replay, self._blocks(points)))
        except RuntimeError:  # the function itself can tell which point is to blame
            return self.function(points)
        return tuple(torch.cat(each, -1)[..., : points.shape[-1]] for each in zip(*found, strict=True))

    def _timed_replay(self, block: Tensor) -> tuple[Tensor, ...]:
        assert self.replay
        began, found = time.perf_counter(), self.replay(block)
        self.quickest = min(self.quickest, time.perf_counter() - began)
        return found

    def _blocks(self, points: Tensor) -> list[Tensor]:
        """The last is filled up with copies of the first point."""
        if spare := -points.shape[-1] % self.width:
            points = torch.cat([points, points[..., :1].expand(-1, -1, spare)], -1)
        return [block.contiguous() for block in points.split(self.width, -1)]

    @tally.compiling()
    @torch.inference_mode(False)
    def _record(self, block: Tensor) -> OfPoints | None:
        """None unless it gives the function's own answer at other points."""
        from torch.fx.experimental.proxy_tensor import make_fx  # it takes a second to load

        block = block.detach().clone()
        others = 0.9 * block.flip(-1) + 0.01
        try:
            graph = make_fx(lambda points: self.function(points))(block)
            graph.graph.eliminate_dead_code()
            graph.recompile()
            expected = self.function(others)
        except Exception:  # whatever the tracer cannot follow, the function still can
            return None
        for prepared in (partial(_streamlined, points=block), _streamlined, lambda graph: graph):
            with suppress(Exception), torch.no_grad():
                pairs = zip((replay := prepared(graph))(others), expected, strict=True)
                if all(torch.allclose(*pair, rtol=1e-9, equal_nan=True) for pair in pairs):
                    return replay
        return None


def _streamlined(graph: GraphModule, points: Tensor | None = None) -> GraphModule:
    """With its constants folded, and with a tensor's own methods, whose calls cost half of what an operator's do.

    Given `points`, it is also spared the repeats that they show.
    """
    from torch.fx.experimental.const_fold import split_const_subgraphs

    with warnings.catch_warnings(action="ignore"):
        folded = split_const_subgraphs(copy.deepcopy(graph))
    folded.run_folding()
    if points is not None:
        spare_repeats(folded, points)
    for node in folded.graph.nodes:
        name = node.target.overloadpacket.__name__ if hasattr(node.target, "overloadpacket") else ""
        is_method = inspect.ismethoddescriptor(getattr(Tensor, name, None)) and name not in REORDERED
        if name in ("alias", "detach"):
            node.replace_all_uses_with(node.args[0])
        elif is_method and isinstance(node.args[0], Node):
            node.op, node.target = "call_method", name
    folded.graph.eliminate_dead_code()
    folded.recompile()
    return folded
