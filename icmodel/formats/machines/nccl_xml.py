"""The topology XML that NCCL and RCCL dump (`NCCL_TOPO_DUMP_FILE`) and that clouds publish."""

import io
import itertools
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import NamedTuple
from xml.etree.ElementTree import Element, ParseError

from defusedxml import DefusedXmlException, ElementTree

from icmodel.core.display import counted
from icmodel.core.errors import InputError, shown
from icmodel.formats.machines.dump import ACTIVE, MAX_LABELS, Dump, Findings, Pair, PcieLink, Port
from icmodel.formats.machines.vendors import AMD, NVIDIA, Vendor

MAX_DEPTH = 64

_MBPS = 1e6 / 8  # bytes/s in one Mb/s
_PCIE_BY_SPEED = {8: "pcie3", 16: "pcie4", 32: "pcie5", 64: "pcie6"}  # GT/s
_PCIE_WIDTHS = (1, 2, 4, 8, 16)
_NVLINK_BY_COMPUTE_CAPABILITY = {
    "60": "nvlink1",
    "70": "nvlink2",
    "80": "nvlink3",
    "90": "nvlink4",
    "100": "nvlink5",
    "103": "nvlink5",
}

# PCI class codes, or how they begin.
_GPU_CLASSES = ("0x03", "0x12")
_NIC_CLASS = "0x02"
_NVSWITCH_CLASS = "0x068000"
_CPU_CLASS = "0x068001"

_START_TAG = re.compile(r"<system[\s>]", re.IGNORECASE)
_END_TAG = "</system>"
_CPU_MAKERS = {"AuthenticAMD": "amd", "GenuineIntel": "intel"}
_CPU_MASK = re.compile(r"[0-9a-fA-F,]{1,2000}")


class _Slot(NamedTuple):
    """A leaf of the PCIe tree, and the way down to it."""

    element: Element
    cpu: Element
    bridges: tuple[Element, ...]


class _Nic(NamedTuple):
    """One port of a network card. `port` is None where the file does not name it."""

    slot: _Slot
    port: Port | None


def read(text: str) -> Findings:
    """The machine of the first <system> element, if the text has one."""
    start = _START_TAG.search(text)
    if not start:
        return Findings()
    system = _parse(text, start.start())
    slots = [slot for cpu in system.findall("cpu") for slot in _slots(cpu, cpu, bridges=())]
    return Findings(machines=[_as_dump(slots)])


def _parse(text: str, start: int) -> Element:
    """The element that opens at `start`, with all tags and attribute names in lower case."""
    end = text.lower().find(_END_TAG, start)
    body = text[start:] if end < 0 else text[start : end + len(_END_TAG)]
    lines_above = "\n" * text.count("\n", 0, start)  # so that errors give the text's own lines
    stream = io.StringIO(lines_above + body)
    depth = 0
    last = Element("system")
    try:
        for event, last in ElementTree.iterparse(stream, ("start", "end"), forbid_dtd=True):
            depth += 1 if event == "start" else -1
            if depth > MAX_DEPTH:
                raise InputError(
                    f"The XML is nested more than {MAX_DEPTH} deep, which no PCIe tree is."
                )
            last.tag = last.tag.lower()
            last.attrib = {key.lower(): value for key, value in last.attrib.items()}
    except (ParseError, DefusedXmlException, UnicodeError) as error:
        raise InputError(f"The topology XML is cut or garbled: {error}.") from None
    return last  # the root is the last to end


def _slots(parent: Element, cpu: Element, bridges: tuple[Element, ...]) -> Iterator[_Slot]:
    """The leaves below a CPU or one of its bridges."""
    for child in parent:
        is_bridge = child.tag == "pci" and child.find("pci") is not None
        if is_bridge:
            yield from _slots(child, cpu, (*bridges, child))
        elif child.tag in ("pci", "nic"):
            yield _Slot(child, cpu, bridges)


