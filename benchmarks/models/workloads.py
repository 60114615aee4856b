"""Hugging Face's model classes, with random weights."""

import abc
import functools
from collections.abc import Callable
from typing import Any, TypeAlias

import torch
import transformers
from transformers import BartModel, BertModel, GPT2LMHeadModel, LlamaForCausalLM

Compiler: TypeAlias = Callable[..., Any]
"""Takes a model, and any of `torch.compile`'s keywords."""

_PROMPT_ROWS = 8192
"""A cache is filled so many tokens at a time, which bounds the memory."""


class Workload(abc.ABC):
    """Equal seeds give equal weights and inputs, whatever the type."""

    def __init__(self, model: Any, dtype: Any, compiler: Compiler) -> None:
        self.model = model.to(torch.bfloat16).to(dtype)
        self.forward = compiler(self.model)

    @abc.abstractmethod
    def step(self) -> None:
        """What is timed."""

    @abc.abstractmethod
    def result(self) -> Any:
        """What is checked. Asking changes nothing."""

    def rewind(self) -> None:  # noqa: B027
        """Makes room for 50 steps."""


def llama(layers: int = 16) -> Any:
    config = transformers.LlamaConfig(
        hidden_size=2048,
        intermediate_size=8192,
        num_hidden_layers=layers,
        num_attention_heads=32,
        num_key_value_heads=8,
        vocab_size=128256,
        rms_norm_eps=1e-5,
        tie_word_embeddings=True,
    )
    return LlamaForCausalLM(config).eval().requires_grad_(False)


def _qwen() -> Any:
    config = transformers.Qwen3Config(
        hidden_size=1024,
        intermediate_size=3072,
        num_hidden_layers=28,
        num_attention_heads=16,
        num_key_value_heads=8,
        head_dim=128,
        vocab_size=151936,
        tie_word_embeddings=True,
    )
    return transformers.Qwen3ForCausalLM(config).eval().requires_grad_(False)


def _causal(name: str, **sizes: Any) -> Any:
    config = transformers.AutoConfig.for_model(name, **sizes)
    model = transformers.AutoModelForCausalLM.from_config(config)
    return model.eval().requires_grad_(False)


def _gemma() -> Any:
    return _causal(
        "gemma3_text",
        hidden_size=1152,
        intermediate_size=6912,
        num_hidden_layers=26,
        num_attention_heads=4,
        num_key_value_heads=1,
        vocab_size=262144,
        sliding_window=512,
    )


def _mistral() -> Any:
    return _causal(
        "mistral",
        hidden_size=3072,
        intermediate_size=9216,
        num_hidden_layers=26,
        head_dim=128,
        vocab_size=131072,
        tie_word_embeddings=True,
    )


DECODERS: dict[str, Callable[[], Any]] = {
    "llama": llama,
    "qwen": _qwen,
    "gemma": _gemma,
    "phi": lambda: _causal("phi"),
    "mistral": _mistral,
    "gpt2": lambda: _causal("gpt2"),
    "mixture": lambda: _causal("qwen3_moe", num_hidden_layers=8, head_dim=128),
}
"""Llama 3.2 1B, Qwen3 0.6B, Gemma 3 1B, Phi-1.5, Mistral at Ministral 3B's sizes,
GPT-2, and eight layers like those of Qwen3-30B-A3B."""


class LlamaPrefill(Workload):
    """Llama 3.2 1B's first token after a prompt."""

    def __init__(self, tokens: int, dtype: Any, compiler: Compiler) -> None:
        super().__init__(llama(), dtype, compiler)
        self._prompt = torch.randint(self.model.config.vocab_size, (1, tokens))

    def _logits(self) -> Any:
        return self.forward(self._prompt, use_cache=False, logits_to_keep=1).logits

    def step(self) -> None:
        self._logits()

    def result(self) -> Any:
        return self._logits().clone()


class _Step(Workload):
    """The next token, with a static cache."""

    def _start(self, cache: Any, batch: int, **inputs: Any) -> None:
        """`cache` holds a prompt, and is among the `inputs`."""
        self._token = torch.randint(self.model.config.vocab_size, (batch, 1))
        self._inputs, self._layers = inputs, cache.layers
        self._filled = int(cache.get_seq_length())
        # A full window drops a key in each step.
        self._windows = [
            (layer, layer.keys.cpu().clone(), layer.values.cpu().clone())
            for layer in cache.layers
            if layer.is_sliding
        ]

    def _logits(self) -> Any:
        # Windows also count in Python, and each new count would be a new graph.
        for layer, *_ in self._windows:
            layer.cumulative_length_int = self._filled
        return self._call(self._token, **self._inputs).logits

    def _call(self, token: Any, **inputs: Any) -> Any:
        return self.forward(token, **inputs)

    def step(self) -> None:
        self._logits()

    def result(self) -> Any:
        self.rewind()
        return self._logits().clone()

    def rewind(self) -> None:
        for layer in self._layers:
            layer.cumulative_length.fill_(self._filled)
        for layer, keys, values in self._windows:
            layer.keys.copy_(keys)
            layer.values.copy_(values)


