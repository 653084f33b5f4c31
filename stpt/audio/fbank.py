"""Log-mel filterbanks as Kaldi computes them without dither, and their normalisation."""

from functools import cache

import numpy as np

from stpt.audio.reading import RATE

BINS = 80
WINDOW = 400
SHIFT = 160
_FFT_SIZE = 512
_PREEMPHASIS = 0.97
_LOWEST_HZ = 20
_FRAMES_AT_ONCE = 512  # Keeps every intermediate array in the processor's cache.


@cache
def _window() -> np.ndarray:
    """Povey's window, times the scale of 16-bit samples."""
    return (32768 * np.hanning(WINDOW) ** 0.85).astype(np.float32)


@cache
def _mel_filters() -> np.ndarray:
    def mel(hertz: np.ndarray) -> np.ndarray:
        return 1127 * np.log1p(hertz / 700)

    low, high = mel(np.array([_LOWEST_HZ, RATE / 2]))
    centres, step = np.linspace(low, high, BINS + 2, retstep=True)
    distance = mel(np.fft.rfftfreq(_FFT_SIZE, 1 / RATE))[:, None] - centres[1:-1]
    return np.maximum(0, 1 - np.abs(distance) / step).astype(np.float32)


def count_frames(samples: np.ndarray) -> np.ndarray:
    return (np.maximum(samples, WINDOW) - WINDOW) // SHIFT + 1


def fbank(samples: np.ndarray) -> np.ndarray:
    """[frames, 80]. A clip shorter than the window is padded to one frame."""
    import scipy.fft  # Slow to import, and most stages never come here.

    if len(samples) < WINDOW:
        samples = np.pad(samples, (0, WINDOW - len(samples)))
    frames = np.lib.stride_tricks.sliding_window_view(samples, WINDOW)[::SHIFT]
    energies = np.empty((len(frames), BINS), np.float32)
    for start in range(0, len(frames), _FRAMES_AT_ONCE):
        part = frames[start : start + _FRAMES_AT_ONCE]
        part = part - part.mean(axis=1, keepdims=True)
        padded = np.zeros((len(part), _FFT_SIZE), np.float32)
        # The window is zero at the first sample, so that one needs no pre-emphasis.
        padded[:, 1:WINDOW] = (part[:, 1:] - _PREEMPHASIS * part[:, :-1]) * _window()[1:]
        spectrum = scipy.fft.rfft(padded)
        power = spectrum.real**2 + spectrum.imag**2
        np.matmul(power, _mel_filters(), out=energies[start : start + len(part)])
    return np.log(np.maximum(energies, np.finfo(np.float32).eps))


def standardise(values: np.ndarray, floor: float = 1e-10) -> np.ndarray:
    """Zero mean and unit variance along the first axis."""
    centred = values - values.mean(axis=0, dtype=np.float64).astype(np.float32)
    return centred / np.sqrt(np.maximum(np.square(centred).mean(axis=0), floor))
