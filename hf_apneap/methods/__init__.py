"""The ways of turning what was located into edits."""

from importlib import import_module

from hf_apneap.methods.method import Method


def method_named(name: str) -> Method:
    """`name` is one of `config.METHODS`, which lists them where the command's help needs no torch."""
    return import_module(f"{__name__}.{name}").METHOD
