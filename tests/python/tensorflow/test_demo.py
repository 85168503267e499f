"""The demo, with and without the model hub."""

import re
import socket

import pytest
import support

from bench.workloads import ROOT


def run_demo(**variables):
    source = (
        f"import runpy; runpy.run_path({str(ROOT / 'examples/demo.py')!r}, run_name='__main__')"
    )
    output = support.run_script(source, **variables).stdout
    assert len(re.findall(r"With(out)? Tegula: [\d.]+ ms", output)) == 2
    assert float(re.search(r"logits differ by (\S+)\.", output)[1]) < 1e-4
    return output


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
