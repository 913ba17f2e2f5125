"""`fit --by`: many data sets of one table, to a folder."""

from pathlib import Path

import ppl_models as ppl
from ppl_models.cli.support import progress, show
from ppl_models.core import InputError, Keys, unknown
from ppl_models.files.analysis import Analysis, Recipe
from ppl_models.files.folder import ANALYSIS_FILE, REPORT, RESULTS, Folder, file_digest
from ppl_models.files.results import write_json
from ppl_models.preparing import choose_seed
from ppl_models.report import exports, html, screen_page, terminal

TABLE, OPTIONS = "screen.csv", ("ess", "device")


def screen(source: Path, out: Path, analysis: Analysis, strict: bool) -> int:
    for name in set(analysis.options) - set(OPTIONS):
        raise unknown("option of many fits:", name, OPTIONS)
    folder = Folder(out, [source, *analysis.files])
    folder.check([REPORT, RESULTS, ANALYSIS_FILE, TABLE])
    if (data := analysis.table()) is None:
        raise InputError("Fitting by a column needs a data file.")
    candidates, engine = analysis.candidate_values(), analysis.engine or "torch-metropolis"
    keys: Keys = {"by": analysis.by, "seed": choose_seed(analysis.seed), "decision": analysis.decision}  # type: ignore[arg-type]
    with progress() as say:
        say(f"{engine}: fitting each {analysis.by}")
        table = ppl.fit_many(analysis.model, data, engine, candidates=candidates, **keys, **analysis.options)
    heading = f"{analysis.model.equation}; {engine}; seed {keys['seed']}"
    with folder.writing() as draft:
        (draft / REPORT).write_text(
            html.document(screen_page.page(table, heading, analysis.decision)), encoding="utf-8"
        )
        exports.write_csv(table, draft / TABLE)
        digest = analysis.data and file_digest(analysis.data)
        write_json(
            {"study": "screen", **screen_page.counts(table), "seed": keys["seed"], "data_sha256": digest},
            draft / RESULTS,
        )
        keys |= {"engine": engine, "options": analysis.options}
        Recipe(analysis.model, lambda: None, {}, None, keys).write(folder, draft, analysis)
    show(terminal.render(screen_page.page(table, heading, analysis.decision, screen_page.FEW)), out / REPORT)
    return int(strict and not table["trusted"].all())
