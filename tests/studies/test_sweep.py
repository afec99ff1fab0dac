"""Any model over a grid."""

import functools
import inspect

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import icmodel as ic
from icmodel.collectives import predict
from icmodel.core.operations import COLLECTIVES
from icmodel.formulas.closed_form import Formula
from tests.depth import sampled
from tests.notes import refused
from tests.training.test_search import CLUSTER, TINY, WORK


def test_fields_of_the_cluster_are_swept_and_sizes_become_bytes():
    frame = ic.sweep(
        ic.all_reduce,
        size=["1 MiB", "1 GiB"],
        cluster=ic.Cluster("dgx-h100"),
        nodes=range(1, 4),
        network=("ib-edr", "ib-ndr"),
    )
    alone = ic.all_reduce("1 GiB", ic.Cluster("dgx-h100", 3, network="ib-edr"))
    assert frame.height == 12
    assert frame.filter(size=2**30, nodes=3, network="ib-edr")["time"].item() == alone.time


def test_fields_of_the_plan_are_swept_and_memory_is_its_total():
    frame = ic.sweep(ic.training_step, model=TINY, cluster=CLUSTER, plan=ic.Plan(**WORK), tp=[1, 2])
    alone = ic.training_step(TINY, CLUSTER, ic.Plan(**WORK, tp=2))
    assert frame.filter(tp=2).select("time", "memory").row(0) == (alone.time, alone.memory.total)


def test_a_class_is_swept_like_a_function():
    frame = ic.sweep(ic.SpineLeaf, leaves=2, spines=[1, 2], endpoints_per_leaf=4, link="ib-ndr")
    assert frame["oversubscription"].to_list() == [4, 2]


@pytest.mark.parametrize(
    ("arguments", "refusal"),
    [
        ({"size": 1, "nodez": [1]}, refused("unknown-name", "'nodes'")),
        ({"size": []}, refused(match="Check the lengths of size")),
        ({"size": [1, -1]}, refused(match=r"At \{'size': -1\}")),
        ({"size": [2, True]}, refused(match=r"At \{'size': True\}")),
        ({"size": 1, "nodes": [1, 0]}, refused(match=r"At \{'nodes': 0\}")),
        ({"size": [1], "progress": True}, refused("wrong-type", field="progress")),
        ({"size": [1], "keep_going": "no"}, refused("wrong-type", field="keep_going")),
        ({"size": [1], "breakdown": "no"}, refused("wrong-type", field="breakdown")),
        ({"nodes": [1], "keep_going": True}, refused("arguments-do-not-fit", "'size'")),
        ({"nodes": [1]}, refused("arguments-do-not-fit", "'size'")),
    ],
)
def test_a_bad_sweep_is_refused_with_its_cause(arguments, refusal):
    with refusal:
        ic.sweep(ic.all_reduce, cluster=CLUSTER, **arguments)


def assert_equals_one_by_one(function, **arguments):
    """A sweep passes no arrays to a function that it does not know, such as this wrapper."""
    one_by_one = functools.wraps(function)(lambda **given: function(**given))
    assert_frame_equal(
        ic.sweep(function, **arguments),
        ic.sweep(one_by_one, **arguments),
        rel_tol=1e-12,
        abs_tol=1e-18,
    )


@pytest.mark.parametrize("seed", sampled(range(20), quick=range(6)))
def test_arrays_give_what_single_calls_give(seed):
    random = np.random.default_rng(seed)
    sizes = [*(2 ** random.uniform(0, 35, 3)), int(random.integers(10**9)), 0, "1 GiB", -1, "junk"]
    sizes = sizes[: random.integers(2, 9)]
    random.shuffle(sizes)
    times = random.uniform(0, 2, 2)
    cluster = {
        "node": str(random.choice(["dgx-h100", "dgx-a100", "pcie-l40s"])),
        "nodes": random.integers(0, 9, 2),
        "network": str(random.choice(["ib-hdr", "roce-100"])),
    }
    forced = {"algorithm": [None, "nvls"], "breakdown": True}
    step = {"gradient_size": sizes, "compute_time": times}
    loading = {"overlap": [0, 0.7], "input_time": [0, "1 s"], "breakdown": True}
    function, arguments = [
        (ic.all_reduce, {"size": sizes} | cluster | forced),
        (ic.collective, {"size": sizes, "name": list(COLLECTIVES)} | cluster),
        (ic.data_parallel, step | cluster | loading),
        (ic.required_bandwidth, step | cluster),
        (ic.transfer_time, {"size": sizes, "link": ["ib-ndr", "nvlink4"]}),
    ][seed % 5]
    in_any_order = {str(key): arguments[key] for key in random.permutation(list(arguments))}
    assert_equals_one_by_one(function, keep_going=True, **in_any_order)


FORMULAS = [getattr(ic.formulas, name) for name in ic.formulas.__all__]


@pytest.mark.parametrize(
    "formula",
    [each for each in FORMULAS if isinstance(each, Formula)],
    ids=lambda each: each.__name__,
)
def test_a_formula_gives_on_arrays_what_it_gives_on_numbers(formula):
    names = list(inspect.signature(formula).parameters)
    varied = {name: [0.5, 1, 4] for name in names[:3]}
    assert_equals_one_by_one(formula, keep_going=True, **(dict.fromkeys(names, 1) | varied))


