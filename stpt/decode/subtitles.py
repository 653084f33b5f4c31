"""SRT and WebVTT."""

import html
import textwrap
from collections.abc import Iterable

_LINE_WIDTH = 42


def format_subtitles(cues: Iterable[tuple[float, float, str]], format: str) -> str:
    """`cues` are (start, end, text), in seconds."""
    is_vtt = format == "vtt"
    blocks = ["WEBVTT\n"] * is_vtt
    for number, (start, end, text) in enumerate((cue for cue in cues if cue[2]), 1):
        lines = "\n".join(textwrap.wrap(text, _LINE_WIDTH, break_long_words=False))
        # Players take <...> for markup. SRT has no escapes, so it gets look-alikes.
        lines = html.escape(lines, quote=False) if is_vtt else lines.translate(_SRT_SAFE)
        times = " --> ".join(_clock(time, "." if is_vtt else ",") for time in (start, end))
        blocks.append(f"{number}\n{times}\n{lines}\n")
    return "\n".join(blocks)


_SRT_SAFE = str.maketrans("<>{}", "‹›()")


def _clock(seconds: float, mark: str) -> str:
    whole, milliseconds = divmod(round(1000 * seconds), 1000)
    return f"{whole // 3600:02d}:{whole // 60 % 60:02d}:{whole % 60:02d}{mark}{milliseconds:03d}"
