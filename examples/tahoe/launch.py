"""Run Tahoe-LAFS as `tahoe` would, but with every port on loopback.

With GRAFT_DATA set, zfec's encode and decode follow the migration `erasure`.
"""

import importlib
import ipaddress
import os
import socket
import sys
from typing import Any

LOOPBACK = {socket.AF_INET: "127.0.0.1", socket.AF_INET6: "::1"}


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:  # a name, which could stand for any address
        return False


def keep_to_loopback() -> None:
    """A node opens a port for its log on every interface, and has no setting against that."""
    bind = socket.socket.bind

    def bind_locally(self: socket.socket, address: Any) -> None:
        if self.family in LOOPBACK:
            host = (
                LOOPBACK[self.family]
                if address[0] in ("", "0.0.0.0", "::")
                else address[0]
            )
            if not is_loopback(host):
                raise PermissionError(
                    f"launch.py binds only loopback addresses, and not {host}"
                )
            address = (host, *address[1:])
        bind(self, address)

    socket.socket.bind = bind_locally  # type: ignore[method-assign,assignment]


def cut_zfec_over() -> None:
    """zfec's classes are written in C, so each is replaced by one whose method can be wrapped."""
    import zfec  # type: ignore[import-not-found]

    # The generated binding. mypy would take the Go package's folder for it.
    erasure = importlib.import_module("erasure")

    def moving(legacy: Any, method: str, go: Any) -> type:
        def start(self: Any, k: int, n: int) -> None:
            self.k, self.n, self.legacy = k, n, legacy(k, n)

        def call(self: Any, blocks: list[bytes], numbers: list[int]) -> Any:
            return getattr(self.legacy, method)(blocks, numbers)

        cutover = erasure.cutover(
            "erasure",
            go=go,
            effect="none",
            key=lambda self, blocks, numbers: bytes(blocks[0][:16]),
            arguments=lambda self, blocks, numbers: (self.k, self.n, blocks, numbers),
            raises=zfec.Error,
        )
        return type(legacy.__name__, (), {"__init__": start, method: cutover(call)})

    zfec.Encoder = moving(zfec.Encoder, "encode", erasure.encode)
    zfec.Decoder = moving(zfec.Decoder, "decode", erasure.decode)


if __name__ == "__main__":
    keep_to_loopback()
    if "GRAFT_DATA" in os.environ:
        cut_zfec_over()

    from allmydata.scripts.runner import run  # type: ignore[import-not-found]

    sys.exit(run())
