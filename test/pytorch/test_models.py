"""Hugging Face's models."""

import copy

import pytest
import torch

import tenon.torch
from backend_support import assert_all_taken, compiled, count_products, count_reductions


@pytest.fixture
def transformers():
    return pytest.importorskip("transformers", reason="needs transformers")


@pytest.mark.deep
def test_distilgpt2_generates_the_same_tokens(transformers, place, ran):
    name = "distilbert/distilgpt2"
    try:
        tokenizer = transformers.AutoTokenizer.from_pretrained(name)
        model = transformers.AutoModelForCausalLM.from_pretrained(name).to(place)
    except OSError as error:
        pytest.skip(f"cannot download {name}: {error}")
    prompt = tokenizer("The capital of France is", return_tensors="pt").to(place)
    steps = 6
    options = {"max_new_tokens": steps, "do_sample": False, "disable_compile": True}
    options |= {"cache_implementation": "static"}
    expected = model.generate(**prompt, **options)

    model.forward = compiled(model.forward, dynamic=False)
    with tenon.torch.report() as report:
        assert torch.equal(model.generate(**prompt, **options), expected)
    # The prompt's attention, being causal, is the library's.
    left = {op for d in report.decisions if not d.taken for op in d.ops}
    assert all("attention" in op for op in left), str(report)
    layers = model.config.n_layer
    assert count_products(ran) >= steps * (4 * layers + 1) + (steps - 1) * 2 * layers
    assert count_reductions(ran) >= steps * 5 * (2 * layers + 1)


@pytest.mark.deep
def test_llama_decodes_with_a_static_cache(transformers, place):
    config = transformers.LlamaConfig(
        hidden_size=64,
        intermediate_size=96,
        num_hidden_layers=2,
        num_attention_heads=4,
        num_key_value_heads=2,
        vocab_size=99,
    )
    model = transformers.LlamaForCausalLM(config).to(place).requires_grad_(False)
    tokens = torch.randint(99, (2, 8), device=place)
    cache = transformers.StaticCache(config, max_cache_len=16)
    model(tokens[:, :5], past_key_values=cache)

    function, ours = compiled(model), copy.deepcopy(cache)
    with tenon.torch.report() as report:
        for token in tokens[:, 5:].T:
            token = token[:, None].clone()
            torch.testing.assert_close(
                function(token, past_key_values=ours).logits,
                model(token, past_key_values=cache).logits,
            )
    assert_all_taken(report)
