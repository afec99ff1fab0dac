"""A search may leave GPUs idle or move the batch, so that more nodes are never slower."""

import contextlib
import warnings

import pytest

import icmodel as ic
from tests.depth import THOROUGH
from tests.notes import noted

JOB = {"seq_len": 8192, "global_batch": 1024}


def best(model, cluster, **job):
    return ic.training_step(model, cluster, ic.best_plan(model, cluster, **job))


def speed(model, cluster, **job):
    with contextlib.suppress(ic.InputError):
        return best(model, cluster, **job).tokens_per_second
    return 0


def test_one_node_fewer_than_64_costs_a_few_percent():
    clusters = {str(nodes): ic.Cluster("dgx-h100", nodes) for nodes in (16, 17, 32, 33, 63, 64)}
    days = dict(
        ic.compare("llama3-70b", clusters, tokens=1e12, **JOB).select("name", "days").rows()
    )
    assert sorted(days.values(), reverse=True) == list(days.values())
    assert days["63"] < 1.04 * days["64"]


GROWING = [
    ("llama3-70b", ic.Cluster("dgx-h100"), range(2, 20), JOB),
    ("llama3-8b", ic.Cluster("dgx-a100", network="tcp-25"), range(1, 12), {"global_batch": 64}),
    ("qwen3-30b-a3b", ic.Cluster("gb200-nvl72"), range(15, 21), {"global_batch": 512}),
    ("gpt2", ic.Cluster("dgx-h100"), range(1, 15), {"global_batch": 100, "stack": "pytorch"}),
]


@pytest.mark.parametrize(("model", "cluster", "sizes", "job"), GROWING, ids=[g[0] for g in GROWING])
def test_it_finds_the_best_of_a_whole_search_at_each_size(model, cluster, sizes, job):
    job = {"seq_len": 1024} | job
    fastest_so_far = max(
        speed(model, cluster.replace(nodes=nodes), **job) for nodes in (1, sizes[0])
    )
    for nodes in sizes:
        grown = cluster.replace(nodes=nodes)
        fastest_so_far = max(fastest_so_far, speed(model, grown, used_gpus=None, **job))
        if THOROUGH or nodes == sizes[-1]:
            assert speed(model, grown, **job) == pytest.approx(fastest_so_far, rel=1e-9), nodes


def test_a_step_says_what_the_search_did():
    cluster = ic.Cluster("dgx-h100", 37)
    idle = best("llama3-70b", cluster, batch_tolerance=0, tp=8, pp=4, **JOB)
    assert (idle.plan.used_gpus, idle.plan.global_batch, idle.gpus) == (256, 1024, 256)
    assert noted(idle.caveats, "idle-gpus", "5 nodes")
    assert idle.time == best("llama3-70b", cluster.replace(nodes=32), tp=8, pp=4, **JOB).time
    run = idle.train(1e12)
    assert run.gpu_hours == pytest.approx(run.days * 24 * 37 * 8)
    with pytest.warns(UserWarning, match="256.*296"):
        idle.plan.flags("megatron", model="llama3-70b", cluster=cluster)

    moved = best("llama3-8b", cluster, tp=1, pp=1, cp=2, **JOB)  # 148 data ranks x 7
    assert (moved.plan.global_batch, moved.plan.requested_batch) == (1036, 1024)
    assert noted(moved.caveats, "batch-moved", "1,036", "1,024")


def test_a_batch_that_divides_is_not_moved():
    plan = ic.best_plan("llama3-70b", ic.Cluster("dgx-h100", 64), **JOB)
    assert (plan.global_batch, plan.requested_batch, plan.used_gpus) == (1024, None, None)


@pytest.mark.parametrize("used_gpus", [12, 24])
def test_used_gpus_are_whole_nodes_of_the_cluster(used_gpus):
    plan = ic.Plan(seq_len=1024, global_batch=24, used_gpus=used_gpus)
    with pytest.raises(ic.InputError, match="used_gpus"):
        ic.training_step("gpt2", ic.Cluster("dgx-h100", 2), plan)


@pytest.mark.parametrize("nodes", [4, 6, 8, 16])
def test_the_best_plan_fits_under_the_trainer_whose_flags_it_gives(nodes):
    cluster = ic.Cluster("dgx-h100", nodes)
    plan = ic.best_plan("llama3-70b", cluster, **JOB)
    with warnings.catch_warnings(action="ignore"):
        assert plan.flags("megatron")
    assert ic.training_step("llama3-70b", cluster, plan.replace(stack="megatron")).fits


def test_flags_are_refused_for_a_trainer_under_which_the_plan_no_longer_fits():
    # 8 billion weights: gradients take 16 GB under PyTorch and 32 GB under Megatron.
    plan = ic.Plan(seq_len=4096, global_batch=8, stack="pytorch")
    with pytest.raises(ic.InputError, match="stack='megatron'"):
        plan.flags("megatron", model="llama3-8b", cluster=ic.Cluster("dgx-h100"))


@pytest.mark.parametrize("finetune", ["lora", "qlora"])
@pytest.mark.parametrize("cards", [2, 4, 8])
def test_a_fine_tune_on_a_few_cards_gets_ddp_or_fsdp(cards, finetune):
    cluster = ic.Cluster("pcie-rtx4090", gpus_per_node=cards)
    job = {"seq_len": 2048, "global_batch": 32, "finetune": finetune}
    plan = ic.best_plan("llama3-8b", cluster, **job)
    assert (plan.stack, plan.tp, plan.pp, plan.cp, plan.virtual_stages) == ("pytorch", 1, 1, 1, 1)
    assert plan.zero in (0, 3)
    assert ic.best_plan("llama3-8b", cluster, pp=2, **job).pp == 2


def test_a_fine_tune_that_fits_no_other_way_is_split_further():
    job = {"seq_len": 131_072, "global_batch": 8, "finetune": "lora"}
    step = best("llama3-8b", ic.Cluster("pcie-l40s"), **job)
    assert step.fits
    assert step.plan.tp * step.plan.cp * step.plan.pp > 1
