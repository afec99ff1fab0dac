"""The faults that slow a collective, a link or a copy: how each shows, and what it costs."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field

from icmodel.clusters.cluster import Cluster, scaled
from icmodel.hardware.links import local_family_of, transport_of
from icmodel.hardware.parts import Accelerator, has_coherent_host

Log = Sequence[str]  # a benchmark's evidence

_FAR_NIC = "a NIC across NUMA nodes"


@dataclass(frozen=True)
class Fault:
    """A fault that this cluster could have, and what this log says of it.

    Attributes
    ----------
    name, check : str
        What it is called, and the command or setting that confirms it.
    logged : str, optional
        The log's line that shows it.
    ruled_out : bool
        Whether the log shows that it is absent.
    broken : mapping of str to Cluster
        The cluster as it would be with this fault, by a few words on each form that it takes.
    reported : tuple of float, optional
        The range of efficiencies that it leaves, widened from reports on the NCCL trackers.
    always_possible : str, optional
        Why it may explain any efficiency.
    outranks : bool
        Whether it comes before other faults that predict the efficiency about as well.
    conclusive : bool
        Whether a slow run whose log shows it is degraded, even where the figures leave that open.
    collectives_only : bool
        Whether it leaves a point-to-point test as it is.
    """

    name: str
    check: str
    _: KW_ONLY
    logged: str | None = None
    ruled_out: bool = False
    broken: Mapping[str, Cluster] = field(default_factory=dict)
    reported: tuple[float, float] | None = None
    always_possible: str | None = None
    outranks: bool = False
    conclusive: bool = False
    collectives_only: bool = False


def _first(log: Log, pattern: str) -> str | None:
    """The first line in which the pattern is found."""
    return next((line for line in log if re.search(pattern, line)), None)


def _crosses_network(cluster: Cluster) -> bool:
    return cluster.domains > 1


def _uses_rdma(cluster: Cluster) -> bool:
    network = cluster.link
    return _crosses_network(cluster) and network is not None and transport_of(network).rdma


def _uses_peer_to_peer(cluster: Cluster) -> bool:
    return cluster.ranks_per_node > 1 and cluster.server.peer_to_peer


def _shows_rdma(log: Log) -> bool:
    """Whether NCCL chose a network other than sockets, and its plugin did so too."""
    chose_other = _first(log, r"Using network (?!Socket)") is not None
    return chose_other and _first(log, r"rovider is (tcp|sockets)") is None


def _sockets_line(log: Log) -> str | None:
    """The line that shows that NCCL fell back to sockets."""
    chosen = _first(log, r"Using network Socket|via NET/Socket|rovider is (tcp|sockets)")
    if chosen or _shows_rdma(log):
        return chosen
    return _first(log, "libibverbs|NET/IB ?: No device")


def _through_host(cluster: Cluster) -> dict[str, Cluster]:
    """The cluster if its GPUs could not reach each other's memory."""
    staged = cluster.server.replace(
        topology="pcie", peer_to_peer=False, domain_gpus=None, network=cluster.link or "ib-ndr"
    )
    return {"copies through host memory": cluster.replace(node=staged, domain_gpus=None)}


def _acs(cluster: Cluster, log: Log) -> Fault | None:
    node = cluster.server
    crosses_pcie = _crosses_network(cluster) or node.topology == "pcie" or bool(node.island_gpus)
    if not crosses_pcie:
        return None
    return Fault(
        "ACS or IOMMU",
        "`sudo lspci -vvv | grep ACSCtl` should show SrcValid-, and `cat /proc/cmdline` iommu=pt.",
        reported=(0.15, 0.65),
    )


def _socket_fallback(cluster: Cluster, log: Log) -> Fault | None:
    if not _uses_rdma(cluster):
        return None
    on_sockets = Cluster(
        cluster.node,
        cluster.nodes,
        gpus_per_node=cluster.gpus_per_node,
        domain_gpus=cluster.domain_gpus,
        network="tcp-100",
    )
    return Fault(
        "socket fallback",
        "Run with NCCL_DEBUG=INFO and look for 'Using network Socket'; "
        "check `ibv_devinfo` and the network plugin.",
        logged=_sockets_line(log),
        ruled_out=_shows_rdma(log),
        broken={"NCCL's TCP sockets": on_sockets},
        reported=(0.0, 0.05),
        outranks=True,
        conclusive=True,
        collectives_only=True,
    )


def _channels(log: Log) -> tuple[list[str], list[str]]:
    """The lines of the RDMA channels that stop in host memory, and of those that do not."""
    channels = [line for line in log if re.match("via NET/(?!Socket)", line)]
    direct = [line for line in channels if "GDRDMA" in line]
    return [line for line in channels if line not in direct], direct


