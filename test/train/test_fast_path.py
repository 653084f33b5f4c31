"""Fixed shapes, compilation and bf16: all that can be shown without a GPU; the rest with one."""

import pytest
import torch
import toy
from stepper import RUNS, Stepper, assert_same_update, each_run
from torch._dynamo.utils import counters
from torch.utils._python_dispatch import TorchDispatchMode

from stpt.nn import attention
from stpt.nn.packed import Layout
from stpt.nn.transfer import TensorBuffer
from stpt.storage.history import read_history
from stpt.train import compiling, launch
from stpt.train.compiling import vet_compilation
from stpt.train.memory import fit_batch_limit, rehearse
from stpt.train.optimiser import FlatAdamW


@pytest.fixture
def prepared(prepared, in_subwords, request):
    is_stemm = "mixup" in request.node.name
    return in_subwords if is_stemm else prepared


@each_run
@pytest.mark.parametrize(
    ("overrides", "tolerance"),
    [
        ("runtime.pack_seconds=1.5 runtime.pack_tokens=40", 1e-4),
        ("runtime.compile=true runtime.pack_seconds=2.5", 1e-4),
        ("runtime.compile=true runtime.precision=bf16", 0.08),
    ],
    ids=["split", "fixed", "bf16"],
)
def test_packing_and_precision_leave_the_update_as_it_is(
    prepared, tmp_path, run, overrides, tolerance
):
    fast, plain = (Stepper(prepared, tmp_path, run, each) for each in (overrides, ""))
    assert_same_update(fast, plain, tolerance)


@pytest.mark.parametrize("run", ["fine-tuning", "mixup", "s2t"])
def test_ctc_and_rdrop_give_the_same_update_on_fixed_shapes(prepared, tmp_path, run):
    name = next(iter(RUNS[run][1]))
    # Too little dropout to drop anything, but R-Drop asks for some.
    added = f"subtasks.{name}.ctc=0.3 subtasks.{name}.rdrop=1 model.dropout=1e-9"
    added += (
        f" subtasks.{name}.transcript_ctc.layer=2 subtasks.{name}.transcript_ctc.labels_per_frame=6"
    )
    fast, plain = (
        Stepper(prepared, tmp_path, run, f"{added} {each}")
        for each in ("runtime.compile=true runtime.pack_seconds=2.5", "")
    )
    assert_same_update(fast, plain, 1e-4)


def shapes(value):
    if isinstance(value, torch.Tensor):
        return tuple(value.shape)
    fields = getattr(value, "__dict__", {})
    nested = tuple((name, shapes(field)) for name, field in fields.items())
    return (*nested, fields.get("longest"))


@each_run
def test_updates_keep_one_set_of_shapes(prepared, tmp_path, run):
    stepper = Stepper(prepared, tmp_path, run, "runtime.compile=true runtime.pack_seconds=2.5")
    batches = [each for update in range(60) for each in stepper.factory.batches(update)]
    assert len({tuple(batch.ids) for _, batch in batches}) > 30
    assert len({(name, shapes(batch)) for name, batch in batches}) == len(RUNS[run][1])


@each_run
def test_blocks_compile_once_and_whole(prepared, tmp_path, run, monkeypatch):
    # Graph capture is what can break; generating C++ from the graphs would take minutes.
    monkeypatch.setitem(compiling._OPTIONS, "backend", "aot_eager")
    torch._dynamo.reset()
    counters.clear()
    fast, plain = (
        Stepper(prepared, tmp_path, run, f"runtime.compile={on}") for on in (True, False)
    )
    fast.runtime.accelerate(fast.model)
    assert_same_update(fast, plain, 1e-4)
    with torch.compiler.set_stance("fail_on_recompile"):
        for update in range(2, 12):
            fast.gradient(update)
    assert counters["stats"]["unique_graphs"] >= 4 and not counters["graph_break"]


