//! Splits a shell script into simple commands, and those into words.

use anyhow::anyhow;

use crate::remote::openstack::credentials::settings::without_os_prefix;

const MAX_PARTS: usize = 4096;
pub const MAX_DEPTH: usize = 32;
const WORD_ENDS: &str = " \t\n;&|<>()";

/// The longer ones come first.
const SEPARATORS: [&str; 8] = ["&&", "||", "\n", ";", "&", "|", "(", ")"];

pub struct Command {
    pub line: usize,
    pub words: Vec<Word>,
    /// One of [`SEPARATORS`].
    pub separator: &'static str,
}

#[derive(Default)]
pub struct Word {
    /// The `NAME` of `NAME=value`. The parts are then the value's.
    pub assigns: Option<String>,
    pub parts: Vec<Part>,
    pub is_quoted: bool,
    /// The punctuation that ended it in what looks like the middle of a word.
    pub cut_by: Option<char>,
}

pub enum Part {
    Text(String),
    /// `$NAME`, or `${NAME:-other}` and its kin, whose operator is `:-`.
    Variable {
        name: String,
        operator: &'static str,
        other: Vec<Part>,
    },
    /// What only a running shell knows, such as `$(command)`.
    Opaque,
}

impl Word {
    /// Its text, if it is as plain as a keyword.
    pub fn bare(&self) -> Option<&str> {
        match &self.parts[..] {
            [Part::Text(text)] if !self.is_quoted && self.assigns.is_none() => Some(text),
            _ => None,
        }
    }
}

pub struct Script<'a> {
    rest: &'a str,
    line: usize,
    /// Where the present command began, and how many parts it has so far.
    start: usize,
    parts: usize,
}

impl<'a> Script<'a> {
    pub fn new(text: &'a str) -> Self {
        Self { rest: text, line: 1, start: 1, parts: 0 }
    }

    pub fn next_command(&mut self) -> anyhow::Result<Option<Command>> {
        if self.rest.is_empty() {
            return Ok(None);
        }
        (self.start, self.parts) = (self.line, 0);
        let mut words = Vec::new();
        loop {
            self.skip_blanks();
            if self.rest.starts_with('#') {
                self.take_while(|c| c != '\n');
            }
            if self.rest.starts_with(['<', '>']) || self.rest.starts_with("&>") {
                if self.take_while(|c| "<>&".contains(c)) == "<<" {
                    return Err(self.error("has a here-document, which is not supported"));
                }
                self.skip_blanks();
                self.word()?;
            } else if let Some(separator) = self.eat_any(&SEPARATORS).or(self.rest.is_empty().then_some("\n"))
            {
                return Ok(Some(Command { line: self.start, words, separator }));
            } else {
                words.push(self.word()?);
            }
        }
    }

    fn word(&mut self) -> anyhow::Result<Word> {
        let mut word = self.assignment().unwrap_or_default();
        if self.rest.starts_with("~/") {
            self.eat("~");
            word.parts.push(variable("HOME", "?", Vec::new()));
        }
        let before = self.rest;
        self.parts(&mut word.parts, WORD_ENDS, false, 0)?;
        word.is_quoted = before[..before.len() - self.rest.len()].contains(['"', '\'', '\\']);
        let goes_on = self.rest.chars().nth(1).is_some_and(|c| !c.is_whitespace());
        word.cut_by = match self.rest.chars().next() {
            _ if self.rest.starts_with("&&") || self.rest.starts_with("||") => None,
            Some(c) if "&|<>(".contains(c) || (goes_on && ";)".contains(c)) => Some(c),
            _ => None,
        };
        self.count_part()?;
        Ok(word)
    }

    /// Reads the `NAME=` or `NAME+=` that a word may start with.
    fn assignment(&mut self) -> Option<Word> {
        let (name, rest) = self.rest.split_at(self.rest.find(|c| !is_name_char(c))?);
        // `OS_NAME = value` is an error to bash, and means one thing only in a .env file.
        let spaced = || {
            rest.trim_start_matches([' ', '\t'])
                .strip_prefix('=')
                .filter(|_| without_os_prefix(name).is_some())
        };
        let appended = rest.strip_prefix("+=");
        let value =
            rest.strip_prefix('=').or(appended).or_else(|| Some(spaced()?.trim_start_matches([' ', '\t'])));
        self.rest = value.filter(|_| name.starts_with(|c: char| is_name_char(c) && !c.is_ascii_digit()))?;
        let parts = Vec::from_iter(appended.map(|_| variable(name, "-", Vec::new())));
        Some(Word { assigns: Some(name.into()), parts, ..Word::default() })
    }

