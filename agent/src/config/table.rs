//! TOML files, merged, with the place where each value was written.

use std::fmt::Display;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use toml::de::{DeTable, DeValue};

use super::Error;

#[derive(Clone, Debug)]
pub(super) struct Origin {
    file: Arc<Path>,
    line: usize,
}

impl Origin {
    /// A relative path is relative to the file that names it.
    pub fn resolve(&self, path: &str) -> PathBuf {
        self.file.parent().unwrap_or(Path::new("/")).join(path)
    }

    pub fn error(&self, message: impl Display) -> Error {
        Error(format!("{}:{}: {message}", self.file.display(), self.line))
    }
}

#[derive(Clone, Debug)]
pub(super) enum Value {
    Text(String),
    /// As it was written, so that `0o640` can be told from `640`.
    Integer {
        digits: String,
        radix: u32,
    },
    Boolean(bool),
    List(Vec<Value>),
    Table(Box<Table>),
    Other,
}

impl Value {
    fn to_json(&self) -> serde_json::Value {
        match self {
            Self::Text(text) => text.as_str().into(),
            Self::Integer { digits, radix: 8 } => format!("0{digits}").into(),
            Self::Integer { digits, radix } => i64::from_str_radix(digits, *radix).ok().into(),
            Self::Boolean(flag) => (*flag).into(),
            Self::List(items) => items.iter().map(Self::to_json).collect(),
            Self::Table(_) | Self::Other => serde_json::Value::Null,
        }
    }
}

#[derive(Clone, Debug)]
pub(super) struct Entry {
    pub key: String,
    pub value: Value,
    pub origin: Origin,
}

#[derive(Clone, Debug)]
pub struct Table {
    /// The dotted name with a final dot, or nothing at the top level.
    pub(super) prefix: String,
    origin: Origin,
    /// Sorted by key.
    pub(super) entries: Vec<Entry>,
}

impl Table {
    pub(super) fn parse(file: &Path, text: &str) -> Result<Self, Error> {
        let source =
            Source { file: file.into(), line_ends: text.match_indices('\n').map(|(at, _)| at).collect() };
        // The parser's own rendering quotes the line, and a wrong file may hold a password.
        let table = DeTable::parse(text).map_err(|error| {
            let origin = source.origin(error.span().map_or(0, |span| span.start));
            let line = text.lines().nth(origin.line - 1).unwrap_or_default();
            let advice = if line.contains(['“', '”', '‘', '’', '\u{a0}']) {
                "; the line has typographic quotes or spaces"
            } else {
                ""
            };
            origin.error(format_args!("{}{advice}", error.message().trim()))
        })?;
        Ok(source.table(String::new(), 0, table.get_ref()))
    }

    /// Tables merge by key; any other later value replaces the earlier one.
    pub fn merge(&mut self, later: Self) {
        for entry in later.entries {
            match self.position(&entry.key) {
                Err(at) => self.entries.insert(at, entry),
                Ok(at) => match (&mut self.entries[at].value, entry.value) {
                    (Value::Table(old), Value::Table(new)) => {
                        // An error about the whole table belongs in a file that the operator can open.
                        if old.origin.file.is_relative() {
                            old.origin = new.origin.clone();
                        }
                        old.merge(*new);
                    }
                    (_, value) => self.entries[at] = Entry { value, ..entry },
                },
            }
        }
    }

    fn position(&self, key: &str) -> Result<usize, usize> {
        self.entries.binary_search_by(|entry| entry.key.as_str().cmp(key))
    }

    pub(super) fn entry(&self, key: &str) -> Option<&Entry> {
        self.position(key).ok().map(|at| &self.entries[at])
    }

    pub fn table(&self, key: &str) -> Result<Option<&Table>, Error> {
        match self.entry(key).map(|entry| &entry.value) {
            None => Ok(None),
            Some(Value::Table(table)) => Ok(Some(table)),
            Some(_) => Err(self.error(key, format_args!("must be a table, as in [{}{key}]", self.prefix))),
        }
    }

