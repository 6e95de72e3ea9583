"""Put results into the docs, between ``<!-- benchmark: NAME -->`` and ``<!-- end -->``."""

import re
from pathlib import Path

from benchmarks.harness import Table


def publish(docs: Path, name: str, table: Table) -> list[Path]:
    """Rewrite the benchmark's table and plot, and return the pages that show them."""
    body = table.markdown()
    if table.plot is not None:
        body += f"\n\n![A plot of the table above](plots/{name}.svg)"
    # The old table holds no comment, so a missing end never reaches into the next table.
    marked = re.compile(rf"(<!-- benchmark: {re.escape(name)} -->\n)(?s:(?!<!--).)*(<!-- end -->)")
    pages = []
    for page in sorted(docs.glob("*.md")):
        text = page.read_text(encoding="utf-8")
        text, count = marked.subn(lambda found: f"{found[1]}\n{body}\n\n{found[2]}", text)
        if count:
            page.write_text(text, encoding="utf-8", newline="\n")
            pages.append(page)
    if pages and table.plot is not None:
        _save_plot(table, docs / "plots" / f"{name}.svg")
    for file_name, content in table.files.items():
        (docs / file_name).write_bytes(content)
    return pages


def _save_plot(table: Table, path: Path) -> None:
    from matplotlib import rc_context

    assert table.plot is not None
    path.parent.mkdir(exist_ok=True)
    # With no date and no random names, equal results give equal files.
    with rc_context({"svg.hashsalt": "stenope", "svg.fonttype": "none"}):
        table.plot.savefig(path, bbox_inches="tight", metadata={"Date": None})
