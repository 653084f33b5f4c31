"""Continues a run only if it is still the run that was started."""

from typing import Any

from stpt.core.digests import digest
from stpt.core.errors import UserError, some
from stpt.core.settings import flatten
from stpt.storage.model_folder import WEIGHTS, find_model
from stpt.text.vocabulary import Vocabulary
from stpt.train.config import TrainConfig
from stpt.train.feed import Feed
from stpt.train.job import TrainingJob
from stpt.train.progress import CHECKPOINT, Progress, read_progress

_FREE_TO_CHANGE = {"max_updates", "max_epochs", "patience", "average", "runtime"}


def input_digests(
    job: TrainingJob, vocabulary: Vocabulary, feeds: dict[str, Feed], valid_feeds: dict[str, Feed]
) -> dict[str, str]:
    """Under the words that name each one in a message."""
    inputs = {
        f"the {kind} of {name}": digest([corpus.content for corpus in feed.all_corpora])
        for kind, group in (("data", feeds), ("dev data", valid_feeds))
        for name, feed in group.items()
    }
    inputs["the vocabulary"] = vocabulary.digest
    inputs["the initial model"] = digest(*(find_model(path) / WEIGHTS for path in job.init))
    return inputs


def resume(job: TrainingJob, fresh: Progress) -> Progress:
    """The progress in the job's folder, or `fresh` if there is none."""
    stored = read_progress(job.folder)
    if stored is None:
        return fresh
    started = TrainConfig.check(stored.config, str(job.folder / CHECKPOINT), stored=True)
    before, now = _fixed_settings(started, job), _fixed_settings(job.config, job)
    changes = [
        f"{key} ({before.get(key)} → {now.get(key)})"
        for key in {**before, **now}
        if before.get(key) != now.get(key)
    ] or [name for name, own in fresh.inputs.items() if own != stored.inputs.get(name)]
    if changes:
        raise UserError(
            f"{some(changes)} changed since {job.folder} was started; "
            "start a new experiment with --tag NAME, or delete that folder"
        )
    return stored.model_copy(update={"config": fresh.config, "description": fresh.description})


def _fixed_settings(config: TrainConfig, job: TrainingJob) -> dict[str, Any]:
    free = _FREE_TO_CHANGE | (set() if job.init else {"init_parts"})
    return dict(flatten({key: value for key, value in config.to_dict().items() if key not in free}))
