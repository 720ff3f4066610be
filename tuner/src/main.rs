//! The `colltune` command.

fn main() -> std::process::ExitCode {
    colltune::main()
}
