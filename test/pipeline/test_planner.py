"""What each stage works on follows from the options, the method and the objectives' needs."""

import json
import os
import subprocess
from pathlib import Path

import pytest
from recipe_runner import graph_of

from stpt.core.errors import UserError
from stpt.core.recipes import copy_recipe
from stpt.pipeline import checks
from stpt.pipeline.shell import assignments
from stpt.storage.dump import alignment_dir


@pytest.fixture
def plan(tmp_path, monkeypatch):
    def planned(name, **options):
        if not (folder := tmp_path / name).exists():
            copy_recipe(name, folder)
        monkeypatch.chdir(folder)
        return graph_of(name, **options)

    return planned


def chain(graph):
    return {each.folder.name: [path.name for path in each.init] for each in graph.trainings}


def test_each_method_has_its_own_chain(plan):
    assert chain(plan("mini/stpt1")) == {
        "text_de": [],
        "pretrain_de": ["text_de"],
        "finetune_de": ["pretrain_de"],
    }
    assert chain(plan("mini/stemm1")) == {
        "text_de": [],
        "pretrain_de": [],
        "finetune_de": ["text_de", "pretrain_de"],
    }
    graph = plan("mini/s2t1")
    assert [(str(each.folder), each.languages) for each in graph.preparation.tokenisings] == [
        ("dump/text_de", ("de",)),
        ("dump/asr_text_de", ("en",)),
    ]
    assert [str(each.out) for each in graph.decodings] == [
        "exp/pretrain_de/decode",
        "exp/finetune_de/decode",
    ]


def test_only_the_sets_that_an_objective_needs_are_aligned(plan):
    def aligned(**options):
        return plan("mini/stpt1", finetune_set="more", **options).preparation.aligned

    assert aligned() == ("train", "dev")
    assert aligned(finetune_args="subtasks.s2p.seconds=5") == ("train", "dev", "more")
    assert aligned(finetune_config="conf/ablation/train_finetune_mixup.yaml") == (
        "train",
        "dev",
        "more",
    )
    assert aligned(pretrain_args="subtasks.s2p.loss=ctc") == ()
    assert aligned(pretrain_args="subtasks.s2p.loss=ctc", analyze=True) == ("dev",)


def test_transcripts_are_prepared_in_the_units_that_are_asked_for(plan):
    graph = plan("mini/stemm1", finetune_args="subtasks.mixup.transcript_ctc.units=phonemes")
    _, own = graph.preparation.tokenisings
    assert (str(own.folder), own.token_type, own.sets) == (
        "dump/text_de/transcript_phonemes",
        "phonemes",
        ("train", "dev"),
    )


def test_a_tag_shares_the_stages_before_it(plan):
    assert chain(plan("mini/stpt1", stage=6, tag="x", dry_run=True)) == {
        "text_de": [],
        "pretrain_de_x": ["text_de"],
        "finetune_de_x": ["pretrain_de_x"],
    }
    assert plan("mini/stpt1", stage=9, tag="x").final.name == "finetune_de_x"
    Path("exp/pretrain_de_x").mkdir(parents=True)
    assert chain(plan("mini/stpt1", stage=7, tag="x"))["finetune_de_x"] == ["pretrain_de_x"]
    Path("exp/lm_de_x").mkdir()
    graph = plan("mini/stpt1", stage=9, tag="x", lm_config="lm.yaml")
    assert (graph.final.name, graph.lm.name, graph.packed.name) == (
        "finetune_de",
        "lm_de_x",
        "packed_x",
    )


