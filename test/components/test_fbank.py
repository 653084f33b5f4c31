import kaldi_native_fbank
import numpy as np
import pytest

from stpt.audio.fbank import count_frames, fbank, standardise


@pytest.mark.parametrize("length", [400, 559, 560, 100_000])
def test_agrees_with_kaldi(length):
    samples = np.random.default_rng(length).normal(0.01, 0.1, length).astype(np.float32)
    options = kaldi_native_fbank.FbankOptions()
    options.frame_opts.dither, options.mel_opts.num_bins = 0, 80
    kaldi = kaldi_native_fbank.OnlineFbank(options)
    kaldi.accept_waveform(16000, (samples * 32768).tolist())
    kaldi.input_finished()
    expected = np.stack([kaldi.get_frame(frame) for frame in range(kaldi.num_frames_ready)])
    assert len(expected) == count_frames(np.asarray(length))
    np.testing.assert_allclose(fbank(samples), expected, atol=2e-3)


@pytest.mark.parametrize("length", [0, 100, 16000])
def test_digital_silence_normalises_to_zero(length):
    assert not standardise(fbank(np.zeros(length, np.float32))).any()
