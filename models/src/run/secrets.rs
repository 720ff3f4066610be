//! The values that a launcher line gives to variables. They may be tokens or passwords, so they
//! stay out of whatever others can read.
//!
//! The rule knows no launcher. A value is the rest of a word after `NAME=`, or the word after
//! `NAME` where that follows a flag which ends in `env`.

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

/// Stands for a value.
pub const HIDDEN: &str = "(hidden)";

/// What separates the assignments within one word.
const SEPARATORS: [char; 3] = [',', ';', ' '];
/// A shorter value, such as `1`, is too common to be hidden where no name stands before it.
const SHORTEST_BARE: usize = 4;

/// Variables' names and values.
#[derive(Default)]
pub struct Secrets(Vec<(String, String)>);

impl Secrets {
    pub const NONE: Self = Self(Vec::new());

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Takes the values out of a command line, and returns the rest. A line without any stays as typed.
    pub fn take_from(&mut self, line: &str) -> String {
        let Some(words) = shlex::split(line) else {
            return HIDDEN.into();
        };
        let shown = self.take_from_words(&words);
        let quoted = |word: &String| match word.contains([' ', '\t', '\'', '"', '\\']) {
            true => shlex::try_quote(word).map_or(HIDDEN.into(), String::from),
            false => word.clone(),
        };
        match shown == words {
            true => line.into(),
            false => Vec::from_iter(shown.iter().map(quoted)).join(" "),
        }
    }

    /// Like [`Self::take_from`], for a line that is already split.
    pub fn take_from_words(&mut self, words: &[String]) -> Vec<String> {
        let mut shown = Vec::new();
        for (index, word) in words.iter().enumerate() {
            shown.push(match name_before(&words[..index]) {
                Some(name) => self.take(name, word),
                None => self.take_from_word(word),
            });
        }
        shown
    }

    fn take_from_word(&mut self, word: &str) -> String {
        // In `--mpi=pmix` and `-genv=A=1`, what comes first is a flag.
        let is_flag = |name: &str| name.starts_with("--") || is_env_flag(name);
        let (mut start, mut variable) = (0, None);
        for (at, mark) in word.match_indices(|it| it == '=' || SEPARATORS.contains(&it)) {
            let name = &word[start..at];
            if mark == "=" && !is_flag(name) && !name.contains([':', '/']) {
                variable = Some((name, at + 1));
                break;
            }
            start = at + 1;
        }
        let Some((name, value_at)) = variable else {
            return self.take_from_script(word);
        };
        let (head, value) = word.split_at(value_at);
        // The word may be a list of assignments, which messages then name one by one.
        let mut parts = value.split(SEPARATORS);
        self.take(name, parts.next().unwrap_or_default());
        for (name, value) in parts.filter_map(|part| part.split_once('=')) {
            self.take(name, value);
        }
        self.take_from_script(head) + &self.take(name, value)
    }

    /// A word with spaces may be a script, as in `sh -c 'mpiexec -genv A 1 "$@"'`.
    fn take_from_script(&mut self, script: &str) -> String {
        let words = Vec::from_iter(script.split(' ').map(String::from));
        let named = |index: usize| Some((index, name_before(&words[..index])?));
        let Some((index, name)) = (0..words.len()).find_map(named) else {
            return script.into();
        };
        format!(
            "{} {}",
            words[..index].join(" "),
            self.take(name, &words[index])
        )
    }

    /// Remembers a value, and returns what stands for it.
    fn take(&mut self, name: &str, value: &str) -> String {
        if value.is_empty() || value == HIDDEN {
            return value.into();
        }
        // In `-xA=1` the name is joined to its flag.
        let name = name
            .strip_prefix('-')
            .and_then(|it| it.get(1..))
            .unwrap_or(name);
        let entry = (name.to_owned(), value.to_owned());
        if !self.0.contains(&entry) {
            // One value may begin another, which must go first.
            let at = self.0.partition_point(|(_, it)| it.len() > value.len());
            self.0.insert(at, entry);
        }
        HIDDEN.into()
    }

    /// colltune's own `text` without the values, which it gives as `NAME=value` or in backquotes.
    pub fn hide(&self, text: &str) -> String {
        self.0.iter().fold(text.into(), |text, (name, value)| {
            let text = replace_word(
                &text,
                &format!("{name}={value}"),
                &format!("{name}={HIDDEN}"),
            );
            text.replace(&format!("`{value}`"), &format!("`{HIDDEN}`"))
        })
    }

    /// Another program's `text` without the values, wherever they stand.
    pub fn hide_anywhere(&self, text: &str) -> String {
        let long = self.0.iter().filter(|(_, it)| it.len() >= SHORTEST_BARE);
        long.fold(self.hide(text), |text, (_, value)| {
            replace_word(&text, value, HIDDEN)
        })
    }

