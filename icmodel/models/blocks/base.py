"""What every kind of block tells training and serving."""

from collections.abc import Callable
from dataclasses import dataclass

from icmodel.core.types import Values
from icmodel.models.shape import Shape


@dataclass(frozen=True, kw_only=True)
class Block:
    """Half of a layer, with its norm: attention, or what stands in for it, or a feed-forward.

    Widths count values per token, and work counts multiply-adds. This base neither looks at other
    tokens nor remembers them; the kinds that do override its methods.
    """

    title: str
    weights: int  # that every token passes through
    matrix_sides: int  # the rows and columns of those matrices together, which size an adapter
    inner_width: int  # that it makes and keeps for the backward pass, and that tensor ranks split
    product_width: int  # the part of that which a matrix product reads
    splits_dense_work: bool = True  # whether tensor ranks exchange its input and its output

    expert_weights: int = 0  # of all routed experts
    active_expert_weights: int = 0  # of those that one token passes through
    routed_width: int = 0  # of the copies of a token that go to its experts

    score_heads: int = 0  # that each make a score for every pair of tokens
    pair_work: int = 0  # for one such pair, in all heads
    cached_pair_work: int = 0  # for the pair of a new token and a cached one
    is_latent: bool = False  # whether its cache is compressed, and read by all heads as it is
    kv_width: int = 0  # of keys and values as attention reads them, which context ranks exchange
    traded_width: int = 0  # of a state's inputs and outputs, which they exchange instead
    cache_width: int = 0  # of what each further token adds to the cache
    cache_shards: int = 1  # the most ways in which the cache can be split

    def mean_work(self, length: Values) -> Values:
        """The work, apart from the weights', of the mean token of a causal sequence."""
        return 0.0

    def next_work(self, length: Values) -> Values:
        """Multiply-adds with earlier tokens, for the one token that follows so many."""
        return 0.0

    def cached(self, length: Values) -> Values:
        """Values that it remembers of a sequence."""
        return 0.0

    def read(self, length: Values) -> Values:
        """The remembered values that the next token reads."""
        return self.cached(length)


@dataclass(frozen=True, kw_only=True)
class Kind:
    """What a file of `blocks/` defines for each name of `layer_types` or `ffn_types`."""

    name: str
    build: Callable[[Shape], Block]
    needs: tuple[str, ...] = ()  # optional fields of `Transformer` that it cannot do without
