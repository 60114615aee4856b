"""`load_quantized`, on a layer of a real model that the formats' packages quantised."""

import copy
import functools
import json
import shutil

import pytest
import torch
from torch.testing import assert_close

import makers
import tenon.torch
from backend_support import assert_all_taken, compiled
from tenon.torch import load_quantized

transformers = pytest.importorskip("transformers", reason="needs transformers")
safetensors = pytest.importorskip("safetensors.torch", reason="needs safetensors")

WORDS = 512
TOKENS = torch.arange(20, 500, 60)[None]
DOWN = "model.layers.0.mlp.down_proj"


def weights(targets="Linear", **args):
    return {"targets": [targets], "weights": args}


def compressed(*groups, **options):
    groups = {f"group_{i}": group for i, group in enumerate(groups)}
    return functools.partial(makers.compressed_tensors, groups=groups, **options)


INT4 = {"num_bits": 4, "strategy": "group", "group_size": 64}
FP8 = {"num_bits": 8, "type": "float"}
DYNAMIC = {"num_bits": 8, "strategy": "token", "dynamic": True}
WRITERS = {
    "int4": compressed(weights(**INT4)),
    "int4-zeros": compressed(weights(**INT4, symmetric=False)),
    "int8": compressed(weights(num_bits=8, strategy="channel")),
    "w8a8": compressed(
        weights(num_bits=8, strategy="channel") | {"input_activations": DYNAMIC}
    ),
    "fp8-tensor": compressed(weights(**FP8, strategy="tensor")),
    "fp8-blocks": compressed(
        weights(**FP8, strategy="block", block_structure=[128, 128])
    ),
    "mixed": compressed(
        weights(**INT4),
        weights("re:.*mlp.*", **FP8, strategy="channel"),
        ignore=["re:.*v_proj"],
    ),
    "gptq": makers.gptq,
    "gptq-g_idx": functools.partial(makers.gptq, group_size=64, desc_act=True),
    "awq": functools.partial(makers.awq, max_shard_size="1MB"),
}


@pytest.fixture(scope="module")
def checkpoint(tmp_path_factory):
    """For a name in `WRITERS`: a folder, and the model as its maker decodes it."""
    name = "HuggingFaceTB/SmolLM2-135M-Instruct"
    try:
        real = transformers.AutoModelForCausalLM.from_pretrained(
            name, num_hidden_layers=1
        )
    except OSError as error:
        pytest.skip(f"cannot download {name}: {error}")
    real.resize_token_embeddings(WORDS)

    @functools.cache
    def write(scheme):
        is_old = scheme.startswith(("gptq", "awq"))
        model = copy.deepcopy(real).to(torch.float16 if is_old else torch.bfloat16)
        folder = tmp_path_factory.mktemp(scheme)
        threads = torch.get_num_threads()
        torch.set_num_threads(1)  # The makers work a column at a time.
        with torch.no_grad():
            WRITERS[scheme](model, folder)
        torch.set_num_threads(threads)
        return folder, model.requires_grad_(False)

    return write


def stored(folder):
    files = map(safetensors.load_file, folder.glob("*.safetensors"))
    return {name: x.clone() for tensors in files for name, x in tensors.items()}


def assert_same_model(model, expected):
    quantised = {n: x for n, x in model.named_modules() if hasattr(x, "bits")}
    assert len(quantised) >= 4
    for name, layer in quantised.items():
        theirs = expected.get_submodule(name)
        weight = theirs.weight.T if hasattr(theirs, "nf") else theirs.weight
        assert torch.equal(layer.dequantize(), weight), name
    # Strides choose the order of PyTorch's sums.
    ours, theirs = model(TOKENS).logits, expected(TOKENS).logits
    assert (ours - theirs).float().norm() < 0.02 * theirs.float().norm()


@pytest.mark.parametrize("scheme", WRITERS)
def test_weights_are_those_that_their_makers_decode(scheme, checkpoint):
    folder, expected = checkpoint(scheme)
    model = load_quantized(folder)
    assert type(model) is type(expected) and not model.training
    assert model.dtype == expected.dtype
    assert_same_model(model, expected)

    held = dict(model.named_parameters()) | dict(model.named_buffers())
    for name, tensor in stored(folder).items():
        assert_close(held.pop(name), tensor, rtol=0, atol=0)
    assert all("inv_freq" in name or not x.numel() for name, x in held.items())
    assert not [*model.get_submodule(DOWN).parameters()]


