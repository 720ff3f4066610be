//! Tells what a file is. Each library recognises its own files, and none takes what is left.

use std::path::Path;

use colltune_decision_tables::files::{self, ReadError};

use crate::{Target, TargetName};

/// What a library takes a text for. Where several libraries know it, the first of these wins.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum FileKind {
    /// A file that the target's [`super::Format`] reads.
    Readable,
    /// Another of the library's files. The text follows "this seems to be".
    Unread(String),
}

/// The lines that are neither empty nor comments, with their numbers.
pub(crate) fn content_lines(text: &str) -> impl Iterator<Item = (usize, &str)> {
    let is_content =
        |line: &str| !(line.is_empty() || line.starts_with('#') || line.starts_with("//"));
    (1..)
        .zip(text.lines().map(str::trim))
        .filter(move |(_, line)| is_content(line))
}

pub(crate) fn is_json(text: &str) -> bool {
    let first = content_lines(text).next();
    first.is_some_and(|(_, line)| line.starts_with(['{', '[']) || line.starts_with("/*"))
}

/// Each word of a script or settings file, with its line and the word that follows there. That
/// is the value of a setting, however the file spells it.
pub(crate) fn word_pairs(text: &str) -> impl Iterator<Item = (usize, &str, &str)> {
    content_lines(text).flat_map(|(line, content)| {
        let code = content.split(" #").next().unwrap_or_default();
        let words = code.split(|c: char| c.is_whitespace() || "=\"'(),;".contains(c));
        let words = words.filter(|word| !word.is_empty());
        let pairs = words.clone().zip(words.skip(1).chain([""]));
        pairs.map(move |(name, value)| (line, name, value))
    })
}

/// A file of `library`'s settings, described by the first of its `pins`.
pub(crate) fn settings_file(
    library: &str,
    pins: impl Iterator<Item = (usize, String)>,
) -> FileKind {
    let pins: String = pins
        .take(10)
        .map(|(line, pin)| format!("\n  line {line} pins {pin}"))
        .collect();
    FileKind::Unread(format!(
        "a file of {library}'s settings, and no tuning file{pins}"
    ))
}

fn is_table(text: &str, origin: &Path) -> bool {
    let has_key = |wanted: &str| {
        content_lines(text).any(|(_, line)| {
            let key = line
                .trim_start_matches(['{', '"', ' '])
                .split(['"', ':'])
                .next();
            line.contains(':') && key.is_some_and(|key| key.trim().eq_ignore_ascii_case(wanted))
        })
    };
    match origin
        .extension()
        .is_some_and(|it| it == "yaml" || it == "yml")
    {
        true => has_key("version") || text.contains("collectives"),
        false => !is_json(text) && has_key("collectives"),
    }
}

fn recognised(text: &str, among: impl Iterator<Item = Target>) -> Option<(FileKind, Target)> {
    among
        .filter_map(|target| Some((target.recognise(text)?, target)))
        .min()
}

/// The target whose format the text has, or else the `given` one. [`Target::BUILTIN`] stands for
/// our YAML. The error says what the file seems to be.
pub(super) fn format_of(
    text: &str,
    origin: &Path,
    given: Option<Target>,
) -> Result<Target, ReadError> {
    if is_table(text, origin) {
        return Ok(Target::BUILTIN);
    }
    let of_given =
        Target::all().filter(|it| given.is_some_and(|given| given.library() == it.library()));
    let found = recognised(text, of_given).or_else(|| recognised(text, Target::all()));
    let (what, remedy) = match (found, given) {
        (Some((FileKind::Unread(what), _)), _) => (what, ""),
        (_, Some(target)) | (Some((_, target)), _) => return Ok(target),
        (None, None) => (
            format!("{}, in no format that colltune knows", generic_kind(text)),
            "; if it is a damaged one, name its library with --for",
        ),
    };
    let cause = format!(
        "this seems to be {what}\n  remedy: give a colltune table or a tuning file that colltune reads{remedy}"
    );
    Err(ReadError::new(origin, None, cause))
}

fn generic_kind(text: &str) -> &'static str {
    match text {
        _ if text.contains('\0') => "a binary file",
        _ if text.starts_with("#!") => "a script",
        _ if content_lines(text).next().is_none() => "an empty file",
        _ if is_json(text) => "JSON",
        _ => "text",
    }
}

/// The target that `name` stands for. The file's content settles the version.
pub fn target_for_file(name: TargetName, path: &Path) -> Target {
    // A pipe can be read only once.
    let content = path
        .is_file()
        .then(|| files::read_bytes(path).ok())
        .flatten();
    let found = content.and_then(|it| recognised(&files::decode(&it), name.targets().into_iter()));
    name.target(found.map(|(_, target)| target))
}
