"""A machine's NICs: which can be used, and how near each is to a device."""

import functools
from dataclasses import dataclass
from typing import NamedTuple

from icmodel.formats.machines.dump import ACTIVE, DISTANCE, Dump, Port
from icmodel.hardware.families import usual_transport
from icmodel.hardware.links import Link, links_of

_PREFERRED_LINK_LAYER = "InfiniBand"  # among equally fast ports


class Nearest(NamedTuple):
    """The NICs that are closest to a device, and their PCIe distance from it."""

    labels: tuple[str, ...]
    distance: int


@dataclass(frozen=True, eq=False)
class Nics:
    """The NICs of a dump, with what the status of their ports adds."""

    dump: Dump
    ports: tuple[Port, ...]

    @functools.cached_property
    def active_ports(self) -> list[Port]:
        """The ports that carry traffic."""
        return [port for port in self.ports if port.state == ACTIVE]

    @functools.cached_property
    def best_port(self) -> Port | None:
        """The fastest active port."""
        return max(
            self.active_ports,
            key=lambda port: (port.bandwidth or 0, port.link_layer == _PREFERRED_LINK_LAYER),
            default=None,
        )

    @functools.cached_property
    def usable(self) -> tuple[str, ...]:
        """The NICs that are not known to be down or on another link layer than the best port."""
        link_layer = self.best_port.link_layer if self.best_port else None
        good = {port.device for port in self.active_ports if port.link_layer == link_layer}
        bad = {port.device for port in self.ports} - good
        return tuple(nic for nic in self.dump.nics if self.name(nic) not in bad)

    def name(self, nic: str) -> str | None:
        """A NIC's real name, such as "mlx5_0". None for a numbered label with no legend."""
        if nic in self.dump.nic_names:
            return self.dump.nic_names[nic]
        return None if nic.startswith("NIC") else nic

    def distance(self, device: int, nic: str) -> int:
        """How far a NIC is from a device on PCIe."""
        relation = self.dump.relations.get((self.dump.devices[device], nic), "NA")
        return DISTANCE.get(relation, 0)

    def nearest(self, device: int, *, among: tuple[str, ...]) -> Nearest:
        """The NICs among these that are closest to a device."""
        least = min((self.distance(device, nic) for nic in among), default=0)
        return Nearest(tuple(nic for nic in among if self.distance(device, nic) == least), least)

    def network(self) -> Link | None:
        """The listed link nearest in rate to the best port, if its rate and layer are known."""
        port = self.best_port
        if not (port and port.bandwidth and port.link_layer):
            return None
        rate = port.bandwidth
        transport = usual_transport(fabric=port.link_layer.lower())
        return min(links_of(transport.id), key=lambda link: abs(link.bandwidth - rate))
