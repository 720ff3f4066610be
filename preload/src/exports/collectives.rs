//! The collectives that the shared objects define, each also in its large-count form.

use core::ffi::c_int;

use colltune_algorithms::algo::Kind;

use crate::calls::{self, Function, Next, Shape};
use crate::loader::Address;

/// Each line has a shape, then functions with their arguments. A large-count call is narrowed by
/// its arguments' names. One marked `narrow` has no such form here.
macro_rules! collectives {
    ($($shape:expr => $($($mark:ident)? $name:literal $arguments:tt),+;)*) => {
        $($(const _: () = {
            static NAME: &str = $name;
            collectives!(@one "MPI_", $name, "", $shape, $arguments);
            collectives!(@one "PMPI_", $name, "", $shape, $arguments);
            collectives!(@wide $($mark)? $name, $shape, $arguments);
        };)+)*
    };
    (@wide narrow $($rest:tt)*) => {};
    (@wide $name:literal, $shape:expr, $arguments:tt) => {
        collectives!(@one "MPI_", $name, "_c", $shape, $arguments);
        collectives!(@one "PMPI_", $name, "_c", $shape, $arguments);
    };
    (@one $prefix:literal, $name:literal, $suffix:literal, $shape:expr, ($($argument:ident)+)) => {
        const _: () = {
            #[cfg_attr(shared_object, unsafe(export_name = concat!($prefix, $name, $suffix)))]
            unsafe extern "C" fn export($($argument: usize),+) -> c_int {
                type Signature = unsafe extern "C" fn($($argument: usize),+) -> c_int;
                static NEXT: Next = Next::unknown();
                static FUNCTION: Function = Function {
                    symbol: concat!($prefix, $name, $suffix),
                    name: &NAME,
                    shape: $shape,
                    is_wide: !$suffix.is_empty(),
                    arguments: &[$(stringify!($argument)),+],
                    next: &NEXT,
                };
                // SAFETY: the arguments are the caller's own, and go to a function of the same signature.
                unsafe {
                    calls::intercept(&FUNCTION, [$($argument),+], |next, [$($argument),+]| {
                        core::mem::transmute::<Address, Signature>(next)($($argument),+)
                    })
                }
            }
            let _ = export;
        };
    };
}

collectives! {
    Shape::Own(Kind::Bcast) => "Bcast"(data count datatype root comm);
    Shape::Own(Kind::Reduce) => "Reduce"(send receive count datatype op root comm);
    Shape::Own(Kind::Allreduce) => "Allreduce"(send receive count datatype op comm);
}

#[cfg(any(profiler, not(shared_object)))]
collectives! {
    Shape::Barrier => narrow "Barrier"(comm);
    Shape::Scan =>
        "Scan"(send receive count datatype op comm),
        "Exscan"(send receive count datatype op comm);
    Shape::Blocks =>
        "Allgather"(send send_count send_type receive count datatype comm),
        "Alltoall"(send send_count send_type receive count datatype comm);
    Shape::Gather => "Gather"(send send_count send_type receive count datatype root comm);
    Shape::Scatter => "Scatter"(send send_count send_type receive count datatype root comm);
    Shape::ReduceScatter => "Reduce_scatter"(send receive counts datatype op comm);
    Shape::ReduceScatterBlock => "Reduce_scatter_block"(send receive count datatype op comm);
    Shape::Vector =>
        "Allgatherv"(send send_count send_type receive counts offsets datatype comm),
        "Alltoallv"(send send_counts send_offsets send_type receive counts offsets datatype comm),
        "Alltoallw"(send send_counts send_offsets send_types receive counts offsets types comm),
        "Gatherv"(send send_count send_type receive counts offsets datatype root comm),
        "Scatterv"(send send_counts send_offsets send_type receive count datatype root comm),
        "Neighbor_allgather"(send send_count send_type receive count datatype comm),
        "Neighbor_alltoall"(send send_count send_type receive count datatype comm),
        narrow "Neighbor_allgatherv"(send send_count send_type receive counts offsets datatype comm),
        narrow "Neighbor_alltoallv"(send send_counts send_offsets send_type receive counts offsets datatype comm),
        narrow "Neighbor_alltoallw"(send send_counts send_offsets send_types receive counts offsets types comm);
    Shape::Nonblocking =>
        narrow "Ibarrier"(comm request),
        "Ibcast"(data count datatype root comm request),
        "Ireduce"(send receive count datatype op root comm request),
        "Iallreduce"(send receive count datatype op comm request),
        "Iscan"(send receive count datatype op comm request),
        "Iexscan"(send receive count datatype op comm request),
        "Iallgather"(send send_count send_type receive count datatype comm request),
        "Ialltoall"(send send_count send_type receive count datatype comm request),
        "Igather"(send send_count send_type receive count datatype root comm request),
        "Iscatter"(send send_count send_type receive count datatype root comm request),
        "Ireduce_scatter"(send receive counts datatype op comm request),
        "Ireduce_scatter_block"(send receive count datatype op comm request),
        "Iallgatherv"(send send_count send_type receive counts offsets datatype comm request),
        "Ialltoallv"(send send_counts send_offsets send_type receive counts offsets datatype comm request),
        "Ialltoallw"(send send_counts send_offsets send_types receive counts offsets types comm request),
        "Igatherv"(send send_count send_type receive counts offsets datatype root comm request),
        "Iscatterv"(send send_counts send_offsets send_type receive count datatype root comm request),
        "Ineighbor_allgather"(send send_count send_type receive count datatype comm request),
        "Ineighbor_alltoall"(send send_count send_type receive count datatype comm request),
        narrow "Ineighbor_allgatherv"(send send_count send_type receive counts offsets datatype comm request),
        narrow "Ineighbor_alltoallv"(send send_counts send_offsets send_type receive counts offsets datatype comm request),
        narrow "Ineighbor_alltoallw"(send send_counts send_offsets send_types receive counts offsets types comm request);
}
