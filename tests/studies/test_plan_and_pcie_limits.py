import pytest

import icmodel as ic
from icmodel.studies import plans
from icmodel.training import space

NODE = ic.Cluster("dgx-h100")
JOB = {"seq_len": 1024, "global_batch": 16}


def test_a_search_in_slices_finds_the_same_plans(monkeypatch):
    whole = ic.studies.best_splits("gpt2", NODE, **JOB)
    monkeypatch.setattr(space, "_PLANS_AT_ONCE", 100)
    told = []
    assert ic.studies.best_splits("gpt2", NODE, progress=told.append, **JOB).equals(whole)
    assert len(told) > 5


def test_a_search_of_too_many_plans_is_refused():
    with pytest.raises(ic.InputError, match=" 10 plans"):
        ic.studies.training_by_size("gpt2", {"a": NODE}, 1, most_plans=10, **JOB)


def test_the_best_split_keeps_what_is_held():
    plan = plans.with_best_split(ic.transformer("gpt2"), NODE, ic.Plan(tp=2, **JOB), ["pp", "cp"])
    rivals = [plan.replace(pp=pp, cp=cp) for pp, cp in [(1, 1), (2, 1), (4, 1), (1, 2), (2, 2)]]
    assert plan == min(rivals, key=lambda each: ic.training_step("gpt2", NODE, each).time)


@pytest.mark.parametrize(("model", "node"), [("gpt2", "dgx-h100"), ("llama3-8b", "gb200-nvl72")])
def test_tensor_sizes_that_the_heads_or_the_node_rule_out_are_left_out(model, node):
    frame = ic.studies.pcie_shares(model, ic.Cluster(node), "model-parallel training")
    assert frame["setting"].to_list() == [1, 2, 4]


def test_twelve_heads_are_served_on_four_of_eight_gpus_at_the_given_lengths():
    lengths = {"input_len": 300, "output_len": 20}
    frame = ic.studies.pcie_shares("gpt2", NODE, "inference", settings=8, **lengths)
    served = ic.inference("gpt2", NODE, tp=4, batch=8, **lengths)
    assert frame["scale_up_tokens_per_second"].item() == served.tokens_per_second
