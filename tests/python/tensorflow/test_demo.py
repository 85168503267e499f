"""The examples: the demo, with and without the model hub, and training on digits."""

import re
import socket

import pytest
import support

from bench.workloads import ROOT


def run_example(name, **variables):
    source = f"import runpy; runpy.run_path({str(ROOT / 'examples' / name)!r}, run_name='__main__')"
    return support.run_script(source, **variables).stdout


def run_demo(**variables):
    output = run_example("demo.py", **variables)
    assert len(re.findall(r"With(out)? Tegula: [\d.]+ ms", output)) == 2
    assert float(re.search(r"logits differ by (\S+)\.", output)[1]) < 1e-4
    return output


@pytest.mark.full
def test_without_a_hub_it_says_so_and_uses_random_weights(tmp_path):
    with socket.socket() as refusing:
        refusing.bind(("127.0.0.1", 0))
        endpoint = f"http://127.0.0.1:{refusing.getsockname()[1]}"
        output = run_demo(HF_ENDPOINT=endpoint, HF_HUB_CACHE=tmp_path, no_proxy="127.0.0.1")
    assert "out of reach" in output
    assert "random weights" in output


@pytest.mark.full
def test_pretrained_weights_see_a_cat():
    output = run_demo()
    if "out of reach" in output:
        pytest.skip("needs the model hub")
    assert len(re.findall(r"first\)\n.*% .*cat", output)) == 2


@pytest.mark.full
def test_digits_are_learnt_to_their_usual_accuracy():
    output = run_example("train_digits.py", TEGULA_STRICT=1)
    assert int(re.search(r"launched (\d+) kernels", output)[1]) > 0
    assert float(re.search(r"360 unseen digits: (\S+)%", output)[1]) > 97
