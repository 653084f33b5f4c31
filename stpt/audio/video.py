"""The sound of files that libsndfile cannot read: video, AAC and the like."""

from itertools import chain
from pathlib import Path

import av
import soundfile


def extract_audio(source: Path, destination: Path, rate: int) -> bool:
    """Streams the first audio track to a mono file. False if there is none to be read."""
    resampler = av.AudioResampler("s16", "mono", rate)
    try:
        # A file object, and no protocols: neither a name nor a playlist can reach elsewhere.
        with (
            source.open("rb") as file,
            av.open(file, "r", options={"protocol_whitelist": "none"}) as container,
            soundfile.SoundFile(destination, "w", rate, 1, format="W64") as output,
        ):
            if not container.streams.audio:
                return False
            for frame in chain(container.decode(audio=0), [None]):
                for converted in resampler.resample(frame):
                    output.write(converted.to_ndarray()[0])
    except av.FFmpegError:
        return False
    return True
