"""Time zfec beside its Go port, both called from Python, on one segment of 1 MiB at 3-of-10.

Usage: time_zfec.py ROUNDS, with the binding on PYTHONPATH.
"""

import importlib
import os
import statistics
import sys
import timeit
from collections.abc import Callable

import zfec  # type: ignore[import-not-found]

# The generated binding. mypy would take the Go package's folder for it.
erasure = importlib.import_module("erasure")

K, N, CALLS = 3, 10, 10


def compare(
    name: str, legacy: Callable[[], list[bytes]], go: Callable[[], list[bytes]]
) -> None:
    if legacy() != go():
        sys.exit(f"{name}: the two sides differ")
    rounds = [
        [timeit.timeit(f, number=CALLS) / CALLS * 1e3 for f in (legacy, go)]
        for _ in range(int(sys.argv[1]))
    ]
    theirs, ours = (statistics.median(side) for side in zip(*rounds, strict=True))
    ratios = sorted(b / a for a, b in rounds)
    spread = f"{statistics.median(ratios):.2f} ({ratios[0]:.2f} to {ratios[-1]:.2f})"
    print(f"  {name:<26}{theirs:>8.3f} ms{ours:>8.3f} ms   {spread}")


def main() -> None:
    data, every = [os.urandom(-(-(1 << 20) // K)) for _ in range(K)], list(range(N))
    encoder, decoder = zfec.Encoder(K, N), zfec.Decoder(K, N)
    blocks = encoder.encode(data, every)

    def decoding(numbers: list[int]) -> None:
        some = [blocks[i] for i in numbers]
        name = "decode from " + ", ".join(map(str, numbers))
        compare(
            name,
            lambda: decoder.decode(some[:], numbers[:]),
            lambda: erasure.decode(K, N, some, numbers),
        )

    print(f"  {'A SEGMENT OF 1 MiB':<26}{'ZFEC':>11}{'GO':>11}   GO / ZFEC")
    compare(
        "encode",
        lambda: encoder.encode(data, every),
        lambda: erasure.encode(K, N, data, every),
    )
    decoding([7, 8, 9])
    decoding([0, 1, 2])


if __name__ == "__main__":
    main()
