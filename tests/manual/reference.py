"""Write docs/commands.md from the commands' own help: python -m tests.manual.reference"""

from pathlib import Path

import typer.main

from stenope.cli.app import build_app

PAGE = Path(__file__).parents[2] / "docs" / "commands.md"

INTRODUCTION = """# Commands

This page is made from the commands' own `--help`, by `python -m tests.manual.reference`. The
[glossary](glossary.md) explains its terms.

With `--json`, a command prints one JSON document and nothing else. Progress and warnings go to
standard error.

| Exit status | Meaning |
|---|---|
| 0 | Success |
| 1 | `inspect` found something damaged or gone, or `rig check` a fault |
| 2 | Bad input, or a device that failed. The message gives the cause and the remedy |
| 130 | Stopped with Ctrl-C |
"""


def commands(group=None, name="stenope"):
    """Yield each command with its whole name."""
    for word, command in sorted((group or typer.main.get_command(build_app())).commands.items()):
        if hasattr(command, "commands"):
            yield from commands(command, f"{name} {word}")
        else:
            yield f"{name} {word}", command


def options():
    """Return every spelling of each command's options, by the command's whole name."""
    return {
        name: {option for one in command.params for option in one.opts + one.secondary_opts}
        for name, command in commands()
    }


def text():
    return "\n".join([INTRODUCTION, *(_section(*named) for named in commands())])


def _section(name, command):
    arguments = [one.metavar for one in command.params if one.param_type_name == "argument"]
    return "\n".join(
        [
            f"## `{' '.join([name, *arguments])}`\n",
            " ".join(command.help.split()) + "\n",
            "| Argument | Meaning |\n|---|---|",
            *map(_row, command.params),
            "",
        ]
    )


def _row(parameter):
    spelling = parameter.metavar or ""
    if parameter.param_type_name == "option":
        value = "" if parameter.is_flag else parameter.metavar or "VALUE"
        spelling = f"{', '.join(parameter.opts + parameter.secondary_opts)} {value}".strip()
    meaning = parameter.help or ""
    if parameter.required and parameter.param_type_name == "option":
        meaning += " Required."
    elif parameter.default:
        meaning += (
            " On by default." if parameter.default is True else f" Default: `{parameter.default}`."
        )
    cells = (f"`{spelling}`", meaning.strip().replace("<", "&lt;"))
    return "| " + " | ".join(cell.replace("|", r"\|") for cell in cells) + " |"


if __name__ == "__main__":
    PAGE.write_text(text(), encoding="utf-8", newline="\n")
