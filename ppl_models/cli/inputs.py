"""From a file and flags to an analysis. A flag overrides the file."""

import csv
from pathlib import Path

from ppl_models.cli.options import FLAGS, LISTS
from ppl_models.core.errors import InputError
from ppl_models.core.settings import Keys
from ppl_models.files.analysis import Analysis, read_settings

KEYS = {"model": "kind", "trials_column": "trials", "prior": "priors"}


def split(text: str) -> list[str]:
    """Items joined by commas. One that holds a comma goes in double quotes."""
    return [item.strip() for item in next(csv.reader([text], skipinitialspace=True), []) if item.strip()]


def pairs(flag: str, items: list[str]) -> dict[str, str]:
    found = {}
    for item in items:
        name, equals, value = item.partition("=")
        if not (equals and name.strip()) or name.strip() in found:
            raise InputError(f"--{flag} takes NAME=VALUE, once for each name, not {item!r}.")
        found[name.strip()] = value.strip()
    return found


def analysis_of(source: Path, flags: Keys, **overrides: object) -> Analysis:
    settings: Keys = read_settings(source) if source.suffix.lower() == ".toml" else {"data": source, "model": {}}
    if "candidate" in flags and "candidates" in flags:
        raise InputError("Give --candidate or --candidates, not both.")
    for flag, value in flags.items():
        if flag == "candidate":
            named = [
                item.rpartition(":") if ":" in item else (f"Candidate {at}", "", item)
                for at, item in enumerate(value, 1)
            ]
            settings["candidates"] = {name.strip(): pairs(flag, split(values)) for name, _, values in named}
            if len(settings["candidates"]) < len(named):
                raise InputError("Two candidates have the same name.")
        elif flag == "candidates":
            settings["candidates"] = value
        else:
            table, key = settings.setdefault(FLAGS[flag][0], {}), KEYS.get(flag, flag)
            if not isinstance(table, dict):
                raise InputError(f"In {source}, {FLAGS[flag][0]!r} must be a table.")
            if flag == "tolerance":
                table |= pairs(flag, value)
            elif flag == "where":  # a column may be named again, for a further value
                values: dict[str, list[str]] = {}
                for name, each in (pair for item in value for pair in pairs(flag, [item]).items()):
                    values.setdefault(name, []).append(each)
                table[key] = table.get(key, {}) | values
            elif isinstance(value, list):
                table[key] = table.get(key, {}) | pairs(flag, value)
            else:
                table[key] = split(value) if flag in LISTS else "\t" if value == r"\t" else value
    settings |= {key: value for key, value in overrides.items() if value is not None}
    return Analysis(**settings)
