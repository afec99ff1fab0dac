"""The traffic of experts, against byte counts made by hand."""

import pytest

import icmodel as ic
from icmodel.training.footprint import in_use
from tests.notes import noted, refused

DEEPSEEK = ic.transformer("deepseek-v3").replace(mtp_layers=0)
H800S = ic.Cluster("hgx-h800", 8)
HIDDEN = 7168


def step(cluster=H800S, model=DEEPSEEK, **fields):
    plan = ic.Plan(**{"seq_len": 4096, "global_batch": 256, "stack": "megatron"} | fields)
    return ic.training_step(model, cluster, plan)


def explained(result, title):
    [found] = [each for each in result.explain().steps if each.title == title]
    return found


def test_tokens_go_out_in_fp8_and_come_back_in_bf16():
    result = step(ep=64, precision="fp8")
    # A byte a value and a four-byte scale for each 128 (arXiv:2412.19437, section 3.3).
    assert explained(result, "Bytes of the tokens to dispatch").value == 4096 * (HIDDEN + 4 * 56)
    assert explained(result, "Bytes of the tokens to combine").value == 4096 * HIDDEN * 2


def test_an_all_to_all_sends_a_copy_for_each_expert():
    result = step(ep=64, dispatcher="all-to-all")
    assert explained(result, "Bytes of the copies to dispatch").value == 4096 * 8 * HIDDEN * 2
    assert result.breakdown["expert"] > step(ep=64, dispatcher="fused").breakdown["expert"]


def test_a_fused_dispatcher_sends_a_token_once_to_each_node_that_routing_allows():
    def copies(model):
        sent = explained(step(model=model, ep=64), "Time of dispatch on the network")
        return sent.terms["N_copies"].value / (7 / 8)  # one of the eight nodes is its own

    def reached(nodes):
        """Of so many nodes with 32 experts each, those that hold one of 8 distinct picks."""
        missed = 1.0
        for pick in range(8):
            missed *= (32 * (nodes - 1) - pick) / (32 * nodes - pick)
        return nodes * (1 - missed)

    assert copies(DEEPSEEK) == pytest.approx(reached(4))
    assert copies(DEEPSEEK.replace(expert_groups=None, top_groups=None)) == pytest.approx(
        reached(8)
    )


def test_ranks_that_split_an_expert_exchange_every_copy_of_their_tokens():
    split = step(tp=2, ep=32)
    assert explained(split, "Bytes of the copies that an expert's ranks share").value == (
        4096 * 8 * HIDDEN * 2
    )
    whole = step(tp=2, ep=64, expert_tp=1)
    assert whole.memory.weights == split.memory.weights
    assert "routed copies" not in repr(whole.explain())


def test_overlap_hides_expert_traffic_alone():
    plain = step(ep=64).breakdown
    overlapped = step(ep=64, ep_overlap=True).breakdown
    assert [part for part in plain if plain[part] != overlapped[part]] == ["expert"]


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"tp": 2, "ep": 64}, "ep=64.* 32 "),
        (
            {"ep": 64, "expert_tp": 2},
            "ep=64.* 64 GPUs.*(ep=32|expert_tp=1)",
        ),
        ({"tp": 2, "expert_tp": 1, "sequence_parallel": False}, "sequence_parallel.*tp="),
    ],
)
def test_a_split_that_does_not_divide_names_the_nearest(fields, words):
    with refused("invalid-plan", words):
        step(**fields)


def test_deepseek_v3_takes_about_its_published_gpu_hours():
    # 2,664K hours for 14.8T tokens on 2,048 H800s (arXiv:2412.19437, table 1 and section 3.2).
    result = ic.training_step(
        "deepseek-v3",
        ic.Cluster("hgx-h800", 256),
        ic.Plan(
            seq_len=4096,
            global_batch=15360,
            pp=16,
            ep=64,
            precision="fp8",
            stack="megatron",
            ep_overlap=True,
        ),
    )
    assert result.train(14.8e12).gpu_hours == pytest.approx(2.664e6, rel=0.25)


RACKS = ic.Cluster("gb300-nvl72", 1024)
JOB = {"seq_len": 4096, "global_batch": 16384, "precision": "fp8", "stack": "megatron"}


def test_the_search_keeps_groups_of_experts_inside_a_rack_as_nvidia_does():
    [row] = ic.search_plans("deepseek-v3", RACKS, limit=1, **JOB).to_dicts()
    assert (row["tp"], row["domain_gpus"]) == (1, 64)
    assert row["ep"] in (32, 64)
    result = ic.training_step("deepseek-v3", RACKS, ic.Plan.from_row(row))
    assert result.time == pytest.approx(row["time"])
    assert noted(result.caveats, "more-racks", "64 racks", "57")


def test_a_fill_that_the_cluster_states_is_kept():
    full = RACKS.replace(domain_gpus=72)
    assert ic.best_plan("deepseek-v3", full, **JOB).domain_gpus is None
    with pytest.raises(ic.InputError, match=r"domain_gpus.* 64 .* 72 "):
        ic.training_step("deepseek-v3", full, ic.Plan(**JOB, domain_gpus=64))


def test_a_lone_micro_batch_has_nothing_to_hide_behind():
    assert step(ep=64, micro_batch=4, ep_overlap=True).time == step(ep=64, micro_batch=4).time


@pytest.mark.parametrize(
    ("cluster", "precision"),
    [
        (H800S, "fp16"),
        (H800S.replace(network="tcp-100"), "bf16"),
        (ic.Cluster("pcie-l40s", 8, network="roce-100"), "bf16"),
    ],
)
def test_the_stacks_fused_dispatcher_gives_way_where_it_cannot_run(cluster, precision):
    job = {"seq_len": 4096, "global_batch": 256, "stack": "megatron", "precision": precision}
    [row] = ic.search_plans("qwen3-30b-a3b", cluster, ep=8, limit=1, **job).to_dicts()
    plan = ic.Plan.from_row(row)
    plain = ic.training_step("qwen3-30b-a3b", cluster, plan.replace(dispatcher="all-to-all"))
    assert row["time"] == pytest.approx(plain.time)
    assert ic.training_step("qwen3-30b-a3b", cluster, plan).time == plain.time
    assert "alltoall" in plan.flags(
        "megatron", model="qwen3-30b-a3b", cluster=in_use(cluster, plan)
    )


def test_a_comparison_pays_for_the_racks_that_its_plan_takes():
    racks = ic.Cluster("gb200-nvl72", 256)
    clusters = {"free": racks, "stated": racks.replace(domain_gpus=64)}
    frame = ic.compare("deepseek-v3", clusters, tokens=1e13, ep=64, **JOB)
    assert frame["capital_cost"][0] == frame["capital_cost"][1]
