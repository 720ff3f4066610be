"""Makes the calls of known.c through mpi4py, and checks the vector ones."""

from array import array

from mpi4py import MPI


def ints(count, value=0):
    return array("i", [value] * count)


world = MPI.COMM_WORLD
rank, counts = world.rank, [1, 2, 3, 4]
half = world.Split(rank // 2)
for call in range(7):
    world.Bcast(ints(100), call % 4)
for _ in range(5):
    half.Allreduce(ints(3), ints(3))
for _ in range(3):
    world.Barrier()
world.Bcast([ints(16), 8, MPI.INT.Create_contiguous(2).Commit()])
world.Reduce(ints(10), ints(10), MPI.Op.Create(lambda left, right, datatype: None, commute=False), 1)
world.Gather(ints(2), ints(8), 3)
world.Scatter(ints(20), ints(5), 2)
world.Alltoall(ints(24), ints(24))
share, gathered, everywhere = ints(rank + 1), ints(10), ints(10)
world.Reduce_scatter(ints(10, 1), share, counts)
world.Gatherv(ints(rank + 1, rank), [gathered, counts] if rank == 0 else None, 0)
world.Iallgatherv(ints(rank + 1, rank), [everywhere, counts]).Wait()
assert list(everywhere) == [0, 1, 1, 2, 2, 2, 3, 3, 3, 3] and share == ints(rank + 1, 4)
assert rank != 0 or gathered == everywhere
