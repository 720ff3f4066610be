! Makes the calls of known.c through the module mpi_f08.
program known
  use mpi_f08
  use iso_c_binding
  implicit none
  integer :: rank, turn, in(100) = 0, out(100), counts(4) = [1, 2, 3, 4], offsets(4) = [0, 1, 3, 6]
  type(MPI_Comm) :: half
  type(MPI_Request) :: request
  type(MPI_Datatype) :: pair
  type(MPI_Op) :: op
  procedure(MPI_User_function) :: keep_last

  call MPI_Init()
  call MPI_Comm_rank(MPI_COMM_WORLD, rank)
  call MPI_Comm_split(MPI_COMM_WORLD, rank / 2, 0, half)
  call MPI_Type_contiguous(2, MPI_INTEGER, pair)
  call MPI_Type_commit(pair)
  call MPI_Op_create(keep_last, .false., op)
  do turn = 0, 6
    call MPI_Bcast(in, 100, MPI_INTEGER, mod(turn, 4), MPI_COMM_WORLD)
    if (turn < 5) call MPI_Allreduce(in, out, 3, MPI_INTEGER, MPI_SUM, half)
    if (turn < 3) call MPI_Barrier(MPI_COMM_WORLD)
  end do
  call MPI_Bcast(in, 8, pair, 0, MPI_COMM_WORLD)
  call MPI_Reduce(in, out, 10, MPI_INTEGER, op, 1, MPI_COMM_WORLD)
  call MPI_Gather(in, 2, MPI_INTEGER, out, 2, MPI_INTEGER, 3, MPI_COMM_WORLD)
  call MPI_Scatter(in, 5, MPI_INTEGER, out, 5, MPI_INTEGER, 2, MPI_COMM_WORLD)
  call MPI_Alltoall(in, 6, MPI_INTEGER, out, 6, MPI_INTEGER, MPI_COMM_WORLD)
  call MPI_Reduce_scatter(in, out, counts, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD)
  call MPI_Gatherv(in, rank + 1, MPI_INTEGER, out, counts, offsets, MPI_INTEGER, 0, MPI_COMM_WORLD)
  call MPI_Iallgatherv(in, rank + 1, MPI_INTEGER, out, counts, offsets, MPI_INTEGER, MPI_COMM_WORLD, request)
  call MPI_Wait(request, MPI_STATUS_IGNORE)
  call MPI_Finalize()
end program

subroutine keep_last(left, right, count, datatype)
  use mpi_f08
  use iso_c_binding
  type(c_ptr), value :: left, right
  integer :: count
  type(MPI_Datatype) :: datatype
end subroutine
