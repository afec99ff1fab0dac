"""The screening of all sizes at once finds what a search of each size alone does."""

import pytest

import icmodel as ic


@pytest.mark.parametrize(
    ("model", "cluster", "options"),
    [
        ("llama3-8b", ic.Cluster("dgx-h100", 5), {}),
        ("llama3-8b", ic.Cluster("dgx-a100", 5, network="tcp-25"), {"stack": "torchtitan"}),
        ("gpt2", ic.Cluster("dgx-h100", 3, network="tcp-10"), {"global_batch": 4}),
        ("mixtral-8x7b", ic.Cluster("dgx-h100", 5, network="roce-100"), {"ep_overlap": True}),
        ("llama3-8b", ic.Cluster("gb200-nvl72", 5), {"virtual_stages": [1, 2]}),
    ],
)
def test_the_best_plan_is_the_best_of_every_size(model, cluster, options):
    job = {"seq_len": 4096, "global_batch": 100} | options
    per_node = cluster.ranks_per_node
    sizes = [*range(1, per_node), *range(per_node, cluster.gpus + 1, per_node)]
    screened, each_alone = (
        ic.training_step(model, cluster, ic.best_plan(model, cluster, **job, **held))
        for held in ({}, {"used_gpus": sizes})
    )
    assert screened.tokens_per_second == pytest.approx(each_alone.tokens_per_second, rel=1e-12)
