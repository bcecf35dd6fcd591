"""What bare TCP sockets carry on this host's loopback: 32 bytes a ray one way and 16 the other.

There is no framing, no copy but the kernel's, and no tracing, and each end of each direction has a
thread to itself. So this is about the most that a client and a daemon can expect.
"""

import argparse
import json
import socket
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np

#: The bytes of a ray, and of its record.
SIZES = (32, 16)


def connected():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return socket.create_connection(server.getsockname()), server.accept()[0]


def receive(end, array):
    rest = memoryview(array)
    while rest:
        rest = rest[end.recv_into(rest, 0, socket.MSG_WAITALL) :]


def rate(connections, rays, runs):
    """The median of million rays a second."""
    jobs = []
    for _ in range(connections):
        ends = connected()
        for size, (sender, receiver) in zip(SIZES, (ends, ends[::-1]), strict=True):
            source, target = (np.ones(rays // connections * size, "u1") for _ in range(2))
            jobs += [(sender.sendall, source), (receive, receiver, target)]
    seconds = []
    with ThreadPoolExecutor(len(jobs)) as pool:
        for _ in range(runs):
            start = time.perf_counter()
            for job in [pool.submit(*job) for job in jobs]:
                job.result()
            seconds.append(time.perf_counter() - start)
    return round(rays / np.median(seconds) / 1e6, 1)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rays", type=int, default=2048 * 2048)
    parser.add_argument("--runs", type=int, default=15)
    parser.add_argument("--connections", type=int, nargs="+", default=[1, 8])
    options = parser.parse_args()
    rates = {count: rate(count, options.rays, options.runs) for count in options.connections}
    print(json.dumps({"median_mrays_per_second_by_connections": rates}))


if __name__ == "__main__":
    main()
