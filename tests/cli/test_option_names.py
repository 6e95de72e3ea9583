import ast
import json
import re
from pathlib import Path

import pytest
import typer

import stenope
from stenope.cli.app import build_app, main
from stenope.cli.option_names import OPTIONS
from stenope.cli.terminal import print_json, warn
from stenope.jobs.resources import parse_memory
from stenope.model.errors import InputError

# It builds the commands that its page shows from parts.
QUOTING_COMMANDS = ("workflows/demo/day.py",)


def options_of(command):
    own = {name for parameter in command.params for name in parameter.opts if name.startswith("--")}
    return own.union(*map(options_of, getattr(command, "commands", {}).values()))


@pytest.fixture(scope="module")
def options():
    return options_of(typer.main.get_command(build_app()))


@pytest.fixture(scope="module")
def strings_below_cli():
    """Each string with its place, without docstrings. A SettingError's name counts as quoted."""
    root, found = Path(stenope.__file__).parent, []
    for path in set(root.rglob("*.py")) - set(root.glob("cli/**/*.py")):
        nodes = list(ast.walk(ast.parse(path.read_text(encoding="utf-8"))))
        skipped = {node.value for node in nodes if isinstance(node, ast.Expr)}
        for node in nodes:
            if node in skipped and not isinstance(node, ast.Call):
                continue
            if isinstance(node, ast.JoinedStr):
                skipped.update(node.values)
                text = "".join(part.value for part in node.values if isinstance(part, ast.Constant))
            elif isinstance(node, ast.Constant) and isinstance(node.value, str):
                text = node.value
            elif isinstance(node, ast.Call) and getattr(node.func, "id", "") == "SettingError":
                text = f"`{node.args[1].value}`"
            else:
                continue
            found.append((f"{path.relative_to(root).as_posix()}:{node.lineno}", text))
    return found


def test_every_setting_in_a_message_has_an_option_that_exists(options, strings_below_cli):
    named = {name for _, text in strings_below_cli for name in re.findall(r"`(\w+)`", text)}
    assert "overwrite" in named
    assert named <= set(OPTIONS)
    assert set(OPTIONS.values()) <= options


def test_python_and_the_command_line_each_get_their_own_name(tmp_path, capsys):
    with pytest.raises(InputError, match="`memory_bytes` is 'lots'"):
        parse_memory("lots")
    with pytest.raises(SystemExit):
        main(["denoise", str(tmp_path), "-o", str(tmp_path / "out"), "--memory", "lots"])
    assert "Error: --memory is 'lots'" in capsys.readouterr().err


def test_warnings_and_json_name_options_and_leave_other_words(capsys):
    warn("Give `unit_m` for `x0`.")
    print_json({"warnings": ["Give `unit_m` for `x0`."]})
    printed = capsys.readouterr()
    assert printed.err == "Warning: Give --unit-m for `x0`.\n"
    assert json.loads(printed.out) == {"warnings": ["Give --unit-m for `x0`."]}


def test_options_stand_below_the_cli_only_in_whole_commands(options, strings_below_cli):
    found = [
        f"{place}: {word}"
        for place, text in strings_below_cli
        if not place.startswith(QUOTING_COMMANDS)
        for word in re.findall(r"--[a-z][a-z0-9-]*", re.sub(r"\bstenope [^'\n]*", "", text))
        if word in options
    ]
    assert not found
