"""What the fake and eager tiers answer, through a real daemon."""

import re
from pathlib import Path

import pytest
import torch

from tests.conftest import ROOT
from tests.daemon.wire import tensor

FLAGS = ["--worker-import", "custom_ops", "--eager-namespace", "allowed"]
FAKE, EAGER = {"tiers": ["fake"]}, {"tiers": ["eager"]}
CHANNELS_LAST = tensor(2, 4, 6, 6, stride=[144, 1, 24, 4])


def only(reply):
    (output,) = reply["outputs"]
    return output


def test_fake_answers_about_terabytes(ask):
    reply = ask("aten.matmul.default", tensor(1 << 20, 1 << 20), tensor(1 << 20, 3))
    assert (reply["tier"], only(reply)["size"]) == ("fake", [1 << 20, 3])


def test_fake_does_not_fall_back_to_the_kernel(ask):
    assert ask("aten.binomial.default", tensor(3), tensor(3), **FAKE)["code"] == "unsupported"
    assert ask("aten.binomial.default", tensor(3), tensor(3))["tier"] == "eager"


def test_symbols_come_back_as_expressions(ask):
    rows = {"symbol": "n", "min": 2, "max": 12, "hint": 4}
    joined = only(ask("aten.cat.default", [tensor(rows, 8), tensor(rows, 8), tensor(1, 8)]))
    assert joined["size"] == [{"symbol": "2*n + 1", "min": 5, "max": 25, "hint": 9}, 8]
    assert only(ask("aten.t.default", joined | {"storage": 0}))["size"][1]["symbol"] == "2*n + 1"


def test_a_symbol_is_not_code(ask, tmp_path):
    code = {"symbol": f"open({str(tmp_path / 'made')!r}, 'w')"}
    assert ask("aten.neg.default", tensor(code))["code"] == "bad_request"
    assert not (tmp_path / "made").exists()


def test_sparse_layouts(ask):
    sparse = tensor(4, 5, layout="sparse_coo")
    transposed = only(ask("aten.t.default", sparse))
    assert (transposed["layout"], transposed["size"]) == ("sparse_coo", [5, 4])
    assert ask("aten.t.default", sparse, **EAGER)["code"] == "unsupported"
    assert ask("aten._values.default", sparse)["code"] == "data_dependent"


def test_custom_ops_come_from_the_operator(ask):
    reply = ask("other.doubled_rows.default", tensor(3, 5))
    assert (reply["tier"], only(reply)["size"]) == ("fake", [6, 5])


@pytest.mark.parametrize("op", ["os.system.default", "load_library.x.y", "other.__class__.default"])
def test_a_request_cannot_name_code(ask, op):
    assert ask(op, "true")["code"] == "unknown_op"


def test_other_namespaces_run_only_if_allowed(ask):
    error = ask("other.no_fake.default", tensor(3))
    assert error["code"] == "unsupported"
    assert "'other'" in error["message"]


def test_eager_keeps_identity_and_views(ask):
    same, view, new = ask("allowed.three.default", tensor(3, 5, id=7, storage=9))["outputs"]
    assert (same["id"], same["storage"]) == (7, 9)
    assert (view["storage"], view["storage_offset"], "id" in view) == (9, 5, False)
    assert new["storage"] == -1


def test_eager_reports_a_changed_layout(ask):
    reply = ask("allowed.transpose.default", tensor(3, 5, id=7), **EAGER)
    assert reply["mutated"] == [7]
    assert [(t["id"], t["size"], t["stride"]) for t in reply["changed"]] == [(7, [5, 3], [1, 5])]


def test_eager_rebuilds_strides_and_shared_storage_on_zeros(ask):
    first = tensor(2, 3, stride=[1, 4], storage=1)
    second = tensor(9, storage=1, storage_offset=6)
    assert only(ask("allowed.shared.default", first, second))["size"] == [6, 1, 4, 0]


def test_a_failed_fallback_carries_both_reasons(ask):
    error = ask("allowed.fail.default", tensor(3))
    assert error["code"] == "op_error"
    assert "the kernel's own reason" in error["message"]
    assert "fake" in error["cause"]["message"]


@pytest.mark.parametrize("device", ["cuda:1", "xla:0"])
def test_other_devices_run_on_the_cpu(ask, device):
    there = tensor(3, device=device)
    reply = ask("aten.binomial.default", there, there)
    assert (reply["executed_on"], only(reply)["device"]) == ("cpu", device)


def test_an_op_without_a_cpu_kernel_needs_a_gpu(ask):
    error = ask("aten.batch_norm_stats.default", tensor(2, 3, device="cuda"), 1e-5, **EAGER)
    assert (error["code"], "--worker-gpu" in error["message"]) == ("unsupported", True)


