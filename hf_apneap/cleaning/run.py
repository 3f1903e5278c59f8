"""`clean`: a corpus again without its people, and what it says of that."""

import random
import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from hf_apneap.arguments import DECLINING
from hf_apneap.cleaning.erasure import Erasure
from hf_apneap.cleaning.keeping import Proposals, read_keep
from hf_apneap.cleaning.matching import RequestIndex
from hf_apneap.cleaning.requests import Requests
from hf_apneap.cleaning.rows import Cleaner
from hf_apneap.cleaning.search import Search, compile_patterns
from hf_apneap.cleaning.tickets import CLEANED, statement_line
from hf_apneap.data.corpus import Corpus, Document
from hf_apneap.data.output import Output, check_apart, paths_of
from hf_apneap.errors import check_number
from hf_apneap.kinds.phone import check_region
from hf_apneap.runtime.atomic import staged


@dataclass(frozen=True)
class CleanOutput:
    """What `clean` returns. All but `proposed`, the removed values that look public, may be shared.

    `metrics` counts rows, and `kinds` what was replaced. `unread` is what was left out without being read.
    """

    path: Path
    summary: str = field(repr=False)
    metrics: dict[str, int]
    kinds: dict[str, int]
    unread: dict[str, int]
    proposed: list[str] = field(repr=False)


def clean(
    corpus: Any,
    output_file: str | Path,
    *,
    keep_data: Any = None,
    requests: Any = None,
    reply: str | None = DECLINING,
    region: str = "US",
    ner_model: Any = None,
    patterns: Mapping[str, str | re.Pattern[str]] | None = None,
    columns: Mapping[str, str] | None = None,
    skip_bad: bool = False,
    encoding: str | None = None,
    seed: int = 0,
    disable_tqdm: bool = False,
) -> CleanOutput:
    """Write `corpus` again, in its own format, with stand-ins for everybody's names and details.

    An assistant's turn that gives a person's details from memory becomes `reply`; "" turns that off.
    `requests` are looked for as well, even against `keep_data`, and each gets a statement. No language
    model is needed. docs/clean.md has the rest.
    """
    check_number("seed", seed, minimum=0, whole=True)
    path, region = Path(output_file).expanduser().resolve(), check_region(region)
    output = Output(corpus, encoding)
    check_apart(path, [*output.files, *paths_of(corpus), *paths_of(keep_data), *paths_of(requests)])
    reading: dict[str, Any] = {"columns": columns, "skip_bad": skip_bad, "encoding": encoding}
    keep, bare = read_keep(keep_data, **reading)
    search = Search(region, compile_patterns(patterns), ner_model, [*bare, *(r.secret for r in keep)])
    asked = None if requests is None else Requests(requests, region=region, **reading)
    documents = Corpus(corpus, quiet=disable_tqdm, **reading)
    documents.check()
    output.check(path, next(iter(documents)))
    with staged(path.parent):  # A place that cannot be written to shows now, and not after hours.
        pass

    people = search.people(documents, path.with_name(f".{path.name}.progress"))
    erasure = asked and Erasure(asked, documents, search, people)
    private = list(erasure.phrases) if erasure else []
    marker, proposals = search.marker(documents, private, people), Proposals()
    index = RequestIndex(erasure.listed, region) if erasure else None
    cleaner = Cleaner((reply or "").strip(), [*private, *people], index, random.Random(f"{seed} cleaned"))

    def cleaned(document: Document) -> tuple[Document, Any]:
        marked = marker.mark(document)
        proposals.add(marked[0])
        return document, cleaner(document, marked)

    output.write(path, map(cleaned, documents))
    proposed = [p.value for p in proposals.listed() if all(p.value != phrase.value for phrase in private)]
    unread = documents.unread + cleaner.unread
    lines = [f"Read {documents.rows:,} rows.", *cleaner.describe()]
    lines += [f"Not read, and so left out: {count:,} {what}." for what, count in unread.items()]
    if proposed:
        lines.append(
            f"{len(proposed):,} name(s) and value(s) look public, and were replaced too. To keep some, list "
            "them with --proposed_file and give those as --keep_data."
        )
    lines.append(f"Tune on {output_file}. It may still hold personal data that was not found.")
    if erasure:
        lines += [f"Not read: {count:,} {what}." for what, count in erasure.unread.items()]
        lines += ["", "Everybody who was found has been cleaned, not only those who asked."]
        for ticket in erasure.tickets:
            done = CLEANED if ticket.places else ""
            lines += [*ticket.describe(), statement_line(ticket.searched(whole=not unread), done)]
    unread += Counter({"bad row(s) of the requests": len(asked.skipped) if asked else 0})
    metrics = {"rows": documents.rows, **{k: cleaner.rows[k] for k in ("changed", "unchanged", "dropped")}}
    return CleanOutput(path, "\n".join(lines), metrics, dict(cleaner.kinds), dict(unread), proposed)
