"""The base of every group of settings, whether it comes from Python, flags or a file."""

from typing import Annotated, Any, Self

import numpy as np
from pydantic import BaseModel, BeforeValidator, ConfigDict, ValidationError

from ppl_models.core.errors import InputError, unknown

SEVERAL = list | tuple | range | np.ndarray
Keys = dict[str, Any]  # as a file or the flags give them, before they are checked
Names = Annotated[tuple[str, ...], BeforeValidator(lambda given: (given,) if isinstance(given, str) else given)]


def as_list(given: object) -> list:
    return list(given) if isinstance(given, SEVERAL) else [given]


class Settings(BaseModel):
    """An immutable value whose mistakes are reported as one `InputError`."""

    model_config = ConfigDict(frozen=True, extra="forbid", coerce_numbers_to_str=True, allow_inf_nan=False)

    def __init__(self, /, **given: object) -> None:
        what = type(self).__name__.lower()
        for key in given:
            if key not in type(self).model_fields:
                raise unknown(f"{what} key", key, type(self).model_fields)
        try:
            super().__init__(**given)
        except ValidationError as errors:
            error = errors.errors()[0]
            cause = error.get("ctx", {}).get("error")
            if isinstance(cause, InputError):
                raise cause from None
            key = ".".join(str(part) for part in error["loc"])
            if error["type"] == "missing":
                raise InputError(f"The {what} settings need {key!r}.") from None
            raise InputError(f"The {what} key {key!r} is {error['input']!r}. {error['msg']}.") from None

    def replace(self, **changes: object) -> Self:
        """A copy with some settings changed."""
        return type(self)(**(dict(self) | changes))
