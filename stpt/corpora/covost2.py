"""CoVoST 2: Common Voice's clips and transcripts, joined with CoVoST's translations."""

from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from stpt.audio.reading import open_file
from stpt.core.errors import UserError
from stpt.core.files import read_tsv
from stpt.core.outputs import Note
from stpt.storage.datadir import Utterance, audio_entry, save_data_dir

_SETS = {"train": "train", "train_covost": "train", "dev": "dev", "test": "test"}


def prepare_covost2(root: Path, source: str, target: str, data: Path) -> None:
    """Reads `ROOT/SOURCE/{validated.tsv, clips, covost_v2.SOURCE_TARGET.tsv}`."""
    folder = root / source
    translations = folder / f"covost_v2.{source}_{target}.tsv"
    if not translations.exists():
        raise UserError(
            f"{translations} is missing; get it from github.com/facebookresearch/covost"
        )
    validated = read_tsv(folder / "validated.tsv", ("path", "sentence", "client_id"))
    clips = {row["path"]: (row["client_id"], row["sentence"]) for _, row in validated}
    sets, notes = defaultdict(list), defaultdict(list)
    for _, row in read_tsv(translations, ("path", "translation", "split")):
        if (name := _SETS.get(row["split"].strip().lower())) is None:
            continue
        path = folder / "clips" / row["path"]
        if row["path"] not in clips:
            notes[name].append(Note(path.stem, "left out: not in validated.tsv"))
            continue
        speaker, sentence = clips[row["path"]]
        text = {target: row["translation"]}
        sets[name].append(Utterance(path.stem, audio_entry(path), speaker[:16], sentence, text))

    silence = data / "unreadable.wav"
    for name, utterances in sets.items():
        with ThreadPoolExecutor() as pool:
            readable = list(pool.map(_is_readable, utterances))
        kept = []
        for utterance, is_readable in zip(utterances, readable, strict=True):
            if not is_readable and name == "train":
                notes[name].append(Note(utterance.id, "left out: the clip is unreadable"))
                continue
            if not is_readable:  # Dev and test sets are never filtered.
                notes[name].append(Note(utterance.id, "the clip is unreadable, so it is empty"))
                data.mkdir(parents=True, exist_ok=True)
                if not silence.exists():
                    silence.touch()
                utterance.audio = audio_entry(silence)
            kept.append(utterance)
        save_data_dir(data / f"{name}.{source}-{target}", kept, notes[name])


def _is_readable(utterance: Utterance) -> bool:
    try:
        with open_file(Path(utterance.audio)) as file:
            return file is not None
    except UserError:
        return False
