"""Set Stenope up in ``.venv`` beside this file, then run it. Needs only Python 3.10 or later.

python run.py demo      any stenope command, with its options
python run.py test      the tests, with any of pytest's options
python run.py lint      ruff, mypy and the import contracts
"""

import os
import subprocess
import sys
import venv
from pathlib import Path

PROJECT = Path(__file__).resolve().parent
ENVIRONMENT = PROJECT / ".venv"
PROGRAMS = ENVIRONMENT / ("Scripts" if os.name == "nt" else "bin")
LINTERS = (["ruff", "check"], ["ruff", "format", "--check"], ["mypy"], ["lint-imports"])


def set_up(extras: str) -> None:
    """Install the project, unless it has been since ``pyproject.toml`` last changed."""
    wanted = (PROJECT / "pyproject.toml").read_bytes()
    receipt = ENVIRONMENT / f"installed{extras}.toml"
    if receipt.exists() and receipt.read_bytes() == wanted:
        return
    if not PROGRAMS.exists():
        venv.create(ENVIRONMENT, with_pip=True, symlinks=os.name != "nt")
    print(f"Installing into {ENVIRONMENT}", file=sys.stderr)
    install = [PROGRAMS / "python", "-m", "pip", "install", "--quiet", "--editable", f".{extras}"]
    if subprocess.call(install, cwd=PROJECT, stdout=sys.stderr):
        sys.exit("The installation failed: see pip's message above.")
    receipt.write_bytes(wanted)


def run(command: list[str], folder: Path | None = None) -> int:
    variables = os.environ | {"PATH": f"{PROGRAMS}{os.pathsep}{os.environ.get('PATH', '')}"}
    child = subprocess.Popen([PROGRAMS / command[0], *command[1:]], cwd=folder, env=variables)
    while True:
        try:
            return child.wait()
        except KeyboardInterrupt:
            continue  # The child has it too, and may have a rail to stop before it exits.


def main(arguments: list[str]) -> int:
    job = arguments[0] if arguments else ""
    set_up("[dev]" if job in ("test", "lint") else "")
    if job == "test":
        return run(["pytest", *arguments[1:]], PROJECT)
    if job == "lint":
        return max(run(linter, PROJECT) for linter in LINTERS)
    return run(["stenope", *arguments])


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
