"""Every command, option and Python name that a released manual shows is still there."""

import importlib
from pathlib import Path

import pytest
import yaml

from tests.manual import reference

pytestmark = pytest.mark.parametrize(
    "release", sorted(Path(__file__).parent.glob("release-*.yaml")), ids=lambda path: path.stem
)


def shown(release, kind):
    listed = yaml.safe_load(release.read_text(encoding="utf-8"))[kind]
    return [(owner, name) for owner, names in listed.items() for name in names.split()]


def test_its_options_are_accepted(release):
    known = reference.options()
    lost = [(name, one) for name, one in shown(release, "commands") if one not in known[name]]
    assert lost == []


def test_its_names_can_be_imported(release):
    names = shown(release, "modules")
    lost = [(at, name) for at, name in names if not hasattr(importlib.import_module(at), name)]
    assert lost == []
