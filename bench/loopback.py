"""What bare TCP sockets carry on this host's loopback: 32 bytes a ray one way and 16 the other.

There is no framing, no copy but the kernel's, and no tracing. Each end of a connection has a
process to itself, and answers piece by piece. It shows how fast the host is at the moment.
"""

import argparse
import json
import multiprocessing
import socket
import time

import numpy as np

#: The bytes of a ray, and of its record.
SIZES = (32, 16)
#: How long any process waits for another, in seconds.
PATIENCE = 60


def connected():
    with socket.create_server(("127.0.0.1", 0)) as server:
        ends = socket.create_connection(server.getsockname()), server.accept()[0]
    for end in ends:
        end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return ends


def receive(end, piece):
    while piece:
        count = end.recv_into(piece)
        if count == 0:
            raise ConnectionError("the other end has gone")
        piece = piece[count:]


def work(end, is_client, pieces, piece_rays, ahead, runs, barrier):
    rays, records = (
        [memoryview(row) for row in np.ones((pieces, piece_rays * size), "u1")] for size in SIZES
    )
    end.settimeout(PATIENCE)
    for _ in range(runs):
        barrier.wait()
        for index in range(pieces + ahead):
            if is_client:
                if index < pieces:
                    end.sendall(rays[index])
                if index >= ahead:
                    receive(end, records[index - ahead])
            elif index < pieces:
                receive(end, rays[index])
                end.sendall(records[index])
        barrier.wait()


def rate(connections, rays, runs):
    """The median of million rays a second."""
    # Many connections gain from staying in the cache, and one from keeping both its ends busy.
    piece_rays, ahead = (8192, 0) if connections > 1 else (32768, 1)
    pieces = max(rays // connections // piece_rays, 1)
    fork = multiprocessing.get_context("fork")
    barrier = fork.Barrier(2 * connections + 1, timeout=PATIENCE)
    for _ in range(connections):
        for end, is_client in zip(connected(), (True, False), strict=True):
            arguments = (end, is_client, pieces, piece_rays, ahead, runs, barrier)
            fork.Process(target=work, args=arguments, daemon=True).start()
    seconds = []
    for _ in range(runs):
        start = time.perf_counter()
        barrier.wait()
        barrier.wait()
        seconds.append(time.perf_counter() - start)
    return round(connections * pieces * piece_rays / np.median(seconds) / 1e6, 1)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rays", type=int, default=2048 * 2048)
    parser.add_argument("--runs", type=int, default=15)
    parser.add_argument("--connections", type=int, nargs="+", default=[1, 16])
    options = parser.parse_args()
    rates = {count: rate(count, options.rays, options.runs) for count in options.connections}
    print(json.dumps({"median_mrays_per_second_by_connections": rates}))


if __name__ == "__main__":
    main()
