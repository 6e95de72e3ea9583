"""Options that say what some input files do not say of themselves."""

from typing import Annotated

import typer

Pages = Annotated[
    str | None,
    typer.Option(metavar="WHAT", help="If a stack does not say: views, instants or channels."),
]
Raw = Annotated[
    str | None,
    typer.Option(
        metavar="WxH:FORMAT", help="The layout of headerless .raw files, such as 640x480:Mono12p."
    ),
]
