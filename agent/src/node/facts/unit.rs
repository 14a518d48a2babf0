//! A systemd service, going by its files. Its words may hold secrets.

use std::path::{Path, PathBuf};

use super::files::Files;
use crate::host::process::flag_value;

/// In systemd's order: the first that has the unit wins.
const DIRECTORIES: [&str; 5] = [
    "/etc/systemd/system",
    "/run/systemd/system",
    "/usr/local/lib/systemd/system",
    "/usr/lib/systemd/system",
    "/lib/systemd/system",
];

#[derive(Default)]
pub struct Unit {
    /// `None` if it is not installed.
    pub file: Option<PathBuf>,
    /// Those of the unit, its drop-ins and its files of variables. A later flag wins.
    words: Vec<String>,
}

impl Unit {
    /// `name` has no `.service`.
    pub fn file(files: &Files, name: &str) -> Option<PathBuf> {
        files.first_present(DIRECTORIES.map(|directory| format!("{directory}/{name}.service")))
    }

    pub fn read(files: &Files, name: &str) -> Self {
        let Some(file) = Self::file(files, name) else { return Self::default() };
        let mut drop_ins = Vec::new();
        for directory in DIRECTORIES.map(|directory| PathBuf::from(format!("{directory}/{name}.service.d"))) {
            let names = files.names(&directory).into_iter().filter(|name| name.ends_with(".conf"));
            drop_ins.extend(names.map(|name| directory.join(name)));
        }
        drop_ins.sort_by(|one, other| one.file_name().cmp(&other.file_name()));
        drop_ins.dedup_by(|one, other| one.file_name() == other.file_name());

        // A masked unit is a link to /dev/null.
        let paths = [&file].into_iter().chain(&drop_ins).filter(|path| files.locate(path).is_file());
        let mut words = Vec::from_iter(paths.flat_map(|path| words_of(files, path)));
        let variable_files = words.iter().filter_map(|word| word.strip_prefix("EnvironmentFile="));
        let variable_files = variable_files.map(|path| path.trim_start_matches('-').replace("%N", name));
        let variables = Vec::from_iter(variable_files.flat_map(|path| words_of(files, path.as_ref())));
        words.extend(variables);
        Self { file: Some(file), words }
    }

    pub fn flag(&self, name: &str) -> Option<&str> {
        flag_value(&self.words, name)
    }

    /// Whether the flag is given with no value.
    pub fn has_switch(&self, name: &str) -> bool {
        self.words.contains(&format!("--{name}"))
    }

    pub fn variable(&self, name: &str) -> Option<&str> {
        self.words.iter().enumerate().rev().find_map(|(index, word)| {
            match word.trim_start_matches("Environment=").strip_prefix(name)?.strip_prefix('=')? {
                // A quoted value is a word of its own.
                "" => self.words.get(index + 1).map(String::as_str),
                value => Some(value),
            }
        })
    }
}

/// The flags of any other command, such as the `sh -c` in RKE2's `ExecStopPost=`, are not the program's.
fn is_other_command(line: &str) -> bool {
    let key = line.split('=').next().unwrap_or_default().trim();
    key.starts_with("Exec") && key != "ExecStart"
}

/// Without quotes, comments and the unit's other commands.
fn words_of(files: &Files, path: &Path) -> Vec<String> {
    let text = files.text(path).unwrap_or_default();
    let lines = text.lines().map(str::trim).filter(|line| !line.starts_with(['#', ';']));
    let joined = Vec::from_iter(lines).join("\n").replace("\\\n", " ");
    let lines = joined.lines().filter(|line| !is_other_command(line));
    let pieces = lines.flat_map(|line| line.split(['\'', '"']).enumerate());
    // A quoted value, such as a cron schedule, stays whole. A quoted list of flags does not.
    let words = pieces.flat_map(|(index, piece)| {
        if index % 2 == 1 && !piece.contains(" --") {
            vec![piece.trim()]
        } else {
            piece.split_whitespace().collect()
        }
    });
    // The first flag of a variable follows its name, as in `KUBELET_ARGS=--config=FILE`.
    let without_name = |word: &str| match word.find("=--") {
        Some(at) if !word.starts_with('-') => word[at + 1..].to_owned(),
        _ => word.to_owned(),
    };
    words.filter(|word| *word != "\\").map(without_name).collect()
}
