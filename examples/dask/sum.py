"""Sums the first hundred numbers, each raised to a power, on the Dask cluster at an address."""
import socket
import sys

from distributed import Client

address, power = sys.argv[1], int(sys.argv[2])
with Client(address) as client:
    client.wait_for_workers(2)
    print(sum(client.gather(client.map(pow, range(1, 101), [power] * 100))))
    print(*sorted(client.run(socket.gethostname).values()))
