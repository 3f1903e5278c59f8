"""The numbers by which countries know their people, as python-stdnum checks them."""

import re
from collections.abc import Iterator
from functools import cache
from importlib import import_module
from typing import Any

# Each is a module of stdnum, and after it any names that people use besides the module's own.
_NUMBERS = """ar.dni ar.cuit:cuil at.vnr:svnr au.tfn be.nn:niss:insz:rijksregister bg.egn:егн
    br.cpf ca.sin:nas ch.ssn:ahv:avs cl.rut:run cn.ric:身份证 cu.ni cz.rc:rodné
    de.idnr:steuer-id:identifikationsnummer dk.cpr do.cedula:cédula ec.ci:cédula ee.ik:isikukood
    es.dni:nif es.nie:nif fi.hetu:henkilötunnus fr.nir:sécu gb.nhs gr.amka hr.oib id.nik:ktp
    ie.pps:ppsn il.idnr:zehut in_.aadhaar:aadhar in_.pan in_.epic is_.kennitala
    it.codicefiscale:fiscale jp.in_:マイナンバ:個人番 kr.rrn:주민 lt.asmens mu.nid mx.curp mx.rfc
    my.nric:mykad nl.bsn no.fodselsnummer:fødselsnummer nz.ird pe.cui:dni pk.cnic pl.pesel
    pt.nif pt.cc:cidadão ro.cnp ru.inn:инн se.personnummer si.emso:emšo sk.rc:rodné th.pin
    tr.tckimlik:kimlik:tckn ua.rntrc:рнокпп us.ssn us.itin za.idnr""".split()
_GROUP = r"[A-Z]{0,6}\d[A-Z\d]{0,19}"
_NUMBER = re.compile(rf"(?<![\w.+/$€£-]){_GROUP}(?:[ ./+-]{_GROUP}){{0,6}}(?:-[A-Z])?(?![\w@]|[.,:/-]\d)")
_POSTCODE = re.compile(r"\d{5}-\d{4}")
_SHORTEST, _REACH = 7, 64


def national_numbers(text: str, region: str) -> Iterator[tuple[int, int]]:
    """A valid number counts after its name, or if it is written as one of these regions writes it.

    Bare digits are not enough, since one number in ten passes any check.
    """
    for number in _NUMBER.finditer(text):
        if len(value := number[0]) < _SHORTEST:
            continue
        lead = text[max(0, number.start() - _REACH) : number.start()]
        for country, module, name in () if _POSTCODE.fullmatch(value) else _known():
            named = name.search(lead)
            if (named or country in region) and module.is_valid(value):
                usual = value == getattr(module, "format", module.compact)(value) or value.isalnum()
                if named or (usual and not re.fullmatch(r"\d+|\d{1,3}(?:\.\d{3})+", value)):
                    yield number.span()
                    break


@cache
def _known() -> list[tuple[str, Any, re.Pattern[str]]]:
    known = []
    for path, *others in (entry.split(":") for entry in _NUMBERS):
        names = [name for name in (path.partition(".")[2], *others) if name not in ("in_", "pin", "cc")]
        # In small letters, a short name is often a word: "pan", "sin" or "run".
        spelt = (rf"\b{n.upper()}\b" if len(n) <= 4 and n.isascii() else f"(?i:{n})" for n in names)
        known.append(
            (path[:2].upper(), import_module(f"stdnum.{path}"), re.compile("|".join(spelt) or r"(?!)"))
        )
    return known
