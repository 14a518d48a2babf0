//! A script's variables, and the expansion of words.

use std::collections::BTreeMap;
use std::path::Path;

use super::Maybe;
use super::words::{Part, Word};
use crate::remote::openstack::credentials::settings::{Settings, Value};

/// For all expansions together: a few lines of `A=$A$A` would fill the memory.
pub const MAX_EXPANDED: usize = 4 << 20;

pub struct Variables<'a> {
    environment: &'a BTreeMap<String, String>,
    /// What the script has set, or with `None`, unset.
    own: BTreeMap<String, Option<Value>>,
    pub expanded: usize,
    /// The line of the present command, and whether bash would run it.
    pub line: usize,
    pub runs: Maybe,
}

impl<'a> Variables<'a> {
    pub fn new(environment: &'a BTreeMap<String, String>) -> Self {
        Self { environment, own: BTreeMap::new(), expanded: 0, line: 0, runs: Maybe::Yes }
    }

    /// Only what the script itself has set counts.
    pub fn settings(&self, dir: &Path) -> Settings {
        // In reverse, so that a name in capitals wins over the same in small letters.
        let set = self.own.iter().rev().filter_map(|(name, value)| Some((name.as_str(), value.clone()?)));
        Settings::from_variables(set, dir)
    }

    pub fn set(&mut self, name: &str, value: Option<Value>) {
        let value = match self.runs {
            Maybe::Yes => value,
            Maybe::Unknown if value != self.get(name) => {
                Some(self.unknown("depends on a command, a loop or a function; set it outright"))
            }
            _ => return,
        };
        self.own.insert(name.into(), value);
    }

    /// Carries out `word` if it is `NAME=value`. `is_followed` tells that a plain word comes next.
    pub fn assign(&mut self, word: &Word, mut value: Value, is_followed: bool) {
        let Some(name) = &word.assigns else { return };
        match word.cut_by {
            Some(';') | None if word.is_quoted => {}
            Some(';') => value.warning = Some(self.remark("ends at `;`; put it in single quotes")),
            Some(_) => value = self.unknown("holds punctuation of the shell's; put it in single quotes"),
            None if is_followed => {
                value.warning = Some(self.remark("ends at a space; put it in single quotes"))
            }
            None => {}
        }
        self.set(name, Some(value));
    }

    pub fn expand(&mut self, parts: &[Part]) -> Value {
        let mut whole = Value::from("");
        for part in parts {
            let piece = match part {
                _ if self.expanded > MAX_EXPANDED => break,
                Part::Text(text) => text.as_str().into(),
                Part::Variable { name, operator, other } => self.variable(name, operator, other),
                Part::Opaque => self.unknown("needs a shell to work it out; write it out, in single quotes"),
            };
            self.expanded += piece.text.as_ref().map_or(0, String::len);
            whole.text = whole.text.zip(piece.text.as_deref()).map(|(whole, piece)| whole + piece);
            whole.warning =
                if piece.text.is_none() { piece.warning } else { whole.warning.or(piece.warning) };
        }
        whole
    }

    pub fn unknown(&self, why: &str) -> Value {
        Value::unknown(self.remark(why))
    }

    fn variable(&mut self, name: &str, operator: &str, other: &[Part]) -> Value {
        let value = self.get(name);
        let is_set = match value.as_ref().map(|value| value.text.as_deref()) {
            Some(None) => return value.unwrap_or_default(),
            Some(Some(text)) => !(text.is_empty() && operator.starts_with(':')),
            None => false,
        };
        match (operator.trim_start_matches(':'), is_set) {
            ("+", true) | ("-", false) => self.expand(other),
            ("+", false) => "".into(),
            (_, true) => value.unwrap_or_default(),
            ("=", false) => {
                let value = self.expand(other);
                self.set(name, Some(value.clone()));
                value
            }
            ("?", false) => self.unknown("needs a variable that is not set"),
            // The name is left out: it may be the tail of a password.
            _ => Value {
                warning: Some(self.remark("has a `$` that names no variable; put it in single quotes")),
                .."".into()
            },
        }
    }

    fn get(&self, name: &str) -> Option<Value> {
        match self.own.get(name) {
            Some(value) => value.clone(),
            None if name.starts_with("BASH") => Some(self.unknown("needs a shell to work it out")),
            None => self.environment.get(name).map(|text| text.as_str().into()),
        }
    }

    fn remark(&self, about_value: &str) -> String {
        format!("the value on line {} {about_value}", self.line)
    }
}