def _as_dump(slots: list[_Slot]) -> Dump:
    """The machine that has these leaves."""
    by_index = _gpus(slots)
    gpus = {f"GPU{index}": slot for index, slot in by_index.items()}
    nics = {f"NIC{index}": nic for index, nic in enumerate(_nics(slots))}
    if slots and not any("class" in slot.element.attrib or len(slot.element) for slot in slots):
        raise InputError(
            "The topology XML has bus ids only, and does not say which are GPUs. Run any NCCL job "
            "with NCCL_TOPO_DUMP_FILE=topo.xml, and give that file.",
            "bus-ids-only",
        )
    if not gpus or len(gpus) + len(nics) > MAX_LABELS:
        raise InputError(
            f"The topology XML lists {len(gpus)} GPUs and {len(nics)} NICs; "
            f"it needs 1 to {MAX_LABELS} in all, a GPU among them."
        )
    # A cloud's file gives only the PCIe tree; NCCL's own dump also describes each GPU.
    described = [gpu for slot in gpus.values() if (gpu := slot.element.find("gpu")) is not None]
    is_amd = any("gcn" in gpu.attrib or gpu.find("xgmi") is not None for gpu in described)
    vendor = AMD if is_amd else NVIDIA
    placed = gpus | {label: nic.slot for label, nic in nics.items()}
    pairs = itertools.permutations(placed, 2)
    dump = Dump(
        vendor=vendor,
        devices={index: f"GPU{index}" for index in sorted(by_index)},
        nics=list(nics),
        relations={(a, b): _relation(placed[a], placed[b]) for a, b in pairs},
        nic_names={label: nic.port.device for label, nic in nics.items() if nic.port},
        ports=[nic.port for nic in nics.values() if nic.port],
        pcie=_slowest_pcie(gpus.values()),
        lists_links=bool(described),
    )
    if described and not is_amd:
        dump.link = _NVLINK_BY_COMPUTE_CAPABILITY.get(described[0].get("sm", ""))
    _add_affinities(dump, by_index)
    _add_links(dump, gpus, vendor)
    return dump


def _pci_class(slot: _Slot) -> str:
    """A leaf's class code in lower case, if it has one."""
    return slot.element.get("class", "").lower()


def _is_gpu(slot: _Slot) -> bool:
    """Whether a leaf is an accelerator."""
    return slot.element.find("gpu") is not None or _pci_class(slot).startswith(_GPU_CLASSES)


def _gpus(slots: list[_Slot]) -> dict[int, _Slot]:
    """The GPUs by their stated index, or else by their place in the file."""
    gpus: dict[int, _Slot] = {}
    for slot in filter(_is_gpu, slots):
        gpu = slot.element.find("gpu")
        index = len(gpus) if gpu is None else _whole(gpu, "dev", default=len(gpus))
        if index in gpus:
            raise InputError(f"The topology XML lists GPU {index} twice. Give one machine's file.")
        gpus[index] = slot
    return gpus


def _nics(slots: list[_Slot]) -> Iterator[_Nic]:
    """A NIC for each port that the file lists, and for each network card that lists none."""
    for slot in itertools.filterfalse(_is_gpu, slots):
        nets = list(slot.element.iter("net"))
        for net in nets:
            yield _Nic(slot, _port(net))
        if not nets and _pci_class(slot).startswith(_NIC_CLASS):
            yield _Nic(slot, port=None)


def _port(net: Element) -> Port | None:
    """The port of a <net> element that has a name."""
    name = net.get("name")
    if not name:
        return None
    number = _whole(net, "port", default=1)
    bandwidth = _whole(net, "speed", default=0) * _MBPS
    return Port(name, number, state=ACTIVE, bandwidth=bandwidth or None, link_layer=None)


def _relation(a: _Slot, b: _Slot) -> str:
    """What `nvidia-smi topo -m` would print for the PCIe path between two leaves."""
    if a.cpu is not b.cpu:
        return "SYS"
    share_a_switch = bool(a.bridges) and a.bridges[:1] == b.bridges[:1]
    if not share_a_switch:
        return "PHB"
    return "PIX" if a.bridges == b.bridges else "PXB"


