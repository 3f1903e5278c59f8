"""`clean`: a corpus again about invented people, and what it says of that."""

import re
from collections import Counter, deque
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Any

from hf_apneap.arguments import DECLINING
from hf_apneap.data.corpus import Corpus
from hf_apneap.data.document import Document
from hf_apneap.data.output import Output, as_dataset, check_apart, paths_of
from hf_apneap.errors import InputError, check_number
from hf_apneap.finding.cleaning import Cleaner, Tally, cleaned_rows
from hf_apneap.finding.erasure import Erasure
from hf_apneap.finding.finds import OTHER_FINDER, Finds
from hf_apneap.finding.keeping import Proposals, read_keep
from hf_apneap.finding.kinds.phone import check_region
from hf_apneap.finding.marking import Marker
from hf_apneap.finding.requests import Requests
from hf_apneap.finding.search import Search, compile_patterns
from hf_apneap.finding.tickets import CLEANED
from hf_apneap.finding.twins import Twins
from hf_apneap.runtime.atomic import staged
from hf_apneap.runtime.quiet import silences_loaders


@dataclass(frozen=True)
class CleanOutput:
    """What `clean` returns. All but `dataset`, `proposed` and `public` may be shared.

    Attributes:
        path: The cleaned file or folder, or None if none was named.
        summary: What was read, replaced and dropped, and a statement for each request.
        metrics: Counts of rows.
        kinds: How many values of each kind were replaced.
        unread: What could not be read or searched, with counts. The command then exits 1.
        proposed: Values that were replaced, but look public.
        public: Names that were left, since they seem to be famous people's.
        dataset: The cleaned rows as a `datasets.Dataset`, if no file was named.
    """

    path: Path | None
    summary: str = field(repr=False)
    metrics: dict[str, int]
    kinds: dict[str, int]
    unread: dict[str, int]
    proposed: list[str] = field(repr=False)
    public: list[str] = field(repr=False)
    dataset: Any = field(default=None, repr=False)