@pytest.mark.parametrize(
    "scheme",
    [
        "int4",
        *(
            pytest.param(scheme, marks=pytest.mark.deep)
            for scheme in ("gptq-g_idx", "awq")
        ),
    ],
)
def test_a_decoding_step_is_one_call(scheme, checkpoint, place, ran):
    model = load_quantized(checkpoint(scheme)[0], device=place, dtype=torch.float32)
    tokens = TOKENS.to(place)
    cache = transformers.StaticCache(model.config, max_cache_len=16)
    model(tokens[:, :-1], past_key_values=cache)
    token, other = tokens[:, -1:].clone(), copy.deepcopy(cache)
    with tenon.torch.report() as report:
        ours = compiled(model, force=False)(token, past_key_values=other).logits
    assert_close(ours, model(token, past_key_values=cache).logits, rtol=0, atol=1e-3)
    assert_all_taken(report)
    assert len(ran) == 1 and "writes out" not in str(report)


def test_conv1d_layers_with_biases(tmp_path):
    config = transformers.GPT2Config(n_embd=64, n_layer=1, n_head=2, vocab_size=WORDS)
    model = transformers.GPT2LMHeadModel(config).half().eval().requires_grad_(False)
    for layer in makers.layers(model).values():
        layer.bias.normal_()
    makers.gptq(model, tmp_path, bits=8, group_size=-1)
    assert_same_model(load_quantized(tmp_path), model)

    # As in OpenAI's own files.
    bare = {n.removeprefix("transformer."): x for n, x in stored(tmp_path).items()}
    safetensors.save_file(bare, tmp_path / "model.safetensors")
    assert_same_model(load_quantized(tmp_path), model)


def test_names_that_transformers_has_changed(tmp_path):
    sizes = {"hidden_size": 64, "intermediate_size": 64, "num_hidden_layers": 1}
    sizes |= {"num_attention_heads": 2}
    config = transformers.LlavaConfig(
        vision_config=transformers.CLIPVisionConfig(**sizes),
        text_config=transformers.LlamaConfig(**sizes, vocab_size=WORDS),
        image_token_index=0,
    )
    model = transformers.LlavaForConditionalGeneration(config).half().eval()
    makers.awq(model, tmp_path)
    assert "language_model.model.layers.0.mlp.up_proj.qweight" in stored(tmp_path)
    assert_same_model(load_quantized(tmp_path), model)


def test_a_model_moves_and_saves_as_it_is_packed(checkpoint, tmp_path):
    folder, expected = checkpoint("mixed")
    model = load_quantized(str(folder)).to(torch.bfloat16)
    assert model.get_submodule(DOWN).weight.dtype == torch.float8_e4m3fn
    model.save_pretrained(tmp_path)
    assert_same_model(load_quantized(tmp_path), expected)


def test_peft_trains_adapters(checkpoint, ran):
    peft = makers.package("peft")
    model = load_quantized(checkpoint("int4")[0], dtype=torch.float32)
    config = peft.LoraConfig(target_modules=["k_proj"], init_lora_weights=False)
    model = peft.get_peft_model(model, config)
    adapters = [x for x in model.parameters() if x.requires_grad]
    x = torch.randn(4, model.config.hidden_size, requires_grad=True)
    layer = model.get_submodule("base_model.model.model.layers.0.self_attn.k_proj")
    ours, eager = (
        torch.autograd.grad(f(x).square().sum(), [x, *adapters])
        for f in (compiled(layer, force=False), layer)
    )
    assert len(adapters) == 2 and ran
    assert_close(ours, eager, rtol=1e-4, atol=1e-3)


# Other ways to write the same


@pytest.fixture
def altered(checkpoint, tmp_path):
    """Loads a copy, with new settings and with functions applied to named tensors.
    None stands for what is absent."""

    def load(scheme, settings=None, tensors=None):
        folder, _ = checkpoint(scheme)
        shutil.copy(folder / "config.json", tmp_path)

        def edit(config):
            for path, value in (settings or {}).items():
                *outer, key = f"quantization_config.{path}".rstrip(".").split(".")
                functools.reduce(dict.get, outer, config)[key] = value

        makers.edit_config(tmp_path, edit)
        found = stored(folder)
        found |= {name: f(found.get(name)) for name, f in (tensors or {}).items()}
        kept = {name: x.contiguous() for name, x in found.items() if x is not None}
        safetensors.save_file(kept, tmp_path / "weights-4bit.safetensors")
        return load_quantized(tmp_path)

    return load


def test_settings_in_a_file_of_their_own(checkpoint, altered, tmp_path):
    old = {"w_bit": 4, "q_group_size": 64, "zero_point": True, "version": "GEMM"}
    (tmp_path / "quant_config.json").write_text(json.dumps(old), "utf-8-sig")
    assert_same_model(altered("awq", {"": None}), checkpoint("awq")[1])


def test_the_second_version_of_gptq(checkpoint, altered):
    folder, expected = checkpoint("gptq")
    zeros = [name for name in stored(folder) if name.endswith("qzeros")]
    settings = {"checkpoint_format": "gptq_v2", "group_size": 32}
    settings["dynamic"] = {"-:.*head": {}, r"+:.*_proj": {"group_size": 128}}
    model = altered("gptq", settings, dict.fromkeys(zeros, lambda x: x + 0x11111111))
    assert_same_model(model, expected)


