//! Ranks find each other under real launchers.

use std::ffi::c_int;
use std::mem::ManuallyDrop;
use std::path::PathBuf;
use std::process::Command;

use colltune_algorithms::Communicator;
use libloading::os::unix::{Library, RTLD_GLOBAL, RTLD_NOW};

use crate::cases::check_every_algorithm;
use crate::job::{Job, rig};

fn job() -> Job {
    let job = Job::of(|_| {
        let mut world = Communicator::join().unwrap();
        check_every_algorithm(&mut world, 400);
        // PMIx, unlike PMI-1, serves a process more than once.
        if std::env::var_os("PMIX_RANK").is_some() {
            world = Communicator::join().unwrap();
            world.barrier().unwrap();
        }
        if world.rank() == 0 {
            let (size, nodes) = (world.size(), world.placement().nodes().len());
            let (near, far) = (world.transport_to(1), world.transport_to(size - 1));
            println!("{size} ranks on {nodes} nodes by {near} and {far}");
        }
    });
    as_root(job)
}

fn as_root(job: Job) -> Job {
    job.with("OMPI_ALLOW_RUN_AS_ROOT", 1)
        .with("OMPI_ALLOW_RUN_AS_ROOT_CONFIRM", 1)
}

#[test]
#[ignore = "needs Debian's Open MPI and MPICH, and those under COLLTUNE_TEST_MPIS"]
fn mpi_launchers_start_a_job_on_one_node() {
    let job = job();
    let others =
        PathBuf::from(std::env::var_os("COLLTUNE_TEST_MPIS").expect("set COLLTUNE_TEST_MPIS"));
    for (launcher, flags) in [
        ("mpirun.openmpi".into(), "--oversubscribe -n 3"),
        ("mpiexec.mpich".into(), "-n 3"),
        (others.join("openmpi5/bin/mpirun"), "--oversubscribe -n 3"),
        // Under a wrapper, the rank's parent is not the launcher.
        (
            others.join("openmpi5/bin/mpirun"),
            "--oversubscribe -n 3 timeout 300",
        ),
        (others.join("mvapich/bin/mpiexec"), "-n 3"),
        (others.join("mpich5/bin/mpiexec"), "-n 3"),
        (others.join("intel/bin/mpiexec.hydra"), "-n 3"),
    ] {
        let log = job.launch(Command::new(&launcher), flags.split(' '));
        assert!(
            log.contains("3 ranks on 1 nodes by shm and shm"),
            "{launcher:?}: {log}"
        );
    }
}

#[test]
#[ignore = "needs Debian's Open MPI"]
#[allow(unsafe_code)]
fn a_rank_under_pmix_can_also_start_mpi() {
    let job = Job::of(|_| {
        let mut world = Communicator::join().unwrap();
        // SAFETY: the signatures are MPI's, which allows null arguments. The library stays loaded.
        let statuses = unsafe {
            let mpi = Library::open(Some("libmpi.so.40"), RTLD_NOW | RTLD_GLOBAL);
            let mpi = ManuallyDrop::new(mpi.unwrap());
            let init = mpi.get::<extern "C" fn(usize, usize) -> c_int>(b"MPI_Init");
            let finalize = mpi.get::<extern "C" fn() -> c_int>(b"MPI_Finalize");
            [init.unwrap()(0, 0), finalize.unwrap()()]
        };
        world.barrier().unwrap();
        println!("{statuses:?} on one of {}", world.size());
    });
    let log = as_root(job).launch(
        Command::new("mpirun.openmpi"),
        ["--oversubscribe", "-n", "2"],
    );
    assert_eq!(log.matches("[0, 0] on one of 2").count(), 2, "{log}");
}

#[test]
#[ignore = "needs root, Slurm, Open MPI and MPICH"]
fn launchers_start_a_job_across_slurm_nodes() {
    let script = r#"set -e
        for kind in none pmi2 pmix; do srun --mpi=$kind -N1 -n3 "$@"; done
        for kind in none pmi2 pmix; do srun --mpi=$kind -N3 --ntasks-per-node=2 "$@"; done
        salloc -N3 -n6 --ntasks-per-node=2 mpirun.openmpi --bind-to none "$@"
        salloc -N3 -n6 --ntasks-per-node=2 mpiexec.mpich "$@"
    "#;
    let log = job().launch(rig("slurm-cluster"), ["sh", "-c", script, "sh"]);
    assert_eq!(
        log.matches("3 ranks on 1 nodes by shm and shm").count(),
        3,
        "{log}"
    );
    assert_eq!(
        log.matches("6 ranks on 3 nodes by shm and tcp").count(),
        5,
        "{log}"
    );
}
