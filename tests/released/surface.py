"""The public surface as data: the exports with their parameters, and the commands' flags."""

import argparse
import inspect

import hf_apneap
from hf_apneap.arguments import AuditArguments
from hf_apneap.cli import build_parser


def _parameters(function):
    return [
        [item.name, item.kind.name, None if item.default is item.empty else repr(item.default)]
        for item in inspect.signature(function).parameters.values()
        if item.name != "self"
    ]


def exports():
    """Each callable's parameters as [name, kind, default]. A property has none."""
    found = {}
    for name in hf_apneap.__all__:
        export = getattr(hf_apneap, name)
        found[name] = _parameters(export)
        for member in dir(export) if inspect.isclass(export) else ():
            value = getattr(export, member)
            if not member.startswith("_") and (callable(value) or isinstance(value, property)):
                found[f"{name}.{member}"] = _parameters(value) if callable(value) else []
    found["audit options"] = _parameters(AuditArguments)
    return found


def flags():
    """Each command's flags, with what a script that passes or omits them relies on."""
    (commands,) = (a for a in build_parser()._actions if isinstance(a, argparse._SubParsersAction))
    return {
        f"{name} {flag}": {
            "required": action.required,
            "nargs": action.nargs,
            "default": action.default,
            "choices": action.choices and list(action.choices),
        }
        for name, parser in commands.choices.items()
        for action in parser._actions
        for flag in action.option_strings
    }
