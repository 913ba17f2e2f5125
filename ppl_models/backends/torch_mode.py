"""Running torch code as users write it, in double precision and at many points at once."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor
from torch.nn import Parameter
from torch.overrides import TorchFunctionMode

FRESH = {
    *(torch.zeros, torch.ones, torch.empty, torch.full, torch.eye, torch.tensor, torch.clone),
    *(torch.zeros_like, torch.ones_like, torch.empty_like, torch.full_like),
    *(Tensor.new_zeros, Tensor.new_ones, Tensor.new_empty, Tensor.new_full, Tensor.clone),
}


class Promotions:
    """Single-precision parameters that are to be trained. For a while, each holds a double in place of its own data."""

    def __init__(self) -> None:
        self.data: dict[Parameter, tuple[Tensor, Tensor]] = {}

    def add(self, parameter: Parameter) -> Parameter:
        self.data[parameter] = parameter.data, parameter.data.double()
        parameter.data, parameter.grad = self.data[parameter][1], None
        return parameter

    @contextmanager
    def in_place(self) -> Iterator[None]:
        for parameter, (_, double) in self.data.items():
            parameter.data = double
        try:
            yield
        finally:
            for parameter, (single, _) in self.data.items():
                parameter.data, parameter.grad = single, None


class UsersTorch(TorchFunctionMode):
    """For one run of a model.

    Under `torch.vmap`, only a tensor that has a copy for each point can be written to. Given a `zero` that has, it is
    added to every fresh tensor.
    """

    def __init__(self, zero: Tensor | None = None, promotions: Promotions | None = None) -> None:
        super().__init__()
        self.zero, self.promotions = zero, promotions
        self.twins: dict[int, tuple[Tensor, Tensor]] = {}  # the original is kept so that its id stays its own
        self.valid: list[Tensor] = []  # the findings of torch's validation, which would raise for every point

    def __torch_function__(self, function: Any, types: object, arguments: Any = (), options: Any = None) -> Any:
        arguments = [self._in_double(each) for each in arguments]
        options = {key: self._in_double(each) for key, each in (options or {}).items()}
        if function is torch._is_all_true:
            self.valid.append(arguments[0].all())
            return True
        if function is Tensor.float:
            return arguments[0].double()
        if function is torch.linalg.cholesky:  # one failure would raise for every point
            factor, failed = torch.linalg.cholesky_ex(*arguments, **options)
            return factor + torch.where(failed > 0, torch.nan, 0.0)[..., None, None]
        if function is Tensor.__setitem__ and _fills_by_mask(*arguments):  # which vmap can only do by this name
            arguments[0].masked_fill_(*arguments[1:])
            return None
        result = function(*arguments, **options)
        if self.zero is not None and function in FRESH and result.is_floating_point():
            return result + self.zero
        return result

    def _in_double(self, value: Any) -> Any:
        """A single-precision tensor has one twin for the whole run, so that what is written to it is not lost."""
        if value is torch.float32:
            return torch.float64
        if type(value) in (list, tuple):
            return type(value)(map(self._in_double, value))
        if not (isinstance(value, Tensor) and value.dtype == torch.float32):
            return value
        if self.promotions and isinstance(value, Parameter):
            return self.promotions.add(value)
        if id(value) not in self.twins:
            self.twins[id(value)] = value, value.double() if self.zero is None else value.double() + self.zero
        return self.twins[id(value)][1]


def _fills_by_mask(tensor: Tensor, index: object, value: object) -> bool:
    is_mask = isinstance(index, Tensor) and index.dtype == torch.bool and index.shape == tensor.shape
    return is_mask and isinstance(value, int | float)
