"""The faults that slow a test of one link, or one copy. None of NCCL's can."""

from icmodel.clusters.cluster import Cluster
from icmodel.diagnosis.faults import Fault, possible_faults

_FAR_NIC = "a NIC across NUMA nodes"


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


def host_copy_faults(*, is_over_pcie: bool) -> list[Fault]:
    """The possible faults of a copy between a host and its GPU."""
    far_memory = Fault(
        "memory on another NUMA node",
        "Bind the test to the GPU's NUMA node. Kernels read more slowly than copy engines.",
        always_possible="It slows one direction more than the other.",
    )
    if is_over_pcie:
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
