"""Computing once what a recorded graph would compute for every row.

A plate repeats a distribution's arguments along its rows, so that even the log of one sd is taken a thousand times.
"""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.fx import GraphModule, Interpreter, Node

aten = torch.ops.aten
ALONG_ONE_AXIS = (aten._log_softmax.default, aten._softmax.default, aten.any.dim, aten.all.dim)
WORTH_SPARING = 2**12  # elements


def spare_repeats(graph: GraphModule, points: Tensor) -> None:
    """Run the graph, and rewrite each operation whose arguments all turn out to repeat along some axis."""

    class Rewriter(Interpreter):
        def run_node(self, node: Node) -> object:
            arguments, keywords = self.fetch_args_kwargs_from_env(node)
            result = super().run_node(node)
            if keywords or not (axes := _repeating_axes(node.target, arguments)):
                return result
            node.args, node.target = (node.target, axes, tuple(result.shape), *node.args), _once  # type: ignore[arg-type]
            return super().run_node(node)

    Rewriter(graph).run(points)


def _repeating_axes(operation: object, arguments: tuple[object, ...]) -> tuple[int, ...]:
    """Counted from the end, as broadcasting counts them."""
    if not isinstance(operation, torch._ops.OpOverload) or operation._schema.is_mutable:
        return ()
    if torch.Tag.pointwise not in operation.tags and operation not in ALONG_ONE_AXIS:
        return ()
    tensors = torch.broadcast_tensors(*(each for each in arguments if isinstance(each, Tensor)))
    if not tensors or tensors[0].numel() < WORTH_SPARING:
        return ()
    axes = list(range(-tensors[0].dim(), 0))
    if operation in ALONG_ONE_AXIS and isinstance(arguments[1], int):
        del axes[arguments[1]]
    return tuple(axis for axis in axes if all(each.size(axis) > 1 and not each.stride(axis) for each in tensors))


def _once(
    operation: Callable[..., Tensor], axes: tuple[int, ...], shape: tuple[int, ...], *arguments: object
) -> Tensor:
    def first(argument: object) -> object:
        for axis in axes:
            if isinstance(argument, Tensor) and argument.dim() >= -axis:
                argument = argument.narrow(axis, 0, 1)
        return argument

    return operation(*map(first, arguments)).expand(shape)
