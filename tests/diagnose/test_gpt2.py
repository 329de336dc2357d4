"""The GPT-2 example, against logits that record_gpt2.py took from transformers."""

import functools
import json
import os

import jax
import numpy as np
import pretrained_gpt2
import pytest

import jaxact
from tests.diagnose import record_gpt2

RECORDED = json.loads(record_gpt2.RECORDING.read_text())


def test_a_tiny_model_matches_transformers():
    model = jax.jit(functools.partial(pretrained_gpt2.forward, record_gpt2.TINY))
    inputs = record_gpt2.tiny_weights(), np.array(record_gpt2.TINY_TOKENS)
    np.testing.assert_allclose(model(*inputs), RECORDED["tiny"], rtol=0, atol=1e-5)
    layers = jaxact.diagnose(model, *inputs).layers
    assert [(layer.activation, layer.scope, layer.shape) for layer in layers] == [
        ("gelu", "h.0", (4, 32)),
        ("gelu", "h.1", (4, 32)),
    ]


@pytest.mark.skipif(
    not os.environ.get("JAXACT_DOWNLOAD"),
    reason="downloads 350 MB: install the gpt2 extra and set JAXACT_DOWNLOAD=1",
)
def test_distilgpt2_matches_transformers(capsys):
    config, weights, tokenizer = pretrained_gpt2.load()
    tokens = tokenizer.encode(record_gpt2.TEXT).ids
    assert tokens == RECORDED["tokens"]
    model = jax.jit(functools.partial(pretrained_gpt2.forward, config))
    logits = np.asarray(model(weights, np.array(tokens)))
    assert logits.argmax(-1).tolist() == RECORDED["likeliest"]
    kept = logits[:, record_gpt2.VOCABULARY]
    np.testing.assert_allclose(kept, RECORDED["logits"], rtol=0, atol=1e-3)

    pretrained_gpt2.main()
    assert capsys.readouterr().out.count("gelu") == 6