def test_a_given_model_is_decoded_into_a_folder_of_its_own(plan):
    (only,) = plan(
        "mini/s2t1", stage=9, init_model="there/imported", pretrain_config="", finetune_config=""
    ).decodings
    assert (str(only.out), only.is_experiment) == ("exp/given_imported/decode", False)


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("mini/stpt1", {"method": "stp"}, "did you mean 'stpt'"),
        ("mini/stpt1", {"method": "stemm"}, "needs transcripts in phonemes.*--method stpt"),
        ("mini/stpt1", {"aligner": "none"}, "train_joint.yaml needs alignments"),
        ("mini/stpt1", {"stage": 5}, "needs train, dev aligned"),
        ("mini/stpt1", {"aligner": "kaldi"}, "give --alignments"),
        ("mini/stpt1", {"aligner": "mfaa"}, "did you mean 'mfa'"),
        ("mini/stpt1", {"src_lang": "fr"}, "sphinx aligns English only"),
        ("mini/stpt1", {"feats_type": "none"}, "subtasks.s2t needs speech"),
        ("mini/stpt1", {"token_type": "unigrm"}, "did you mean 'unigram'"),
        ("mini/stpt1", {"tgt_lang": " "}, "needs a language"),
        ("mini/stpt1", {"text_args": "seed='1"}, "correct the quotes"),
        ("mini/stpt1", {"inference_args": "bem=1"}, "did you mean 'beam'"),
        ("mini/stpt1", {"init_model": "exp/packed"}, "would replace --init_model"),
        ("mini/stpt1", {"init_vocabulary": True}, "needs --init_model"),
        ("mini/stpt1", {"chain": True}, "needs cmd_backend=slurm"),
        ("mini/s2t1", {"text_test_sets": "dev"}, "needs a text model"),
        ("mini/s2t1", {"text_config": "conf/train_st.yaml"}, "has no text stage"),
        ("mini/s2t1", {"pretrain_config": "", "finetune_config": ""}, "nothing to decode"),
        (
            "mini/s2t1",
            {"stage": 7, "finetune_args": "subtasks.s2t.transcript_ctc=1"},
            "--stage 3 --stop_stage 3",
        ),
    ],
)
def test_what_cannot_finish_is_refused_before_the_first_stage(plan, name, options, message):
    with pytest.raises(UserError, match=message):
        plan(name, **options)


def test_users_text_stays_text_in_the_shell(plan):
    hostile = "a b'$(touch ran)\"`touch ran`;*"
    graph = plan("mini/s2t1", tag=hostile, test_sets="$(id) *")
    script = (
        "\n".join(assignments(graph))
        + """
        for step in "${decodings[@]}"; do eval "$step"; done
        printf '%s\\n' "$packed" "$step_model" "${step_sets[@]}" """
    )
    printed = subprocess.run(["bash", "-ec", script], capture_output=True, text=True).stdout
    assert printed.splitlines() == [
        f"exp/packed_{hostile}",
        f"exp/finetune_de_{hostile}",
        "$(id)",
        "*",
    ]
    assert not Path("ran").exists()


def test_a_later_stage_may_name_a_model_that_is_not_trained_yet(plan):
    graph = plan("mini/stpt1", stop_stage=6, finetune_args="model=exp/pretrain_de")
    assert graph.preparation.aligned == ("train", "dev")


def test_mfa_is_needed_only_until_everything_is_aligned(plan, monkeypatch):
    monkeypatch.setattr(checks, "require_mfa", lambda: pytest.fail("asked for MFA"))
    with pytest.raises(pytest.fail.Exception):
        plan("mini/stpt1", aligner="mfa")
    for name in ("train", "dev"):
        alignment_dir(Path("dump/text_de"), name).mkdir(parents=True)
    plan("mini/stpt1", aligner="mfa")


def test_what_a_plugin_prints_is_not_part_of_the_plan(tmp_path):
    copy_recipe("mini/s2t1", tmp_path / "recipe")
    (tmp_path / "loud.py").write_text(
        "from stpt.objectives.s2t import S2t\nprint('touch ran')\nclass Loud(S2t): ..."
    )
    run = ["./run.sh", "--print_plan", "true", "--finetune_args", "subtasks.s2t.type=loud:Loud"]
    environment = os.environ | {"PYTHONPATH": str(tmp_path)}
    plan = subprocess.check_output(run, cwd=tmp_path / "recipe", env=environment)
    assert json.loads(plan)["plugins"] == ["loud"]
