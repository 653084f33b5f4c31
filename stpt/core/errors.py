"""The exceptions that users are meant to read."""

import difflib
import os
import signal
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager


class UserError(Exception):
    """Bad input. The message is one line: what is wrong, where, and what to do."""


class Interrupted(Exception):
    """A signal stopped training, after a checkpoint was saved."""

    STATUS = os.EX_TEMPFAIL


@contextmanager
def reporting_errors() -> Iterator[None]:
    """Ends the process with one line, and no traceback, for whatever is not a bug."""
    try:
        yield
    except UserError as error:
        sys.exit(f"stpt: error: {error}")
    except BrokenPipeError:
        os._exit(128 + signal.SIGPIPE)
    except OSError as error:
        where = f"{error.filename}: " if error.filename else ""
        sys.exit(f"stpt: error: {where}{error.strerror or error}")
    except Interrupted as stop:
        print(f"stpt: {stop}", file=sys.stderr)
        sys.exit(Interrupted.STATUS)
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)


def refuse(message: str) -> None:
    """What to do about a problem, unless a caller would rather collect them all."""
    raise UserError(message)


def suggest(word: str, choices: Iterable[str]) -> str:
    """Ends a message about an unknown `word` with the closest choice, or with all of them."""
    choices = list(choices)
    if close := difflib.get_close_matches(word.lower(), choices, n=1):
        return f"did you mean '{close[0]}'?"
    return f"choose from {', '.join(choices)}"


def some(names: Iterable[str], limit: int = 3) -> str:
    """The first few of `names`, and how many more there are."""
    names = list(names)
    more = f" and {len(names) - limit} more" if len(names) > limit else ""
    return ", ".join(names[:limit]) + more
