//! `hostkeel config`

use std::collections::BTreeMap;
use std::path::Path;

use super::report::Redacted;
use super::{Exit, Outcome, output};
use crate::config::{Fragments, Table};
use crate::node::{self, Effective, FoundSection, toml_value};
use crate::text::printable;

/// One table of the output.
#[derive(Default)]
struct Shown {
    found_in: String,
    /// Each key's value, and where it came from.
    keys: BTreeMap<String, (String, String)>,
}

pub async fn run(path: &Path) -> Outcome {
    let Effective { found, drift, .. } = node::load(path).await?;
    let written = Fragments::load(path)?.merged;
    let mut text = String::from("# The config in effect. A key that is not listed has its default.\n");
    text.extend(drift.iter().map(|fault| format!("# Warning: {}.\n", printable(&fault.message))));
    for (name, Shown { found_in, keys }) in tables(&found, &written) {
        if !name.is_empty() {
            text += &format!("\n[{}]\n", name.replace('/', "\"/\""));
        }
        text += &found_in;
        text.extend(keys.iter().map(|(key, (value, origin))| format!("{key} = {value}  # {origin}\n")));
    }
    output::print(&text).map(|()| Exit::Healthy)
}

/// By their dotted names. The top level has none.
fn tables(found: &[FoundSection], written: &Table) -> BTreeMap<String, Shown> {
    let mut tables = BTreeMap::<String, Shown>::new();
    for section in found {
        let shown = tables.entry(section.table().join(".")).or_default();
        let sources = Vec::from_iter(section.sources.iter().map(|file| printable(&file.to_string_lossy())));
        shown.found_in += &match (sources.is_empty(), section.kind.is_empty()) {
            (true, true) => String::new(),
            (true, false) => "# Found on this node.\n".into(),
            (false, _) => format!("# Found in {}.\n", sources.join(", ")),
        };
        shown.keys.extend(
            section.keys.iter().map(|(key, value)| (key.clone(), (toml_value(value), "found".into()))),
        );
    }
    let mut redacted = Redacted::default();
    for (name, keys) in written.to_sections() {
        let table = written.at(&Vec::from_iter(name.split_terminator('.')));
        // The keys of a section that is off are not checked, so any of them might hold a secret.
        let is_shown = |key: &str| key == "enabled" || !table.is_some_and(Table::is_disabled);
        let shown = tables.entry(name.into()).or_default();
        for (key, mut value) in keys.into_iter().filter(|(key, _)| is_shown(key)) {
            redacted.hide_in(name, key, &mut value);
            let origin = table.and_then(|table| table.place(key)).unwrap_or_default();
            shown.keys.insert(printable(key), (toml_value(&value), printable(&origin)));
        }
    }
    tables
}
