"""Runs PyTorch's attention for pytorch.c: `attention.py DEVICE DTYPE`, with a socket as its input.

It sends a byte if it can run, and gets three sizes and three operands. Then each count that it
gets is a number of calls, answered by a byte, or else 0, answered by the output.
"""

import importlib.util
import math
import socket
import struct
import sys


def main() -> None:
    if not importlib.util.find_spec("torch"):
        return
    import torch

    device = torch.device(sys.argv[1])
    dtype = {"f32": torch.float32, "f16": torch.float16, "bf16": torch.bfloat16}[sys.argv[2]]
    if device.type == "cuda" and not torch.cuda.is_available():
        return
    channel = socket.socket(fileno=sys.stdin.fileno())
    reader = channel.makefile("rb")
    channel.sendall(b".")

    sizes = struct.unpack("3q", reader.read(24))
    size = math.prod(sizes) * dtype.itemsize
    # Its fused kernels want a batch axis.
    operands = [
        torch.frombuffer(bytearray(reader.read(size)), dtype=dtype).view(1, *sizes).to(device)
        for _ in range(3)
    ]
    while request := reader.read(8):
        (count,) = struct.unpack("q", request)
        for _ in range(max(count, 1)):
            output = torch.nn.functional.scaled_dot_product_attention(*operands)
        if device.type == "cuda":
            torch.cuda.synchronize(device)
        if count:
            channel.sendall(b".")
        else:
            channel.sendall(output.cpu().contiguous().view(torch.uint8).numpy().tobytes())


if __name__ == "__main__":
    main()
