#!/usr/bin/env python3
"""How often two alignments of one set put a word's start or end in the same place."""

import argparse
from pathlib import Path

import numpy as np

from stpt.audio.reading import RATE
from stpt.storage.alignments import NO_WORD, AlignmentStore
from stpt.storage.index import SpeechIndex


def word_edges(store: AlignmentStore, row: int) -> np.ndarray:
    ends, words = store.word_spans(row)
    return np.stack([np.append(0, ends[:-1]), ends])[:, words != NO_WORD].ravel()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("audio", type=Path, help="such as dump/raw/train")
    parser.add_argument("alignments", type=Path, nargs=2, help="dump/text_en/alignments/train")
    args = parser.parse_args()
    index, (first, second) = SpeechIndex(args.audio), map(AlignmentStore, args.alignments)
    rows = np.flatnonzero((first.lengths() > 0) & (second.lengths() > 0))
    gaps = np.concatenate(
        [abs(word_edges(first, r) - word_edges(second, r)) * index.lengths[r] / RATE for r in rows]
    )
    print(f"{len(rows)} of {len(index)} utterances are aligned in both")
    for milliseconds in (20, 50, 100):
        share = np.mean(gaps <= milliseconds / 1000 + 1e-4)
        print(f"{share:.1%} of word edges agree within {milliseconds} ms")


if __name__ == "__main__":
    main()
