"""Reorders the words of an aligned utterance, in its audio and its transcript alike."""

import numpy as np

from stpt.objectives.batch import Example
from stpt.objectives.context import Item
from stpt.storage.alignments import NO_WORD
from stpt.text.language import spoken_language


def shuffle_words(example: Example, item: Item, chance: float) -> None:
    corpus, vocabulary, tokenizer = (
        item.corpus,
        item.context.vocabulary,
        item.context.vocabulary.target,
    )
    assert example.signal is not None and example.target is not None
    is_transcript = corpus.language == vocabulary.source_language
    if not (is_transcript and corpus.alignment and item.rng.random() < chance):
        return
    tokens, language = item.tokens("target"), spoken_language(corpus.language, {}, False)
    spelt = np.split(tokens, np.flatnonzero(tokenizer.starts_word[tokens])[1:])
    written = list(map(tokenizer.decode, spelt))
    # One written word, such as `well-known` or `21`, can be several spoken ones.
    counts = np.array([len(language.words(word)) for word in written])
    ends, words = corpus.alignment.word_spans(item.row)
    spoken = np.flatnonzero(words != NO_WORD)
    if counts.sum() != len(spoken) or 0 in counts or language.needs_context(" ".join(written)):
        return
    firsts, lasts = spoken[counts.cumsum() - counts], spoken[counts.cumsum() - 1]
    edges = np.rint(np.append(0, example.within_signal(ends)) * len(example.signal)).astype(int)
    sounds = np.split(example.signal, np.stack([edges[firsts], edges[lasts + 1]], 1).ravel())
    order = item.rng.permutation(len(spelt))
    sounds[1::2] = [sounds[2 * word + 1] for word in order]  # Silences stay where they are.
    example.signal = np.concatenate(sounds)
    example.target[example.unscored : -1] = np.concatenate([spelt[word] for word in order])