def test_compressed_tensors_with_scattered_groups(checkpoint, altered):
    plain = checkpoint("int4")[1].get_submodule(DOWN).weight
    groups = (23 - torch.arange(1536) // 64).int()
    tensors = {f"{DOWN}.weight_g_idx": lambda _: groups}
    tensors[f"{DOWN}.weight_scale"] = lambda x: x.flip(1)
    model = altered("int4", tensors=tensors)
    assert torch.equal(model.get_submodule(DOWN).dequantize(), plain)


# Errors

GROUP = "config_groups.group_0"


@pytest.mark.parametrize(
    ("scheme", "path", "value", "words"),
    [
        ("int4", "", None, "has no quantization_config"),
        ("int4", "quant_method", "hqq", "quant_method is 'hqq'"),
        ("int4", f"{GROUP}.format", "marlin-24", "format is 'marlin-24'"),
        ("int4", f"{GROUP}.weights.num_bits", 3, "weights.num_bits is 3"),
        ("int4", f"{GROUP}.weights.strategy", "token", "strategy is 'token'"),
        ("int4", f"{GROUP}.weights.group_size", 0, "group_size is 0"),
        ("int4", f"{GROUP}.weights.group_size", 32, r"scale .* asks for \[576, 18\]"),
        ("int4", f"{GROUP}.weights.symmetric", False, "no tensor .*zero_point"),
        ("int4", f"{GROUP}.weights.actorder", "group", "no tensor .*g_idx"),
        ("int4", f"{GROUP}.targets", ["re:("], r"the pattern '\('"),
        ("int4", "sparsity_config", {"format": "sparse-bitmask"}, "sparse-bitmask"),
        ("int4", "transform_config", {"config_groups": {"u": {}}}, "transform_config"),
        ("w8a8", f"{GROUP}.targets", ["re:.*attn"], "mlp.*weight .* is torch.int8"),
        ("gptq", "checkpoint_format", "marlin", "checkpoint_format is 'marlin'"),
        ("gptq", "bits", None, "has no bits"),
        ("gptq", "bits", 8, r"qweight .* has the shape \[72, 576\]"),
        ("awq", "version", "gemv", "version is 'gemv'"),
    ],
)
def test_a_bad_setting_is_named(scheme, path, value, words, altered):
    with pytest.raises(ValueError, match=words):
        altered(scheme, {path: value})


@pytest.mark.parametrize(
    ("scheme", "name", "change", "words"),
    [
        ("int4", f"{DOWN}.weight_scale", lambda _: None, "has no tensor"),
        ("int4", f"{DOWN}.weight_packed", lambda x: x.T, "has the shape"),
        ("int4", f"{DOWN}.weight_shape", lambda x: x - 1, r"\[575, 1535\]"),
        ("int4", f"{DOWN}.weight_global_scale", lambda _: torch.ones(1), "no known"),
        ("int4", "model.norm.weight", lambda _: None, "has no tensor"),
        ("int4", "model.norm.weight", lambda x: x[1:], "has the shape"),
        ("w8a8", f"{DOWN}.weight_scale", lambda _: None, "has no tensor"),
        ("fp8-tensor", f"{DOWN}.weight", lambda x: x.half(), "is torch.float16"),
        ("gptq-g_idx", f"{DOWN}.g_idx", lambda _: None, "has no tensor"),
        ("gptq-g_idx", f"{DOWN}.g_idx", lambda x: x + 1, "names group 24"),
        ("awq", f"{DOWN}.qweight", lambda _: None, "has no tensor"),
        (
            "awq",
            "model.layers.0.mlp.act_fn.scales",
            lambda _: torch.ones(1),
            "no known",
        ),
    ],
)
def test_a_bad_tensor_is_named(scheme, name, change, words, altered):
    with pytest.raises(ValueError, match=words) as error:
        altered(scheme, tensors={name: change})
    assert name in str(error.value)


def test_an_unused_tensor_is_named(altered):
    with pytest.warns(UserWarning, match="unused, such as extra.weight"):
        altered("int4", tensors={"extra.weight": lambda _: torch.ones(1)})


def test_a_bad_file_is_named(checkpoint, tmp_path):
    folder = shutil.copytree(checkpoint("awq")[0], tmp_path / "copy")
    shard = max(folder.glob("*.safetensors"))
    shard.write_bytes(shard.read_bytes()[:-8])
    with pytest.raises(ValueError, match=f"{shard.name} is damaged"):
        load_quantized(folder)
    shard.unlink()
    with pytest.raises(FileNotFoundError, match=shard.name):
        load_quantized(folder)
    with pytest.raises(FileNotFoundError, match="absent is no folder"):
        load_quantized(tmp_path / "absent")
