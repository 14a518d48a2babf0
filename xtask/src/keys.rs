//! Reads the config's JSON schemas, and writes the page of all keys.

use anyhow::{bail, ensure};
use serde_json::Value;

use crate::{NOTICE, list, text};

/// In Markdown, as the doc comments are.
pub const RULES: [&str; 8] = [
    "The files of `conf.d` are merged over the main file in name order: tables by key, and a later value replaces an earlier one.",
    "An unknown key is an error. `hostkeel validate` checks the config, and `systemctl reload hostkeel` applies it.",
    "A duration is a string such as `\"500ms\"`, `\"30s\"` or `\"1h30m\"`. A relative path is relative to the file that names it.",
    "One value may stand for a list of one.",
    "A command is a list of strings, which no shell reads. An empty list means none.",
    "A section's NAME has letters, digits, `_` and `-`, and begins with a letter or a digit.",
    "Every section with a NAME also takes `max_state = \"warn\"`, which reports its failures as warnings.",
    "Every section takes `enabled = false`, which turns it off. A key that is written wins over the one found on the node, and a found key need not be written even if it is required.",
];

pub struct Table {
    pub heading: String,
    pub about: String,
    pub keys: Vec<Key>,
}

pub struct Key {
    pub name: String,
    pub kind: String,
    pub is_required: bool,
    /// As TOML.
    pub default: Option<String>,
    pub about: String,
}

pub fn tables(declared: &Value) -> anyhow::Result<Vec<Table>> {
    let mut tables = Vec::new();
    add_table(&mut tables, "Top level".into(), &declared["settings"], &declared["settings"])?;
    for kind in list(&declared["kinds"]) {
        add_table(&mut tables, format!("[{}.NAME]", text(&kind["name"])), &kind["schema"], &kind["schema"])?;
    }
    Ok(tables)
}

fn add_table(tables: &mut Vec<Table>, heading: String, schema: &Value, root: &Value) -> anyhow::Result<()> {
    let (index, mut keys) = (tables.len(), Vec::new());
    for (name, key) in schema["properties"].as_object().into_iter().flatten() {
        let (type_name, definition) = resolve(key, root);
        if definition["properties"].is_object() && !matches!(type_name, "Duration" | "Period") {
            add_table(tables, format!("[{name}]"), definition, root)?;
            continue;
        }
        ensure!(key["description"].is_string(), "`{name}` of {heading} has no doc comment");
        keys.push(Key {
            name: name.clone(),
            kind: describe(key, root)?,
            is_required: list(&schema["required"]).contains(&name.as_str().into()),
            default: default(&key["default"], type_name),
            about: one_line(key),
        });
    }
    keys.sort_by_key(|key| !key.is_required);
    tables.insert(index, Table { heading, about: one_line(schema), keys });
    Ok(())
}

fn one_line(schema: &Value) -> String {
    text(&schema["description"]).replace('\n', " ")
}

/// The name of a key's type, if it has one, and the type's schema.
fn resolve<'a>(key: &'a Value, root: &'a Value) -> (&'a str, &'a Value) {
    // An `Option` is "this, or null".
    let key = list(&key["anyOf"]).first().unwrap_or(key);
    match text(&key["$ref"]).strip_prefix("#/$defs/") {
        Some(name) => (name, &root["$defs"][name]),
        None => ("", key),
    }
}

fn describe(key: &Value, root: &Value) -> anyhow::Result<String> {
    let (name, definition) = resolve(key, root);
    let basic = text(list(&definition["type"]).first().unwrap_or(&definition["type"]));
    Ok(match (name, basic) {
        ("Duration" | "Period", _) => "duration",
        ("FilePath" | "SecretFile" | "NewFile", _) => "path",
        ("AnyUrl" | "HttpUrl" | "SecretUrl", _) => "URL",
        ("Command", _) => "command",
        ("FileMode", _) => "mode",
        ("UserId" | "GroupId", _) => "name or number",
        ("Prefix", _) => "prefix",
        (_, "array") => return Ok(format!("list of {}", describe(&definition["items"], root)?)),
        (_, "object") => "table",
        (_, "boolean") => "boolean",
        (_, "integer") => "number",
        (_, "string") => "string",
        _ if !name.is_empty() => "string",
        _ => bail!("the reference has no word for the type {definition}"),
    }
    .into())
}

fn default(value: &Value, type_name: &str) -> Option<String> {
    if let Some(seconds) = value["secs"].as_u64() {
        let units = [(86400, "d"), (3600, "h"), (60, "m")];
        let (size, unit) =
            units.into_iter().find(|(size, _)| seconds >= *size && seconds % size == 0).unwrap_or((1, "s"));
        return Some(format!("\"{}{unit}\"", seconds / size));
    }
    match value {
        Value::Number(mode) if type_name == "FileMode" => Some(format!("\"{:04o}\"", mode.as_u64()?)),
        Value::Null | Value::Object(_) => None,
        Value::Array(items) if items.is_empty() => None,
        _ => Some(value.to_string()),
    }
}

pub fn page(tables: &[Table]) -> String {
    let mut page = format!(
        "# Config keys\n\n<!-- {NOTICE} -->\n\n`man hostkeel.toml` has the same text.\n\n- {}\n",
        RULES.join("\n- ")
    );
    for Table { heading, about, keys } in tables {
        page +=
            &format!("\n## {heading}\n\n{about}\n\n| Key | Type | Default | Meaning |\n|---|---|---|---|\n");
        for Key { name, kind, is_required, default, about } in keys {
            let default = if *is_required {
                "required".into()
            } else {
                default.as_ref().map_or(String::new(), |toml| format!("`{toml}`"))
            };
            page += &format!("| `{name}` | {kind} | {default} | {} |\n", about.replace('|', "\\|"));
        }
    }
    page
}
