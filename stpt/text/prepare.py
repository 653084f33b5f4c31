"""Stage 3: a vocabulary, then each set's tokens in memory-mapped stores."""

import logging
import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

from stpt.core.digests import digest
from stpt.core.errors import UserError
from stpt.core.outputs import Jobs, Note, Output, Shard, read_stamp
from stpt.storage.dump import token_dir, transcript_dir
from stpt.storage.store import concatenate_stores
from stpt.text import lexicon
from stpt.text.corpus import TextCorpus
from stpt.text.language import spoken_language
from stpt.text.tokenizer import TokenizerOptions, find_tokenizer
from stpt.text.tokens import TokenWriter
from stpt.text.vocabulary import SourceUnits, Vocabulary

log = logging.getLogger(__name__)

VOCABULARY = "vocabulary"
LEXICON = "lexicon.txt"
MAX_TRAINING_SENTENCES = 2_000_000
"""SentencePiece holds its input in memory, so larger text is sampled evenly."""


def build_vocabulary(
    text_dir: Path,
    sets: Sequence[Path],
    source_language: str,
    languages: list[str],
    source_units: SourceUnits,
    kind: str,
    size: int,
    lexicon_file: Path | None = None,
) -> None:
    tokenizer = find_tokenizer(kind)
    corpora = [TextCorpus(folder, source_language, languages) for folder in sets]
    for corpus in corpora:
        corpus.require_text()
    for language in languages:
        if not any(language in corpus.files for corpus in corpora):
            if language == source_language:
                raise UserError(f"{sets[0]} has no transcripts, which this run needs; add `text`")
            raise UserError(f"{sets[0]} has no text.{language}; add it, or change --tgt_lang")
    entries = lexicon.read_lexicon(lexicon_file) if lexicon_file else {}
    if lexicon_file and source_language == "en":
        lexicon.check_arpabet(entries, lexicon_file)
    files = [path for corpus in corpora for path in corpus.files.values()]
    settings = [source_language, languages, source_units, kind, size, entries]
    output = Output(text_dir / VOCABULARY, *files, settings)
    if output.is_current:
        log.info("%s is up to date", output.path)
        return

    count = sum(corpus.rough_count() for corpus in corpora)
    step = max(1, math.ceil(count / MAX_TRAINING_SENTENCES))
    sampled: dict[str, list[str]] = defaultdict(list)
    for corpus in corpora:
        for batch in corpus.batches():
            for language, column in batch.sentences.items():
                sampled[language] += filter(None, column[::step])
    spoken = spoken_language(source_language, entries, mark_events=False)
    transcripts = sampled[source_language]
    sentences = [sentence for language in languages for sentence in sampled[language]]
    if source_units == "subwords":
        sentences += [" ".join(spoken.words(transcript)) for transcript in transcripts]
    if not sentences:
        raise UserError(f"{files[0]} holds no sentences to learn a vocabulary from; add some")
    target = tokenizer.train(sentences, TokenizerOptions(kind, size, languages, entries))
    phonemes = [] if source_units == "none" else lexicon.inventory(spoken.phonemes(transcripts))
    with output.writing() as folder:
        Vocabulary(target, languages, source_language, source_units, phonemes).save(folder)
        lexicon.write_lexicon(folder / LEXICON, entries)
    log.info("%s: %d symbols from %d sentences", output.path, len(target), len(sentences))


def adopt_vocabulary(
    text_dir: Path,
    model: Path,
    source_language: str,
    languages: list[str],
    lexicon_file: Path | None,
) -> None:
    """Uses a model's own vocabulary, so that the model can be trained further."""
    vocabulary = replace(Vocabulary.load(model), transcript=None)
    if vocabulary.source_language != source_language or set(languages) - set(vocabulary.languages):
        raise UserError(
            f"{model} turns {vocabulary.source_language} speech into "
            f"{', '.join(vocabulary.languages)} text; give those as --src_lang and --tgt_lang"
        )
    entries = lexicon.read_lexicon(lexicon_file) if lexicon_file else {}
    output = Output(text_dir / VOCABULARY, vocabulary.digest, entries)
    if not output.is_current:
        with output.writing() as folder:
            vocabulary.save(folder)
            lexicon.write_lexicon(folder / LEXICON, entries)


def load_vocabulary(text_dir: Path, transcript_units: str | None = None) -> Vocabulary:
    read_stamp(text_dir / VOCABULARY, stage=3)
    transcript = transcript_units and load_vocabulary(transcript_dir(text_dir, transcript_units))
    return replace(Vocabulary.load(text_dir / VOCABULARY), transcript=transcript or None)


def build_tokens(folder: Path, text_dir: Path, jobs: Jobs) -> None:
    vocabulary = load_vocabulary(text_dir)
    corpus = TextCorpus(folder, vocabulary.source_language, vocabulary.languages)
    corpus.require_text()
    user_lexicon = text_dir / VOCABULARY / LEXICON

    def make(shard: Shard) -> Iterator[Note]:
        entries = lexicon.read_lexicon(user_lexicon)
        with ExitStack() as stack:
            writer = TokenWriter(shard.folder, corpus, vocabulary, entries, stack)
            for batch in corpus.batches(*shard.span(corpus.rough_count())):
                yield from writer.write(batch)
        lexicon.write_lexicon(shard.folder / LEXICON, writer.lexicon())

    def merge(shards: list[Path], merged: Path) -> dict[str, Any]:
        concatenate_stores(shards, merged)
        entries = {}
        for shard in shards:
            entries.update(lexicon.read_lexicon(shard / LEXICON))
        lexicon.write_lexicon(merged / LEXICON, entries)
        stores = sorted(path for path in merged.iterdir() if path.name.startswith(_TOKEN_STORES))
        return {
            "ids": digest(corpus.data.ids()) if corpus.data else None,
            "content": digest(*stores),
            "vocabulary": vocabulary.digest,
        }

    inputs = [*corpus.inputs, user_lexicon, vocabulary.digest, vocabulary.source_units]
    Output(token_dir(text_dir, folder.name), *inputs).build(jobs, make, merge)


_TOKEN_STORES = ("source.", "target.", "words.")