class Decoding(_Step):
    """By default the cache is nearly full, so that few keys can be skipped."""

    def __init__(
        self,
        name: str,
        batch: int,
        dtype: Any,
        compiler: Compiler,
        *,
        filled: int = 960,
        slots: int = 1024,
    ) -> None:
        super().__init__(DECODERS[name](), dtype, compiler)
        config = self.model.config
        cache = transformers.StaticCache(config, max_cache_len=slots)
        prompt = torch.randint(config.vocab_size, (batch, filled))
        for part in prompt.split(_PROMPT_ROWS // batch, 1):
            self.model(part, past_key_values=cache, logits_to_keep=1)
        self._start(cache, batch, past_key_values=cache)


class MixtureDecoding(Decoding):
    def __init__(self, dtype: Any, compiler: Compiler) -> None:
        super().__init__("mixture", 1, dtype, compiler)
        # For the prompt, this would copy an expert for each token that chose it.
        self.model.set_experts_implementation("batched_mm")


class WhisperDecoding(_Step):
    """Whisper small's decoder, which also attends to 30 seconds of sound."""

    def __init__(self, dtype: Any, compiler: Compiler, *, filled: int = 200) -> None:
        config = transformers.WhisperConfig(
            d_model=768,
            encoder_layers=0,
            encoder_attention_heads=12,
            decoder_layers=12,
            decoder_attention_heads=12,
            decoder_ffn_dim=3072,
        )
        model = transformers.WhisperForConditionalGeneration(config)
        super().__init__(model.eval().requires_grad_(False), dtype, compiler)
        own, heard = (
            transformers.StaticCache(config, max_cache_len=slots)
            for slots in (config.max_target_positions, config.max_source_positions)
        )
        sound = torch.randn(1, config.max_source_positions, config.d_model)
        inputs = {
            "encoder_outputs": (sound.to(torch.bfloat16).to(dtype),),
            "past_key_values": transformers.EncoderDecoderCache(own, heard),
        }
        prompt = torch.randint(config.vocab_size, (1, filled))
        self.model(decoder_input_ids=prompt, **inputs)
        self._start(own, 1, **inputs)

    def _call(self, token: Any, **inputs: Any) -> Any:
        return self.forward(decoder_input_ids=token, **inputs)


class Inference(Workload):
    """BERT-base's or BART-base's last hidden states."""

    def __init__(
        self, name: str, shape: tuple[int, int], dtype: Any, compiler: Compiler
    ) -> None:
        if name == "bert":
            model = BertModel(transformers.BertConfig())
        else:
            half = {"layers": 6, "attention_heads": 12, "ffn_dim": 3072}
            halves = {f"{h}_{k}": half[k] for h in ("encoder", "decoder") for k in half}
            config = transformers.BartConfig(d_model=768, use_cache=False, **halves)
            model = BartModel(config)
        super().__init__(model.eval().requires_grad_(False), dtype, compiler)
        self._inputs = {"input_ids": torch.randint(30000, shape)}
        if name == "bart":
            self._inputs["decoder_input_ids"] = torch.randint(30000, shape)

    def step(self) -> None:
        self.forward(**self._inputs)

    def result(self) -> Any:
        return self.forward(**self._inputs).last_hidden_state.clone()


class Gpt2Training(Workload):
    """Loss, gradients and a fused AdamW update. Dropout would defeat the check."""

    def __init__(self, shape: tuple[int, int], dtype: Any, compiler: Compiler) -> None:
        config = transformers.GPT2Config(
            attn_pdrop=0.0, embd_pdrop=0.0, resid_pdrop=0.0, use_cache=False
        )
        super().__init__(GPT2LMHeadModel(config), dtype, compiler)
        self._tokens = torch.randint(config.vocab_size, shape)
        self._optimizer = torch.optim.AdamW(self.model.parameters(), 1e-6, fused=True)

    def _differentiate(self) -> None:
        self._optimizer.zero_grad()
        torch.compiler.cudagraph_mark_step_begin()
        self.forward(self._tokens, labels=self._tokens).loss.backward()

    def step(self) -> None:
        self._differentiate()
        self._optimizer.step()

    def result(self) -> Any:
        self._differentiate()
        return torch.cat([p.grad.flatten() for p in self.model.parameters()])


WORKLOADS: dict[str, Callable[[Any, Compiler], Workload]] = {
    "llama-1": lambda *args: Decoding("llama", 1, *args),
    "llama-8": lambda *args: Decoding("llama", 8, *args),
    "llama-32": lambda *args: Decoding("llama", 32, *args),
    "llama-64": lambda *args: Decoding("llama", 64, *args),
    "qwen-1": lambda *args: Decoding("qwen", 1, *args),
    "gemma-1": lambda *args: Decoding("gemma", 1, *args),
    "phi-1": lambda *args: Decoding("phi", 1, *args),
    "mistral-1": lambda *args: Decoding("mistral", 1, *args),
    "gpt2-1": lambda *args: Decoding("gpt2", 1, *args),
    "mixture-1": MixtureDecoding,
    "whisper-1": WhisperDecoding,
    "cache-256": lambda *args: Decoding("llama", 1, *args, filled=200, slots=256),
    "cache-16384": lambda *args: Decoding("llama", 1, *args, filled=200, slots=16384),
    "no-graphs": lambda dtype, compiler: Decoding(
        "llama", 1, dtype, functools.partial(compiler, mode=None)
    ),
    "prefill-100": lambda *args: LlamaPrefill(100, *args),
    "prefill-320": lambda *args: LlamaPrefill(320, *args),
    "prefill-700": lambda *args: LlamaPrefill(700, *args),
    "prefill-2048": lambda *args: LlamaPrefill(2048, *args),
    "bert-1x128": lambda *args: Inference("bert", (1, 128), *args),
    "bert-16x512": lambda *args: Inference("bert", (16, 512), *args),
    "bart-8x256": lambda *args: Inference("bart", (8, 256), *args),
    "gpt2-8x512": lambda *args: Gpt2Training((8, 512), *args),
}
