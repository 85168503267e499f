"""Continues prompts with DistilGPT2, in NumPy and tegula.ops, with a cache in pages.

All prompts advance together, and take pages from one pool as they grow.
"""

import argparse
import json
import os
import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")

import huggingface_hub as hub
import numpy as np
from numpy.typing import NDArray
from safetensors.numpy import load_file
from tokenizers import Tokenizer

from tegula import masks, ops

MODEL = "distilbert/distilgpt2"
PROMPTS = (
    "The lighthouse keeper",
    "In the middle of the nineteenth century, long before there were any computers, the best way"
    " to send a message was",
    "To make bread, you first",
)
PAGE_SIZE = 16

Array = NDArray[Any]
# Takes a layer's number, and its queries, keys and values as [tokens, heads, width].
Attend = Callable[[int, Array, Array, Array], Array]


class Model:
    """GPT-2, less its attention."""

    def __init__(self, config: dict[str, Any], weights: dict[str, Array]) -> None:
        self.config = config
        self.weights = {name.removeprefix("transformer."): x for name, x in weights.items()}

    def dense(self, x: Array, name: str) -> Any:
        return ops.matmul(x, self.weights[f"{name}.weight"]) + self.weights[f"{name}.bias"]

    def norm(self, x: Array, name: str) -> Any:
        weight, bias = self.weights[f"{name}.weight"], self.weights[f"{name}.bias"]
        return ops.layer_norm(x, weight, bias, self.config["layer_norm_epsilon"])

    def states(self, tokens: Array, positions: Array, attend: Attend) -> Any:
        x = self.weights["wte.weight"][tokens] + self.weights["wpe.weight"][positions]
        for layer in range(self.config["n_layer"]):
            mixed = self.dense(self.norm(x, f"h.{layer}.ln_1"), f"h.{layer}.attn.c_attn")
            q, k, v = mixed.reshape(len(x), 3, self.config["n_head"], -1).swapaxes(0, 1)
            x += self.dense(attend(layer, q, k, v).reshape(x.shape), f"h.{layer}.attn.c_proj")
            hidden = self.dense(self.norm(x, f"h.{layer}.ln_2"), f"h.{layer}.mlp.c_fc")
            x += self.dense(ops.gelu(hidden, approximate=True), f"h.{layer}.mlp.c_proj")
        return self.norm(x, "ln_f")

    def choose(self, states: Array) -> Any:
        """The likeliest next tokens."""
        return ops.matmul(states, self.weights["wte.weight"].T).argmax(-1)


class Cache:
    """The keys and values of all sequences, of which none may grow beyond `longest`."""

    def __init__(self, config: dict[str, Any], sequences: int, longest: int) -> None:
        pages_each = -(-longest // PAGE_SIZE)
        heads, width = config["n_head"], config["n_embd"] // config["n_head"]
        shape = (config["n_layer"], heads, sequences * pages_each, PAGE_SIZE, width)
        self.keys, self.values = np.zeros(shape, np.float32), np.zeros(shape, np.float32)
        self.lengths = np.zeros(sequences, np.int32)
        self.page_indices = np.zeros((sequences, pages_each), np.int32)
        self.free_pages = iter(range(sequences * pages_each))

    def grow(self, sequences: Array) -> tuple[Array, Array]:
        """Make room for a token at the end of each of these, and return the pages and slots."""
        places = []
        for sequence in sequences:
            page, slot = divmod(self.lengths[sequence], PAGE_SIZE)
            if slot == 0:
                self.page_indices[sequence, page] = next(self.free_pages)
            places.append((self.page_indices[sequence, page], slot))
            self.lengths[sequence] += 1
        pages, slots = np.array(places).T
        return pages, slots

    def store(self, places: tuple[Array, Array], layer: int, k: Array, v: Array) -> None:
        self.keys[layer][:, *places] = k.swapaxes(0, 1)
        self.values[layer][:, *places] = v.swapaxes(0, 1)


def read_prompts(model: Model, cache: Cache, prompts: Sequence[list[int]]) -> Any:
    """Fill the cache in one pass over the prompts, laid end to end, and return the next tokens."""
    lengths = [len(prompt) for prompt in prompts]
    owners = np.repeat(np.arange(len(prompts)), lengths)
    places = cache.grow(owners)

    def attend(layer: int, q: Array, k: Array, v: Array) -> Any:
        cache.store(places, layer, k, v)
        q, k, v = (x.swapaxes(0, 1)[None] for x in (q, k, v))
        return ops.attention(q, k, v, masks.Causal(), segment_ids=owners)[0].swapaxes(0, 1)

    positions = np.concatenate([np.arange(length) for length in lengths])
    states = model.states(np.concatenate(prompts), positions, attend)
    return model.choose(states[np.cumsum(lengths) - 1])


def advance(model: Model, cache: Cache, tokens: Array) -> Any:
    """Add one token to each sequence, and return the next ones."""
    places = cache.grow(np.arange(len(tokens)))

    def attend(layer: int, q: Array, k: Array, v: Array) -> Any:
        cache.store(places, layer, k, v)
        keys, values = cache.keys[layer], cache.values[layer]
        return ops.paged_attention(q, keys, values, cache.lengths, cache.page_indices)

    return model.choose(model.states(tokens, cache.lengths - 1, attend))


def generate(model: Model, prompts: Sequence[list[int]], count: int) -> list[list[int]]:
    longest = max(map(len, prompts)) + count
    if count < 1 or not all(prompts) or longest > model.config["n_positions"]:
        limit = model.config["n_positions"]
        raise ValueError(f"a prompt and its continuation need a token each, and at most {limit}")
    cache = Cache(model.config, len(prompts), longest)
    steps = [read_prompts(model, cache, prompts)]
    while len(steps) < count:
        steps.append(advance(model, cache, steps[-1]))
    return [list(map(int, tokens)) for tokens in zip(*steps, strict=True)]


def load() -> tuple[Model, Any]:
    download = partial(hub.hf_hub_download, MODEL)
    config = json.loads(Path(download("config.json")).read_text())
    model = Model(config, load_file(download("model.safetensors")))
    tokenizer = Tokenizer.from_file(download("tokenizer.json"))
    # From version 1 on, only a compiled one encodes.
    return model, tokenizer.compile() if hasattr(tokenizer, "compile") else tokenizer


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("prompts", nargs="*", default=PROMPTS)
    parser.add_argument("--tokens", type=int, default=40, help="to add to each prompt")
    options = parser.parse_args()

    model, tokenizer = load()
    prompts = [tokenizer.encode(prompt).ids for prompt in options.prompts]
    start = time.perf_counter()
    continuations = generate(model, prompts, options.tokens)
    seconds = time.perf_counter() - start
    for prompt, tokens in zip(options.prompts, continuations, strict=True):
        print(f"{prompt}{tokenizer.decode(tokens)}".rstrip(), end="\n\n")
    print(f"{len(prompts) * options.tokens} tokens in {seconds:.1f} s, with any compiling.")


if __name__ == "__main__":
    main()