    /// A stored value after [`Self::hide_in`].
    pub fn without<T: Serialize + DeserializeOwned>(&self, stored: T) -> serde_json::Result<T> {
        if self.is_empty() {
            return Ok(stored);
        }
        let mut document = serde_json::to_value(stored)?;
        self.hide_in(&mut document);
        serde_json::from_value(document)
    }

    /// Applies [`Self::hide`] to every text in a document.
    pub fn hide_in(&self, document: &mut Value) {
        match document {
            Value::String(text) => *text = self.hide(text),
            Value::Array(items) => items.iter_mut().for_each(|it| self.hide_in(it)),
            Value::Object(fields) => fields.values_mut().for_each(|it| self.hide_in(it)),
            Value::Null | Value::Bool(_) | Value::Number(_) => {}
        }
    }
}

fn is_env_flag(word: &str) -> bool {
    word.starts_with('-') && word.to_lowercase().ends_with("env")
}

/// The variable whose value comes next, if `words` end in `-genv NAME` or `-genv=NAME`.
fn name_before(words: &[String]) -> Option<&str> {
    let (flag, name) = match words {
        [.., last] if last.starts_with('-') => last.split_once('=')?,
        [.., flag, name] => (flag.as_str(), name.as_str()),
        _ => return None,
    };
    (is_env_flag(flag) && !name.contains(['=', '/'])).then_some(name)
}

/// Replaces `old` where it is no part of a longer word.
fn replace_word(text: &str, old: &str, new: &str) -> String {
    let in_word = |it: char| it.is_alphanumeric() || it == '_';
    let (mut result, mut done) = (String::new(), 0);
    for (at, _) in text.match_indices(old) {
        if !text[..at].ends_with(in_word) && !text[at + old.len()..].starts_with(in_word) {
            result.extend([&text[done..at], new]);
            done = at + old.len();
        }
    }
    result + &text[done..]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_way_to_set_a_variable_is_hidden() {
        for (line, shown) in [
            ("run -x A=s3 -x B -n 2", "run -x A=(hidden) -x B -n 2"),
            ("run -xA=s3", "run -xA=(hidden)"),
            (
                "run -genv A s3 -env b -s3",
                "run -genv A (hidden) -env b (hidden)",
            ),
            (
                "run -genv A=s3 -genvall -v",
                "run -genv A=(hidden) -genvall -v",
            ),
            (
                "run -genv=A s3 -genv=B=s3",
                "run -genv=A (hidden) -genv=B=(hidden)",
            ),
            (
                "srun --export=ALL,A=s3,B=s3",
                "srun --export=ALL,A=(hidden)",
            ),
            ("env A='s3 /s3:=' run", "env A=(hidden) run"),
            ("run --mca list 'A=s3;B=s3'", "run --mca list A=(hidden)"),
            (
                "sh -c 'run -genv A s3 -x B=s3'",
                "sh -c 'run -genv A (hidden)(hidden)'",
            ),
            ("run -x 'A=s3", "(hidden)"),
        ] {
            assert_eq!(Secrets::default().take_from(line), shown);
        }
    }

    #[test]
    fn a_line_without_values_stays_as_typed() {
        for line in [
            "run  --mca btl 'tcp,self' -x PATH -x A=",
            "srun --mpi=pmix --export=ALL --preserve-env -v --gres=gpu:1",
            "/opt/a=b/run --map-by socket:PE=2",
            "run -x A=(hidden)",
        ] {
            let mut secrets = Secrets::default();
            assert_eq!(secrets.take_from(line), line);
            assert!(secrets.is_empty());
        }
    }

    #[test]
    fn messages_lose_the_values_and_nothing_else() {
        let mut secrets = Secrets::default();
        secrets.take_from("srun --export=N=1,T=rc,sm -genv KEY hunter2");
        assert_eq!(
            secrets.hide("N=1 and KEY=hunter2 `hunter2`, but UNPIN=1 on N=12 in 1 s"),
            "N=(hidden) and KEY=(hidden) `(hidden)`, but UNPIN=1 on N=12 in 1 s"
        );
        assert_eq!(
            secrets.hide_anywhere("rank 1: bad key hunter2"),
            "rank 1: bad key (hidden)"
        );
    }

    #[test]
    fn a_random_value_never_shows() {
        let pieces = ["Z", "Z", "=", ",", ";", " ", "-", "/", ":", "'", "é"];
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..2000 {
            let value =
                String::from_iter((0..rng.usize(..8)).map(|_| pieces[rng.usize(..pieces.len())]));
            let [joined, export] = ["A=", "--export=ALL,A="].map(|it| format!("{it}{value}"));
            let line = shlex::try_join(["run", "-x", &joined, &export, "-genv", "B", &value]);
            let shown = Secrets::default().take_from(&line.unwrap());
            assert!(!shown.contains('Z'), "{shown}");
            assert_eq!(Secrets::default().take_from(&shown), shown);
        }
    }
}
