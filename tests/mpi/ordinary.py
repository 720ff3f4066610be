"""What ordinary.c does, through mpi4py, which opens its library with RTLD_LOCAL."""

import os
import time
import zlib
from array import array

from mpi4py import MPI

world = MPI.COMM_WORLD
rank, size = world.rank, world.size

name = f"arrived.{world.bcast(os.getpid())}"
if rank == size - 1:
    time.sleep(0.05)
    open(name, "w").close()
world.Barrier()
assert os.path.exists(name), "wrong barrier"
total = array("i", [0])
world.Allreduce(array("i", [rank]), total)
assert total[0] == size * (size - 1) // 2, "wrong allreduce"
if rank == 0:
    os.unlink(name)

for count in 255, 256:
    mine = array("f", [1 / (3 + rank * 17 + i * (rank + 1) % 29) for i in range(count)])
    result, digest = array("f", mine), 0
    for _ in range(8):
        world.Reduce(mine, result)
        digest = zlib.crc32(result, digest)
    if rank == 0:
        print(f"fingerprint {digest:08x}", flush=True)
