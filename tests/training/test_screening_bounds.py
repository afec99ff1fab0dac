"""Clusters whose parts are faster than the whole suggests, where a bound must not prune them."""

import pytest

import icmodel as ic

WAN = ic.Wan("100 Gb/s", distance="80 km")


@pytest.mark.parametrize(
    ("model", "cluster", "job"),
    [
        pytest.param(
            "gpt-oss-20b",
            ic.Cluster("mi300x-8gpu", 3, network="roce-100", sites=3, wan=WAN),
            {"global_batch": 16, "site_sync_every": 500, "stack": "torchtitan"},
            id="sites that seldom sync send no gradients between them",
        ),
        pytest.param(
            "qwen3-30b-a3b",
            ic.Cluster("dgx-h100", 5, network="tcp-100", sites=5, wan=WAN),
            {"global_batch": 32, "finetune": "lora", "pp": [1, 2, 4]},
            id="a pipeline stays inside its site",
        ),
        pytest.param(
            "qwen3-30b-a3b",
            ic.Cluster("dgx-h100", 2, network="tcp-25"),
            {"global_batch": 8},
            id="one node has a fused dispatcher without RDMA",
        ),
    ],
)
def test_the_screening_keeps_the_best_plan(model, cluster, job):
    sizes = range(cluster.ranks_per_node, cluster.gpus + 1, cluster.ranks_per_node)
    screened, each_alone = (
        ic.training_step(model, cluster, ic.best_plan(model, cluster, seq_len=2048, **job, **held))
        for held in ({}, {"used_gpus": sizes})
    )
    assert screened.tokens_per_second == pytest.approx(each_alone.tokens_per_second, rel=1e-12)
