"""Where a calibration's results go."""

import logging
from pathlib import Path

from stenope.formats.session import Session
from stenope.model.errors import InputError

logger = logging.getLogger(__name__)


def report_beside(output: Path) -> Path:
    """Return the report's path for a calibration's."""
    if output.suffix.lower() not in (".yaml", ".yml"):
        raise InputError(f"{output}: a calibration is a YAML file. End its name in .yaml.")
    return output.with_suffix(".html")


def adopt(session: Session | None, kind: str, path: Path) -> Path | None:
    """Make a new calibration the one that its session uses, and return the session's copy."""
    if session is None:
        return None
    try:
        copy = session.add_calibration(kind, path)
    except OSError as error:
        logger.warning(
            "%s cannot be added to %s (%s). Give it as the %s file when you denoise.",
            *(path, session.folder, error.strerror, kind),
        )
        return None
    logger.info("The session %s now uses this calibration.", session.folder)
    return copy
