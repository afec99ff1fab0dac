import contextlib
import itertools
import re

import polars as pl
import pytest

import icmodel as ic
from icmodel.training import ranking
from tests.notes import refused

TINY = ic.Transformer(
    layers=3, hidden=4096, ffn_hidden=65536, heads=2, vocab=1000, gated=True, experts=2
)
CLUSTER = ic.Cluster("dgx-h100", 2, gpus_per_node=2)
WORK = {"seq_len": 16384, "global_batch": 4}


def test_search_returns_exactly_the_plans_that_brute_force_finds():
    names = (
        "tp",
        "pp",
        "cp",
        "ep",
        "micro_batch",
        "virtual_stages",
        "zero",
        "shard_group",
        "recompute",
    )
    expected = {}
    for values in itertools.product(
        (1, 2, 4),
        (1, 2, 4),
        (1, 2, 4),
        (1, 2),
        (1, 2, 4),
        (1, 2, 3),
        range(4),
        (None, 2),
        ("none", "full"),
    ):
        plan = ic.Plan(**WORK, stack="pytorch", **dict(zip(names, values, strict=True)))
        repeats = plan.shard_group and (
            plan.zero == 0 or plan.shard_group == 4 // (plan.tp * plan.pp)
        )
        with contextlib.suppress(ic.InputError):
            if (
                not repeats
                and plan.tp * plan.pp * plan.cp <= 4
                and (step := ic.training_step(TINY, CLUSTER, plan)).fits
            ):
                expected[plan] = (step.time, step.memory.total, step.acceleration_ratio)
    frame = ic.search_plans(TINY, CLUSTER, **WORK, recompute=["none", "full"], stack="pytorch")
    found = {
        ic.Plan.from_row(row): (row["time"], row["memory"], row["acceleration_ratio"])
        for row in frame.iter_rows(named=True)
    }
    assert found.keys() == expected.keys()
    assert all(found[plan] == pytest.approx(expected[plan]) for plan in found)
    assert frame["time"].is_sorted()
    assert (
        ic.search_plans(
            TINY, CLUSTER, **WORK, recompute=["none", "full"], stack="pytorch", limit=5
        )["time"].to_list()
        == frame["time"].head(5).to_list()
    )


def test_when_nothing_fits_it_says_how_many_gpus_are_needed():
    with pytest.raises(ic.InputError, match="needs") as error:
        ic.search_plans("llama3-70b", ic.Cluster("dgx-h100"), **WORK)
    nodes = int(re.search(r"nodes=(\d+)", str(error.value))[1])
    assert nodes * 8 * 80e9 >= 16 * 70.5e9
    assert ic.search_plans("llama3-70b", ic.Cluster("dgx-h100", nodes), **WORK).height


SEARCHES = [
    ("llama3-70b", ic.Cluster("dgx-h100", 8), {"stack": "megatron", "tp_overlap": True}),
    ("llama3-8b", ic.Cluster("dgx-a100", 3, network="tcp-100"), {"overlap": 1}),
    ("mixtral-8x7b", ic.Cluster("p5en.48xlarge", 4), {"stack": "megatron", "ep_overlap": True}),
    ("qwen3-30b-a3b", ic.Cluster("gb200-nvl72", 24), {"stack": "torchtitan", "cp": 1}),
]


@pytest.mark.parametrize(("model", "cluster", "options"), SEARCHES, ids=[s[0] for s in SEARCHES])
def test_a_short_list_is_the_top_of_the_whole_one(model, cluster, options):
    job = {"seq_len": 4096, "global_batch": 96, **options}
    whole = ic.search_plans(model, cluster, **job)["time"]
    short = ic.search_plans(model, cluster, limit=40, **job)
    assert short["time"].to_list() == pytest.approx(whole.head(40).to_list())
    best = ic.best_plan(model, cluster, **job)
    assert best == ic.Plan.from_row(short[0]) == ic.Plan.from_row(short.row(0, named=True))
    assert ic.training_step(model, cluster, best).time == pytest.approx(whole[0])


def test_megatron_gets_only_plans_that_pass_its_assertions():
    job = {"seq_len": 4104, "global_batch": 24}  # 8 x 513 tokens
    cluster = ic.Cluster("dgx-h100", 4)

    batches = 24 // (pl.col("dp") * pl.col("micro_batch"))
    broken = {
        "interleaving": (pl.col("virtual_stages") > 1) & (batches % pl.col("pp") != 0),
        "tp": 4104 % pl.col("tp") != 0,
        "cp": (pl.col("cp") > 1) & (4104 % (2 * pl.col("cp")) != 0),
    }
    frame = ic.search_plans("llama3-8b", cluster, **job)
    assert frame.select(**broken).max().row(0) == (False,) * 3
    assert frame.select("virtual_stages", "tp", "cp").max().min_horizontal().item() > 1


def test_a_search_that_would_return_too_many_rows_names_limit(monkeypatch):
    monkeypatch.setattr(ranking, "MOST_ROWS", 100)
    with pytest.raises(ic.InputError, match=r"100 plans.*limit="):
        ic.search_plans("gpt2", ic.Cluster("dgx-h100"), seq_len=1024, global_batch=512)


def test_where_the_stack_refuses_every_plan_its_reason_is_given():
    with refused("stack-refuses", "deepspeed.*interleaved"):
        ic.best_plan("gpt2", CLUSTER, **WORK, stack="deepspeed", pp=2, virtual_stages=2, zero=1)


@pytest.mark.parametrize(
    ("row", "words"),
    [
        ((1, 2), "named=True"),
        ({"tp": 2}, "lacks seq_len"),
        (pl.DataFrame({"tp": [1, 2]}), "2 rows"),
    ],
)
def test_what_is_no_row_is_refused(row, words):
    with pytest.raises(ic.InputError, match=words):
        ic.Plan.from_row(row)


@pytest.mark.parametrize("stack", ["megatron", "torchtitan"])
def test_the_best_plan_gives_its_flags_without_being_told_its_job_again(stack):
    cluster = ic.Cluster("dgx-h100", 64)
    plan = ic.best_plan("llama3-405b", cluster, seq_len=8192, global_batch=256, stack=stack, pp=8)
    assert plan.flags(stack) == plan.replace().flags(stack, model="llama3-405b", cluster=cluster)
