"""What is made of each setting of a config.json. Layer rules are those of transformers 5.27."""

import json
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import icmodel as ic
from icmodel.formats.model_configs.families import MODEL_TYPES
from icmodel.models.layers import ffn_pattern, layer_pattern
from tests.depth import examples
from tests.notes import noted, refused

SMALL = {
    "num_hidden_layers": 6,
    "hidden_size": 64,
    "intermediate_size": 96,
    "num_attention_heads": 8,
    "num_key_value_heads": 2,
    "vocab_size": 100,
}
EXPERTS = {"num_experts": 16, "num_experts_per_tok": 2}
NARROW = EXPERTS | {"moe_intermediate_size": 24}
WINDOWS = {"use_sliding_window": True, "sliding_window": 32, "max_window_layers": 4}
LETTERS = {
    "full": "F",
    "windowed": "W",
    "chunked": "C",
    "linear": "L",
    "state-space": "M",
    "sparse": "S",
    "shared-sparse": "s",
    "dense": "D",
    "experts": "E",
    "none": "-",
}


def read(model_type, given=None, /, **more):
    return ic.transformer(json.dumps({"model_type": model_type} | SMALL | (given or {}) | more))


def spelt(pattern):
    return "".join(LETTERS[kind] for kind in pattern)


@pytest.mark.parametrize(
    ("model_type", "given", "layers"),
    [
        ("llama", {}, "FFFFFF"),
        ("mistral", {}, "WWWWWW"),
        ("mistral", {"sliding_window": None}, "FFFFFF"),
        ("mistral", {"layer_types": ["full_attention", "sliding_attention"] * 3}, "FWFWFW"),
        ("mistral", {"layer_types": ["full_attention"] * 6}, "FFFFFF"),
        ("qwen2", WINDOWS, "FFFFWW"),
        ("qwen2", WINDOWS | {"use_sliding_window": False}, "FFFFFF"),
        ("qwen2_moe", NARROW | WINDOWS, "WFWFFF"),
        ("qwen3_moe", NARROW | WINDOWS, "WWWWWW"),
        ("qwen3_moe", NARROW | {"use_sliding_window": None}, "FFFFFF"),
        ("qwen3_next", NARROW, "LLLFLL"),
        ("qwen3_5_text", {"full_attention_interval": 3}, "LLFLLF"),
        ("gemma2", {}, "WFWFWF"),
        ("gemma3_text", {}, "WWWWWF"),
        ("gemma3_text", {"sliding_window_pattern": 3}, "WWFWWF"),
        ("gemma4_text", {"hidden_size_per_layer_input": 0, "num_hidden_layers": 8}, "WWWWWFWF"),
        ("gpt_oss", EXPERTS, "WFWFWF"),
        ("olmo3", {}, "WWWFWW"),
        ("llama4_text", EXPERTS | {"no_rope_layers": []}, "CCCFCC"),
        ("llama4_text", EXPERTS | {"no_rope_layers": [1, 0, 1, 1, 0, 1]}, "CFCCFC"),
        ("llama4_text", EXPERTS | {"attention_chunk_size": None}, "FFFFFF"),
        ("deepseek_v32", NARROW, "SSSSSS"),
        ("glm_moe_dsa", NARROW | {"index_topk_freq": 3}, "SSssSs"),
        ("glm_moe_dsa", NARROW | {"index_topk_pattern": "FSFSSS"}, "SsSsss"),
        ("kimi_linear", NARROW, "LLLLFL"),
        ("kimi_linear", NARROW | {"linear_attn_config": {"full_attn_layers": [3, 6]}}, "LLFLLF"),
        ("minimax_text_01", EXPERTS | {"attn_type_list": [0, 0, 1, 0, 0, 1]}, "LLFLLF"),
        (
            "minimax_m3",
            EXPERTS | {"sparse_attention_config": {"sparse_attention_freq": [0, 0, 1, 1, 1, 1]}},
            "FFSSSS",
        ),
        ("mimo_v2_flash", NARROW | {"hybrid_layer_pattern": [0, 1, 1, 0, 1, 1]}, "FWWFWW"),
        ("nemotron_h", {"hybrid_override_pattern": "M-M*-M"}, "M-MF-M"),
    ],
)
def test_the_attention_of_each_layer(model_type, given, layers):
    assert spelt(layer_pattern(read(model_type, given))) == layers


