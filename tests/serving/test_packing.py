"""Replicas of two sizes in a cluster's domains, against placing them one by one."""

import itertools

import pytest

import icmodel as ic
from icmodel.serving.packing import most_replicas, room_beside


@pytest.mark.parametrize("nodes", [18, 19, 36, 45])
def test_small_replicas_fill_the_first_domain_with_room(nodes):
    cluster = ic.Cluster("gb200-nvl72", nodes, domain_gpus=72)
    for first, second in itertools.product((4, 16, 40, 72), repeat=2):
        free = [72] * (nodes // 18) + [nodes % 18 * 4]
        assert most_replicas(cluster, first) == sum(gpus // first for gpus in free)
        for placed in range(1, int(most_replicas(cluster, first)) + 1):
            free[next(index for index, gpus in enumerate(free) if gpus >= first)] -= first
            expected = sum(gpus // second for gpus in free)
            assert room_beside(cluster, second, other_size=first, others=placed) == expected


def test_large_replicas_take_whole_domains():
    cluster = ic.Cluster("dgx-h100", 9)
    assert most_replicas(cluster, 32) == 2
    assert room_beside(cluster, 4, other_size=32, others=2) == 2
    assert room_beside(cluster, 16, other_size=4, others=3) == 3
