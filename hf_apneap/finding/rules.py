"""All that can be found in a row with no model: values by their form or their cue, and where names may be."""

import re
from collections.abc import Iterator, Mapping
from functools import lru_cache
from typing import NamedTuple

from hf_apneap.data.cells import Messages
from hf_apneap.finding import cues, names
from hf_apneap.finding.cues import Find
from hf_apneap.finding.dictation import dictated, spelt_names
from hf_apneap.finding.kinds import KINDS
from hf_apneap.finding.kinds.detection import detect, without_overlaps
from hf_apneap.finding.kinds.kind import Span
from hf_apneap.finding.kinds.labels import kind_of
from hf_apneap.finding.kinds.phone import is_cued
from hf_apneap.finding.kinds.views import unescaped
from hf_apneap.finding.lexicon import language_of

_ASKED = 160  # characters at the end of a turn
_REMEMBERED = 8000  # characters, up to which a turn's result is kept, since many turns recur
_LOWER_CASE_STREET = re.compile(
    r"(?<![\w$.,:/-])\d{1,5} (?!(?:the|an?|of|to|in|on|at|and|or|for|per|by|is|my|min\w*|miles?|[ap]m)\b)"
    r"(?:[a-z]{2,20} ){1,3}?(?:st|street|rd|road|ave|avenue|blvd|ln|lane|dr|drive|ct|court|way)\b"
)
_RELEASE = re.compile(r"\d{1,4}\.\d{1,2}\.\d{1,5}\.\d{1,5}")
_OF_RELEASES = re.compile(r"(?i)\b(?:upgrad|downgrad|updat|version|releas|kernel|firmware|install|changelog)")
_OF_NETWORKS = re.compile(r"(?i)\b(?:ip|address|host|server|log(?:ged )?in|connect)")
_OF_AN_ADDRESS = re.compile(r"(?i)\b(?:address|send|ship|deliver|mail|live|moved)")


class Reading(NamedTuple):
    """What the rules make of one turn. `candidates` are the runs of words that the tagger should read."""

    finds: list[Find]
    candidates: list[tuple[int, int]]
    language: str


def read(turns: Messages, region: str, patterns: Mapping[str, re.Pattern[str]]) -> list[Reading]:
    """Reads each turn, with the one before it as the question that it may answer."""
    readings, earlier, own = [], "", tuple(patterns.items())
    is_about_a_code = is_about_an_address = False
    for turn in turns:
        text, role = turn["content"], turn.get("part") or turn["role"]
        reader = _read_turn if len(text) <= _REMEMBERED else _read_turn.__wrapped__
        is_about_an_address |= role == "user" and bool(_OF_AN_ADDRESS.search(text))
        readings.append(reader(text, role, earlier, is_about_a_code, is_about_an_address, region, own))
        is_about_a_code |= role == "user" and cues.mentions_a_code(text)
        is_a_question = role == "user" or (role == "assistant" and cues.asked_for(text[-_ASKED:]))
        earlier = f"{role}: {text[-_ASKED:]}" if is_a_question else ""
    things = {code for turn in turns if turn["role"] == "tool" for code in cues.catalogued(turn["content"])}
    for at, turn in enumerate(turns):
        finds = [f for f in readings[at].finds if turn["content"][f.start : f.end] not in things]
        readings[at] = readings[at]._replace(finds=finds + list(_beside_a_code(turns, readings, at)))
    return readings


def _beside_a_code(turns: Messages, readings: list[Reading], at: int) -> Iterator[Find]:
    """Finds a name that a user gives with no more words, just before or after a number that identifies them.

    The tagger has no context there, and misses the names that it has never seen.
    """
    text, candidates = turns[at]["content"], readings[at].candidates
    if turns[at]["role"] != "user" or not at or not candidates or candidates[0][0]:
        return
    users = [n for n in range(max(0, at - 2), min(len(turns), at + 3)) if turns[n]["role"] == "user"]
    near = users[max(0, users.index(at) - 1) : users.index(at) + 2]
    has_a_code = any(find.kind in ("id", "order", "phone") for n in near for find in readings[n].finds)
    end = candidates[0][1]
    following = next((find.start for find in readings[at].finds if find.start >= end), len(text))
    if has_a_code and len(text[end:following].split()) < 2 and names.is_unlike_any_word(text[:end]):
        yield Find(0, end, "name")


