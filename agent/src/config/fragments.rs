//! Finds the config file and its drop-ins, and merges them.

use std::io;
use std::path::{Path, PathBuf};

use toml_parser::lexer::TokenKind;

use super::{Error, FilePath, Reader, Table};
use crate::input;

const MAX_DROP_INS: usize = 1000;
const MAX_DEPTH: usize = 80;

// The parser needs over 1 KiB for each table, and about 100 bytes for each token. These limits are for
// all files together. They keep it under 48 MiB, and leave room for 2,500 sections of ten keys each.
const MAX_TABLES: usize = 16_000;
const MAX_TOKENS: usize = 250_000;

pub struct Fragments {
    pub merged: Table,
    /// The files that were read.
    pub files: Vec<PathBuf>,
    /// A symlink on the way to the config file or to conf.d that leads nowhere.
    pub broken_link: Option<PathBuf>,
}

impl Fragments {
    /// Reads `path`, which need not exist, and the drop-ins beside it.
    pub fn load(path: &Path) -> Result<Self, Error> {
        let path =
            std::path::absolute(path).map_err(|cause| Error(format!("{}: {cause}", path.display())))?;
        let dir = path.with_file_name("conf.d");
        let broken_link = path.ancestors().chain([&*dir]).find(|path| path.is_symlink() && !path.exists());
        let mut all = Self { broken_link: broken_link.map(Path::to_owned), ..Self::of_text(&path, "")? };
        let drop_ins = drop_ins(&dir).map_err(|cause| Error(format!("{}: {cause}", dir.display())))?;
        let mut size = Size::default();
        for file in [path.clone()].into_iter().chain(drop_ins) {
            match input::read_text(&file) {
                Ok(text) => all.merged.merge(size.parse(&file, &text)?),
                Err(error) if error.is_absent() && file == path => continue,
                Err(error) => return Err(Error(error.to_string())),
            }
            all.files.push(file);
        }
        Ok(all)
    }

    /// Reads `text` as if it were the only file, at `path`.
    pub fn of_text(path: &Path, text: &str) -> Result<Self, Error> {
        Ok(Self { merged: Size::default().parse(path, text)?, files: Vec::new(), broken_link: None })
    }
}

/// What the files so far have used of the limits.
#[derive(Default)]
struct Size {
    tables: usize,
    tokens: usize,
}

impl Size {
    fn parse(&mut self, file: &Path, text: &str) -> Result<Table, Error> {
        let (mut starts_line, mut brackets, mut dots) = (true, 0usize, 0);
        for token in toml_parser::Source::new(text).lex() {
            use TokenKind::*;
            let kind = token.kind();
            match kind {
                LeftSquareBracket | LeftCurlyBracket => brackets += 1,
                RightSquareBracket | RightCurlyBracket => brackets = brackets.saturating_sub(1),
                Dot => dots += 1,
                Equals | Comma | Newline => dots = 0,
                _ => {}
            }
            if brackets + dots > MAX_DEPTH {
                let line = 1 + text[..token.span().start()].matches('\n').count();
                return Err(Error(format!(
                    "{}:{line}: it nests deeper than the limit of {MAX_DEPTH}",
                    file.display()
                )));
            }
            self.tokens += 1;
            self.tables += usize::from(
                matches!(kind, Dot | LeftCurlyBracket) || (starts_line && kind == LeftSquareBracket),
            );
            starts_line = kind == Newline || (starts_line && kind == Whitespace);
        }
        if self.tables > MAX_TABLES || self.tokens > MAX_TOKENS {
            return Err(Error(format!(
                "{}: the config is over the limit of {MAX_TABLES} tables, or of {MAX_TOKENS} words, spaces and \
                 signs; it may have up to {} sections",
                file.display(),
                super::MAX_SECTIONS
            )));
        }
        Table::parse(file, text)
    }
}

/// The last path that any file gives for `key`, however broken the rest of the config is.
pub fn salvage(path: &Path, key: &str) -> Option<PathBuf> {
    let path = std::path::absolute(path).ok()?;
    let drop_ins = drop_ins(&path.with_file_name("conf.d")).unwrap_or_default();
    drop_ins.iter().rev().chain([&path]).find_map(|file| {
        input::read_text(file).ok()?.lines().filter(|line| line.contains(key)).find_map(|line| {
            let table = Size::default().parse(file, line).ok()?;
            Reader::default().read_key(&table, key).ok()?.map(|FilePath(path)| path)
        })
    })
}

fn drop_ins(dir: &Path) -> io::Result<Vec<PathBuf>> {
    let entries = match dir.read_dir() {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Vec::new()),
        other => other?,
    };
    let mut files = Vec::new();
    for entry in entries {
        let name = entry?.file_name();
        // Editors keep their lock files under hidden names.
        if name.as_encoded_bytes().ends_with(b".toml") && !name.as_encoded_bytes().starts_with(b".") {
            files.push(dir.join(name));
        }
    }
    if files.len() > MAX_DROP_INS {
        return Err(io::Error::other(format!("holds more than {MAX_DROP_INS} drop-ins")));
    }
    files.sort();
    Ok(files)
}
