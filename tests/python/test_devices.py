"""`tegula.devices()` on OpenCL, in processes that make life hard for it."""

import functools
import subprocess
from pathlib import Path

import devices
import scripts

run_script = functools.partial(scripts.run_in, Path(__file__).parent)


def test_opencl_is_listed_beside_another_llvm_and_leaves_the_interrupt(tmp_path):
    """TensorFlow 2.21 makes its LLVM global. PoCL dies if it calls this one."""
    library = tmp_path / "libother_llvm.so"
    text = "void _ZN4llvm11LLVMContextC1Ev(void) { __builtin_trap(); }"
    command = ["cc", "-shared", "-fPIC", "-xc", "-", "-o", library]
    subprocess.run(command, input=text, text=True, check=True)
    source = f"""
        import ctypes, signal, tegula
        ctypes.CDLL({str(library)!r}, ctypes.RTLD_GLOBAL)
        signal.signal(signal.SIGINT, lambda *_: print("interrupted"))
        listed = {{device.id: device for device in tegula.devices()}}
        device = listed["opencl:0"]
        assert next(iter(listed)) == "cpu:0"
        assert device.driver == "opencl" and device.name and device.memory_bytes > 2**20
        assert tegula.stats()["launches"] == tegula.stats()["bytes_to_device"] == 0
        signal.raise_signal(signal.SIGINT)
    """
    process = run_script(source, **devices.opencl())
    assert (process.stdout, process.stderr) == ("interrupted\n", "")


def test_an_unknown_driver_is_an_error():
    source = """
        import tegula
        try:
            tegula.devices()
        except ValueError as error:
            print(error)
    """
    message = run_script(source, TEGULA_DEVICES="cpu,vulkan").stdout
    assert message.startswith("TEGULA_DEVICES is not understood: no driver is named vulkan")
    assert "opencl" in message