@pytest.mark.parametrize(
    ("model_type", "given", "layers"),
    [
        ("deepseek_v3", NARROW, "DDDEEE"),
        ("deepseek_v3", NARROW | {"first_k_dense_replace": 0}, "EEEEEE"),
        ("deepseek_v3", NARROW | {"first_k_dense_replace": 9}, "DDDDDD"),
        ("deepseek_v2", NARROW | {"first_k_dense_replace": 1, "moe_layer_freq": 2}, "DDEDED"),
        ("glm_moe_dsa", NARROW | {"mlp_layer_types": ["dense", "sparse"] * 3}, "DEDEDE"),
        ("qwen3_moe", NARROW | {"decoder_sparse_step": 2, "mlp_only_layers": [3]}, "DEDDDE"),
        ("llama4_text", EXPERTS | {"interleave_moe_layer_step": 2}, "DEDEDE"),
        ("llama4_text", EXPERTS | {"moe_layers": [0, 5]}, "EDDDDE"),
        ("minimax_m3", EXPERTS | {"moe_layer_freq": [0, 0, 1, 1, 1, 1]}, "DDEEEE"),
        ("nemotron_h", NARROW | {"hybrid_override_pattern": "ME*-ME"}, "-E-D-E"),
    ],
)
def test_the_feed_forward_of_each_layer(model_type, given, layers):
    assert spelt(ffn_pattern(read(model_type, given))) == layers


def test_nemotron_counts_its_layers_from_their_list():
    blocks = ["mamba", "moe", "attention"]
    model = read("nemotron_h", NARROW, num_hidden_layers=None, layers_block_type=blocks)
    assert (model.layers, spelt(layer_pattern(model))) == (3, "M-F")


@pytest.mark.parametrize(
    "heads",
    [
        {"global_head_dim": 32, "num_global_key_value_heads": 1},
        {"per_layer_config": {"05": {"head_dim": 32, "num_key_value_heads": 1}}},
    ],
)
def test_gemma_4_has_two_shapes_of_head(heads):
    model = read(
        "gemma4_text", heads, head_dim=16, attention_k_eq_v=True, hidden_size_per_layer_input=0
    )
    windowed = 64 * (2 * 8 * 16 + 2 * 2 * 16)  # queries and output; keys and values
    full = 64 * (2 * 8 * 32 + 32)  # one matrix makes the keys and the values
    feed_forward_and_norms = 64 * (3 * 96 + 2)
    assert model.parameters == 5 * windowed + full + 6 * feed_forward_and_norms + 64 * 101


@pytest.mark.parametrize(
    ("model_type", "given", "groups"),
    [
        ("deepseek_v3", {"n_group": 4, "topk_group": 2}, (4, 2)),
        ("deepseek_v3", {}, (8, 4)),
        ("deepseek_v3", {"n_group": 1, "topk_group": 1}, (None, None)),
        ("deepseek_v2", {"n_group": 8, "topk_group": 3}, (None, None)),
        ("deepseek_v2", {"n_group": 8, "topk_group": 3, "topk_method": "group_limited"}, (8, 3)),
        ("kimi_k2", {}, (None, None)),
    ],
)
def test_expert_groups(model_type, given, groups):
    model = read(model_type, NARROW | given)
    assert (model.expert_groups, model.top_groups) == groups


@pytest.mark.parametrize(
    ("model_type", "given", "layers"),
    [
        ("deepseek_v3", NARROW, 0),
        ("deepseek_v3", NARROW | {"num_nextn_predict_layers": 1}, 1),
        ("qwen3_5_text", {"mtp_num_hidden_layers": 2}, 2),
        ("minimax_m2", EXPERTS | {"use_mtp": True, "num_mtp_modules": 3}, 3),
        ("minimax_m2", EXPERTS | {"use_mtp": False, "num_mtp_modules": 3}, 0),
    ],
)
def test_prediction_layers(model_type, given, layers):
    assert read(model_type, given).mtp_layers == layers


