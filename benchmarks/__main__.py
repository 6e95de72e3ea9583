"""Measure Stenope and its peers, and rewrite the tables and plots in docs/."""

import argparse
import importlib
import pkgutil
import sys
import tempfile
import traceback
from collections.abc import Sequence
from pathlib import Path

from benchmarks.harness import BENCHMARKS, Bench, Skipped
from benchmarks.pages import publish

_HERE = Path(__file__).parent


def main(arguments: Sequence[str] | None = None) -> int:
    """Return 1 if a benchmark failed. The others still run."""
    parser = _parser()
    options = parser.parse_args(arguments)
    for module in pkgutil.iter_modules([str(_HERE)]):
        if not module.name.startswith("_"):
            importlib.import_module(f"benchmarks.{module.name}")
    if options.data and not options.data.is_dir():
        parser.error(f"--data {options.data} is not a folder")
    for wanted in options.only:
        if not any(_matches(name, wanted) for name in BENCHMARKS):
            parser.error(f"no benchmark is called {wanted}; --list shows the names")
    names = [
        name
        for name in BENCHMARKS
        if not options.only or any(_matches(name, wanted) for wanted in options.only)
    ]
    if options.list:
        for name in names:
            summary = (BENCHMARKS[name].__doc__ or "").partition("\n")[0]
            print(f"{name:32} {summary}")
        return 0
    failed = [name for name in names if not _run(name, options)]
    if failed:
        print(f"Failed: {', '.join(failed)}", file=sys.stderr)
    return 1 if failed else 0


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    add = parser.add_argument
    add("--data", type=Path, metavar="DIR", help="the public data sets; see docs/benchmarks.md")
    add("--only", nargs="+", default=[], metavar="NAME", help="areas, or single benchmarks")
    add("--list", action="store_true", help="print the benchmarks' names, and run none")
    add("--quick", action="store_true", help="try small inputs, and leave the docs as they are")
    add("--peer-python", type=Path, metavar="FILE", help="the interpreter that has V-BM3D")
    add("--cache", type=Path, default=_HERE / ".cache", metavar="DIR", help="for BM3D's scores")
    add("--docs", type=Path, default=_HERE.parent / "docs", metavar="DIR", help="pages to rewrite")
    return parser


def _matches(name: str, wanted: str) -> bool:
    return wanted in (name, name.partition(".")[0])


def _run(name: str, options: argparse.Namespace) -> bool:
    print(f"\n## {name}\n", flush=True)
    with tempfile.TemporaryDirectory(prefix="stenope-benchmark-") as work:
        bench = Bench(options.data, Path(work), options.cache, options.peer_python, options.quick)
        try:
            table = BENCHMARKS[name](bench)
        except Skipped as reason:
            print(f"Skipped: {reason}.")
            return True
        except Exception:
            traceback.print_exc()
            return False
    print(table.markdown(), flush=True)
    if not options.quick and not publish(options.docs, name, table):
        print(f"No page in {options.docs} holds <!-- benchmark: {name} -->", file=sys.stderr)
        return False
    return True


if __name__ == "__main__":
    sys.exit(main())