def _no_gpudirect(cluster: Cluster, log: Log) -> Fault | None:
    if not _uses_rdma(cluster):
        return None
    staged, direct = _channels(log)
    on_sockets = _sockets_line(log) is not None
    logged = None
    if staged and direct:
        logged = f"{staged[0]}, without the GDRDMA of the other channels: one NIC lacks it"
    elif not direct and not on_sockets:
        # NCCL tries each GPU with each NIC, so a line with a distance alone shows nothing.
        disabled = r"RDMA Disabled(?!.*distance)|NCCL_NET_GDR_LEVEL set by environment to (0|LOC)\b"
        logged = _first(log, disabled) or next(iter(staged), None)
    return Fault(
        "GPUDirect RDMA off",
        "Run `lsmod | grep nvidia_peermem`; "
        "with NCCL_DEBUG=INFO, channels should read 'via NET/.../GDRDMA'.",
        logged=logged,
        ruled_out=bool(direct) or on_sockets,
        reported=(0.05, 0.7),
    )


def _fewer_nics(cluster: Cluster, log: Log) -> Fault | None:
    if not _crosses_network(cluster):
        return None
    nics = cluster.ports_in_use
    nic_lists = [line for line in log if re.match(r"NET/IB ?: Using", line)]
    fewest = min((len(re.findall(r"\[\d+\]", line)) for line in nic_lists), default=nics)
    likely_counts = sorted({1, nics // 4, nics // 2, nics - 1} - {0, nics})
    return Fault(
        "fewer NICs than installed",
        "Compare `ibstat` with the 'NET/IB : Using' line of NCCL_DEBUG=INFO; check NCCL_IB_HCA.",
        logged=f"NET/IB uses {fewest} of {nics} NICs" if fewest < nics else None,
        ruled_out=bool(nic_lists),
        broken={
            f"{used} of {nics} NICs": scaled(cluster, network_bandwidth=used / nics)
            for used in likely_counts
        },
        collectives_only=True,
    )


def _distant_nic(cluster: Cluster, log: Log) -> Fault | None:
    if not _crosses_network(cluster):
        return None
    staged, _ = _channels(log)
    return Fault(
        _FAR_NIC,
        "In `nvidia-smi topo -m` each GPU should have a NIC at PIX or PXB, not SYS; "
        "check the ranks' CPU binding.",
        logged=_first(log, r"RDMA Disabled.*\(distance \d+ > \d+\)") if staged else None,
        reported=(0.25, 0.55),
    )


def _ecmp_collisions(cluster: Cluster, log: Log) -> Fault | None:
    if not (_crosses_network(cluster) and cluster.uses_ecmp):
        return None
    return Fault(
        "ECMP collisions",
        "Set NCCL_IB_QPS_PER_CONNECTION=4 and compare; "
        "read the uplinks' byte counters on the leaves.",
        reported=(0.35, 0.8),
    )


def _slow_link(cluster: Cluster, log: Log) -> Fault:
    bandwidth = "network_bandwidth" if _crosses_network(cluster) else "scale_up_bandwidth"
    return Fault(
        "a link at lower width or rate",
        "Check rates in `ibstat` and `nvidia-smi nvlink -s`, and LnkSta in `sudo lspci -vv`.",
        broken={
            "a link at half rate": scaled(cluster, **{bandwidth: 0.5}),
            "a link at quarter rate": scaled(cluster, **{bandwidth: 0.25}),
        },
        always_possible="One slow link paces the whole collective, at any rate.",
    )


def _no_peer_to_peer(cluster: Cluster, log: Log) -> Fault | None:
    if not _uses_peer_to_peer(cluster):
        return None
    some_are_direct = _first(log, "via P2P/") is not None
    all_should_be_direct = cluster.server.topology == "switch"
    logged = _first(log, r"P2P is disabled|NCCL_P2P_DISABLE set by environment to 1")
    if all_should_be_direct or not some_are_direct:
        logged = logged or _first(log, "via SHM/")
    return Fault(
        "no peer-to-peer",
        "`nvidia-smi topo -p2p r` should show OK; unset NCCL_P2P_DISABLE; "
        "give the container all of the GPUs.",
        logged=logged,
        ruled_out=some_are_direct,
        broken=_through_host(cluster),
    )


def _no_fabric_manager(cluster: Cluster, log: Log) -> Fault | None:
    node = cluster.server
    needs_manager = node.topology == "switch" and local_family_of(node.scale_up).fabric_manager
    if not (needs_manager and _uses_peer_to_peer(cluster)):
        return None
    return Fault(
        "Fabric Manager not running",
        "Run `systemctl status nvidia-fabricmanager`; its version must match the driver's.",
        logged=_first(log, "system not yet initialized|[Mm]anager.*(not|fail)"),
        ruled_out=_first(log, "via P2P/") is not None,
        broken=_through_host(cluster),
    )


def _nccl_settings(cluster: Cluster, log: Log) -> Fault:
    """NCCL's variables as a fault, apart from those whose effect the model already predicts."""
    return Fault(
        "NCCL settings",
        "Unset the NCCL_* variables and run again.",
        logged=_first(log, r"NCCL_IB_SPLIT_DATA_ON_QPS set by environment to (?!0)"),
        reported=(0.6, 0.85),
        collectives_only=True,
    )


# Each gives None for a cluster that cannot have it. Of two that are as likely, the earlier leads.
_FAULTS: tuple[Callable[[Cluster, Log], Fault | None], ...] = (
    _acs,
    _socket_fallback,
    _no_gpudirect,
    _fewer_nics,
    _distant_nic,
    _ecmp_collisions,
    _slow_link,
    _no_peer_to_peer,
    _no_fabric_manager,
    _nccl_settings,
)


def possible_faults(cluster: Cluster, log: Log) -> list[Fault]:
    """The faults that this cluster could have."""
    return [fault for describe in _FAULTS if (fault := describe(cluster, log))]


def link_faults(cluster: Cluster, *, is_inside: bool, buffers: str | None) -> list[Fault]:
    """The possible faults of a pair of GPUs, or of one NIC port.

    A test from GPU memory fails without GPUDirect, and one from host memory does not use it.
    """
    pair = cluster.replace(
        nodes=1 if is_inside else 2,
        gpus_per_node=min(2, cluster.server.gpus) if is_inside else 1,
        domain_gpus=None if is_inside else 1,
    )
    left_out = {"GPUDirect RDMA off", _FAR_NIC}
    if buffers == "host":
        left_out.add("ACS or IOMMU")
    faults = [
        fault
        for fault in possible_faults(pair, log=())
        if not fault.collectives_only and fault.name not in left_out
    ]
    return faults if is_inside else [_far_nic(buffers), *faults]


def _far_nic(buffers: str | None) -> Fault:
    if buffers in ("device", "mixed"):
        return Fault(
            _FAR_NIC,
            "In `nvidia-smi topo -m` this GPU and NIC should meet at PIX or PXB, not NODE or SYS.",
            reported=(0.05, 0.82),
        )
    return Fault(
        _FAR_NIC,
        "Bind the test to the NIC's NUMA node (`numactl -N`), and try more queue pairs (`-q 4`).",
        reported=(0.25, 0.82),
    )


def host_copy_faults(gpu: Accelerator) -> list[Fault]:
    """The possible faults of a copy between a host and its GPU."""
    far_memory = Fault(
        "memory on another NUMA node",
        "Bind the test to the GPU's NUMA node. Kernels read more slowly than copy engines.",
        always_possible="It slows one direction more than the other.",
    )
    if not has_coherent_host(gpu):
        slow_slot = Fault(
            "a PCIe slot at lower width or rate",
            "Compare LnkSta with LnkCap in `sudo lspci -vv`, under load.",
            always_possible="Half the lanes, or the generation before, halve a copy.",
        )
        return [slow_slot, far_memory]
    slow_link = Fault(
        "NVLink-C2C links down",
        "`nvidia-smi c2c -s` should show every link at its full rate.",
        always_possible="A copy gets only the links that are up.",
    )
    return [far_memory, slow_link]


def lost_access(finding: str) -> Fault:
    """The fault of linked GPUs that a matrix shows to have no peer access."""
    return Fault(
        "no peer-to-peer",
        "`nvidia-smi topo -p2p r` should show OK, and `nvidia-smi nvlink -s` every link up. Turn "
        "MIG off, read `dmesg | grep Xid`, and with NVSwitch check Fabric Manager.",
        logged=finding,
        conclusive=True,
    )


def latency_faults() -> list[Fault]:
    """The faults that can slow a small message."""
    return [
        Fault(
            "CPU power saving, or a distant core",
            "Set the performance governor, and bind the test to the NIC's NUMA node.",
            always_possible="Both add microseconds to every message.",
        ),
        Fault(
            "a long or busy path",
            "Run it between two hosts on one leaf, while the fabric is idle.",
            always_possible="Each further switch, queue and metre of cable adds to it.",
        ),
    ]
