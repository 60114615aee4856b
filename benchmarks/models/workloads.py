"""Hugging Face's model classes, with random weights."""

import abc
from collections.abc import Callable
from typing import Any, TypeAlias

import torch
import transformers
from transformers import BartModel, BertModel, GPT2LMHeadModel, LlamaForCausalLM

Compiler: TypeAlias = Callable[[Any], Any]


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
        """Makes room for some hundreds of steps."""


def _llama() -> Any:
    config = transformers.LlamaConfig(
        hidden_size=2048,
        intermediate_size=8192,
        num_hidden_layers=16,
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


DECODERS = {"llama": _llama, "qwen": _qwen}
"""Llama 3.2 1B, and Qwen3 0.6B."""


class LlamaPrefill(Workload):
    """Llama 3.2 1B's first token after a prompt."""

    def __init__(self, tokens: int, dtype: Any, compiler: Compiler) -> None:
        super().__init__(_llama(), dtype, compiler)
        self._prompt = torch.randint(self.model.config.vocab_size, (1, tokens))

    def _logits(self) -> Any:
        return self.forward(self._prompt, use_cache=False, logits_to_keep=1).logits

    def step(self) -> None:
        self._logits()

    def result(self) -> Any:
        return self._logits().clone()


class Decoding(Workload):
    """The next token, with a static cache that is half full."""

    _CACHE, _PROMPT = 1024, 512

    def __init__(self, name: str, batch: int, dtype: Any, compiler: Compiler) -> None:
        super().__init__(DECODERS[name](), dtype, compiler)
        config = self.model.config
        self._cache = transformers.StaticCache(config, max_cache_len=self._CACHE)
        prompt = torch.randint(config.vocab_size, (batch, self._PROMPT))
        self.model(prompt, past_key_values=self._cache, logits_to_keep=1)
        self._token = torch.randint(config.vocab_size, (batch, 1))

    def _logits(self) -> Any:
        return self.forward(self._token, past_key_values=self._cache).logits

    def step(self) -> None:
        self._logits()

    def result(self) -> Any:
        self.rewind()
        return self._logits().clone()

    def rewind(self) -> None:
        for layer in self._cache.layers:
            layer.cumulative_length.fill_(self._PROMPT)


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
    "qwen-1": lambda *args: Decoding("qwen", 1, *args),
    "prefill-100": lambda *args: LlamaPrefill(100, *args),
    "prefill-320": lambda *args: LlamaPrefill(320, *args),
    "prefill-700": lambda *args: LlamaPrefill(700, *args),
    "prefill-2048": lambda *args: LlamaPrefill(2048, *args),
    "bert-1x128": lambda *args: Inference("bert", (1, 128), *args),
    "bert-16x512": lambda *args: Inference("bert", (16, 512), *args),
    "bart-8x256": lambda *args: Inference("bart", (8, 256), *args),
    "gpt2-8x512": lambda *args: Gpt2Training((8, 512), *args),
}
