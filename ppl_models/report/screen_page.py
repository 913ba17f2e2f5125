"""Many fits of one model: how they came out, and then each on a line."""

import pandas as pd

from ppl_models.core import Keys, in_words, number
from ppl_models.decision import Decision
from ppl_models.report.answers import rule_in_words
from ppl_models.report.page import Answer, Answers, Block, Page, Section, Table, Tone

FEW, MANY = 10, 2_000  # lines, in a terminal and in a report
MOST_ESTIMATES = 4
ORDER = ("go", "consider", "undecided", "no-go")


def _calls(table: pd.DataFrame) -> pd.DataFrame:
    """A row for each data set, or for each of its candidates."""
    label = table.columns[0]
    if "decision" in table and table["decision"].isna().any():
        return table[table["decision"].notna()]
    return table.drop_duplicates(label).assign(quantity=None)


def counts(table: pd.DataFrame) -> Keys:
    each, calls = table.drop_duplicates(table.columns[0]), _calls(table)
    notes = each["notes"].str.split(", ").explode()
    found = {"datasets": len(each), "trusted": int(each["trusted"].sum())}
    decisions = calls["decision"].value_counts().to_dict() if "decision" in table else {}
    return found | {"decisions": decisions, "notes": notes[notes != ""].value_counts().to_dict()}


def page(table: pd.DataFrame, heading: str, rule: Decision | None, most: int = MANY) -> Page:
    label, found = str(table.columns[0]), counts(table)
    cards = []
    if decisions := found["decisions"]:
        rest = [f"{decisions[name]:,} {name}" for name in ORDER[1:] if name in decisions]
        detail = (f"The others are {in_words(rest)}. " if rest else "") + (rule_in_words(rule) if rule else "")
        cards.append(
            Answer("How many are a go?", f"{decisions.get('go', 0):,} of {sum(decisions.values()):,}", "plain", detail)
        )
    notes = in_words(f"{kind} for {count:,}" for kind, count in found["notes"].items()) if found["notes"] else "none"
    tone: Tone = "good" if found["trusted"] == found["datasets"] else "doubt"
    detail = f"Notes: {notes}. The priors' influence is checked only when a data set is fitted alone."
    cards.append(
        Answer("How many fits can be trusted?", f"{found['trusted']:,} of {found['datasets']:,}", tone, detail)
    )

    remarks = _calls(table).assign(words=lambda rows: rows["message"].where(rows["message"] != "", rows.get("reason")))
    remarks = remarks[remarks["words"].notna()].sort_values("trusted", kind="stable")
    said: list[Block] = [
        f"{name}: {words}" for name, words in remarks[[label, "words"]].to_numpy()[: max(most // 4, 3)]
    ]
    sections = [Section("", [Answers(cards, large=True), _lines(table, most)]), Section("Messages", said)]
    return Page(f"A fit for each {label}", heading, sections)


def _lines(table: pd.DataFrame, most: int) -> Table:
    label, calls = table.columns[0], _calls(table)
    if decides := "decision" in table:
        calls = calls.sort_values("decision", key=lambda column: column.map(ORDER.index), kind="stable")
    shown = list(table["quantity"].dropna().unique()[:MOST_ESTIMATES])
    medians = table[table["quantity"].isin(shown)].pivot(index=label, columns="quantity", values="median")
    rows = []
    for _, row in calls[:most].iterrows():
        name = f"{row[label]}: {row['quantity'][2:-1]}" if isinstance(row["quantity"], str) else str(row[label])
        words = [name, row["decision"], row["notes"], number(row["statistic"])] if decides else [name, row["notes"]]
        rows.append([*words, *map(number, medians.reindex(index=[row[label]], columns=shown).iloc[0])])
    header = [str(label), "decision", "notes", "statistic"] if decides else [str(label), "notes"]
    some = f", for the first {len(rows):,} of {len(calls):,}" if len(rows) < len(calls) else ""
    caption = f"Estimates are medians{some}. screen.csv has every data set, with all its quantities and intervals."
    return Table([*header, *shown], rows, caption, words=2 + decides, badges=[1] * decides)