def _slowest_pcie(gpus: Iterable[_Slot]) -> PcieLink | None:
    """The slowest link on the way from any GPU to its CPU, of those that the file states."""
    by_rate: dict[int, PcieLink] = {}
    for slot in gpus:
        for element in (*slot.bridges, slot.element):
            if stated := re.match(r"\d{1,2}", element.get("link_speed", "")):
                speed = int(stated[0])
                width = _whole(element, "link_width", default=16)
                if speed in _PCIE_BY_SPEED and width in _PCIE_WIDTHS:
                    by_rate.setdefault(speed * width, PcieLink(_PCIE_BY_SPEED[speed], width))
    return by_rate[min(by_rate)] if by_rate else None


def _add_affinities(dump: Dump, gpus: dict[int, _Slot]) -> None:
    """Give each GPU the NUMA node and the CPUs of the socket that it hangs from."""
    for index, slot in gpus.items():
        dump.cpu = _CPU_MAKERS.get(slot.cpu.get("vendor", ""))
        dump.numa_affinity[index] = slot.cpu.get("numaid", "0")
        mask = slot.cpu.get("affinity", "")
        if _CPU_MASK.fullmatch(mask):
            dump.cpu_affinity[index] = _cpu_list(mask)


def _add_links(dump: Dump, gpus: dict[str, _Slot], vendor: Vendor) -> None:
    """Put the scale-up links, direct or through a switch, in place of the pairs' PCIe paths."""
    by_bus = {slot.element.get("busid", "").lower(): label for label, slot in gpus.items()}
    direct: Counter[Pair] = Counter()
    to_switch: Counter[str] = Counter()
    for label, slot in gpus.items():
        links = [each for each in slot.element.iter() if each.tag in ("nvlink", "xgmi")]
        for link in links:
            count = _whole(link, "count", default=1)
            target = link.get("target", "").lower()
            if link.get("tclass", "").lower() == _NVSWITCH_CLASS:
                to_switch[label] += count
            elif target in by_bus and by_bus[target] != label:
                direct[label, by_bus[target]] += count
            elif link.get("tclass") != _CPU_CLASS:
                warning = f"{label} has a link to {target}, which the file does not list."
                dump.warnings.append(warning)
    _check_symmetric(direct)
    if to_switch or direct:
        dump.switched = bool(to_switch)
    dump.links = dict(direct)
    for a, b in itertools.permutations(to_switch, 2):
        dump.links[a, b] = min(to_switch[a], to_switch[b])
    for pair, count in dump.links.items():
        if count:
            dump.relations[pair] = vendor.relation.format(count=count)


def _check_symmetric(links: Counter[Pair]) -> None:
    """Refuse links that their two ends count differently."""
    for (a, b), count in links.items():
        if links.get((b, a)) != count:
            raise InputError(
                f"The topology XML is asymmetric: {a} lists {counted(count, 'link')} to {b}, "
                f"which lists {links[b, a]}."
            )


def _whole(element: Element, key: str, *, default: int) -> int:
    """An attribute that must be a whole number."""
    text = element.get(key, "").strip()
    if text and not re.fullmatch(r"\d{1,9}", text):
        raise InputError(
            f"In the topology XML, <{element.tag}> has {key}={shown(text)}, "
            "which is no whole number."
        )
    return int(text or default)


def _cpu_list(mask: str) -> str:
    """A hexadecimal mask as nvidia-smi lists CPUs.

    >>> _cpu_list("0003ff,f0003fff")
    '0-13,28-41'
    """
    bits = int("0" + mask.replace(",", ""), 16)
    lowest_first = f"{bits:b}"[::-1]
    ranges = []
    for run in re.finditer("1+", lowest_first):
        first = run.start()
        last = run.end() - 1
        ranges.append(f"{first}-{last}" if last > first else str(first))
    return ",".join(ranges)
