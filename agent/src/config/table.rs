//! TOML fragments, merged, with the place where each value was written.

use std::collections::BTreeMap;
use std::fmt::{self, Display};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use toml::de::{DeTable, DeValue};

use super::Error;
use super::value::FromValue;

#[derive(Clone, Debug)]
pub struct Origin {
    file: Arc<Path>,
    line: usize,
}

impl Origin {
    /// A relative path is relative to the file that names it.
    pub fn resolve(&self, path: &str) -> PathBuf {
        self.file.parent().unwrap_or(Path::new("/")).join(path)
    }

    fn error(&self, message: impl Display) -> Error {
        Error(format!("{self}: {message}"))
    }
}

impl Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}:{}", self.file.display(), self.line)
    }
}

#[derive(Debug)]
pub enum Value {
    Text(String),
    /// As it was written, so that `0o640` can be told from `640`.
    Integer {
        digits: String,
        radix: u32,
    },
    Boolean(bool),
    List(Vec<Value>),
    Table(Table),
    Other,
}

#[derive(Debug)]
pub struct Table {
    /// The dotted name with a final dot, or nothing at the top level.
    prefix: String,
    origin: Origin,
    entries: BTreeMap<String, (Value, Origin)>,
}

impl Table {
    pub fn parse(file: &Path, text: &str) -> Result<Self, Error> {
        let source = Source::new(file, text);
        match DeTable::parse(text) {
            Ok(table) => Ok(source.table(String::new(), 0, table.get_ref())),
            // The parser's own rendering quotes the line, and a wrong file may hold a password.
            Err(error) => {
                let origin = source.origin(error.span().map_or(0, |span| span.start));
                let line = text.lines().nth(origin.line - 1).unwrap_or_default();
                let odd = line.contains(['“', '”', '‘', '’', '\u{a0}']);
                let advice = if odd { "; the line has typographic quotes or spaces" } else { "" };
                Err(match error.message().trim() {
                    why if why.contains("recurs") => origin.error("it nests deeper than the limit of 80"),
                    why => origin.error(format_args!("{why}{advice}")),
                })
            }
        }
    }

    /// Tables merge by key; any other later value replaces the earlier one.
    pub fn merge(&mut self, later: Self) {
        for (key, entry) in later.entries {
            match (self.entries.get_mut(&key), entry) {
                (Some((Value::Table(old), _)), (Value::Table(new), _)) => old.merge(new),
                (_, entry) => drop(self.entries.insert(key, entry)),
            }
        }
    }

    /// Refuses any other key. Call it first: a misspelt key is better news than a missing one.
    pub fn allow(&self, keys: &[&str]) -> Result<(), Error> {
        let Some((key, (_, origin))) = self.entries.iter().find(|(key, _)| !keys.contains(&key.as_str()))
        else {
            return Ok(());
        };
        if super::SETTINGS.contains(&key.as_str()) {
            let (name, section) = (key, self.prefix.trim_end_matches('.'));
            return Err(origin.error(format_args!(
                "unknown key in [{section}]: `{name}` belongs at the top of the file, before any section"
            )));
        }
        let typed = key.to_lowercase();
        let nearest = keys.iter().min_by_key(|valid| strsim::osa_distance(valid, &typed));
        let (prefix, key, nearest) = (&self.prefix, key.escape_debug(), nearest.unwrap_or(&""));
        Err(origin.error(format_args!("unknown key `{prefix}{key}`; the nearest valid key is `{nearest}`")))
    }

    pub fn optional<T: FromValue>(&self, key: &str) -> Result<Option<T>, Error> {
        let entry = self.entries.get(key);
        let value = entry.map(|(value, origin)| T::from_value(value, origin)).transpose();
        value.map_err(|message| self.error(key, message))
    }

    pub fn required<T: FromValue>(&self, key: &str) -> Result<T, Error> {
        self.optional(key)?.ok_or_else(|| self.error(key, "is missing"))
    }

    pub fn or<T: FromValue>(&self, key: &str, default: T) -> Result<T, Error> {
        Ok(self.optional(key)?.unwrap_or(default))
    }

    pub fn table(&self, key: &str) -> Result<Option<&Table>, Error> {
        match self.entries.get(key) {
            None => Ok(None),
            Some((Value::Table(table), _)) => Ok(Some(table)),
            Some(_) => Err(self.error(key, format_args!("must be a table, as in [{}{key}]", self.prefix))),
        }
    }

    pub fn keys(&self) -> impl Iterator<Item = &str> {
        self.entries.keys().map(String::as_str)
    }

    /// An error at the line of `key`, or at the table's own line if it has no such key.
    pub fn error(&self, key: &str, message: impl Display) -> Error {
        let origin = self.entries.get(key).map_or(&self.origin, |(_, origin)| origin);
        origin.error(format_args!("`{}{}`: {message}", self.prefix, key.escape_debug()))
    }
}

struct Source {
    file: Arc<Path>,
    line_ends: Vec<usize>,
}

impl Source {
    fn new(file: &Path, text: &str) -> Self {
        Self { file: file.into(), line_ends: text.match_indices('\n').map(|(at, _)| at).collect() }
    }

    fn origin(&self, offset: usize) -> Origin {
        Origin { file: self.file.clone(), line: 1 + self.line_ends.partition_point(|&end| end < offset) }
    }

    fn table(&self, prefix: String, offset: usize, table: &DeTable) -> Table {
        let entries = table.iter().map(|(key, value)| {
            let (name, offset) = (key.get_ref(), key.span().start);
            let value = match value.get_ref() {
                DeValue::Table(inner) => {
                    Value::Table(self.table(format!("{prefix}{}.", name.escape_debug()), offset, inner))
                }
                other => plain(other),
            };
            (name.to_string(), (value, self.origin(offset)))
        });
        Table { entries: entries.collect(), origin: self.origin(offset), prefix }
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
