"""``stenope console``."""

import datetime
import threading
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

from stenope.cli.terminal import note


def register(app: typer.Typer) -> None:
    app.command()(console)


def console(
    rig: Annotated[Path, typer.Argument(metavar="RIG.yaml", help="The rig file.")],
    session: Annotated[
        Path | None,
        typer.Option(
            "--session",
            "-o",
            metavar="SESSION",
            help="A new folder, or a session to add to. By default, RIG-YYYY-MM-DD.",
        ),
    ] = None,
    port: Annotated[
        int, typer.Option(min=0, max=65535, metavar="N", help="On 127.0.0.1; 0 is any free one.")
    ] = 0,
    no_browser: Annotated[
        bool, typer.Option("--no-browser", help="Only print the page's address.")
    ] = False,
) -> None:
    """Open the operator's live page: preview, takes, calibration and denoising."""
    import logging
    import webbrowser

    from stenope.console.server import ConsoleServer
    from stenope.denoise.rehearsals import rehearse_all
    from stenope.jit.ahead import rehearsing

    logging.basicConfig(format="%(message)s")
    # Named for the rig, so that one rig's takes and calibrations never pass for another's.
    session = session or Path(f"{rig.stem}-{datetime.date.today()}")
    server = ConsoleServer(rig, session, port)
    print(server.guard.url, flush=True)
    note(f"Takes go to {session}. Whoever has that address can move the rig. Ctrl-C ends.")
    if not no_browser:
        threading.Thread(
            target=webbrowser.open, args=[server.guard.launch_url], daemon=True
        ).start()
    # Kernels compile while the operator aims, so that the first test shot need not wait for them.
    with rehearsing(rehearse_all), suppress(KeyboardInterrupt):
        server.serve_until_stopped()
