//! Finds the config file and its drop-ins.

use std::io;
use std::path::{Path, PathBuf};

use super::Error;
use super::table::Table;
use crate::input;

const MOST_DROP_INS: usize = 1000;

pub fn merge(path: &Path) -> Result<Table, Error> {
    let path = std::path::absolute(path).map_err(|cause| Error(format!("{}: {cause}", path.display())))?;
    let text = match input::read_text(&path) {
        Err(error) if error.is_absent() => String::new(),
        other => other.map_err(|error| Error(error.to_string()))?,
    };
    let mut merged = Table::parse(&path, &text)?;
    let dir = path.with_file_name("conf.d");
    for file in drop_ins(&dir).map_err(|cause| Error(format!("{}: {cause}", dir.display())))? {
        let text = input::read_text(&file).map_err(|error| Error(error.to_string()))?;
        merged.merge(Table::parse(&file, &text)?);
    }
    Ok(merged)
}

/// The last path that any fragment gives for `key`, however broken the rest of the config is.
pub fn salvage(path: &Path, key: &str) -> Option<PathBuf> {
    let path = std::path::absolute(path).ok()?;
    let drop_ins = drop_ins(&path.with_file_name("conf.d")).unwrap_or_default();
    drop_ins.iter().rev().chain([&path]).find_map(|file| {
        let text = input::read_text(file).ok()?;
        text.lines().find_map(|line| Table::parse(file, line).ok()?.optional(key).ok()?)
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
    if files.len() > MOST_DROP_INS {
        return Err(io::Error::other(format!("holds more than {MOST_DROP_INS} drop-ins")));
    }
    files.sort();
    Ok(files)
}
