"""Lays speech and text out as the real corpora have them."""

import gzip
from functools import cache
from pathlib import Path

import numpy as np
import pytest
import soundfile
import soxr

from stpt.audio.reading import read_audio
from stpt.core.files import read_lines, read_table

ASTERISK = Path("/usr/share/asterisk/sounds/en_US_f_Allison")


@cache
def prompts(count):
    """(samples, {language: text}) for Asterisk's telephone prompts (CC BY-SA), 1 to 4 s long."""
    texts = {}
    for language in ("en", "es", "fr"):
        path = Path(f"/usr/share/doc/asterisk-core-sounds-{language}/core-sounds-{language}.txt.gz")
        if not (path.exists() and ASTERISK.exists()):
            pytest.skip("install Debian's asterisk-core-sounds-{en-wav,en,es,fr}")
        lines = gzip.decompress(path.read_bytes()).decode(errors="replace").splitlines()
        texts[language] = dict(line.split(": ", 1) for line in lines if ": " in line)
    found = []
    for path in sorted(ASTERISK.glob("*.wav")):
        own = {language: table.get(path.stem, "").strip() for language, table in texts.items()}
        if all(own.values()) and "[" not in own["en"] and 1 < soundfile.info(path).duration < 4:
            found.append((read_audio(path), own))
    return found[:count]


def write_must_c(root, language, splits, version=2):
    """`splits` maps each name to (samples, texts) pairs, which are joined into talks."""
    for split, items in splits.items():
        folder = root / f"en-{language}/data/{split}"
        (folder / "wav").mkdir(parents=True)
        (folder / "txt").mkdir()
        entries, extra = [], "rW: 6, uW: 0, " * (version > 1)
        for talk, first in enumerate(range(0, len(items), 12)):
            clips, offset = [np.pad(clip, (0, 4000)) for clip, _ in items[first : first + 12]], 0
            soundfile.write(folder / f"wav/ted_{talk}.wav", np.concatenate(clips), 16000)
            for clip in clips:
                times = f"duration: {(len(clip) - 4000) / 16000:.6f}, offset: {offset / 16000:.6f}"
                entries.append(
                    f"- {{{times}, {extra}speaker_id: spk.{talk}, wav: ted_{talk}.wav}}\n"
                )
                offset += len(clip)
        (folder / f"txt/{split}.yaml").write_text("".join(entries))
        for side in ("en", language):
            (folder / f"txt/{split}.{side}").write_text("".join(f"{t[side]}\n" for _, t in items))
    return root


def write_covost2(root, language, splits):
    (root / "en/clips").mkdir(parents=True)
    validated, covost = ["client_id\tpath\tsentence\tup_votes"], ["path\ttranslation\tsplit"]
    for split, items in splits.items():
        for clip, texts in items:
            name = f"common_voice_en_{len(covost)}.mp3"
            soundfile.write(root / "en/clips" / name, soxr.resample(clip, 16000, 48000), 48000)
            validated.append(f"{'ab' * 64}\t{name}\t{texts['en']}\t2")
            covost.append(f"{name}\t{texts[language]}\t{split}")
    (root / "en/validated.tsv").write_text("\n".join(validated) + "\n")
    (root / f"en/covost_v2.en_{language}.tsv").write_text("\n".join(covost) + "\n")
    return root


def write_librispeech(root, subsets):
    for number, (subset, items) in enumerate(subsets.items()):
        folder = root / subset / str(number) / "7"
        folder.mkdir(parents=True)
        lines = []
        for place, (clip, texts) in enumerate(items):
            soundfile.write(folder / f"{number}-7-{place:04d}.flac", clip, 16000)
            words = "".join(c for c in texts["en"].upper() if c.isalpha() or c in " '")
            lines.append(f"{number}-7-{place:04d} {words}\n")
        (folder / f"{number}-7.trans.txt").write_text("".join(lines))
    return root


def write_librilight(root, clips):
    """One chapter, long enough to be cut."""
    (root / "small/1/book").mkdir(parents=True)
    chapter = np.concatenate([np.pad(clip, (0, 8000)) for clip in clips])
    soundfile.write(root / "small/1/book/chapter.flac", np.resize(chapter, 16000 * 60), 16000)
    return root


def write_bitext(root, shared, language, count=200):
    (root / f"en-{language}").mkdir(parents=True)
    for side in ("en", language):
        lines = list(read_lines(shared / f"data/multi30k/val.{side}.gz"))[:count]
        (root / f"en-{language}/news.{side}.gz").write_bytes(
            gzip.compress("\n".join(lines).encode())
        )
    return root


def kathleen(shared, count):
    corpus = shared / "data/kathleen"
    rows = list(read_table(corpus / "text").items())[:: 1620 // count][:count]
    return [(read_audio(corpus / f"audio/{key}.ogg"), {"en": text}) for key, text in rows]
