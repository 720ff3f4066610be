//! Estimates π on several processes, under a decision table.
//!
//! ```sh
//! cargo run --release -p colltune-algorithms --example collectives -- [TABLE]
//! ```
//!
//! Without a table it uses `COLLTUNE_TABLE`, or else the built-in rules. It starts two ranks on
//! this machine, unless `mpirun`, `mpiexec` or `srun` has started it.

use std::env;
use std::process::ExitCode;

use colltune_algorithms::{Error, Max, Options, Sum, relaunch};

fn main() -> ExitCode {
    run().unwrap_or_else(|error| {
        // One write, so that the ranks' messages do not interleave.
        let message = format!("error: {error}\n");
        eprint!("{message}");
        ExitCode::FAILURE
    })
}

fn run() -> Result<ExitCode, Error> {
    if let Some(status) = relaunch(2)? {
        return Ok(status);
    }
    let mut world = match env::args_os().nth(1) {
        Some(table) => Options::new().table(table).join()?,
        None => Options::new().join()?,
    };
    let (rank, size) = (world.rank(), world.size());

    // Rank 0 decides how finely to integrate 4 / (1 + x²) from 0 to 1.
    let mut strips = [if rank == 0 { 1_000_000 } else { 0 }];
    world.broadcast(&mut strips, 0)?;
    let width = 1.0 / f64::from(strips[0]);
    let own = (rank..strips[0]).step_by(size as usize);
    let middles = own.map(|strip| (f64::from(strip) + 0.5) * width);
    let area: f64 = middles.map(|x| 4.0 * width / (1.0 + x * x)).sum();

    let (mut pi, mut largest) = ([0.0], [0.0]);
    world.allreduce(&[area], &mut pi, Sum)?;
    world.reduce(&[area], &mut largest, Max, 0)?;
    if rank == 0 {
        let ([pi], [largest]) = (pi, largest);
        println!("{size} ranks find π = {pi:.9}; the largest share is {largest:.3}");
    }
    Ok(ExitCode::SUCCESS)
}
