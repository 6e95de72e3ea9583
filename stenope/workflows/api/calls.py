"""What the command line does around a workflow, done for a Python caller."""

import functools
import inspect
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, get_args

from stenope.formats.files import plain
from stenope.model.errors import InputError, describe_os_error


@contextmanager
def file_errors_explained() -> Iterator[None]:
    """Raise a file that cannot be read or written as a ``StenopeError``."""
    try:
        yield
    except OSError as error:
        raise InputError(describe_os_error(error)) from error


def like_its_command(workflow: Callable[..., Any]) -> Callable[..., dict[str, Any]]:
    """Return ``workflow`` taking text for its paths, and returning what ``--json`` prints."""
    signature = inspect.signature(workflow, eval_str=True)
    paths = {
        name
        for name, parameter in signature.parameters.items()
        if Path in (parameter.annotation, *get_args(parameter.annotation))
    }

    @functools.wraps(workflow)
    def call(*arguments: Any, **options: Any) -> dict[str, Any]:
        bound = signature.bind(*arguments, **options)
        for name in paths:
            if isinstance(bound.arguments.get(name), str | os.PathLike):
                bound.arguments[name] = Path(bound.arguments[name])
        with file_errors_explained():
            return plain(workflow(*bound.args, **bound.kwargs).summary())

    call.__signature__ = signature.replace(return_annotation=dict[str, Any])  # type: ignore[attr-defined]
    return call
