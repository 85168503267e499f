"""The examples of the kernel library: text from GPT-2, and a program in C."""

import importlib.util
import os
import re
import subprocess
from pathlib import Path

import numpy as np
import pytest
import torch
from transformers import GPT2Config, GPT2LMHeadModel

import tegula
from bench.workloads import ROOT
from tegula import masks, ops


@pytest.fixture(scope="module")
def example():
    spec = importlib.util.spec_from_file_location("generate", ROOT / "examples" / "generate.py")
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def continue_greedily(reference, prompt, count):
    tokens = list(prompt)
    with torch.no_grad():
        for _ in range(count):
            tokens.append(reference(torch.tensor([tokens])).logits[0, -1].argmax().item())
    return tokens[len(prompt) :]


def check_tokens(example, model, reference, prompts, count):
    before = tegula.stats()["launches"]
    tokens = example.generate(model, prompts, count)
    assert tegula.stats()["launches"] - before > count * reference.config.n_layer
    assert tokens == [continue_greedily(reference, prompt, count) for prompt in prompts]
    assert len({token for each in tokens for token in each}) > count / 2


def test_a_random_gpt2_gives_the_tokens_of_transformers(example):
    torch.manual_seed(0)
    sizes = {"n_layer": 2, "n_head": 2, "n_embd": 32, "vocab_size": 200, "n_positions": 64}
    config = GPT2Config(**sizes, initializer_range=0.3, bos_token_id=0, eos_token_id=0)
    reference = GPT2LMHeadModel(config).eval()
    weights = {name: x.numpy() for name, x in reference.state_dict().items()}
    prompts = [torch.randint(200, (length,)).tolist() for length in (1, 16, 29)]
    check_tokens(example, example.Model(config.to_dict(), weights), reference, prompts, 20)


@pytest.mark.full
def test_distilgpt2_gives_the_tokens_of_transformers(example):
    model, tokenizer = example.load()
    prompts = [tokenizer.encode(prompt).ids for prompt in example.PROMPTS]
    check_tokens(example, model, GPT2LMHeadModel.from_pretrained(example.MODEL), prompts, 40)


def test_the_program_in_c_gives_what_python_does(tmp_path):
    package, program = Path(tegula.__file__).parent, tmp_path / "attention"
    flags = [f"-I{package}/include", f"-L{package}", f"-Wl,-rpath,{package}", "-ltegula"]
    source = ROOT / "examples" / "attention.c"
    subprocess.run([os.environ.get("CC", "cc"), source, *flags, "-o", program], check=True)
    output = subprocess.run([program], capture_output=True, text=True, check=True).stdout

    q, k = ops.normal(1, (1, 2, 4, 8)), ops.normal(2, (1, 1, 4, 8))
    expected = ops.attention(q, k, np.eye(4, dtype=np.float32)[None, None], masks.Causal())
    printed = [float(number) for number in re.findall(r"\d\.\d+", output)]
    np.testing.assert_allclose(printed, expected.ravel(), atol=1e-4)

    failure = subprocess.run([program, "abacus:0"], capture_output=True, text=True, check=False)
    assert failure.returncode == 1
    assert "abacus" in failure.stderr
