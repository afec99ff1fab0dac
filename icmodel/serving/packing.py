"""How many replicas a cluster holds, if each that fits in a domain stays inside one."""

import numpy as np

from icmodel.clusters.cluster import Cluster
from icmodel.core.types import Values


def most_replicas(cluster: Cluster, size: Values) -> Values:
    """The replicas of `size` GPUs that fit in the empty cluster."""
    return room_beside(cluster, size, other_size=size, others=0.0)


def room_beside(cluster: Cluster, size: Values, *, other_size: Values, others: Values) -> Values:
    """The replicas of `size` GPUs that fit beside `others`, which fill domains in turn."""
    domain = cluster.ranks_per_domain
    whole_domains, last_gpus = divmod(cluster.nodes * cluster.ranks_per_node, domain)
    is_small = other_size <= domain
    per_domain = np.maximum(_whole(domain, other_size), 1)
    in_whole = np.minimum(others, np.where(is_small, whole_domains * per_domain, others))
    full = _whole(in_whole, per_domain)
    filled = np.where(is_small, full, np.ceil(others * other_size / domain))
    begun = np.where(is_small, in_whole - full * per_domain, 0)
    empty = np.maximum(whole_domains - filled - (begun > 0), 0)

    beside_filled = np.where(is_small, filled * _whole(domain - per_domain * other_size, size), 0)
    beside_begun = np.where(begun > 0, _whole(domain - begun * other_size, size), 0)
    left_in_last = last_gpus - (others - in_whole) * other_size
    last_gpus_free = np.where(filled > whole_domains, 0, np.maximum(left_in_last, 0))
    inside = (
        empty * _whole(domain, size) + beside_filled + beside_begun + _whole(last_gpus_free, size)
    )
    unused_last = np.where(last_gpus_free == last_gpus, last_gpus, 0)
    return np.where(size <= domain, inside, _whole(empty * domain + unused_last, size))


def _whole(total: Values, each: Values) -> Values:
    """`total // each`, but several times as fast on arrays of floats."""
    return np.floor(total / each)
