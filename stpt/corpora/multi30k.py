"""Multi30k (Elliott et al., 2016): image captions in several languages, without speech."""

from pathlib import Path

from stpt.core.files import read_parallel, write_lines
from stpt.core.outputs import DataOutput
from stpt.corpora.text_only import language_file

_SPLITS = {"train": "train", "dev": "val", "test": "test_2016_flickr"}


def prepare_multi30k(root: Path, languages: list[str], data: Path) -> None:
    """`root` holds the raw files, such as `train.de.gz`. No sentence is left out."""
    for name, split in _SPLITS.items():
        rows = list(read_parallel(*(language_file(root / split, each) for each in languages)))
        with DataOutput(data / name).writing() as folder:
            for column, language in enumerate(languages):
                write_lines(folder / f"sentences.{language}", (row[column] for row in rows))
