"""Options that say what some input files do not say of themselves."""

import functools
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

from stenope.cli.terminal import Take, option

Pages = Annotated[
    str | None, option("WHAT", "If a stack does not say: views, instants or channels.")
]
Raw = Annotated[
    str | None,
    option("WxH:FORMAT", "The layout of headerless .raw files, such as 640x480:Mono12p."),
]

_held = functools.partial(option, panel="What the input holds")
_DEPTH_INPUT = {
    "take": Take,
    "amplitude": Annotated[Path | None, _held("FILE", "The amplitude: a file, or a folder.")],
    "wrap_m": Annotated[
        float | None, _held("X", "Wrap distance. By default the recording's, else inferred.")
    ],
    "unit_m": Annotated[
        float | None, _held("X", "Metres per unit. By default 1 for floats, 0.001 for integers.")
    ],
    "invalid": Annotated[float | None, _held("VALUE", "A further stored value that marks a hole.")],
    "kind": Annotated[
        str | None,
        _held("KIND", "radial (along the ray) or z (along the optical axis).", "--depth-kind"),
    ],
    "intrinsics": Annotated[Path | None, _held("FILE", "A camera file, for point clouds.")],
    "layout": Annotated[
        str | None, _held("NAME", "Of a 3-axis array: frames-first, frames-last or xyz.")
    ],
    "camera": Annotated[str | None, _held("NAME", "Which, if a take or camera file has several.")],
}


def with_depth_input(command: Callable[..., None]) -> Callable[..., None]:
    """Put an option for each field of ``DepthInput`` in place of a command's keyword ``given``."""

    @functools.wraps(command)
    def run(**options: Any) -> None:
        from stenope.formats.depth_series import DepthInput

        command(given=DepthInput(**{name: options.pop(name) for name in _DEPTH_INPUT}), **options)

    parameters = dict(inspect.signature(command).parameters)
    fields = [
        parameters["given"].replace(name=name, annotation=annotation, default=None)
        for name, annotation in _DEPTH_INPUT.items()
    ]
    listed = [
        new for name, old in parameters.items() for new in (fields if name == "given" else [old])
    ]
    run.__signature__ = inspect.Signature(listed)  # type: ignore[attr-defined]
    run.__annotations__ = {one.name: one.annotation for one in listed}
    return run
