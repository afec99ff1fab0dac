"""Each kind of block, against counts by hand on a model small enough to check by eye."""

import numpy as np
import pytest

import icmodel as ic
from icmodel.models.blocks import FFN_TYPES, LAYER_TYPES
from icmodel.models.layers import all_layers, embedding_weights, fullest_stage
from tests.notes import refused

# Four query heads and two KV heads, each 8 wide.
SMALL = ic.Transformer(
    layers=4, hidden=32, ffn_hidden=48, heads=4, kv_heads=2, vocab=100, gated=True
)
NORM = 32
ATTENTION = 32 * 32 + 32 * 16 + 32 * 16 + 32 * 32 + NORM  # queries, keys, values, output
PAIR = 4 * 8 + 4 * 8  # a score, and a weighted value, in each head
LATENT = {"query_rank": 12, "kv_rank": 10, "rope_dim": 2, "head_dim": 6, "value_dim": 5}
INDEXER = {"sparse_tokens": 10, "index_heads": 3, "index_dim": 4}
STATE = {"state_heads": 4, "state_groups": 2, "state_key_dim": 6, "state_value_dim": 5}


def block(kind, **fields):
    return (LAYER_TYPES | FFN_TYPES)[kind].build(SMALL.replace(**fields))


def mean_over_tokens(attended, length):
    """By counting, with each token taken at the middle of its place in the sequence."""
    return np.mean([attended(token + 0.5) for token in range(length)])


def test_full_attention():
    full = block("full")
    assert full.weights == ATTENTION
    assert full.matrix_sides == 64 + 48 + 48 + 64
    assert full.next_work(100) == 100 * PAIR
    assert full.mean_work(100) == 50 * PAIR
    assert full.cached(100) == full.read(100) == 100 * (16 + 16)
    assert full.cache_shards == 2


def test_a_gate_adds_a_matrix_and_keys_as_values_save_one():
    assert block("full", gated_attention=True).weights == ATTENTION + 32 * 32
    shared = block("full", keys_as_values=True)
    assert shared.weights == ATTENTION - 32 * 16
    assert shared.cached(1) == 32
    assert block("windowed", window=10, keys_as_values=True).weights == ATTENTION


def test_latent_attention():
    latent = block("latent", **LATENT)
    queries = 32 * 12 + 12 * 4 * 6
    keys_and_values = 32 * (10 + 2) + 10 * 4 * (4 + 5)
    output = 4 * 5 * 32
    assert latent.weights == queries + keys_and_values + output + NORM
    assert latent.mean_work(100) == 50 * 4 * (6 + 5)
    # A new token scores the compressed keys as they are, and sums the compressed values.
    assert latent.next_work(100) == 100 * 4 * ((10 + 2) + 10)
    assert latent.cached(100) == 100 * (10 + 2)
    assert latent.cache_shards == 1


@pytest.mark.parametrize(
    ("model", "kilobytes"), [("deepseek-v3", 70.272), ("llama3-405b", 516.096)]
)
def test_the_cache_per_token_of_deepseeks_table_1(model, kilobytes):
    # "Insights into DeepSeek-V3", arXiv:2505.09343, in bf16.
    values = all_layers(ic.transformer(model)).total(lambda each: each.cached(1))
    assert 2 * values == pytest.approx(kilobytes * 1e3)


@pytest.mark.parametrize("length", [4, 10, 25, 30])
def test_windows_and_chunks(length):
    windowed = block("windowed", window=10)
    chunked = block("chunked", window=10)
    in_window = mean_over_tokens(lambda before: min(before, 10), length)
    in_chunk = mean_over_tokens(lambda before: before % 10, length)
    assert windowed.mean_work(length) == pytest.approx(PAIR * in_window)
    assert chunked.mean_work(length) == pytest.approx(PAIR * in_chunk)
    assert windowed.next_work(length) == PAIR * min(length, 10)
    assert windowed.cached(length) == chunked.cached(length) == 32 * min(length, 10)
    assert windowed.weights == chunked.weights == ATTENTION


def test_windowed_layers_may_have_heads_of_their_own():
    own = {"window": 10, "window_kv_heads": 4, "window_head_dim": 3}
    assert block("windowed", **own).weights == 4 * 32 * 12 + NORM
    assert block("windowed", **own).cached(1) == 12 + 12
    assert block("full", **own).weights == ATTENTION


