"""The explorers' choice of model, with the files of today's families."""

import json

import pytest

import icmodel as ic
from icmodel.widgets._kit.code import literal
from icmodel.widgets._kit.model import Model
from tests.formats.test_model_configs import NARROW, SMALL
from tests.widgets.driving import enter, row, upload
from tests.widgets.test_kit import of_files

FP8 = {"quantization_config": {"quant_method": "fp8"}}


@pytest.mark.parametrize(
    "given",
    [
        {"model_type": "qwen3_next"},
        {"model_type": "nemotron_h", "hybrid_override_pattern": "ME*-ME"},
        {"model_type": "gemma4_unified_text", "enable_moe_block": True},
        {"model_type": "glm_moe_dsa", "_name_or_path": "us/deepseek-v3"},
    ],
)
def test_an_uploaded_config_shows_its_caveats_and_is_rebuilt_by_its_code(given):
    text = json.dumps(SMALL | NARROW | FP8 | given)
    field = Model()
    explorer = enter(of_files(field, given="gpt2"), "Model", "Your config.json...")
    upload(explorer, "config.json", {"config.json": text})
    model = explorer.result
    assert model.replace(name="ours") == ic.transformer(text).replace(name="ours")
    assert "6 layers, fp8 weights. Taken from" in row(explorer, "")["text"]

    rebuilt = eval(literal(field.argument(model, {})), {"ic": ic})
    assert (rebuilt, rebuilt.caveats) == (model, model.caveats)
