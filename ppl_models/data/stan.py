"""CmdStan's output files, and Stan's names. ArviZ reads them only through CmdStanPy."""

import io
import math
import re
from collections.abc import Sequence

import pandas as pd

from ppl_models.core import InputError
from ppl_models.core.elements import by_stem, stem

OPENING = b"# stan_version"
# Stan joins indices with dots and a tuple's parts with colons. R and CmdStanPy put the last indices in brackets.
DOTTED = re.compile(r"(?:\.\d+)+(?:\.(?:real|imag))?(?=:|$)")
BRACKETED = re.compile(r"\[\d+(?:, ?\d+)*(?:, ?(?:real|imag))?\]")


def read_cmdstan(text: str) -> tuple[pd.DataFrame, bool]:
    """The draws, and whether they are a sampler's."""
    settings = dict(reversed(re.findall(r"^#\s*(\w+) = (\S+)", text, re.MULTILINE)))
    try:
        discarded, kept = _rows(settings)
        whole_lines = text[: text.rfind("\n") + 1]
        frame = pd.read_csv(io.StringIO(whole_lines), comment="#")
    except InputError:
        raise
    except (KeyError, ValueError, ZeroDivisionError) as error:
        raise InputError(f"it cannot be read as CmdStan's output ({error!r}).") from None
    if len(frame) != discarded + kept:
        cause = "The run has not finished, or the file was cut off." if len(frame) < discarded + kept else ""
        raise InputError(
            f"it has {len(frame):,} rows, {'fewer' if cause else 'more'} than the {discarded + kept:,} that its "
            f"header says. {cause or 'Give each chain as a file of its own.'}"
        )
    return frame[discarded:].rename(columns=_bracketed), settings["method"] == "sample"


def _rows(settings: dict[str, str]) -> tuple[int, int]:
    """How many rows come before the draws, and how many draws there are."""

    def on(switch: str) -> bool:
        return settings.get(switch, "true") in ("1", "true")

    match settings.get("method"):
        case "sample":
            warm_up = int(settings["num_warmup"]) * on("save_warmup") * (settings["algorithm"] != "fixed_param")
            thin = int(settings["thin"])
            return math.ceil(warm_up / thin), math.ceil(int(settings["num_samples"]) / thin)
        case "variational":
            return 1, int(settings["output_samples"])
        case "pathfinder":
            paths = int(settings["num_paths"])
            resampled = paths > 1 and on("psis_resample") and on("calculate_lp")
            return 0, int(settings["num_psis_draws"]) if resampled else paths * int(settings["num_draws"])
        case "laplace":
            return 0, int(settings["draws"])
        case method:
            raise InputError(f"it is not CmdStan's output of draws (its method is {method}).")


def _bracketed(name: str) -> str:
    return DOTTED.sub(lambda indices: f"[{indices[0][1:].replace('.', ',')}]", name)


def from_zero(names: Sequence[str]) -> list[str]:
    """Stan and R count from 1, and every other source from 0. A 0 or a year shows that they are not Stan's."""

    def lowered(indices: re.Match[str]) -> str:
        parts = indices[0][1:-1].replace(" ", "").split(",")
        return f"[{','.join(str(int(part) - 1) if part.isdigit() else part for part in parts)}]"

    smallest = {}
    for array, elements in by_stem(names).items():
        smallest[array] = min(map(int, re.findall(r"[\[, ](\d+)(?=[,\]])", "\n".join(elements))), default=1)
    if 0 in smallest.values():
        return list(names)
    return [BRACKETED.sub(lowered, name) if smallest[stem(name)] < 1_000 else name for name in names]
