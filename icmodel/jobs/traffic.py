"""The collectives of a step, and their usual forms."""

from dataclasses import KW_ONLY, dataclass
from typing import NamedTuple, Self

import numpy as np

from icmodel.collectives.predict import checked_bucket, messages_of
from icmodel.core import units
from icmodel.core.errors import InputError, choice, flag
from icmodel.core.inputs import Input
from icmodel.core.operations import COLLECTIVES
from icmodel.core.types import Size, Values

DDP_BUCKET = "25 MiB"  # the default of `bucket_cap_mb` in PyTorch's DistributedDataParallel
FSDP_LAYERS = 32  # a guess at the layers that are wrapped on their own


class Exchange(NamedTuple):
    """One collective over all of a model's weights or gradients, which goes in buckets."""

    collective: str
    size: Values  # bytes of the whole model
    bucket_size: Values | None
    passes: int = 1  # over the model, in a step that runs it
    every: int = 1  # steps from one that runs it to the next

    @property
    def messages(self) -> Values:
        """The equal messages of one pass."""
        return messages_of(self.size, self.bucket_size)

    @property
    def per_step(self) -> float:
        """The passes in the mean step."""
        return self.passes / self.every


class GradientSync(NamedTuple):
    """How a data-parallel job keeps its copies of the model equal: as DDP does, or as FSDP."""

    bucket_size: Values | None
    sharded: bool
    layers: int
    every: int  # steps from one exchange of gradients to the next

    @classmethod
    def checked(cls, bucket_size: Size | None, sharded: bool, layers: int, every: int) -> Self:
        """The settings that a user passed, checked."""
        return cls(
            checked_bucket(bucket_size),
            flag(sharded, "sharded"),
            units.count(layers, "layers"),
            units.count(every, "sync_every"),
        )

    @property
    def period(self) -> int:
        """The steps that a GPU runs without waiting for another."""
        return 1 if self.sharded else self.every

    def exchanges(self, gradients: Values, weights: Values | None = None) -> list[Exchange]:
        """The collectives for so many bytes of gradients, and by default as many of weights."""
        if not self.sharded:
            return [Exchange("all_reduce", gradients, self.bucket_size, every=self.every)]
        weights = gradients if weights is None else weights
        return [
            Exchange("all_gather", weights, self._layer_size(weights), passes=2),
            Exchange("reduce_scatter", gradients, self._layer_size(gradients), every=self.every),
        ]

    def _layer_size(self, size: Values) -> Values:
        return np.maximum(size / self.layers, 1.0)


