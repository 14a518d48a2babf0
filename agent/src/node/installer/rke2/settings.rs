//! The settings of RKE2 or k3s: the flags in its unit, its config file with the drop-ins, and its variables.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use crate::node::facts::{Files, Unit};
use crate::yaml;

/// YAML 1.1's words for true, and those of Go's `ParseBool`.
const TRUE: [&str; 6] = ["true", "yes", "y", "on", "t", "1"];

/// The settings that a variable can give too, and its name after `K3S_` or `RKE2_`.
const VARIABLES: [(&str, &str); 4] = [
    ("cluster-init", "CLUSTER_INIT"),
    ("data-dir", "DATA_DIR"),
    ("datastore-endpoint", "DATASTORE_ENDPOINT"),
    ("server", "URL"),
];

#[derive(Default)]
pub struct Settings {
    /// A list is given with commas, as a flag would be.
    keys: BTreeMap<String, String>,
    /// k3s's install script writes its arguments into the unit. They win over the files.
    unit: Unit,
    /// The config files that exist.
    pub files: Vec<PathBuf>,
}

impl Settings {
    pub fn read(files: &Files, program: &str, unit: &str) -> Self {
        let unit = Unit::read(files, unit);
        let variable = |name| unit.variable(&format!("{}_{name}", program.to_uppercase())).map(String::from);
        let named = variable("CONFIG_FILE").or(unit.flag("config").or(unit.flag("c")).map(String::from));
        let main = named.unwrap_or(format!("/etc/rancher/{program}/config.yaml"));
        let keys =
            VARIABLES.iter().filter_map(|(key, name)| Some((key.to_string(), variable(name)?))).collect();
        let mut settings = Self { keys, unit, files: Vec::new() };

        settings.add_file(files, main.as_ref());
        let directory = PathBuf::from(main + ".d");
        for name in files.names(&directory) {
            if [".yaml", ".yml"].iter().any(|ending| name.to_lowercase().ends_with(ending)) {
                settings.add_file(files, &directory.join(name));
            }
        }
        settings
    }

    pub fn add_file(&mut self, files: &Files, path: &Path) {
        let Some(text) = files.text(path) else { return };
        self.files.push(path.into());
        let Ok(document @ (yaml::Node::Map(_) | yaml::Node::Null)) = yaml::parse(&text) else {
            return files.problem(path, "cannot be read as YAML keys and values");
        };
        for (key, value) in document.entries() {
            // A key that ends in `+` adds to the earlier value.
            let earlier = key.strip_suffix('+').and_then(|key| self.keys.get(key)).map(String::as_str);
            let own = value.items().iter().chain([value]).filter_map(yaml::Node::text);
            let joined = Vec::from_iter(earlier.into_iter().chain(own)).join(",");
            self.keys.insert(key.trim_end_matches('+').into(), joined);
        }
    }

    pub fn text(&self, key: &str) -> Option<String> {
        let short = if key == "data-dir" { self.unit.flag("d") } else { None };
        let value = self.unit.flag(key).or(short).or(self.keys.get(key).map(String::as_str));
        value.filter(|text| !text.is_empty()).map(String::from)
    }

    pub fn is_on(&self, key: &str) -> bool {
        self.unit.has_switch(key)
            || self.text(key).is_some_and(|value| TRUE.contains(&&*value.to_lowercase()))
    }
}
