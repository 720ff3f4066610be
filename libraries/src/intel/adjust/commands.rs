//! Splits a script into commands, and notes which of them may not run.

#[derive(Default)]
pub struct ScriptCommand {
    pub line: usize,
    /// Without comments.
    pub text: String,
    /// Inside a branch, loop, function, subshell or here-document, or after `&&` or `||`.
    pub is_conditional: bool,
    pub has_own_line: bool,
    /// An unquoted `;` stands before a digit, as in a value with ranges.
    pub has_bare_semicolon: bool,
}

#[derive(Default)]
struct CommandSplitter {
    commands: Vec<ScriptCommand>,
    current: ScriptCommand,
    /// The brackets and the blocks, such as `if`, that are open.
    brackets: usize,
    blocks: usize,
    quote: Option<char>,
    /// The line that ends the here-document that is being read.
    document_end: Option<String>,
}

pub fn commands(text: &str) -> Vec<ScriptCommand> {
    let mut splitter = CommandSplitter::default();
    for (line, content) in (1..).zip(text.lines()) {
        match &splitter.document_end {
            Some(end) if content.trim() == end => splitter.document_end = None,
            Some(_) => splitter.commands.push(ScriptCommand {
                line,
                text: content.into(),
                is_conditional: true,
                ..ScriptCommand::default()
            }),
            None => splitter.read_line(line, content),
        }
    }
    splitter.end_command(false);
    splitter.commands
}

impl CommandSplitter {
    fn read_line(&mut self, line: usize, content: &str) {
        let (earlier, continues) = (self.commands.len(), !self.current.text.is_empty());
        let mut letters = content.char_indices();
        while let Some((at, letter)) = letters.next() {
            let (rest, text) = (&content[at..], &self.current.text);
            if text.is_empty() {
                self.current.line = line;
                self.current.is_conditional |= self.brackets + self.blocks > 0;
            }
            let starts_word = text.is_empty() || text.ends_with(char::is_whitespace);
            match (self.quote, letter) {
                (Some(quote), _) if letter == quote => self.quote = None,
                (None | Some('"'), '\\') => {
                    let Some((_, escaped)) = letters.next() else {
                        return;
                    };
                    self.current.text.extend([letter, escaped]);
                    continue;
                }
                (Some(_), _) => {}
                (None, _) if text.is_empty() && letter.is_whitespace() => continue,
                (None, '#') if starts_word => break,
                // A comment in Lua.
                (None, '-')
                    if rest.starts_with("--")
                        && (text.is_empty() && !rest.starts_with("--genv")
                            || text.trim_end().ends_with(')')) =>
                {
                    break;
                }
                (None, '"' | '\'') => self.quote = Some(letter),
                (None, '(' | '{') => self.brackets += 1,
                (None, ')' | '}') => self.brackets = self.brackets.saturating_sub(1),
                (None, ';') if rest[1..].starts_with(|c: char| c.is_ascii_digit()) => {
                    self.current.has_bare_semicolon = true
                }
                (None, ';') => {
                    self.end_command(false);
                    continue;
                }
                (None, '&' | '|') if rest[1..].starts_with(letter) => {
                    letters.next();
                    self.end_command(true);
                    continue;
                }
                (None, '<')
                    if rest.starts_with("<<")
                        && !rest.starts_with("<<<")
                        && !text.ends_with('<') =>
                {
                    let word = rest.trim_start_matches(['<', '-', ' ', '"', '\'', '\\']);
                    let word = word.split(['"', '\'', ' ', ';', ')']).next();
                    self.document_end = word
                        .filter(|it| it.starts_with(char::is_alphabetic) && self.brackets == 0)
                        .map(Into::into);
                }
                _ => {}
            }
            self.current.text.push(letter);
        }
        if self.quote.is_some() {
            return self.current.text.push('\n');
        }
        self.end_command(false);
        if let [only] = &mut self.commands[earlier..] {
            only.has_own_line = !continues;
        }
    }

    fn end_command(&mut self, next_is_conditional: bool) {
        if self.current.text.is_empty() {
            return;
        }
        let text = &self.current.text;
        let mut words = text
            .split([' ', '\t', '('])
            .filter(|it| !matches!(*it, "" | "then" | "else" | "do" | "local"));
        let first = words.next().unwrap_or_default();
        // Tcl's blocks and a shell's functions have braces, and Lua's may end on their first line.
        let ends_otherwise = text.trim_end().ends_with(['{', '}']) && !text.contains("${")
            || text.contains(" {")
            || text.ends_with(" end");
        match first {
            "if" | "case" | "for" | "while" | "until" | "foreach" | "switch" | "function"
                if !ends_otherwise || first == "for" && text.contains(" in ") =>
            {
                self.blocks += 1
            }
            "fi" | "esac" | "done" | "end" | "endif" | "endsw" => {
                self.blocks = self.blocks.saturating_sub(1)
            }
            // Nothing after it runs.
            "exit" | "return" if !self.current.is_conditional => self.blocks += 1,
            _ => {}
        }
        self.commands.push(std::mem::take(&mut self.current));
        self.current.is_conditional = next_is_conditional;
    }
}
