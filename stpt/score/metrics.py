"""Corpus-level metrics over sentences that are already paired."""

import unicodedata
from collections import Counter
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

from rapidfuzz.distance import Levenshtein

from stpt.core.errors import UserError

type Score = dict[str, Any]

NAMES = {"bleu": "BLEU", "chrf": "chrF", "wer": "WER", "cer": "CER"}
_EDITS = {"replace": "substitutions", "insert": "insertions", "delete": "deletions"}


@cache
def _tokeniser() -> Callable[[str], str]:
    from sacrebleu.tokenizers.tokenizer_13a import Tokenizer13a

    return Tokenizer13a()


def scored_words(sentence: str, normalise: bool = True) -> list[str]:
    """fairseq's normalisation: 13a tokens, less those that are all punctuation, in lower case."""
    if not normalise:
        return sentence.split()
    is_plain = sentence.replace(" ", "").replace("'", "").isalpha()  # 13a would change nothing.
    tokens = (sentence if is_plain else _tokeniser()(sentence)).lower().split()
    return [token for token in tokens if token.isalnum() or not _is_punctuation(token)]


def _is_punctuation(token: str) -> bool:
    return all(unicodedata.category(character).startswith("P") for character in token)


def _error_rate(name: str, unit: str, pairs: list[tuple[Sequence[str], Sequence[str]]]) -> Score:
    edits = Counter(edit.tag for pair in pairs for edit in Levenshtein.editops(*pair))
    length, errors = sum(len(reference) for reference, _ in pairs), edits.total()
    counts = {kind: edits[tag] for tag, kind in _EDITS.items()}
    return {name: 100 * errors / max(1, length), "errors": errors, unit: length, **counts}


def wer(references: Sequence[str], hypotheses: Sequence[str], normalise: bool = True) -> Score:
    sides = ([scored_words(line, normalise) for line in side] for side in (references, hypotheses))
    return _error_rate("wer", "words", list(zip(*sides, strict=True)))


def cer(references: Sequence[str], hypotheses: Sequence[str], normalise: bool = True) -> Score:
    """The space between two words counts as a character."""
    sides = (
        [" ".join(scored_words(line, normalise)) for line in side]
        for side in (references, hypotheses)
    )
    return _error_rate("cer", "characters", list(zip(*sides, strict=True)))


def bleu_metric(language: str) -> Any:
    """Cased, with sacreBLEU's tokeniser for `language`."""
    from sacrebleu.metrics import BLEU

    code = language.lower().replace("_", "-").partition("-")[0]
    code = {"zho": "zh", "cmn": "zh", "jpn": "ja", "kor": "ko"}.get(code, code)
    try:
        return BLEU(trg_lang=code, force=True)
    except RuntimeError:
        raise UserError(
            f"BLEU for '{language}' needs its tokeniser; run `pip install 'sacrebleu[{code}]'`"
        ) from None


def bleu(references: Sequence[str], hypotheses: Sequence[str], language: str) -> Score:
    metric = bleu_metric(language)
    result = metric.corpus_score(hypotheses, [references])
    return {
        "bleu": result.score,
        "signature": str(metric.get_signature()),
        "precisions": result.precisions,
        "brevity_penalty": result.bp,
    }


def chrf(references: Sequence[str], hypotheses: Sequence[str]) -> Score:
    from sacrebleu.metrics import CHRF

    metric = CHRF()
    result = metric.corpus_score(hypotheses, [references])
    return {"chrf": result.score, "signature": str(metric.get_signature())}
