"""The package's structure: imports point down, and a dependency's private API has one home."""

import ast
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import pytest

import hf_apneap
from hf_apneap.errors import RunError
from hf_apneap.finding.kinds import KINDS
from hf_apneap.modeling import compat

PACKAGE = Path(hf_apneap.__file__).parent
ORDER = """__main__ cli __init__ fixing editing scanning methods auditing report evaluation patch metrics
    modeling finding data finding.kinds runtime config arguments errors""".split()


def nodes():
    for path in PACKAGE.rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            yield path.relative_to(PACKAGE), node


def level(parts):
    """The kinds lie below the rest of their folder, since a record knows its kind."""
    return ORDER.index(".".join(parts[:2]) if ".".join(parts[:2]) in ORDER else parts[0])


def test_imports_point_down():
    upward = [
        (str(path), node.module)
        for path, node in nodes()
        if isinstance(node, ast.ImportFrom)
        and node.module.startswith("hf_apneap.")
        and level(node.module.split(".")[1:]) < level(path.with_suffix("").parts)
    ]
    assert upward == []


def test_only_compat_reads_private_attributes_of_other_libraries():
    own = {"self", "forked", "cls"}
    found = {
        (str(path), node.attr)
        for path, node in nodes()
        if isinstance(node, ast.Attribute)
        and node.attr.startswith("_")
        and not node.attr.startswith("__")
        and node.attr not in ("_replace", "_asdict")
        and getattr(node.value, "id", None) not in own
    }
    assert {path for path, _ in found} == {"modeling/compat.py"}, found


def test_a_private_api_that_moved_is_named_when_it_is_needed_and_not_at_import(monkeypatch):
    code = (
        "import peft, sys; del sys.modules['transformers.conversion_mapping'].get_model_conversion_mapping; "
    )
    subprocess.run([sys.executable, "-c", code + "from hf_apneap import *"], check=True)
    monkeypatch.delattr(import_module("transformers.conversion_mapping"), "get_model_conversion_mapping")
    with pytest.raises(RunError, match=r"transformers \S+ has moved .* Upgrade hf-apneap"):
        compat.key_when_loaded(None, "key")


def test_no_label_names_two_kinds():
    labels = [label for kind in KINDS.values() for label in [kind.name, *kind.labels.split()]]
    assert len(labels) == len(set(labels))
