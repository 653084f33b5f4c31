import json

import av
import layouts
import numpy as np
import pysubs2
import pytest
import scipy.signal
import soundfile
import toy

from stpt import Speech2Text
from stpt.audio.reading import read_audio
from stpt.core.errors import UserError
from stpt.decode.subtitles import format_subtitles


@pytest.fixture(scope="module")
def model(trained):
    return Speech2Text.from_pretrained(trained, max_tokens=6)


def test_a_long_recording_is_cut_at_its_pauses(shared, model, tmp_path):
    clips = [np.pad(clip, (0, 24000)) for clip, _ in layouts.kathleen(shared, 8)]
    talk, starts = np.concatenate(clips), np.cumsum([0, *map(len, clips)]) / 16000
    soundfile.write(tmp_path / "talk.flac", talk, 16000)
    result = model(tmp_path / "talk.flac")
    edges = np.array([(segment.start, segment.end) for segment in result.segments])
    assert (np.diff(edges.ravel()) >= 0).all()
    first, last = np.searchsorted(starts, edges + np.array([0.2, -0.2])).T
    assert (first == last).all() and set(first) == set(range(1, 9))
    assert [r.text for r in model.batch([clips[0], talk, clips[1]])][1] == result.text
    assert len(pysubs2.SSAFile.from_string(result.subtitles("vtt"))) == len(edges)


@pytest.mark.parametrize("seconds", [0, 0.01, 3, 70])
@pytest.mark.parametrize("level", [0, 1e-4, 1e-3])
def test_silence_yields_no_text(model, seconds, level):
    result = model(np.random.default_rng(0).normal(0, level, int(16000 * seconds)))
    assert (result.text, result.segments, result.score) == ("", [], None)


def test_channels_first_is_refused(model):
    with pytest.raises(UserError, match=r"\[samples, channels\]"):
        model(np.ones((2, 16000)))


def test_video_through_the_command(trained, tmp_path):
    samples = toy.speak("The old man sees a small house.").astype(np.float32)
    with av.open(str(tmp_path / "clip.mp4"), "w") as container:
        picture, sound = (
            container.add_stream("mpeg4", 1),
            container.add_stream("aac", 16000, layout="mono"),
        )
        frame = av.AudioFrame.from_ndarray(samples[None], "fltp", "mono")
        frame.sample_rate = 16000
        for stream, content in ((picture, av.VideoFrame(640, 480)), (sound, frame)):
            container.mux(stream.encode(content) + stream.encode())
    # The encoder delays its input.
    assert (
        scipy.signal.correlate(read_audio(tmp_path / "clip.mp4"), samples).max()
        > 0.9 * samples @ samples
    )

    arguments = ["translate", trained, "clip.mp4", "--format", "json", "--nbest", 3, "--out", "."]
    assert toy.stpt(*arguments, cwd=tmp_path).returncode == 0
    record = json.loads((tmp_path / "clip.json").read_text())
    scores = [alternative["score"] for alternative in record["segments"][0]["nbest"]]
    assert record["text"] and len(scores) == 3 and scores == sorted(scores, reverse=True)
    toy.assert_refused(toy.stpt(*arguments, cwd=tmp_path), "clip.json exists")


def test_subtitle_text_stays_text():
    cues = [(0, 1, ""), (3599.9996, 3661.5, "<b>a --> b & c")]
    vtt = "WEBVTT\n\n1\n01:00:00.000 --> 01:01:01.500\n&lt;b&gt;a --&gt; b &amp; c\n"
    assert format_subtitles(cues, "vtt") == vtt
    assert format_subtitles(cues, "srt") == "1\n01:00:00,000 --> 01:01:01,500\n‹b›a --› b & c\n"