    /// The table that these keys lead to.
    pub fn at(&self, path: &[&str]) -> Option<&Table> {
        path.iter().try_fold(self, |table, key| table.table(key).ok()?)
    }

    pub fn remove(&mut self, path: &[&str]) {
        let Some((key, rest)) = path.split_first() else { return };
        let Ok(at) = self.position(key) else { return };
        match &mut self.entries[at].value {
            _ if rest.is_empty() => drop(self.entries.remove(at)),
            Value::Table(table) => table.remove(rest),
            _ => {}
        }
    }

    /// The value as it is written, unchecked.
    pub fn value(&self, key: &str) -> Option<serde_json::Value> {
        self.entry(key).map(|entry| entry.value.to_json())
    }

    /// The key's string, or the strings of its list.
    pub fn texts(&self, key: &str) -> Vec<String> {
        let value = self.value(key).unwrap_or_default();
        let items = value.as_array().into_iter().flatten().chain([&value]);
        items.filter_map(|item| Some(item.as_str()?.trim().into())).collect()
    }

    /// `FILE:LINE`
    pub fn place(&self, key: &str) -> Option<String> {
        self.entry(key).map(|Entry { origin, .. }| format!("{}:{}", origin.file.display(), origin.line))
    }

    pub fn is_disabled(&self) -> bool {
        self.value("enabled").is_some_and(|value| value == false)
    }

    pub fn keys(&self) -> impl Iterator<Item = &str> {
        self.entries.iter().map(|entry| entry.key.as_str())
    }

    /// This table and each below it that has values, under its dotted name. The top level has none.
    pub fn to_sections(&self) -> Vec<(&str, Vec<(&str, serde_json::Value)>)> {
        let (mut own, mut below) = (Vec::new(), Vec::new());
        for Entry { key, value, .. } in &self.entries {
            match value {
                Value::Table(table) => below.extend(table.to_sections()),
                other => own.push((key.as_str(), other.to_json())),
            }
        }
        if !own.is_empty() || below.is_empty() {
            below.insert(0, (self.prefix.trim_end_matches('.'), own));
        }
        below
    }

    /// An error at the line of `key`, or at the table's own line if it has no such key.
    pub fn error(&self, key: &str, message: impl Display) -> Error {
        let origin = self.entry(key).map_or(&self.origin, |entry| &entry.origin);
        let path = format!("{}{}", self.prefix, key.escape_debug());
        origin.error(format_args!("`{}`: {message}", path.trim_end_matches('.')))
    }
}

struct Source {
    file: Arc<Path>,
    line_ends: Vec<usize>,
}

impl Source {
    fn origin(&self, offset: usize) -> Origin {
        Origin { file: self.file.clone(), line: 1 + self.line_ends.partition_point(|&end| end < offset) }
    }

    fn table(&self, prefix: String, offset: usize, table: &DeTable) -> Table {
        let entries = table.iter().map(|(key, value)| {
            let (name, offset) = (key.get_ref(), key.span().start);
            let value = match value.get_ref() {
                DeValue::Table(inner) => {
                    // Every key below repeats the prefix, so a very long name is cut.
                    let prefix = format!("{:.300}{:.200}.", prefix, name.escape_debug().to_string());
                    Value::Table(self.table(prefix, offset, inner).into())
                }
                other => plain(other),
            };
            Entry { key: name.to_string(), value, origin: self.origin(offset) }
        });
        let mut entries: Vec<_> = entries.collect();
        entries.sort_by(|one, other| one.key.cmp(&other.key));
        Table { entries, origin: self.origin(offset), prefix }
    }
}

fn plain(value: &DeValue) -> Value {
    match value {
        DeValue::String(text) => Value::Text(text.to_string()),
        DeValue::Integer(number) => Value::Integer { digits: number.as_str().into(), radix: number.radix() },
        DeValue::Boolean(flag) => Value::Boolean(*flag),
        DeValue::Array(items) => Value::List(items.iter().map(|item| plain(item.get_ref())).collect()),
        _ => Value::Other,
    }
}
