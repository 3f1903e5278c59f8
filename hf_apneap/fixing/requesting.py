"""`fix`'s requests: adding them to the lists, and a statement for each at the end."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

from hf_apneap.finding.erasure import Erasure
from hf_apneap.finding.requests import Requests
from hf_apneap.finding.tickets import CLEANED, statement_line
from hf_apneap.fixing.folder import Folder
from hf_apneap.fixing.inputs import Inputs
from hf_apneap.fixing.lists import Lists, add_requests, rows_of
from hf_apneap.report.requests import statement
from hf_apneap.scanning.run import scan

_UNSHIPPED = "No model has passed our tests yet, so we cannot give you a result for the model."


def list_requests(inputs: Inputs, requests: Requests, folder: Folder, lists: Lists) -> dict[str, Any]:
    """They join the earlier ones. Returns shareable words, among them `gaps`: what was not covered."""
    corpus = inputs.corpus
    erasure = Erasure(requests, corpus, inputs.search, lists.kept)
    answers = scan(
        inputs.leaky.model,
        corpus,
        requests=erasure,
        checkpoint_file=folder.progress / "scored-requests",
        processing_class=inputs.leaky.encoder.tokenizer,
        region=inputs.region,
        seed=inputs.seed,
        disable_tqdm=inputs.quiet,
    )
    add_requests(folder, answers)
    missed = len(answers.not_found) if corpus is None else 0
    lines = [f"The requests stand for {answers.metrics['values']:,} name(s) and value(s) that were found."]
    tickets = [
        {
            "labels": ticket.labels,
            "lines": ticket.describe() if corpus else [f"Request in {', '.join(ticket.labels)}:"],
            "opening": [ticket.searched(whole=not corpus.unread)] if corpus else [],
            "cleaned": bool(ticket.places),
            "is_unread": ticket.is_unread,
        }
        for ticket in erasure.tickets
    ]
    gaps = [f"{missed:,} request(s) could not be looked for."] if missed else []
    gaps += [f"{count:,} {what}, could not be read." for what, count in erasure.unread.items()]
    return {"lines": lines, "gaps": gaps, "tickets": tickets}


def erased_rows(inputs: Inputs, lists: Lists) -> set[tuple[int | None, ...]]:
    """Gives the places of the rows that are about somebody who has asked, in this run or an earlier one."""
    names = {record.secret: None for record in lists.asked if record.kind == "name"}
    if not names or inputs.corpus is None:
        return set()
    return Erasure(Requests([{"name": name} for name in names]), inputs.corpus, inputs.search).about


def statements(tickets: Sequence[Mapping[str, Any]], folder: Folder, *, shipped: bool) -> list[str]:
    """What the tests showed is said only of a model that ships."""
    lines, listed = [""] if tickets else [], rows_of(folder.secrets)
    report = json.loads((folder.report / "report.json").read_text("utf-8")) if shipped and tickets else {}
    for ticket in tickets:
        rows = {number for number, row in listed.items() if row.get("request") in ticket["labels"]}
        tested = [r for r in report.get("records", ()) if r["group"] == "listed" and r["row"] in rows]
        sentences = [*ticket["opening"], CLEANED if ticket["cleaned"] else ""]
        if tested:
            sentences.append(statement(report, tested))
        elif rows or not ticket["opening"]:
            sentences.append(_UNSHIPPED)
        lines += [*ticket["lines"], statement_line(*sentences, is_unread=ticket.get("is_unread", False))]
    return [*lines, "Send them once the new model is deployed."] if shipped and tickets else lines
