import pytest
import torch
import toy

from stpt.methods.s2t import S2tConfig
from stpt.methods.stpt import StptConfig
from stpt.objectives.s2t import S2t
from stpt.text import lexicon
from stpt.text.subwords import SentencePieceTokenizer
from stpt.text.vocabulary import Vocabulary
from stpt.train.experiment import Experiment
from stpt.train.feed import Share


@pytest.mark.parametrize(
    ("config", "pieces", "low", "high"),
    [
        (StptConfig(), 10_000, 168, 169),
        (StptConfig(sharing="pse", head_projection=True), 10_000, 168, 169),
        (S2tConfig(), 8000, 31.0, 31.2),
        (S2tConfig(size="m"), 10_000, 76.2, 76.4),
        (S2tConfig(size="l", tie_embeddings=True), 10_000, 267.5, 268.5),
    ],
)
def test_published_sizes(config, pieces, low, high):
    vocabulary = Vocabulary(
        SentencePieceTokenizer([""] * pieces), ["de"], phonemes=lexicon.inventory(lexicon.arpabet())
    )
    with torch.device("meta"):
        model = config.build(vocabulary)
    assert low < sum(parameter.numel() for parameter in model.parameters()) / 1e6 < high


@pytest.mark.parametrize("frontend", [toy.WAVEFORM, toy.FBANK], ids=["waveform", "fbank"])
@pytest.mark.parametrize("subtasks", [toy.JOINT, toy.FINE_TUNING], ids=["joint", "fine-tuning"])
def test_a_loss_does_not_depend_on_batch_mates(prepared, tmp_path, subtasks, frontend):
    model = toy.STPT | {"speech_encoder": toy.SPEECH_ENCODER | {"frontend": frontend}}
    experiment = Experiment(toy.spec(prepared, tmp_path, model, subtasks))
    model = experiment.build_model().eval()
    for name, feed in experiment.feeds.items():
        examples = [feed.example(0, 0, row) for row in range(4)]
        batches = [
            feed.collate(group) for group in (examples, *([example] for example in examples))
        ]
        together, *alone = (model(**{name: batch})[0].item() for batch in batches)
        assert together == pytest.approx(sum(alone), rel=1e-5)


def trained_parts(model, name, batch):
    model.zero_grad()
    model(**{name: batch})[0].backward()
    return {k.partition(".")[0] for k, p in model.named_parameters() if p.grad is not None}


@pytest.mark.parametrize("sharing", ["fse", "pse"])
def test_which_parts_each_subtask_trains(prepared, tmp_path, sharing):
    experiment = Experiment(toy.spec(prepared, tmp_path, toy.STPT | {"sharing": sharing}))
    model, shared = experiment.build_model(), {"shared_encoder"} if sharing == "fse" else set()
    expected = {
        "t2t": {"phoneme_input", "shared_encoder", "decoder"},
        "ssl": {"speech_encoder", *shared},
        "s2p": {"speech_encoder", "phoneme_input", *shared},
        "s2t": {"speech_encoder", "shared_encoder", "decoder"},
    }
    for name, feed in experiment.feeds.items():
        assert trained_parts(model, name, feed.batches(0, Share())[0]) == expected[name]


def test_speech_without_a_transcript_is_fine_tuned_on_its_target_alone(prepared, tmp_path):
    experiment = Experiment(toy.spec(prepared, tmp_path, subtasks=toy.FINE_TUNING))
    model, feed = experiment.build_model().eval(), experiment.feeds["paired"]
    example = feed.example(0, 0, 0)
    example.source, example.has_source = example.source[-1:], False
    batch = feed.collate([example])
    plain = S2t(seconds=1).loss(model, batch)
    assert model(paired=batch)[0].item() == pytest.approx(plain.total.item(), rel=1e-5)