@pytest.mark.parametrize(
    ("op", "args"),
    [
        ("aten.native_channel_shuffle.default", [2]),
        ("aten._standard_gamma.default", []),
        ("aten.slow_conv_transpose2d.default", [tensor(4, 3, 3, 3), [3, 3]]),
    ],
)
def test_eager_goes_first_where_fake_differs(ask, op, args):
    fake, eager, default = (ask(op, CHANNELS_LAST, *args, **tiers) for tiers in (FAKE, EAGER, {}))
    assert only(fake)["stride"] != only(eager)["stride"]
    assert only(default)["stride"] == only(eager)["stride"]


@pytest.mark.parametrize(
    ("op", "args", "kwargs"),
    [
        ("aten.nonzero.default", [tensor(3)], {}),
        ("aten.bincount.out", [tensor(3, dtype="int64")], {"out": tensor(0, dtype="int64")}),
        ("aten._to_sparse.default", [tensor(3)], {}),
        ("aten.index.Tensor", [tensor(3), [tensor(3, dtype="bool")]], {}),
        ("allowed.count.default", [tensor(3)], {}),
    ],
)
def test_eager_never_guesses_from_zeros(ask, op, args, kwargs):
    assert ask(op, *args, kwargs=kwargs, **EAGER)["code"] == "data_dependent"


@pytest.mark.parametrize(
    ("op", "args"),
    [
        ("aten.remainder.Tensor", [tensor(3, dtype="int64")] * 2),
        ("aten.cholesky_inverse.default", [tensor(3, 3)]),
        ("aten.lu_unpack.default", [tensor(3, 3), tensor(3, dtype="int32")]),
        ("aten._cummax_helper.default", [tensor(99), tensor(1), tensor(1, dtype="int64"), 0]),
    ],
)
def test_what_zeros_cannot_show_is_declined(ask, op, args):
    assert ask(op, *args, **EAGER)["code"] == "unsupported"


def test_side_effects_never_run(ask, tmp_path):
    error = ask("aten.from_file.default", str(tmp_path / "made"), True, 8)
    assert (error["code"], "side effects" in error["message"]) == ("unsupported", True)
    assert not (tmp_path / "made").exists()


def test_a_refusal_is_the_kernel_s(ask):
    assert ask("aten.binomial.default", tensor(3), tensor(4))["code"] == "op_error"


def test_dtensor_in_a_worker_agrees_with_the_rules(ask):
    args = tensor(9, 16, placements=["S(0)", "S(1)"]), tensor(16, 32, placements=["S(1)", "R"])
    meshes = [{"shape": [2, 16], "coordinate": [1, 3], "device": "cuda", "devices_per_host": 4}]
    native, fake = (ask("aten.mm.default", *args, meshes=meshes, **tiers) for tiers in ({}, FAKE))
    assert (native.pop("tier"), fake.pop("tier")) == ("native", "fake")
    assert fake == native


def test_dtensor_in_a_worker_rewrites_and_refuses(ask):
    fields = {"meshes": [{"shape": [4]}], **FAKE}
    reply = ask("aten.view.default", tensor(8, 6, placements=["S(0)"]), [8, 2, 3], **fields)
    assert reply["local_call"] == {"op": "aten.view.default", "args": [None, [2, 2, 3]]}
    partial = tensor(8, placements=["P(sum)"])
    assert ask("aten.sin_.default", partial, **fields)["code"] == "no_sharding"


def listed_ops():
    text = Path(ROOT, "daemon/worker/shardprop_worker/tiers/ops.txt").read_text()
    sections = re.findall(r"\[(.+)\]\n([^#]+)", text)
    return {title: set(names.split()) for title, names in sections}


def test_every_dense_cpu_op_without_a_meta_kernel_is_listed():
    def has(name, *keys):
        return any(torch._C._dispatch_has_kernel_for_dispatch_key(name, key) for key in keys)

    composites = ("ExplicitAutograd", "ExplicitAutogradNonFunctional", "ImplicitAutograd")
    lacking = {
        name.removeprefix("aten::").partition(".")[0].removesuffix("_")
        for name in torch._C._dispatch_get_all_op_names()
        if name.startswith("aten::")
        and has(name, "CPU")
        and not has(name, "Meta", *(f"Composite{kind}" for kind in composites))
    }
    lists = listed_ops()
    unlisted = lacking - lists["no meta kernel"] - lists["value dependent"] - lists["side effects"]
    assert "binomial" in lacking
    assert [name for name in unlisted if not re.search("quantize|mkldnn|sspaddmm", name)] == []


def test_no_op_is_in_two_lists():
    lists = listed_ops().values()
    assert sum(map(len, lists)) == len(set().union(*lists))
