"""Training and serving studies, checked by hand and against direct calls."""

import re

import pytest

import icmodel as ic
from tests.notes import refused

NODE = ic.Cluster("dgx-h100")
BARE = ic.Cluster(ic.node("dgx-h100").replace(topology="pcie"))
WORK = {"seq_len": 1024, "global_batch": 16}


def test_best_splits_are_the_first_of_each_split_in_the_full_search():
    firsts = {}
    for plan in ic.search_plans("gpt2", NODE, **WORK, zero=1).iter_rows(named=True):
        firsts.setdefault((plan["tp"], plan["pp"], plan["cp"]), plan["time"])
    splits = ic.studies.best_splits("gpt2", NODE, **WORK, zero=1, limit=3)
    assert splits.select("tp", "pp", "cp").rows() == list(firsts)[:3]
    assert splits["time"].to_list() == list(firsts.values())[:3]
    last = splits.row(2, named=True)
    plan = ic.Plan(**{name: last[name] for name in ic.Plan.__dataclass_fields__})
    step = ic.training_step("gpt2", NODE, plan)
    assert (last["mfu"], last["breakdown"]) == (step.mfu, step.breakdown)


def test_training_by_size_finds_each_sizes_own_best_plan():
    clusters = {"IB": NODE, "TCP": NODE.replace(network="tcp-100")}
    sizes = ic.studies.training_by_size("gpt2", clusters, [1, 2], **WORK, pp=1)
    assert sizes.select("name", "gpus").rows() == [("IB", 8), ("IB", 16), ("TCP", 8), ("TCP", 16)]
    best = ic.search_plans("gpt2", clusters["TCP"].replace(nodes=2), **WORK, pp=1, limit=1)
    assert sizes["acceleration_ratio"][3] == pytest.approx(best["acceleration_ratio"].item())
    assert sizes["tokens_per_second"][3] == pytest.approx(16 * 1024 / best["time"].item())


def test_a_size_on_which_nothing_fits_says_why():
    [row] = ic.studies.training_by_size("llama3-70b", {"a": NODE}, 1, **WORK, tp=8).to_dicts()
    assert row["time"] is None
    assert re.search("llama3-70b.* 8 GPUs", row["caveats"][0])


def data_parallel_share(sequences, linked=NODE, bare=BARE):
    plan = ic.Plan(seq_len=512, global_batch=8 * sequences, zero=1, gradient_bytes=2)
    with_links = ic.training_step("llama3-8b", linked, plan)
    return with_links.time / ic.training_step("llama3-8b", bare, plan).time


def test_pcie_shares_against_direct_calls():
    frame = ic.studies.pcie_shares(
        "llama3-8b", NODE, "data-parallel training", settings=[5, 3], seq_len=512
    )
    assert frame["share"].to_list() == pytest.approx([data_parallel_share(n) for n in (3, 5)])
    served = ic.studies.pcie_shares("llama3-8b", NODE, "inference", settings=7).row(0, named=True)
    direct = ic.inference("llama3-8b", BARE, batch=7)
    assert served["pcie_tokens_per_second"] == direct.tokens_per_second
    assert set(direct.caveats) < set(served["caveats"])


def test_pcie_keeps_all_of_a_calibration_but_the_scale_up_links():
    slow_gpus = ic.Calibration(compute_speed=0.5)
    linked = NODE.replace(calibration=slow_gpus.replace(scale_up_bandwidth=0.5))
    frame = ic.studies.pcie_shares(
        "llama3-8b", linked, "data-parallel training", settings=4, seq_len=512
    )
    expected = data_parallel_share(4, linked, BARE.replace(calibration=slow_gpus))
    assert frame["share"].item() == pytest.approx(expected)


@pytest.mark.parametrize("sequences", [2, 37, 256])
def test_a_rising_share_is_enough_from_the_crossover(sequences):
    target = (data_parallel_share(sequences - 1) + data_parallel_share(sequences)) / 2
    found = ic.studies.pcie_crossover(
        "llama3-8b", NODE, "data-parallel training", target=target, seq_len=512
    )
    assert found == sequences


def test_a_falling_share_is_enough_up_to_a_setting_that_divides_the_heads():
    job = ("llama3-8b", NODE, "model-parallel training")
    _, _, on_four, on_eight = ic.studies.pcie_shares(*job)["share"]
    assert ic.studies.pcie_crossover(*job, target=on_eight * 1.001) == 4
    assert ic.studies.pcie_crossover(*job, target=on_four * 1.001) == 2
    assert ic.studies.pcie_crossover(*job, target=on_eight * 0.999) is None


@pytest.mark.parametrize(
    ("name", "arguments", "refusal"),
    [
        ("best_splits", {"cluster": NODE, "limit": 0, **WORK}, refused(match="limit")),
        ("training_by_size", {"clusters": NODE, "nodes": 1, **WORK}, refused("not-by-name")),
        (
            "training_by_size",
            {"clusters": {"a": NODE}, "nodes": [], **WORK},
            refused("empty", "nodes"),
        ),
        (
            "pcie_shares",
            {"cluster": NODE, "work": "serving"},
            refused("unknown-name", field="work"),
        ),
        ("pcie_shares", {"cluster": BARE, "work": "inference"}, refused("no-scale-up")),
        (
            "pcie_crossover",
            {"cluster": NODE, "work": "inference", "target": 80},
            refused("out-of-range", field="target"),
        ),
    ],
)
def test_bad_input_is_named(name, arguments, refusal):
    with refusal:
        getattr(ic.studies, name)("gpt2", **arguments)


def test_a_study_refuses_what_is_no_cluster():
    with refused(match="Cluster"):
        ic.studies.scaling_by_size("1 GB", "1 s", "dgx-h100")
    with refused(match="Cluster"):
        ic.studies.pcie_shares("gpt2", "dgx-h100", "inference")