def test_sparse_attention():
    sparse = block("sparse", **INDEXER)
    assert sparse.weights == ATTENTION + 32 * 12 + 32 * 4 + 32 * 3
    assert sparse.next_work(100) == 10 * PAIR + 100 * 12
    mean = mean_over_tokens(lambda before: min(before, 10) * PAIR + before * 12, 100)
    assert sparse.mean_work(100) == pytest.approx(mean)
    assert sparse.cached(100) == 100 * (32 + 4)
    assert sparse.read(100) == 10 * 32 + 100 * 4


def test_shared_picks_need_no_indexer():
    shared = block("shared-sparse", **INDEXER)
    assert shared.weights == ATTENTION
    assert shared.next_work(100) == 10 * PAIR
    assert shared.cached(100) == 100 * 32
    assert shared.read(100) == 10 * 32


@pytest.mark.parametrize("kind", ["linear", "state-space"])
def test_a_state_does_not_grow(kind):
    recurrent = block(kind, **STATE)
    convolved = 12 + 12 + 20  # queries, keys, values
    inputs = 32 * (convolved + 20 + 4)  # with the gate and the decays
    assert recurrent.weights == inputs + 4 * convolved + 20 * 32 + NORM
    assert recurrent.cached(1) == recurrent.cached(10**6) == 4 * 6 * 5
    assert recurrent.next_work(10**6) == 2 * 4 * 6 * 5
    assert recurrent.mean_work(10**3) == recurrent.mean_work(10**6)


def test_low_rank_gates():
    whole = block("linear", **STATE)
    narrow = block("linear", **STATE, state_gate_rank=3)
    assert narrow.weights == whole.weights - 32 * 20 + 2 * (32 * 3 + 3 * 20)


def test_dense_feed_forward():
    assert block("dense").weights == 3 * 32 * 48 + NORM
    assert block("dense", gated=False).weights == 2 * 32 * 48 + NORM
    assert block("dense", dense_ffn_hidden=7).weights == 3 * 32 * 7 + NORM
    assert block("dense").mean_work(100) == block("dense").cached(100) == 0


def test_experts():
    experts = block("experts", experts=8, top_k=2, shared_ffn_hidden=10)
    assert experts.weights == 3 * 32 * 10 + 32 * 8 + NORM  # the shared expert and the router
    assert experts.expert_weights == 8 * 3 * 32 * 48
    assert experts.active_expert_weights == 2 * 3 * 32 * 48
    assert experts.routed_width == 2 * 32


def test_experts_that_take_a_narrowed_token():
    experts = block("experts", experts=8, top_k=2, expert_input_dim=6)
    assert experts.weights == 2 * 32 * 6 + 32 * 8 + NORM
    assert experts.expert_weights == 8 * 3 * 6 * 48
    assert experts.routed_width == 2 * 6


def test_lengths_broadcast():
    lengths = np.array([4.0, 25.0])
    for kind in LAYER_TYPES:
        each = block(kind, window=10, **LATENT, **INDEXER, **STATE)
        for method in (each.mean_work, each.next_work, each.cached, each.read):
            assert np.allclose(method(lengths), [method(4.0), method(25.0)]), kind


def test_patterns_repeat_and_may_leave_out_half_a_layer():
    model = SMALL.replace(layers=5, layer_types="full none", ffn_types="none dense")
    dense = 3 * 32 * 48 + NORM
    assert all_layers(model).block_count == 5
    assert embedding_weights(model) == 2 * 100 * 32 + NORM
    assert model.parameters == 3 * ATTENTION + 2 * dense + 2 * 100 * 32 + NORM


def test_the_fullest_stage_is_the_one_with_the_experts():
    model = SMALL.replace(experts=8, top_k=2, dense_layers=2, dense_ffn_hidden=48)
    stage = fullest_stage(model, 2)
    assert (stage.count, stage.expert_blocks) == (2, 2)
    assert fullest_stage(model, 3).count == 2


@pytest.mark.parametrize(
    ("fields", "refusal"),
    [
        ({"layer_types": "windowed"}, refused(match=r"\bwindow\b")),
        ({"layer_types": "sparse"}, refused(match="sparse_tokens.*index_heads.*index_dim")),
        ({"layer_types": "linaer"}, refused("unknown-name", "'linear'", field="layer_types")),
        ({"layer_types": "none", "ffn_types": "none"}, refused(match="both")),
        ({"window_kv_heads": 3}, refused(match="window_kv_heads")),
        ({"keys_as_values": "no"}, refused(match="keys_as_values")),
        ({"expert_groups": 4}, refused(match="together")),
        ({"quantization": "int3"}, refused(match="quantization")),
    ],
)
def test_shapes_that_make_no_sense_are_refused(fields, refusal):
    with refusal:
        SMALL.replace(**fields)
