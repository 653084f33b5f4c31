"""Our speech encoder against `transformers`."""

import pytest
import torch
import toy
import transformers

from stpt.audio.reading import read_audio
from stpt.components.layer import LayerConfig
from stpt.core.errors import UserError
from stpt.interop.wav2vec import read_encoder_config, read_speech_encoder
from stpt.train.experiment import Experiment


def check_against_transformers(name, clips, tolerance):
    config = read_encoder_config(name)
    ours, features = config.build(LayerConfig()).eval(), config.frontend.features()
    weights = read_speech_encoder(name)
    ours.load_state_dict({k.removeprefix("speech_encoder."): w for k, w in weights.items()})
    theirs = transformers.AutoModel.from_pretrained(name).eval()
    extractor = transformers.AutoFeatureExtractor.from_pretrained(name)

    def encode(group):
        speech = features.collate(list(map(features.from_samples, group)))
        return ours.encode(ours.embed(speech), speech.frames)

    with torch.no_grad():
        inputs = (extractor(clip, sampling_rate=16000, return_tensors="pt") for clip in clips)
        expected = [theirs(each.input_values).last_hidden_state[0] for each in inputs]
        alone, packed = encode(clips[:1]), encode(clips)
    print("largest difference", float((packed - torch.cat(expected)).abs().max()))
    torch.testing.assert_close(alone, expected[0], atol=tolerance, rtol=0)
    torch.testing.assert_close(packed, torch.cat(expected), atol=tolerance, rtol=0)


def test_wav2vec2_base_960h_on_real_speech(shared):
    paths = sorted((shared / "data/librispeech").rglob("*.flac"))[1:3]
    check_against_transformers("facebook/wav2vec2-base-960h", list(map(read_audio, paths)), 1e-3)


@pytest.mark.parametrize("large", [False, True])
@pytest.mark.parametrize("kind", ["Wav2Vec2ForPreTraining", "HubertForCTC"])
def test_other_variants(tmp_path, kind, large):
    clips = [toy.speak(text).astype("float32") for text in ("A cat.", "The old house.")]
    check_against_transformers(str(toy.save_wav2vec(tmp_path, kind, large)), clips, 1e-4)


def test_stpt_adopts_the_architecture_and_the_weights(prepared, tmp_path):
    source = toy.save_wav2vec(tmp_path / "wav2vec")
    overrides = f"wav2vec={source} model.speech_encoder.frontend_grad_scale=0"
    spec = toy.spec(prepared, tmp_path / "exp", overrides=overrides)
    config = spec.config.with_pretrained_shapes()
    encoder = config.model.speech_encoder
    assert (encoder.layers, encoder.layer.pre_norm, encoder.frontend_grad_scale) == (2, False, 0)
    weights = Experiment(spec.model_copy(update={"config": config})).build_model().state_dict()
    assert all(torch.equal(weights[key], w) for key, w in read_speech_encoder(str(source)).items())

    with pytest.raises(UserError, match="width must be the speech encoder's, 32"):
        wider = toy.spec(prepared, tmp_path, overrides=f"{overrides} model.width=64")
        wider.config.with_pretrained_shapes()
    with pytest.raises(UserError, match="is not a folder"):
        read_encoder_config(str(tmp_path / "absent"))
