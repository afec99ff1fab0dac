"""Whether NVLink bridges pay in a workstation."""

import re

import pytest

import icmodel as ic
from icmodel.accuracy.measurements import training_runs
from tests.widgets.driving import enter, row


def node_of(step):
    return step.cluster.node


def test_only_the_bridge_differs():
    bare, bridged = ic.widgets.workstation(cards=4, slot="pcie3", lanes=4, zero=3).result
    assert bare.plan == bridged.plan
    assert bare.cluster.gpus == bridged.cluster.gpus == 4
    assert node_of(bare).accelerator == node_of(bridged).accelerator
    assert node_of(bare).scale_up.bandwidth == pytest.approx(4 * 8e9 / 8 * 128 / 130)
    assert node_of(bridged).scale_up.bandwidth == 112.5e9 / 2  # NVIDIA counts both directions
    assert node_of(bridged).island_gpus == 2


def test_a_data_centre_card_has_its_own_bridge_and_can_lose_it():
    bare, bridged = ic.widgets.workstation(node="pcie-a100-bridged").result
    assert (node_of(bare).topology, node_of(bridged).scale_up.bandwidth) == ("pcie", 300e9)


def test_a_slot_is_no_newer_than_its_card():
    bare, _ = ic.widgets.workstation(slot="pcie5", lanes=16).result
    assert node_of(bare).scale_up == ic.link("pcie4")


def test_adapters_alone_need_no_bridge():
    explorer = ic.widgets.workstation(model="llama3-8b", seq_len=512)  # 16 GB, on cards of 24
    assert explorer.message.startswith("No: ")
    assert [step.plan.zero for step in explorer.result] == [0, 0]


def test_each_side_runs_the_job_in_its_fastest_way():
    """At 2,048 tokens whole weights leave no room for the activations, and sharded ones do."""
    bare, bridged = ic.widgets.workstation(lanes=8).result
    assert (bare.plan.zero, bare.plan.recompute) == (0, "full")
    assert (bridged.plan.zero, bridged.plan.recompute) == (3, "none")
    for step in (bare, bridged):
        for zero in (0, 3):
            for recompute in ("none", "full"):
                plan = step.plan.replace(zero=zero, recompute=recompute)
                other = ic.training_step(step.model, step.cluster, plan)
                assert not other.fits or other.time >= step.time


def test_a_box_for_each_card_is_timed_on_its_network():
    explorer = ic.widgets.workstation(model="llama2-13b", network="roce-100")
    boxes = ic.Cluster("pcie-rtx3090", 2, gpus_per_node=1, network="roce-100", nics_per_node=1)
    step = ic.training_step("llama2-13b", boxes, explorer.result[0].plan)
    shown = explorer.view.figures["In separate boxes"]
    assert float(shown.split()[0].replace(",", "")) == pytest.approx(step.tokens_per_second, abs=1)


def test_weights_that_need_fsdp_make_a_bridge_pay():
    explorer = ic.widgets.workstation(model="llama2-13b")  # 26 GB
    bare, bridged = explorer.result
    assert bare.plan.zero == 3
    assert explorer.message.startswith("Yes: ")
    # Each card fetches the other's 13 GB twice, which no bridge saves more than all of.
    at_half_of_the_slot = 2 * 13e9 / (15.75e9 / 2)
    assert 0 < bare.time - bridged.time < at_half_of_the_slot
    assert explorer.set(target="100%").message.startswith("No: ")


def test_a_larger_micro_batch_spreads_the_fetches():
    def gain(size):
        bare, bridged = ic.widgets.workstation(zero=3, micro_batch=size).result
        return bare.time / bridged.time - 1

    assert gain(4) < gain(1) / 3


def test_cards_without_nvlink_say_so():
    explorer = ic.widgets.workstation(node="pcie-rtx4090", zero=3)
    assert explorer.message.startswith("It would be, but these cards have no NVLink")
    assert "If it had NVLink" in explorer.view.figures


def test_an_odd_card_gains_nothing():
    explorer = ic.widgets.workstation(cards=3, zero=3)
    bare, bridged = explorer.result
    assert bare.time == bridged.time
    assert "the odd one" in explorer.message


@pytest.mark.parametrize(
    ("job", "remedy"),
    [
        ({"model": "llama2-13b", "zero": 0}, "It fits with FSDP."),
        # 405 billion weights of 2 bytes are over four times the 192 GB of 8 cards.
        ({"model": "llama3-405b"}, "It takes more than 8 cards."),
        # 6.74 billion weights of 16 bytes are 108 GB, and 5 cards hold 120 with the activations.
        ({"model": "llama2-7b", "finetune": None}, "It takes 6 cards, but LoRA fits on these."),
    ],
)
def test_a_job_that_does_not_fit_says_what_would(job, remedy):
    explorer = ic.widgets.workstation(**job)
    assert "NVLink adds no memory" in explorer.message
    assert explorer.message.endswith(remedy)
    assert explorer.view.alarming
    assert explorer.view.data.filter(fits=False)["gain"].is_null().all()


def test_four_old_lanes_reproduce_answer_ais_two_rtx_3090():
    """Their report gives only "an older motherboard and slow PCI lanes"."""
    runs = [run for run in training_runs() if run.cluster.node == "pcie-rtx3090"]
    assert len(runs) == 6
    for run in runs:
        job = {name: getattr(run.plan, name) for name in ("finetune", "zero", "micro_batch")}
        bare, _ = ic.widgets.workstation(model=run.model, slot="pcie3", lanes=4, **job).result
        assert bare.time == pytest.approx(run.time, rel=0.3)


def test_the_list_has_each_card_once_and_no_modules():
    explorer = ic.widgets.workstation()
    options = row(explorer, "Card")["options"]
    assert {"RTX 3090", "RTX 4090", "H100 NVL", "H100 PCIe"} <= set(options)
    assert not [each for each in options if "DGX" in each or "bridged" in each]
    assert "RTX A5000" in enter(explorer, "Card", "RTX A5000").message
    assert "modules, not cards" in ic.widgets.workstation(node="dgx-h100").message


def test_with_prices_a_bridge_must_add_more_speed_than_cost():
    explorer = ic.widgets.workstation(model="llama2-13b", machine_price="$4,000")
    bare, bridged = explorer.result
    fair = 4000 * (bare.time / bridged.time - 1)
    assert explorer.set(bridge_price=0.99 * fair).message.startswith("Yes: ")
    assert explorer.set(bridge_price=1.01 * fair).message.startswith("No: ")
    assert "against 3% more money" in explorer.set(bridge_price="$120").message


def test_a_larger_micro_batch_is_offered_where_it_is_as_fast_as_a_bridge():
    job = {"node": "pcie-a6000", "model": "llama3-70b", "finetune": "qlora", "zero": 3}
    explorer = ic.widgets.workstation(**job, target="1%")
    size = int(re.search(r"a micro-batch of (\d+) fits", explorer.message)[1])
    bare, _ = ic.widgets.workstation(**job, micro_batch=size).result
    assert bare.fits
    assert bare.tokens_per_second >= explorer.result[1].tokens_per_second
