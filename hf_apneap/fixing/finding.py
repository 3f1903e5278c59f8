"""`fix`'s first stage: from a corpus to the people in it, and what is theirs."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from hf_apneap.data.corpus import Corpus
from hf_apneap.data.records import Record
from hf_apneap.finding.finds import OTHER_FINDER
from hf_apneap.finding.index import values_of
from hf_apneap.finding.keeping import Proposal, Proposals
from hf_apneap.finding.marking import Marker
from hf_apneap.fixing.folder import Folder
from hf_apneap.fixing.inputs import Inputs
from hf_apneap.fixing.lists import Confirm, write_lists
from hf_apneap.scanning.candidates import Candidate, Collector
from hf_apneap.scanning.findings import Finding
from hf_apneap.scanning.forms import out_of_form, why_out_of_form


@dataclass(frozen=True, repr=False)
class Found:
    """`kept` are the values that stay, on the user's word or by their own form."""

    secrets: list[Finding]
    kept: list[str]
    proposed: list[Proposal]
    rows: int
    personal_rows: int
    out_of_form: int = 0

    def describe(self) -> list[str]:
        kinds = Counter(finding.kind for finding in self.secrets)
        people = kinds.pop("name", 0)
        details = ", ".join(f"{kind}: {count:,}" for kind, count in kinds.most_common()) or "none"
        return [
            f"Read {self.rows:,} rows, of which {self.personal_rows:,} are personal.",
            f"Found {people:,} name(s) and {kinds.total():,} other detail(s) ({details}).",
        ]


def make_lists(inputs: Inputs, folder: Folder, confirm: Confirm | None) -> dict[str, Any]:
    """Writes them. Returns counts and shareable words, among them `gaps`: what was not covered."""
    given = [r.as_plain_text() if r.logged and not inputs.chats else r for r in inputs.known]
    lines, gaps, found = list[str](), list[str](), Found([], inputs.keep_values, [], 0, 0)
    if inputs.corpus is None:
        lines.append("No corpus was read, so the model may hold other secrets.")
    else:
        found = _find(inputs, inputs.corpus, given, confirm)
        lines += found.describe()
        gaps += [f"{count:,} {what} could not be read." for what, count in inputs.corpus.unread.items()]
    public = list(inputs.finds.public) if inputs.finds else []
    for what, count in inputs.finds.unread.items() if inputs.finds else ():
        gaps.append(f"Names may have been missed in {count:,} {what}. {OTHER_FINDER}")
    if public:
        lines.append(
            f"{len(public):,} name(s) seem to be famous people's, and stay. They are in {folder.public}. "
            "To remove one, give it as a request."
        )
    if found.out_of_form:
        gaps.append(f"{found.out_of_form:,} value(s) were {why_out_of_form(chats=inputs.chats)}")
    if found.proposed:
        lines.append(
            f"{len(found.proposed):,} of them look public, and are in {folder.proposed}. They are removed "
            f"too. To keep one, copy its line to {folder.keep_values.name} and run again."
        )
    bare = [value for value in found.kept if all(value != record.secret for record in inputs.keep)]
    write_lists(folder, given, found.secrets, inputs.keep, bare, [p.value for p in found.proposed], public)
    return {"lines": lines, "gaps": gaps, "rows": found.rows, "personal_rows": found.personal_rows}


def _find(inputs: Inputs, documents: Corpus, given: Sequence[Record], confirm: Confirm | None) -> Found:
    keep, private = inputs.kept, values_of(given, inputs.region)

    def sort_out() -> Found:
        return _sorted_out(documents, Marker(inputs.finds, private, keep, region=inputs.region), keep, inputs)

    found = sort_out()
    if confirm and found.proposed and (more := list(confirm(found.proposed))):
        keep += more
        found = sort_out()
    return found


def _sorted_out(documents: Corpus, marker: Marker, keep: list[str], inputs: Inputs) -> Found:
    proposals, candidates = Proposals(), dict[Any, Candidate]()
    collector, kept, personal = Collector(inputs.region, framer=inputs.leaky.framed), dict.fromkeys(keep), 0
    for document in map(marker.mark, documents):
        collector.gather(candidates, document)
        proposals.add(document)
        personal += bool(document.spans)
        kept |= dict.fromkeys(map(document.spelling, document.kept))
    secrets = []
    for candidate in candidates.values():
        context = candidate.ranked()[0]
        secrets.append(Finding(**vars(context.record), occurrences=candidate.occurrences, file=context.file))
    doubtful = out_of_form(documents, list(candidates.values()), inputs.leaky.framed, chats=inputs.chats)
    return Found(secrets, list(kept), proposals.listed(), documents.rows, personal, len(doubtful))