@dataclass(frozen=True, repr=False)
class Traffic(Input):
    """One kind of collective in a step of a `Job`.

    `ddp`, `fsdp`, `embeddings` and `weight_sync` give the usual forms as lists, which can be added.

    Parameters
    ----------
    collective : str
        Its name, as `collective` takes it.
    size : float, str or None
        Bytes of the whole buffer, as nccl-tests counts them. None, if only its `time` is known.
    count : float, default 1
        How many there are in a step that has them.
    every : int, default 1
        The steps from one that has them to the next.
    group : int, optional
        The ranks of each of the groups that run it side by side. By default, all of the job's GPUs.
    stride : int, default 1
        The distance between the ranks of a group.
    groups : int, optional
        How many such groups there are, if they leave some of the GPUs out.
    overlap : float or str, optional
        The share of it that compute can hide. By default none, and the range allows for any.
    time : float or str, optional
        The seconds that one took, if that was measured.

    Examples
    --------
    >>> ic.Traffic("all_gather", "200 MB", count=48)
    Traffic(collective='all_gather', size=200000000.0, count=48.0)
    """

    collective: str
    size: float | None
    _: KW_ONLY
    count: float = 1
    every: int = 1
    group: int | None = None
    stride: int = 1
    groups: int | None = None
    overlap: float | None = None
    time: float | None = None

    def __post_init__(self) -> None:
        self._set("collective", choice(self.collective, COLLECTIVES, "collective"))
        self._check(_bytes, "size", optional=True)
        self._check(units.above_zero("number"), "count")
        self._check(units.count, "group", "groups", optional=True)
        self._check(units.count, "stride", "every")
        self._check(units.share, "overlap", optional=True)
        self._check(units.seconds, "time", optional=True)
        if self.size is None and self.time is None:
            raise InputError("size: give the bytes, or else the time that one took.", field="size")
        if self.group is None and self.stride != 1:
            raise InputError(
                "stride needs a group, the ranks that are so far apart.", field="stride"
            )

    @property
    def per_step(self) -> float:
        """How many there are in the mean step."""
        return self.count / self.every

    def __add__(self, others: "Traffic | list[Traffic]") -> "list[Traffic]":
        return [self, *others] if isinstance(others, list) else [self, others]

    def __radd__(self, others: "list[Traffic]") -> "list[Traffic]":
        return [*others, self]

    @classmethod
    def ddp(
        cls,
        gradient_size: float | str,
        *,
        bucket_size: float | str | None = DDP_BUCKET,
        sync_every: int = 1,
        overlap: float | str | None = None,
    ) -> list[Self]:
        """The all-reduce of a data-parallel job's gradients.

        Parameters
        ----------
        gradient_size : float or str
            Bytes of gradients.
        bucket_size : float, str or None, default "25 MiB"
            The most bytes of one message. None sends them all as one.
        sync_every : int, default 1
            The steps from one all-reduce to the next, as with accumulation or local SGD.
        overlap : float or str, optional
            The share of it that compute can hide.

        Returns
        -------
        list of Traffic
            For `Job`.

        Examples
        --------
        >>> [buckets] = ic.Traffic.ddp("100 MiB")
        >>> buckets.count, buckets.size / 2**20
        (4.0, 25.0)
        """
        size = _bytes(gradient_size, "gradient_size")
        most = None if bucket_size is None else units.scalar(bucket_size, "size", "bucket_size")
        sync = GradientSync.checked(most, sharded=False, layers=1, every=sync_every)
        return [cls._of_exchange(each, None, overlap) for each in sync.exchanges(size)]

    @classmethod
    def fsdp(
        cls,
        weight_size: float | str,
        *,
        gradient_size: float | str | None = None,
        layers: int = FSDP_LAYERS,
        group: int | None = None,
        sync_every: int = 1,
        overlap: float | str | None = None,
    ) -> list[Self]:
        """A fully sharded job, which gathers each layer twice and then scatters its gradients.

        Parameters
        ----------
        weight_size : float or str
            Bytes of all the weights, in the precision in which they are gathered.
        gradient_size : float or str, optional
            Bytes of all the gradients. By default, as many.
        layers : int, default 32
            The parts of the model that are wrapped on their own.
        group : int, optional
            The ranks that share one copy. By default all. Add the traffic between copies yourself.
        sync_every : int, default 1
            The steps from one scatter of the gradients to the next.
        overlap : float or str, optional
            The share of it that compute can hide.

        Returns
        -------
        list of Traffic
            For `Job`.

        Examples
        --------
        >>> [(each.collective, each.count) for each in ic.Traffic.fsdp("24 GB", layers=24)]
        [('all_gather', 48.0), ('reduce_scatter', 24.0)]
        """
        weights = _bytes(weight_size, "weight_size")
        gradients = weights if gradient_size is None else _bytes(gradient_size, "gradient_size")
        sync = GradientSync.checked(None, sharded=True, layers=layers, every=sync_every)
        exchanges = sync.exchanges(gradients, weights)
        return [cls._of_exchange(each, group, overlap) for each in exchanges]

    @classmethod
    def embeddings(cls, size: float | str, *, overlap: float | str | None = None) -> list[Self]:
        """A recommender's all-to-all of pooled embeddings, and that of their gradients.

        Parameters
        ----------
        size : float or str
            Bytes that one GPU receives: its batch times the width of all tables.
        overlap : float or str, optional
            The share of it that compute can hide.

        Returns
        -------
        list of Traffic
            For `Job`. Add `ddp` for the dense layers.

        Examples
        --------
        >>> [each.collective for each in ic.Traffic.embeddings("80 MB") + ic.Traffic.ddp("10 MB")]
        ['all_to_all', 'all_reduce']
        """
        return [cls("all_to_all", _bytes(size, "size"), count=2, overlap=_share(overlap))]

    @classmethod
    def weight_sync(
        cls,
        weight_size: float | str,
        *,
        senders: int,
        receivers: int,
        sync_every: int = 1,
        overlap: float | str | None = None,
    ) -> list[Self]:
        """New weights going from the GPUs that train to those that generate.

        Each sender passes its shard to a receiver, and the receivers gather the shards.

        Parameters
        ----------
        weight_size : float or str
            Bytes of all the weights.
        senders, receivers : int
            The GPUs of the two groups. The receivers follow the senders in the cluster.
        sync_every : int, default 1
            The steps from one sync to the next.
        overlap : float or str, optional
            The share of it that compute can hide.

        Returns
        -------
        list of Traffic
            For `Job`.

        Examples
        --------
        >>> sent, gathered = ic.Traffic.weight_sync("16 GB", senders=8, receivers=24)
        >>> sent.size / 1e9, gathered.group
        (2.0, 24)
        """
        size = _bytes(weight_size, "weight_size")
        senders, receivers = units.count(senders, "senders"), units.count(receivers, "receivers")
        every = units.count(sync_every, "sync_every")
        hidden = _share(overlap)
        pairs = min(senders, receivers)
        return [
            cls(
                "send_recv",
                size / pairs,
                every=every,
                group=2,
                stride=senders,
                groups=pairs,
                overlap=hidden,
            ),
            cls("all_gather", size, every=every, group=receivers, overlap=hidden),
        ]

    @classmethod
    def _of_exchange(
        cls, exchange: Exchange, group: int | None, overlap: float | str | None
    ) -> Self:
        messages = float(exchange.messages)
        return cls(
            exchange.collective,
            exchange.size / messages,
            count=exchange.passes * messages,
            every=exchange.every,
            group=group,
            overlap=_share(overlap),
        )


def _bytes(value: object, name: str) -> float:
    units.refuse_parameter_count(value, name)
    return units.scalar(value, "size", name)


def _share(overlap: float | str | None) -> float | None:
    return None if overlap is None else units.share(overlap, "overlap")
