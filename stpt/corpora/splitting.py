"""Train, dev and test sets from the user's own corpus."""

import logging
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path

from stpt.core.digests import digest
from stpt.core.errors import UserError, suggest
from stpt.corpora.own import Reading, read_own_corpus
from stpt.storage.datadir import Utterance, save_data_dir

log = logging.getLogger(__name__)

_NAMES = {"train": "train", "training": "train", "test": "test", "eval": "test"}
_NAMES |= dict.fromkeys(["dev", "val", "valid", "validation"], "dev")
_HELD_OUT_SHARE, _MOST_HELD_OUT, _FEWEST_GROUPS = 0.05, 2000, 5


def prepare_own_corpus(sources: dict[str, Path], reading: Reading, data: Path) -> None:
    """A set that has neither a source nor rows of its own is held out from `train`."""
    sets = defaultdict(list)
    for name, source in sources.items():
        for utterance in read_own_corpus(source, reading):
            split = utterance.extras.pop("split", "") or name
            if split not in _NAMES:
                raise UserError(
                    f"{source}: {utterance.id} is in '{split}'; {suggest(split, _NAMES)}"
                )
            sets[_NAMES[split] if name == "train" else name].append(utterance)
    if missing := [name for name in ("test", "dev") if not sets[name]]:
        groups = _groups(sets["train"])
        wanted = max(1, min(_MOST_HELD_OUT, _HELD_OUT_SHARE * len(sets["train"])))
        for name in missing[: len(groups) - 1]:
            sets[name] += groups.pop()
        for name in missing:
            while len(groups) > 1 and len(sets[name]) + len(groups[-1]) / 2 < wanted:
                sets[name] += groups.pop()
        sets["train"] = [utterance for group in groups for utterance in group]
    for name in ("train", "dev", "test"):
        if not sets[name]:
            raise UserError(f"{sources['train']} leaves nothing for {name}; add more recordings")
    for name, utterances in sets.items():
        save_data_dir(data / name, utterances)
        log.info("%s: %d utterances", data / name, len(utterances))


def _groups(utterances: list[Utterance]) -> list[list[Utterance]]:
    """By speaker, else by recording, else one by one: the first way that gives enough groups.
    Small groups come last, in an order that does not depend on the table's."""
    ways: dict[str, Callable[[Utterance], str]] = {
        "speaker": lambda each: each.speaker or (each.segment or (each.id,))[0],
        "recording": lambda each: (each.segment or (each.id,))[0],
        "utterance": lambda each: each.id,
    }
    for way, key in ways.items():
        groups = defaultdict(list)
        for utterance in utterances:
            groups[key(utterance)].append(utterance)
        if len(groups) >= _FEWEST_GROUPS or way == "utterance":
            break
    log.info("holding out by %s", way)
    limit = 2 * _HELD_OUT_SHARE * len(utterances)
    return [
        groups[k] for k in sorted(groups, key=lambda k: (-max(limit, len(groups[k])), digest(k)))
    ]