@lru_cache(maxsize=2**12)
def _read_turn(
    written: str,
    role: str,
    earlier: str,
    is_about_a_code: bool,
    is_about_an_address: bool,
    region: str,
    patterns: tuple[tuple[str, re.Pattern[str]], ...],
) -> Reading:
    text = unescaped(written)
    language = language_of(text)
    asked = cues.asked_for(earlier) if role == "user" and earlier.startswith("assistant") else []
    finds = [
        *_detected(written, role, earlier, region, dict(patterns)),
        *cues.keyed(text),
        *cues.tabled(text),
        *dictated(text),
        *cues.announced(text),
        *names.unspaced(text),
    ]
    if role in ("user", "text"):
        is_an_answer = any(cue.kind == "name" for cue in asked) and not any(c.form == "word" for c in asked)
        finds += names.introduced(text, language, is_an_answer=is_an_answer)
        finds += cues.answered(text, asked)
    if is_about_an_address and role == "user":
        finds += (Find(*street.span(), "place") for street in _LOWER_CASE_STREET.finditer(text))
    if role == "user":
        finds += spelt_names(text)
        finds += cues.bare_codes(text, after_a_cue=is_about_a_code or bool(asked))
    sure = {find[:2] for find in finds if find.sure}
    finds = [find._replace(sure=find[:2] in sure) for find in without_overlaps(finds)]
    blanked = _blanked(text, finds)
    may_be_lower = role == "user" or (role in ("text", "assistant") and text.islower())
    return Reading(finds, list(names.candidates(blanked, language, may_be_lower=may_be_lower)), language)


def _detected(
    text: str, role: str, asked: str, region: str, patterns: Mapping[str, re.Pattern[str]]
) -> Iterator[Find]:
    """Gives what the detectors find. Some of it is as often a figure, or a fact of history."""
    if not (patterns or asked or re.search(r"[\d@:=＠]| dot |[\[({] ?(?:at|AT)|[\w-]{20}|[Pp]ass", text)):
        return
    own = {f"{kind} ": pattern for kind, pattern in patterns.items()}  # so that no doubt falls on the user's
    for span in detect(text, region=region, patterns=own, asked=asked):
        value = text[span.start : span.end]
        if span.kind not in KINDS:
            yield Find(span.start, span.end, kind_of(value, span.kind))
        elif _is_a_figure(text, span):
            continue
        elif span.kind == "phone" and re.fullmatch(r"[1-9][\d ]*", value) and not is_cued(text, span):
            if not cues.is_quantity(text, span.start, span.end) or " " in value:
                yield Find(*span, sure=role == "user" and value == text.strip())
        elif span.kind != "date" or not re.search(r"\b1[0-8]\d\d\b", value):
            yield Find(*span, sure=span.kind != "date" or role != "assistant")


def _is_a_figure(text: str, span: Span) -> bool:
    """Says whether what looks like a phone number or an IP address is a term of a sum, or a release."""
    if span.kind == "phone" and cues.is_in_a_calculation(text, span.start, span.end):
        return True
    if not _RELEASE.fullmatch(text, span.start, span.end) or is_cued(text, span):
        return False
    around = max(0, span.start - 60), span.end + 60
    return span.kind == "phone" or bool(
        _OF_RELEASES.search(text, *around) and not _OF_NETWORKS.search(text, *around)
    )


def _blanked(text: str, finds: list[Find]) -> str:
    pieces, at = [], 0
    for find in finds:
        if find.sure or find.kind != "name":
            pieces += [text[at : find.start], ";" * (find.end - find.start)]
            at = find.end
    return "".join(pieces) + text[at:]