@pytest.mark.parametrize(
    ("sizes", "algorithm", "most_calls"),
    [(range(1000), None, 3), (range(-1, 999), None, 99), (range(1000), "sharp", 10)],
)
def test_sizes_take_few_calls_even_where_refused(monkeypatch, sizes, algorithm, most_calls):
    calls = []
    collective = predict.collective

    def counted(*given, **keywords):
        calls.append(given)
        return collective(*given, **keywords)

    monkeypatch.setattr(predict, "collective", counted)
    cluster = {"node": "pcie-l40s", "network": "tcp-100", "nodes": [2, 3, 4]}
    frame = ic.sweep(ic.all_reduce, size=sizes, algorithm=algorithm, keep_going=True, **cluster)
    assert frame.height == 3000
    assert len(calls) <= most_calls


def test_rows_come_with_the_last_argument_varying_fastest():
    frame = ic.sweep(ic.all_reduce, size=[8, 4], node="dgx-h100", nodes=[2, 1])
    assert frame.select("size", "nodes").rows() == [(8, 2), (8, 1), (4, 2), (4, 1)]


def test_an_invalid_combination_keeps_its_row_and_the_columns_their_types():
    grid = {"node": "dgx-h100", "nodes": [0, 2], "size": ["junk", "1 KiB"]}
    frame = ic.sweep(ic.all_reduce, keep_going=True, **grid)
    assert frame["size"].to_list() == [None, 1024, None, 1024]
    assert frame["time"].is_null().to_list() == [True, True, True, False]
    assert frame["reason"][0].startswith("At size='junk': ")
    valid = ic.sweep(ic.all_reduce, node="dgx-h100", nodes=[2], size=["1 KiB"])
    assert_frame_equal(frame.filter(pl.col("reason").is_null()).drop("reason"), valid)


def test_a_sweep_of_nothing_valid_or_nothing_varied_still_has_its_rows():
    assert ic.sweep(ic.all_reduce, size=[-1, -2], cluster=CLUSTER, keep_going=True).shape == (2, 2)
    assert ic.sweep(ic.all_reduce, size=-1, cluster=CLUSTER, keep_going=True).shape == (1, 1)
    assert ic.sweep(ic.all_reduce, size=1, cluster=CLUSTER).height == 1


@pytest.mark.parametrize(
    ("function", "arguments", "total"),
    [
        (ic.all_reduce, {"size": [0, 1e4, 1e9], "nodes": [1, 4]}, "time"),
        (ic.data_parallel, {"gradient_size": 1e9, "compute_time": 1, "input_time": [0, 3]}, "time"),
        (ic.training_step, {"model": TINY, **WORK, "tp": [1, 2], "pp": [1, 2]}, "time"),
        (ic.inference, {"model": "gpt2", "tp": [1, 2]}, "time_per_token"),
    ],
)
def test_the_breakdown_adds_up_to_the_time(function, arguments, total):
    frame = ic.sweep(function, cluster=CLUSTER, breakdown=True, **arguments)
    parts = frame.select("^breakdown_.*$")
    assert (parts.to_numpy() >= 0).all()
    assert parts.sum_horizontal().to_list() == pytest.approx(frame[total].to_list())
    assert_frame_equal(frame.drop(parts.columns), ic.sweep(function, cluster=CLUSTER, **arguments))


def test_a_breakdown_of_what_has_none_is_refused():
    with pytest.raises(ic.InputError, match="no parts of a time"):
        ic.sweep(ic.transfer_time, size=[1, 2], link="ib-ndr", breakdown=True, keep_going=True)


def test_progress_is_reported_a_hundred_times_at_most():
    lines = []
    ic.sweep(lambda x: x, x=range(1234), progress=lines.append)
    assert len(lines) == 100
    assert lines[-1] == "Swept 1,234 of 1,234 combinations"


def test_a_users_function_keeps_the_keywords_that_it_takes():
    def doubled(progress):
        return 2 * progress

    assert ic.sweep(doubled, progress=[1, 2]).rows() == [(1, 2), (2, 4)]


def test_a_plan_or_a_grid_of_the_wrong_kind_is_refused():
    job = {"model": "gpt2", "node": "dgx-h100", "seq_len": 128, "global_batch": [8]}
    with refused(match="plan .* Plan"):
        ic.sweep(ic.training_step, plan={"tp": 2}, **job)
    with refused("not-flat"):
        ic.sweep(ic.all_reduce, size=np.ones((2, 2)), node="dgx-h100")


def test_objects_of_one_name_get_different_labels():
    clusters = [ic.Cluster("dgx-h100", 64, oversubscription=ratio) for ratio in (1, 3)]
    labels = ic.sweep(ic.all_reduce, size=1e9, cluster=clusters)["cluster"]
    assert labels.str.contains("oversubscription=3").to_list() == [False, True]


def test_the_refusal_of_a_combination_keeps_its_code_and_field():
    with refused("unknown-name", "At {'placement': 'pakced'}: ", field="placement"):
        ic.sweep(ic.all_reduce, size=1, cluster=CLUSTER, placement=["packed", "pakced"])