def groups(*formats, targets=("Linear",), **more):
    listed = {
        f"group_{index}": {"targets": list(targets), "weights": {"type": kind, "num_bits": bits}}
        for index, (kind, bits) in enumerate(formats)
    }
    return {"quant_method": "compressed-tensors", "config_groups": listed, **more}


def in_layers(module, layers):
    return {"quant_algo": "NVFP4", "ignore": [f"model.layers.{n}.{module}" for n in layers]}


MIXED = {
    "quant_algo": "MIXED_PRECISION",
    "quantized_layers": {
        "layers.0.self_attn.q_proj": {"quant_algo": "FP8"},
        "layers.0.mlp.experts": {"quant_algo": "W4A16_NVFP4"},
    },
}


@pytest.mark.parametrize(
    ("quantization", "precision", "experts_only", "caveat"),
    [
        (None, None, False, ""),
        ({"quant_method": "fp8", "modules_to_not_convert": ["lm_head", "gate"]}, "fp8", False, ""),
        ({"quant_method": "fbgemm_fp8"}, "fp8", False, ""),
        ({"quant_method": "awq", "bits": 4}, "int4", False, ""),
        ({"quant_method": "bitsandbytes", "load_in_4bit": True}, "int4", False, ""),
        ({"global_quant_config": {"weight": {"dtype": "fp4"}}}, "fp4", False, ""),
        ({"quant_method": "mxfp4"}, "fp4", True, ""),
        (groups(("float", 8)), "fp8", False, ""),
        (
            groups(("int", 4), ignore=["re:.*self_attn.*", "re:.*shared_experts.*"]),
            "int4",
            True,
            "",
        ),
        (groups(("int", 4), ignore=["re:visual.*attn.*"]), "int4", False, ""),
        (groups(("int", 4), ignore=[r"re:model\.layers\.(0|5)\.self_attn"]), "int4", False, ""),
        (groups(("int", 4), targets=["re:.*mlp.experts.*"]), "int4", True, ""),
        (in_layers("self_attn*", range(6)), "fp4", True, ""),
        (in_layers("self_attn.o_proj", range(6)), "fp4", True, ""),
        (in_layers("self_attn*", [0]), "fp4", False, ""),
        (in_layers("mlp.experts*", range(6)), None, False, "16 bits"),
        (MIXED, "fp4", True, "mix fp8 and fp4"),
        (groups(("float", 8), ("int", 4)), "fp8", False, "overstates"),
        ({"quant_method": "gptq", "bits": 3}, None, False, "'gptq'"),
        (groups(("int", 8)), None, False, "16 bits"),
        ({"quant_algo": "FP8", "kv_cache_quant_algo": "FP8"}, "fp8", False, "kv_precision"),
    ],
)
def test_quantization(quantization, precision, experts_only, caveat):
    model = read("mixtral", EXPERTS, quantization_config=quantization)
    assert (model.quantization, model.quantized_experts_only) == (precision, experts_only)
    assert bool(model.caveats) == bool(caveat)
    assert caveat in " ".join(model.caveats)


def test_a_partly_quantized_dense_model_is_not_made_to_look_smaller():
    model = read("llama", quantization_config=in_layers("self_attn*", range(6)))
    assert model.quantization is None
    assert noted(model.caveats[:1], "counted-at-16-bits", "fp4")


def test_the_format_may_stand_in_a_file_beside_the_config(tmp_path):
    (tmp_path / "config.json").write_text(json.dumps(SMALL | {"model_type": "llama"}))
    (tmp_path / "hf_quant_config.json").write_text('{"quantization": {"quant_algo": "FP8"}}')
    assert ic.transformer(tmp_path).quantization == "fp8"
    assert ic.transformer(tmp_path / "config.json").quantization == "fp8"
    assert ic.transformer((tmp_path / "config.json").read_bytes()).quantization is None


