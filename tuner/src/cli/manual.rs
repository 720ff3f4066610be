//! `colltune manual`: man pages and shell completions, for whoever packages colltune.

use std::path::{Path, PathBuf};
use std::{fs, io};

use anyhow::Context;
use clap::{Command, CommandFactory};
use clap_complete::{Generator, Shell};

use crate::cli::output::{Output, Status};

/// Where each shell looks for completions, below a `share` folder.
const COMPLETIONS: [(Shell, &str, &str); 3] = [
    (Shell::Bash, "bash-completion/completions", "colltune"),
    (Shell::Zsh, "zsh/site-functions", "_colltune"),
    (Shell::Fish, "fish/vendor_completions.d", "colltune.fish"),
];

#[derive(clap::Args)]
pub struct ManualArgs {
    /// A `share` folder, such as ~/.local/share
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
}

pub fn run(ManualArgs { out }: ManualArgs, output: &Output) -> anyhow::Result<Status> {
    let shown = out.display().to_string();
    write(&out).with_context(|| format!("cannot write to {shown}"))?;
    let text = format!("Wrote man pages and completions to {shown}.");
    output.result(&serde_json::json!({ "out": shown }), text)?;
    Ok(Status::Done)
}

fn write(share: &Path) -> io::Result<()> {
    let folder = |name| {
        let folder = share.join(name);
        fs::create_dir_all(&folder).map(|()| folder)
    };
    clap_mangen::generate_to(super::Cli::command(), folder("man/man1")?)?;
    let command = public_command();
    for (shell, place, name) in COMPLETIONS {
        shell.try_generate(&command, &mut fs::File::create(folder(place)?.join(name))?)?;
    }
    Ok(())
}

/// The command line without its hidden subcommands, which completions would otherwise offer.
fn public_command() -> Command {
    let whole = super::Cli::command();
    let public = whole.get_subcommands().filter(|sub| !sub.is_hide_set());
    let mut command = Command::new("colltune")
        .bin_name("colltune")
        .version(env!("CARGO_PKG_VERSION"))
        .args(whole.get_arguments())
        .subcommands(public);
    command.build();
    command
}