class Recorder(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.names = set()

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        self.names.add(function.overloadpacket.__name__)
        return function(*args, **kwargs or {})


@each_run
def test_the_device_path_reads_nothing_back(prepared, tmp_path, run):
    """Meta tensors have no values, so any read fails; and they take the GPU's branches."""
    settings = "runtime.compile=true model.attention_dropout=0"  # It has no autocast to bf16.
    stepper = Stepper(prepared, tmp_path, run, settings, "meta", dropout=True)
    with Recorder() as recorder:
        stepper.accumulate(stepper.batches(0))
    assert {"_efficient_attention_forward", "_efficient_attention_backward"} <= recorder.names


def test_bf16_attention_with_dropout_reaches_the_flash_kernel():
    layout = TensorBuffer(Layout.of([5, 3])).to(torch.device("meta"))
    q = torch.empty(8, 2, 64, dtype=torch.bfloat16, device="meta", requires_grad=True)
    with Recorder() as recorder:
        attention.attend(q, q, q, layout, layout, True, 0.1).sum().backward()
    assert {"_flash_attention_forward", "_flash_attention_backward"} <= recorder.names


def test_kernels_that_fail_are_not_used(monkeypatch, caplog):
    """A CPU has no fused kernels, so it stands for a card without them."""
    monkeypatch.setattr(attention, "_fused_is_sound", True)
    assert not attention.vet_fused_attention.__wrapped__(torch.device("cpu"), bf16=False)
    assert "not using fused attention" in caplog.text

    monkeypatch.setattr(attention, "_fused_is_sound", True)
    monkeypatch.setattr(attention, "_fused", attention.bucketed_attention)
    assert attention.vet_fused_attention.__wrapped__(torch.device("cpu"), bf16=True)


@pytest.mark.parametrize("fault", [None, "raises", "miscomputes"])
def test_compilation_is_used_only_where_it_agrees(monkeypatch, caplog, fault):
    def backend(graph, inputs):
        if fault == "raises":
            raise ValueError("no compiler")
        return lambda *args: [output * (1.2 if fault else 1) for output in graph(*args)]

    monkeypatch.setitem(compiling._OPTIONS, "backend", backend)
    torch._dynamo.reset()
    assert vet_compilation.__wrapped__(torch.device("cpu"), bf16=True) == (not fault)
    assert ("without compilation" in caplog.text) == bool(fault)


@each_run
def test_packs_are_fitted_to_memory_and_rehearsed(prepared, tmp_path, run):
    stepper = Stepper(prepared, tmp_path, run, "runtime.compile=true")
    for name, feed in stepper.factory.feeds.items():
        rehearse(stepper.model, feed, stepper.runtime, stepper.factory.limits[name])
        assert feed.most_copies(1e9) > 1 or name == "s2p"
        feed.shape = None
        small, large = (
            fit_batch_limit(stepper.model, feed, stepper.runtime, n) for n in (2e7, 4e7)
        )
        assert large / small == pytest.approx(2, rel=0.1)
        assert fit_batch_limit(stepper.model, feed, stepper.runtime, 0) == feed.largest_size
    assert any(parameter.grad is not None for parameter in stepper.model.parameters())


@pytest.mark.gpu
@each_run
@pytest.mark.parametrize(("precision", "tolerance"), [("float32", 5e-3), ("auto", 0.08)])
def test_the_gpu_gives_the_plain_update(prepared, tmp_path, run, precision, tolerance):
    torch._dynamo.reset()
    fast = Stepper(
        prepared, tmp_path, run, f"runtime.precision={precision} runtime.compile=true", "cuda"
    )
    fast.runtime.accelerate(fast.model)
    assert_same_update(fast, Stepper(prepared, tmp_path, run), tolerance)


@pytest.mark.gpu
@each_run
def test_an_update_never_waits_for_the_gpu(prepared, tmp_path, run):
    torch._dynamo.reset()
    stepper = Stepper(prepared, tmp_path, run, device="cuda", dropout=True)
    optimiser = FlatAdamW(stepper.model, stepper.config.optim)
    stepper.runtime.accelerate(stepper.model)
    updates = [stepper.batches(update) for update in range(4)]
    try:
        for batches in updates:
            stepper.accumulate(batches)
            norm = optimiser.apply(1e-3)
            torch.cuda.set_sync_debug_mode("error")
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert norm.isfinite()


@pytest.mark.gpu
def test_training_on_the_gpu_learns(prepared, tmp_path):
    torch._dynamo.reset()
    launch.train(toy.spec(prepared, tmp_path, overrides="max_updates=60 valid_every=20"), gpus=1)
    first, *_, last = (record for record in read_history(tmp_path) if record["phase"] == "valid")
    assert last["s2t/loss"] < first["s2t/loss"]