def test_the_text_model_of_a_multimodal_file():
    # Gemma 3 4B leaves its heads and vocabulary unsaid. arXiv:2503.19786, Table 1: 675M + 3,209M.
    text = {"hidden_size": 2560, "intermediate_size": 10240, "num_hidden_layers": 34}
    outer = {
        "model_type": "gemma3",
        "_name_or_path": "google/gemma-3-4b-it",
        "text_config": text,
        "vision_config": {"hidden_size": 1152},
        "quantization_config": {"quant_method": "fp8"},
    }
    model = ic.transformer(json.dumps(outer))
    assert model.parameters == pytest.approx(3.884e9, rel=0.002)
    assert (model.name, model.quantization) == ("gemma-3-4b-it", "fp8")
    assert "num_attention_heads=8" in model.caveats[0]
    assert model.caveats[1].code == "text-model-only"


@pytest.mark.parametrize(
    ("outer", "inner", "tied"),
    [(True, None, True), (None, None, False), (False, True, True), (True, False, True)],
)
def test_either_level_may_tie_the_embeddings(outer, inner, tied):
    text = SMALL | {"model_type": "llama", "tie_word_embeddings": inner}
    model = ic.transformer(json.dumps({"llm_config": text, "tie_word_embeddings": outer}))
    assert model.tied_embeddings is tied
    disagree = {outer, inner} == {True, False}
    assert any("tie_word_embeddings" in caveat for caveat in model.caveats) == disagree


def test_an_unknown_type_with_the_usual_fields_is_read_with_a_caveat():
    usual = {
        "architectures": ["OursForCausalLM"],
        "hidden_act": "silu",
        "rms_norm_eps": 1e-6,
        "rope_scaling": {"factor": 8},
        "bos_token_id": 1,
        "torch_dtype": "bfloat16",
        "attention_bias": False,
    }
    model = read("ours", usual)
    layer = 64 * (2 * 64 + 2 * 16 + 3 * 96 + 2)
    assert model.parameters == 6 * layer + 64 * 201
    assert noted(model.caveats[:1], "read-as-plain-decoder", "'ours'")


def test_a_known_type_names_the_sizes_that_it_passed_over():
    assert read("llama", rope_theta=5e5, trained_by="us").caveats == ()
    assert "adapter_rank=8" in read("llama", adapter_rank=8).caveats[0]