    /// Reads up to one of `ends`, or to the end of the script.
    fn parts(
        &mut self,
        parts: &mut Vec<Part>,
        ends: &str,
        in_quotes: bool,
        depth: usize,
    ) -> anyhow::Result<()> {
        if depth > MAX_DEPTH {
            return Err(self.error(&format!("nests deeper than the limit of {MAX_DEPTH}")));
        }
        while let Some(c) = self.next_if(|c| !ends.contains(c)) {
            let part = match c {
                '\\' => match self.next_if(|c| !in_quotes || "$`\"\\\n".contains(c)) {
                    Some('\n') => continue,
                    escaped => Part::Text(escaped.unwrap_or('\\').into()),
                },
                '\'' if !in_quotes => Part::Text(self.until("'")?.into()),
                '`' => self.until("`").map(|_| Part::Opaque)?,
                '"' => {
                    self.parts(parts, "\"", true, depth + 1)?;
                    self.close("\"")?;
                    continue;
                }
                '$' => self.dollar(in_quotes, depth + 1)?,
                _ => Part::Text(c.into()),
            };
            match (parts.last_mut(), part) {
                (Some(Part::Text(text)), Part::Text(more)) => *text += &more,
                (_, part) => self.count_part().map(|()| parts.push(part))?,
            }
        }
        Ok(())
    }

    fn dollar(&mut self, in_quotes: bool, depth: usize) -> anyhow::Result<Part> {
        let mut inner = Vec::new();
        Ok(if self.eat("{") {
            let name = self.take_while(is_name_char);
            let operator = self.eat_any(&[":-", ":=", ":+", ":?", "-", "=", "+", "?"]).unwrap_or_default();
            self.parts(&mut inner, "}", in_quotes, depth)?;
            self.close("}")?;
            let is_known = !name.is_empty() && (!operator.is_empty() || inner.is_empty());
            if is_known { variable(name, operator, inner) } else { Part::Opaque }
        } else if self.eat("(") {
            let mut open = 1;
            while open > 0 {
                self.parts(&mut inner, "()", false, depth)?;
                open += if self.eat("(") { 1 } else { self.close(")").map(|()| -1)? };
            }
            Part::Opaque
        } else if !in_quotes && self.eat("'") {
            self.c_string()?
        } else if !in_quotes && self.rest.starts_with('"') {
            Part::Text(String::new())
        } else if let Some(c) = self.next_if(|c| "123456789@*".contains(c)) {
            variable(&c.to_string(), "", inner)
        } else if self.next_if(|c| "0$!?#-".contains(c)).is_some() {
            Part::Opaque
        } else {
            match self.take_while(is_name_char) {
                "" => Part::Text("$".into()),
                name => variable(name, "", inner),
            }
        })
    }

    /// The rest of `$'…'`, which is how `printf %q` and `declare -p` may write a value.
    fn c_string(&mut self) -> anyhow::Result<Part> {
        let mut text = Some(String::new());
        while let Some(c) = self.next_if(|c| c != '\'') {
            let meant = match (c == '\\').then(|| self.next_if(|_| true)) {
                None => Some(c),
                Some(Some('n')) => Some('\n'),
                Some(Some('t')) => Some('\t'),
                Some(escaped) => escaped.filter(|c| "\\'\"".contains(*c)),
            };
            text = text.zip(meant).map(|(text, c)| text + c.encode_utf8(&mut [0; 4]));
        }
        self.close("'")?;
        Ok(text.map_or(Part::Opaque, Part::Text))
    }

    fn until(&mut self, quote: &str) -> anyhow::Result<&'a str> {
        let text = self.take_while(|c| !quote.contains(c));
        self.close(quote).map(|()| text)
    }

    fn close(&mut self, end: &str) -> anyhow::Result<()> {
        if self.eat(end) { Ok(()) } else { Err(self.error(&format!("lacks a closing {end}"))) }
    }

    fn count_part(&mut self) -> anyhow::Result<()> {
        self.parts += 1;
        if self.parts > MAX_PARTS {
            return Err(self.error(&format!("has more than the limit of {MAX_PARTS} words and parts")));
        }
        Ok(())
    }

    fn error(&self, cause: &str) -> anyhow::Error {
        anyhow!("line {} {cause}", self.start)
    }

    fn skip_blanks(&mut self) {
        while self.eat_any(&[" ", "\t", "\\\n"]).is_some() {}
    }

    fn eat(&mut self, prefix: &str) -> bool {
        self.rest.starts_with(prefix) && !self.take(prefix.len()).is_empty()
    }

    fn eat_any(&mut self, prefixes: &[&'static str]) -> Option<&'static str> {
        prefixes.iter().copied().find(|prefix| self.eat(prefix))
    }

    fn next_if(&mut self, keep: impl Fn(char) -> bool) -> Option<char> {
        let c = self.rest.chars().next().filter(|c| keep(*c))?;
        self.take(c.len_utf8());
        Some(c)
    }

    fn take_while(&mut self, keep: impl Fn(char) -> bool) -> &'a str {
        self.take(self.rest.find(|c| !keep(c)).unwrap_or(self.rest.len()))
    }

    fn take(&mut self, length: usize) -> &'a str {
        let taken;
        (taken, self.rest) = self.rest.split_at(length);
        self.line += taken.matches('\n').count();
        taken
    }
}

fn variable(name: &str, operator: &'static str, other: Vec<Part>) -> Part {
    Part::Variable { name: name.into(), operator, other }
}

fn is_name_char(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_'
}
