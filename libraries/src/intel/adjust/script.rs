//! Finds what a script, modulefile or configuration file does to the `I_MPI_ADJUST_*` variables.
//!
//! Only plain statements are read. Any other mention of a variable depends on running the file.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;

use super::commands::{ScriptCommand, commands};
use super::write::{BEGIN, END};
use super::{FUNCTION, PREFIX};

#[derive(Clone, Debug)]
pub struct Mention {
    pub line: usize,
    pub variable: String,
    pub action: VariableAction,
    /// Why it takes running the file to know the effect.
    pub doubt: Option<&'static str>,
    /// Whether its line holds this statement and no other.
    pub has_own_line: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub enum VariableAction {
    Sets {
        value: String,
        /// The job sizes for which it is set.
        procs: RangeInclusive<u32>,
        scope: SettingScope,
        /// Whether a shell would end the value at a `;`.
        is_cut: bool,
    },
    Unsets,
    Exports,
    Other,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum SettingScope {
    Environment,
    /// An assignment without `export`.
    Shell,
    OneLaunch,
    /// A line that colltune wrote.
    Table,
}

/// Every mention in the file's order, including those of other `I_MPI_` variables.
pub fn mentions(text: &str) -> Vec<Mention> {
    let (mut found, mut launches, mut runs_commands) = (Vec::new(), 0, text.starts_with("#!"));
    for command in commands(&without_own_code(text)) {
        let words = words(&command.text);
        let program = words
            .iter()
            .find(|word| !is_assignment(word) && !is_wrapper(word));
        let program = program.map_or("", String::as_str);
        let prints = matches!(program, "echo" | "printf" | "puts")
            && !command.text.replace(">&", "").contains('>');
        let mut actions = actions(&words, program, &command);
        let read = BTreeSet::from_iter(actions.iter().map(|it| it.0.clone()));
        let unread = names(&command.text).filter(|name| !prints && !read.contains(*name));
        actions.extend(unread.map(|name| (name.to_owned(), VariableAction::Other)));
        for (variable, action) in actions.into_iter().filter(|it| it.0.starts_with("I_MPI_")) {
            let scope = action.scope();
            let doubt = match &action {
                VariableAction::Other => Some("this is no plain assignment"),
                VariableAction::Sets { value, .. } if value.contains(['$', '`']) => {
                    Some("the shell decides the value")
                }
                _ if scope == Some(SettingScope::Table) => None,
                _ if command.is_conditional => {
                    Some("it depends on running the script whether this line is reached")
                }
                _ if launches > 0 => Some("the variable changes after a launch"),
                _ => None,
            };
            let is_statement = action != VariableAction::Other && !is_launcher(program);
            found.push(Mention {
                line: command.line,
                variable,
                action,
                doubt,
                has_own_line: command.has_own_line && is_statement,
            });
        }
        launches += usize::from(is_launcher(program));
        runs_commands |= !program.is_empty() && words.get(1).is_none_or(|word| word != "=");
    }
    let exports = |it: &&Mention| {
        it.action == VariableAction::Exports || it.action.scope() == Some(SettingScope::Environment)
    };
    let exported = BTreeSet::from_iter(found.iter().filter(exports).map(|it| it.variable.clone()));
    for mention in &mut found {
        mention.doubt = mention.doubt.or(match mention.action.scope() {
            Some(SettingScope::OneLaunch) if launches > 1 => {
                Some("the value is for one launch of several")
            }
            Some(SettingScope::Shell) if runs_commands && !exported.contains(&mention.variable) => {
                Some("the script does not export it")
            }
            _ => None,
        });
    }
    found
}

impl VariableAction {
    fn scope(&self) -> Option<SettingScope> {
        match self {
            Self::Sets { scope, .. } => Some(*scope),
            _ => None,
        }
    }
}

/// The text with the shell code that export wrote blanked out, but for the lines that give values.
fn without_own_code(text: &str) -> String {
    let (mut kept, mut ours) = (String::new(), false);
    for line in text.lines() {
        ours = line == BEGIN || ours && line != END;
        let gives_value = line
            .strip_prefix(FUNCTION)
            .is_some_and(|rest| rest.starts_with(' '));
        kept.extend([if ours && !gives_value { "" } else { line }, "\n"]);
    }
    kept
}

/// The variables that a command names without merely reading them.
fn names(text: &str) -> impl Iterator<Item = &str> {
    let is_letter = |c: char| c.is_ascii_alphanumeric() || c == '_';
    text.match_indices(PREFIX).filter_map(move |(at, _)| {
        let (before, rest) = text.split_at(at);
        let (name, after) = rest.split_at(rest.find(|c| !is_letter(c)).unwrap_or(rest.len()));
        let assigns = after.starts_with('=') || after.starts_with(":=");
        let reads = before.ends_with('$') || before.ends_with("${") && !assigns;
        (!reads && !before.ends_with(is_letter)).then_some(name)
    })
}

/// A Lua call with nothing but quoted arguments gives the same words as a shell's command.
fn words(text: &str) -> Vec<String> {
    let parts = Vec::from_iter(text.split(['"', '\'']).map(str::trim));
    let function = parts[0].strip_suffix('(').map(str::trim_end);
    match (function, &parts[1..]) {
        (Some("setenv" | "pushenv"), &[name, ",", value, ")"]) => {
            ["setenv", name, value].map(Into::into).into()
        }
        (Some("unsetenv"), &[name, ")"]) => ["unsetenv", name].map(Into::into).into(),
        _ => shlex::split(text).unwrap_or_default(),
    }
}

fn is_assignment(word: &str) -> bool {
    let name = word.split_once('=').map_or("", |it| it.0);
    !name.is_empty() && name.bytes().all(|b| b.is_ascii_alphanumeric() || b == b'_')
}

fn is_wrapper(word: &str) -> bool {
    matches!(
        word,
        "then" | "else" | "do" | "time" | "env" | "exec" | "nohup"
    )
}

/// A program that a variable names, or that lies in the job's folder, may start ranks too.
fn is_launcher(program: &str) -> bool {
    let name = program.rsplit('/').next().unwrap_or_default();
    ["mpirun", "mpiexec", "srun"]
        .iter()
        .any(|it| name.starts_with(it))
        || program.starts_with("./")
        || name.starts_with('$')
}

/// What a plain statement does to each variable.
fn actions(
    words: &[String],
    program: &str,
    command: &ScriptCommand,
) -> Vec<(String, VariableAction)> {
    use SettingScope::{Environment, OneLaunch, Shell, Table};
    let in_shell = matches!(program, "export" | "declare" | "typeset") || is_launcher(program);
    let set = |(name, value): (&str, &str), scope, procs| {
        let is_cut = in_shell && command.has_bare_semicolon && value.contains(';');
        let value = value.into();
        (
            name.to_owned(),
            VariableAction::Sets {
                value,
                procs,
                scope,
                is_cut,
            },
        )
    };
    let always = |pair, scope| set(pair, scope, 1..=u32::MAX);
    let words = Vec::from_iter(
        words
            .iter()
            .map(String::as_str)
            .skip_while(|it| is_wrapper(it)),
    );
    match words[..] {
        ["unset" | "unsetenv", ref names @ ..] => names
            .iter()
            .map(|&it| (it.into(), VariableAction::Unsets))
            .collect(),
        ["export", ref rest @ ..] | ["declare" | "typeset", "-x", ref rest @ ..]
            if !rest.iter().any(|it| it.starts_with(['-', '='])) =>
        {
            let exported = |word: &&str| match word.split_once('=') {
                Some((name, value)) => set((name, value), Environment, 1..=u32::MAX),
                None => (word.to_string(), VariableAction::Exports),
            };
            rest.iter().map(exported).collect()
        }
        ["setenv", name, value] => {
            vec![always((name, value.trim_matches(['{', '}'])), Environment)]
        }
        [name, "=", value] => vec![always((name, value), Shell)],
        [FUNCTION, first, last, assignment] => {
            let read = || {
                Some(set(
                    assignment.split_once('=')?,
                    Table,
                    first.parse().ok()?..=last.parse().ok()?,
                ))
            };
            Vec::from_iter(read())
        }
        _ if program.is_empty() || program.starts_with('-') || is_launcher(program) => {
            let scope = if program.is_empty() { Shell } else { OneLaunch };
            let leading = words
                .iter()
                .take_while(|it| is_assignment(it))
                .filter_map(|it| it.split_once('='));
            let is_option =
                |at: &usize| matches!(words[*at], "-genv" | "-env" | "--genv" | "--env");
            let options = (0..words.len()).filter(is_option).filter_map(|at| {
                let name = *words.get(at + 1)?;
                name.split_once('=')
                    .or_else(|| Some((name, *words.get(at + 2)?)))
            });
            leading
                .chain(options)
                .map(|pair| always(pair, scope))
                .collect()
        }
        _ => Vec::new(),
    }
}