@silences_loaders
def clean(
    corpus: Any,
    output_file: str | Path | None = None,
    *,
    keep_data: Any = None,
    requests: Any = None,
    reply: str | None = DECLINING,
    drop_personal: bool = False,
    changes_file: str | Path | None = None,
    region: str = "US",
    ner_model: Any = None,
    patterns: Mapping[str, str | re.Pattern[str]] | None = None,
    columns: Mapping[str, str] | None = None,
    skip_bad: bool = False,
    encoding: str | None = None,
    num_proc: int = 1,
    seed: int = 0,
    disable_tqdm: bool = False,
) -> CleanOutput:
    """Writes each row's twin: the same row, in the same format, about invented people.

    Args:
        corpus: A file, a folder, a Hub id, a `Dataset`, a `DataFrame`, or a list of rows.
        output_file: Where to write. Without it, the result's `dataset` has the rows.
        keep_data: Names and values that must stay, or a folder that `fix` wrote.
        requests: People who asked to be removed. The rows about them are dropped, whatever is kept.
        reply: What an assistant's turn becomes if it tells a person's details from memory; "" for stand-ins.
        drop_personal: Whether to leave personal rows out, in place of writing their twins.
        changes_file: Where to list each replacement, as JSON Lines. It holds personal data.
        region: The countries of phone and identity numbers, such as "US" or "GB,DE".
        ner_model: Another token-classification model to find people with: a Hub id, a folder or a pipeline.
        patterns: Regular expressions of your own, by kind.
        columns: Your names for the columns, by role, as in `{"text": "body"}`.
        skip_bad: Whether to leave bad rows out, in place of stopping.
        encoding: That of text files, if it is not UTF-8.
        num_proc: How many processes share the rows. The result does not depend on it.
        seed: Decides the stand-ins.
        disable_tqdm: Whether to hide all progress bars.

    Example:
        >>> cleaned = clean(datasets.load_dataset("json", data_files="export.jsonl", split="train")).dataset
    """
    check_number("seed", seed, minimum=0, whole=True)
    region, output = check_region(region), Output(corpus, encoding)
    path, changes_path = (
        name and Path(name).expanduser().resolve() or None for name in (output_file, changes_file)
    )
    inputs = [*output.files, *paths_of(corpus), *paths_of(keep_data), *paths_of(requests)]
    _check_places(path, changes_path, inputs)
    reading: dict[str, Any] = {"columns": columns, "skip_bad": skip_bad, "encoding": encoding}
    records, keep = read_keep(keep_data, **reading)
    keep += [record.secret for record in records]
    search = Search(
        region, compile_patterns(patterns), ner_model, passages=False, num_proc=num_proc, quiet=disable_tqdm
    )
    asked = None if requests is None else Requests(requests, region=region, **reading)
    documents = Corpus(corpus, quiet=disable_tqdm, **reading)
    documents.check()
    if path:
        output.check(path, next(iter(documents)))

    from hf_apneap.runtime.progress import bar  # only now, so that bad input does not wait for torch
    from hf_apneap.runtime.workers import Workers

    progress = path and path.with_name(f".{path.name}.progress")
    finds = search.run(documents, progress)
    if progress and Workers().is_main:
        progress.unlink(missing_ok=True)
    erasure = asked and Erasure(asked, documents, search, keep)
    marker = Marker(finds, erasure.values if erasure else (), keep, region=region)
    twins = Twins((reply or "").strip(), finds.people, region, seed)
    cleaner, proposals = Cleaner(marker, twins, erasure.about if erasure else (), drop_personal), Proposals()
    is_main, dataset = Workers().is_main, None
    with (
        _private_file(changes_path if is_main else None) as changes,
        bar("Cleaning", documents.rows, disable_tqdm) as shown,
    ):

        def watch(document: Document) -> None:
            proposals.add(document)
            shown.update()

        rows = cleaned_rows(documents, cleaner, tally := Tally(changes), num_proc=num_proc, watch=watch)
        if not path:
            dataset = as_dataset(rows, corpus)
        elif is_main:
            output.write(path, rows)
        deque(rows, maxlen=0)

    insisted = {value.text for value in erasure.values} if erasure else set()
    proposed = [proposal.value for proposal in proposals.listed() if proposal.value not in insisted]
    left_out = documents.unread + tally.unread
    lines = [f"Read {documents.rows:,} rows.", *tally.describe(), *_caveats(left_out, finds, proposed)]
    if changes_file:
        lines.append(f"Each change is in {changes_file}, which holds personal data.")
    lines.append(
        f"Tune on {output_file or 'the result'}. It may still hold personal data that was not found."
    )
    unread = left_out + finds.unread
    if asked and erasure:
        lines += [f"Not read: {count:,} {what}." for what, count in asked.unread.items()]
        lines += ["", "Everybody who was found has been cleaned, not only those who asked."]
        for ticket in erasure.tickets:
            done = CLEANED if ticket.places else ""
            lines += [*ticket.describe(), ticket.statement(ticket.searched(whole=not left_out), done)]
        unread += asked.unread + Counter({"bad row(s) of the requests": len(asked.skipped)})
    metrics = {
        "rows": documents.rows,
        **{fate: tally.rows[fate] for fate in ("changed", "unchanged", "dropped")},
    }
    summary = "\n".join(lines)
    return CleanOutput(
        path, summary, metrics, dict(tally.kinds), dict(unread), proposed, list(finds.public), dataset
    )


def _check_places(path: Path | None, changes_path: Path | None, inputs: list[Path]) -> None:
    """A place that cannot be written to shows now, and not after hours."""
    if path and changes_path and changes_path.is_relative_to(path):
        raise InputError(
            "changes_file holds personal data, so it must not be in the output. Name another place."
        )
    if changes_path and changes_path.exists() and not changes_path.is_file():
        raise InputError(f"{changes_path} is in the way. Name a file, such as changes.jsonl.")
    for place in filter(None, (path, changes_path)):
        check_apart(place, inputs)
        with staged(place.parent):
            pass


@contextmanager
def _private_file(path: Path | None) -> Iterator[IO[str] | None]:
    with ExitStack() as stack:
        if path:
            (draft := stack.enter_context(staged(path.parent)) / path.name).touch(0o600)
        yield stack.enter_context(draft.open("w", encoding="utf-8")) if path else None


def _caveats(left_out: Counter[str], finds: Finds, proposed: list[str]) -> list[str]:
    lines = [f"Not read, and so left out: {count:,} {what}." for what, count in left_out.items()]
    lines += [
        f"Names may be left in {count:,} {what}. {OTHER_FINDER}" for what, count in finds.unread.items()
    ]
    if finds.public:
        lines.append(f"{len(finds.public):,} name(s) were left, since they seem to be famous people's.")
    if proposed:
        lines.append(
            f"{len(proposed):,} name(s) and value(s) look public, and were replaced too. To keep some, list "
            "them with --proposed_file and give those as --keep_data."
        )
    return lines
