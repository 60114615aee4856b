"""Hugging Face's models."""

import copy

import pytest
import torch

import tenon.torch
from backend_support import compiled, count_products, count_reductions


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
    assert all(decision.taken for decision in report.decisions), str(report)
    layers = model.config.n_layer
    assert count_products(ran) >= steps * (4 * layers + 1) + (steps - 1) * 2 * layers
    assert count_reductions(ran) >= steps * 5 * (2 * layers + 1)


def tiny(transformers, name, place, **more):
    sizes = {"hidden_size": 64, "num_hidden_layers": 2, "num_attention_heads": 4}
    if name != "gpt2":
        sizes |= {"intermediate_size": 96, "num_key_value_heads": 2, "head_dim": 16}
    tokens = dict.fromkeys(("pad_token_id", "bos_token_id", "eos_token_id"), 0)
    config = transformers.AutoConfig.for_model(
        name, vocab_size=99, **sizes | tokens | more
    )
    model = transformers.AutoModelForCausalLM.from_config(config)
    return model.to(place).eval().requires_grad_(False)


def decode(transformers, model, function, batch, ran):
    """Checks three steps, and returns the one program that each has run."""
    tokens = torch.randint(99, (batch, 8), device=model.device)
    cache = transformers.StaticCache(model.config, max_cache_len=16)
    model(tokens[:, :5], past_key_values=cache)

    ours, programs = copy.deepcopy(cache), []
    with tenon.torch.report() as report:
        for token in tokens[:, 5:].T:
            token = token[:, None].clone()
            ran.clear()
            torch.testing.assert_close(
                function(token, past_key_values=ours).logits,
                model(token, past_key_values=cache).logits,
            )
            assert len(ran) == 1
            programs += ran
    assert all(decision.taken for decision in report.decisions), str(report)
    for a, b in zip(ours.layers, cache.layers, strict=True):
        torch.testing.assert_close((a.keys, a.values), (b.keys, b.values))
    return programs


@pytest.mark.parametrize(
    "name",
    [
        "llama",
        *(
            pytest.param(name, marks=pytest.mark.deep)
            for name in ("qwen3", "gemma3_text", "phi3", "mistral", "gpt2")
        ),
    ],
)
def test_a_decoding_step_is_one_call(name, transformers, place, ran):
    model = tiny(transformers, name, place)
    programs = decode(transformers, model, compiled(model, force=False), 2, ran)
    # Each layer's keys, values and length.
    assert {program.count("tenon.in_place") for program in programs} == {6}


def test_so_is_one_whose_batch_varies(transformers, place, ran):
    model = tiny(transformers, "llama", place, num_hidden_layers=1)
    function = compiled(model, force=False)
    *_, three, five = (decode(transformers, model, function, n, ran) for n in (2, 3, 5))
    assert three == five
    assert "tensor<?x" in five[0]


@pytest.mark.deep
def test_so_is_one_whose_window_rolls(transformers, place, ran):
    model = tiny(transformers, "gemma3_text", place, sliding_window=4)
    decode(transformers, model, compiled(model, force=False), 2, ran)


@pytest.mark.deep
@pytest.mark.parametrize("cache", ["static", "default"])
def test_the_manuals_recipes_for_generate(cache, transformers, place, ran):
    model = tiny(transformers, "llama", place)
    prompt = torch.tensor([[0, 0, 5, 9, 3], [7, 1, 4, 2, 8]], device=place)
    options = {"attention_mask": prompt != 0, "do_sample": False}
    options |= {"min_new_tokens": 6, "max_new_tokens": 6}
    expected = model.generate(prompt, **options)

    here = {"mode": None, "options": {"simulate": True}} if place == "cpu" else {}
    if cache == "static":
        config = transformers.CompileConfig(backend="tenon", **here)
        config._compile_all_devices = True
        options |= {"cache_implementation": "static", "compile_config": config}
    else:
        model.forward = torch.compile(model.forward, backend="tenon", **here)
    with tenon.torch.report() as report:
        assert torch.equal(model.generate(prompt, **options), expected)
    assert any("chain" in decision.reason for decision in report.decisions)
    if cache == "static":
        assert [program.count("tenon.in_place") for program in {*ran}] == [6]
