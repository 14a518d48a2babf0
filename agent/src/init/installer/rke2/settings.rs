//! The settings of RKE2 or k3s: its config file, the drop-ins, and the flags in its unit.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::host::process::flag_value;
use crate::init::node::Files;
use crate::yaml;

#[derive(Default)]
pub struct Settings {
    keys: BTreeMap<String, Value>,
    /// k3s's install script writes its arguments into the unit. They win over the files.
    flags: Vec<String>,
}

impl Settings {
    pub fn read(files: &Files, program: &str) -> Self {
        let main = PathBuf::from(format!("/etc/rancher/{program}/config.yaml"));
        let directory = main.with_extension("yaml.d");
        let drop_ins = files
            .names(&directory)
            .into_iter()
            .filter(|name| name.ends_with(".yaml") || name.ends_with(".yml"));
        let paths = [main].into_iter().chain(drop_ins.map(|name| directory.join(name)));
        Self {
            keys: paths.flat_map(|path| Self::of_file(files, &path).keys).collect(),
            flags: files.words(format!("/etc/systemd/system/{program}.service")),
        }
    }

    pub fn of_file(files: &Files, path: &Path) -> Self {
        let has_settings =
            |text: &String| text.lines().any(|line| !matches!(line.trim().chars().next(), None | Some('#')));
        let keys = files.text(path).filter(has_settings).and_then(|text| {
            // The parser's own error could quote the cluster's token.
            yaml::parse_as(&text)
                .map_err(|_| files.problem(path, "cannot be read as YAML keys and values"))
                .ok()
        });
        Self { keys: keys.unwrap_or_default(), flags: Vec::new() }
    }

    /// A list is given with commas, as a flag would be.
    pub fn text(&self, key: &str) -> Option<String> {
        let text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), String::from);
        let from_files = || match self.keys.get(key)? {
            Value::Null => None,
            Value::Array(items) => Some(items.iter().map(text).collect::<Vec<_>>().join(",")),
            other => Some(text(other)),
        };
        flag_value(&self.flags, key).map(String::from).or_else(from_files).filter(|text| !text.is_empty())
    }

    pub fn is_on(&self, key: &str) -> bool {
        self.flags.contains(&format!("--{key}")) || self.text(key).is_some_and(|value| value == "true")
    }
}