@pytest.mark.parametrize(
    ("model_type", "given", "refusal"),
    [
        ("ours", EXPERTS, refused(match="'ours'.*num_experts=16")),
        ("ours", {"use_glu": False}, refused(match="use_glu")),
        ("ours", {"hidden_act": "gelu"}, refused(match="hidden_act='gelu'")),
        ("ours", {"architectures": ["OursForMaskedLM"]}, refused(match="OursForMaskedLM")),
        ("ours", WINDOWS, refused(match="max_window_layers")),
        ("ours", {"vocab_size": None}, refused("incomplete", "vocab_size")),
        ("bert", {}, refused(match="'bert'.*encoder")),
        ("deepseek_v4", {}, refused(match="compress_ratios")),
        ("llama", {"is_encoder_decoder": True}, refused(match="is_encoder_decoder")),
        ("llama", {"kv_lora_rank": 512}, refused(match="kv_lora_rank")),
        ("llama", {"layer_types": ["linear_attention"] * 6}, refused(match="'linear_attention'")),
        ("llama", {"layer_types": ["full_attention"] * 5}, refused("layer-count-differs", " 5 ")),
        (
            "llama",
            {"layer_types": ["sliding_attention"] * 6},
            refused("incomplete", "sliding_window"),
        ),
        ("llama", {"layer_types": 6}, refused("wrong-type", "layer_types")),
        ("llama", {"n_layer": 7}, refused("keys-disagree", "num_hidden_layers=6.*n_layer=7")),
        ("llama", {"hidden_size": float("nan")}, refused(match="hidden_size")),
        ("llama", {"hidden_size": 64.5}, refused(match="hidden_size")),
        ("llama", {"num_hidden_layers": 10**9}, refused("out-of-range", field="num_hidden_layers")),
        ("llama", {"tie_word_embeddings": "no"}, refused(match="tie_word_embeddings")),
        ("llama", {"quantization_config": "fp8"}, refused(match="quantization_config")),
        ("llama", {"text_config": []}, refused(match="text_config")),
        ("llama", {"notes": json.loads("[" * 40 + "]" * 40)}, refused("too-deep", "32")),
        ("gemma3_text", {"use_bidirectional_attention": True}, refused(match="encoder")),
        ("gemma4_text", {}, refused(match="hidden_size_per_layer_input")),
        ("gemma4_unified_text", {"num_kv_shared_layers": 2}, refused(match="num_kv_shared_layers")),
        (
            "gemma4_unified_text",
            {"per_layer_config": {"0": {"head_dim": 8}}},
            refused(match="per_layer_config"),
        ),
        ("qwen3_moe", NARROW | {"mlp_only_layers": [6]}, refused(match="mlp_only_layers.*0 to 5")),
        ("minimax_m2", EXPERTS | {"attn_type_list": [0] * 6}, refused(match="attn_type_list")),
        ("nemotron_h", {}, refused(match="hybrid_override_pattern")),
        ("nemotron_h", {"hybrid_override_pattern": "M-M-X-"}, refused(match="'X'")),
        ("nemotron_h", {"hybrid_override_pattern": "M" * 10**6}, refused("too-large", "10,000")),
        (
            "kimi_linear",
            NARROW | {"linear_attn_config": {"full_attn_layers": [3], "kda_layers": [1, 2]}},
            refused("layers-not-covered"),
        ),
    ],
)
def test_refusals_name_their_cause(model_type, given, refusal):
    with refusal:
        read(model_type, given)


def test_a_file_cut_short_is_not_filled_with_another_models_size():
    with pytest.raises(ic.InputError, match="lacks num_hidden_layers"):
        ic.transformer('{"model_type": "llama", "vocab_size": 128256}')


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_marks_line_ends_and_prompts_make_no_difference(encoding):
    text = json.dumps(SMALL | {"model_type": "gemma2"}, indent=2)
    pasted = f"$ cat config.json\n{text}\n$ ".replace("\n", "\r\n")
    assert ic.transformer(pasted.encode(encoding)) == read("gemma2")


KEYS = """
    layer_types mlp_layer_types moe_layer_freq mlp_only_layers moe_layers no_rope_layers
    linear_attn_config sparse_attention_config per_layer_config indexer_types layers_block_type
    hybrid_override_pattern quantization_config architectures hidden_act use_sliding_window n_group
    text_config tie_word_embeddings model_type _name_or_path
"""
INNER_KEYS = "0 kda_layers config_groups quantized_layers weights targets ignore bits quant_algo"
VALUES = st.recursive(
    st.sampled_from([None, True, False, 0, 1, 2, -1, 1.5, float("inf"), 10**400, "", "full"]),
    lambda inner: (
        st.lists(inner, max_size=6)
        | st.dictionaries(st.sampled_from(INNER_KEYS.split()), inner, max_size=3)
    ),
    max_leaves=8,
)


@settings(max_examples=examples(600))
@given(st.data())
def test_any_value_gives_a_model_or_an_input_error(data):
    model_type = data.draw(st.sampled_from([*MODEL_TYPES, "ours"]))
    defaults = MODEL_TYPES[model_type].defaults if model_type in MODEL_TYPES else SMALL
    keys = st.sampled_from([*KEYS.split(), *defaults])
    changes = data.draw(st.dictionaries(keys, VALUES, min_size=1, max_size=2))
    try:
        model = ic.transformer(json.dumps({"model_type": model_type, **defaults, **changes}))
    except ic.InputError:
        return
    assert 0 < model.active_parameters <= model.parameters


def test_the_docs_list_every_model_type():
    docs = (Path(__file__).parents[2] / "docs" / "files.md").read_text(encoding="utf-8")
    assert [name for name in MODEL_TYPES if f"`{name.removesuffix('_text')}`" not in docs] == []
