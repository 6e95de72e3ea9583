"""Messages from the layers below, reworded for a page that has no options and counts in ms."""

import logging
import re
from collections.abc import Iterable, Sequence

from stenope.capture.rig import RefusedSettingError
from stenope.model.errors import SettingError, StenopeError, describe_os_error
from stenope.model.wording import cameras_called, merged_by_camera, spanned

# A setting, or an option within a quoted command.
_OPTION = re.compile(r"(?:`(?=\w+`)|(?<![\w'-])--)([a-z][\w-]*)`?")
_NUMBER = r"\d+(?:\.\d+)?(?:e[+-]\d+)?"
_PHRASES = {
    r"'stenope repair [^\n]*?'(?=\.)": "pressing Repair, under Hand over",
    r"'stenope forget [^\n]*?'(?=\.)": "pressing Set aside",
    r"run 'stenope rig check'": "press Check the rig",
    r", or give the intrinsics|give the intrinsics or ": "",
    r"open the rig again": "press Reconnect",
    r"\bexposure_us\b": "the rig file's exposure in µs",
    r"\bgain_db\b": "the rig file's gain in dB",
    r"\btrigger\.timeout_s\b": "the rig file's trigger timeout",
}

logger = logging.getLogger(__name__)


def explain(error: Exception) -> str:
    """Return a failure's cause and remedy. One that nobody foresaw is logged with its trace."""
    if isinstance(error, SettingError):
        return error.message
    if isinstance(error, StenopeError):
        return str(error)
    if isinstance(error, OSError):
        return describe_os_error(error)
    logger.error("Unexpected failure", exc_info=error)
    return (
        f"Stenope failed unexpectedly ({type(error).__name__}: {error}). "
        "The terminal shows where; please report it."
    )


def for_page(text: str, cameras: Sequence[str] = ()) -> str:
    """Return a message in the page's words, with one line for a fault that cameras share."""
    for pattern, phrase in _PHRASES.items():
        text = re.sub(pattern, phrase, text)
    text = re.sub(rf"({_NUMBER}) µs", lambda found: f"{plainly(float(found[1]) / 1000)} ms", text)
    text = re.sub(r"(?<![\w.-])\d(\.\d+)?e[+-]\d\d\b", lambda found: plainly(float(found[0])), text)
    lines = (_without_options(line, not number) for number, line in enumerate(text.splitlines()))
    return "\n".join(merged_by_camera(filter(None, lines), {name: name for name in cameras}))


def all_for_page(texts: Iterable[str], cameras: Sequence[str] = ()) -> list[str]:
    """Return several messages as ``for_page`` does, with those that cameras share made one."""
    return merged_by_camera(filter(None, map(for_page, texts)), {name: name for name in cameras})


def plainly(value: float) -> str:
    """Return a number with no exponent and no needless zeros."""
    return f"{value:.9f}".rstrip("0").rstrip(".")


def refusal_of(error: RefusedSettingError, exposure_us: float | None, gain_db: float | None) -> str:
    """Return why an exposure or a gain that was typed on the page does not hold."""
    parts = []
    for key, name, unit, scale, asked in (
        ("exposure_us", "an exposure", "ms", 1000, exposure_us),
        ("gain_db", "a gain", "dB", 1, gain_db),
    ):
        read = [getattr(state, key) for state in error.states.values()]
        if asked is not None and None not in read and set(read) != {asked}:
            held = spanned((value / scale for value in read), ".9g")
            parts.append(f"{name} of {plainly(asked / scale)} {unit}, and read back {held} {unit}")
    if not parts:
        return str(error)
    who = cameras_called(list(error.states))
    return f"{who} refused {' and '.join(parts)}. The earlier setting stays."


def _without_options(line: str, begins_message: bool) -> str:
    """Drop the remedies that need a command's options. In the cause, an option becomes words."""
    sentences = re.split(r"(?<=\.) (?=[A-Z])", line)
    if begins_message:
        sentences[0] = _OPTION.sub(lambda found: re.sub("[-_]", " ", found[1]), sentences[0])
    kept = (_usable_clauses(one) if _OPTION.search(one) else one for one in sentences)
    return " ".join(filter(None, kept))


def _usable_clauses(sentence: str) -> str:
    clauses = re.split(r", or |; or |, ", sentence.rstrip("."))
    usable = [clause for clause in clauses if not _OPTION.search(clause)]
    if not usable or usable[0].startswith("If "):
        return ""
    text = ", or ".join(usable)
    return f"{text[0].upper()}{text[1:]}."
