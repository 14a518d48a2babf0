//! `azure.json`, the config of Azure's cloud provider. No error quotes it, since it holds a secret.

use std::collections::BTreeMap;

use anyhow::{anyhow, ensure};
use serde_json::Value;

use super::cloud::{Cloud, PUBLIC};
use crate::text::LOOKALIKES;
use crate::yaml;

/// The file's strings, numbers and flags. The default stands for a VM with no such file.
#[derive(Default)]
pub struct CloudConfig(BTreeMap<String, String>);

impl CloudConfig {
    /// The cloud controller reads the file as YAML, of which JSON is a part.
    pub fn parse(text: &str) -> anyhow::Result<Self> {
        let json = without_comments(text);
        ensure!(!json.trim().is_empty(), "it is empty");
        let fields =
            if json.trim_start().starts_with(['{', '[']) { json_fields(&json)? } else { yaml_fields(text)? };
        // Go matches keys in any case.
        Ok(Self(fields.into_iter().map(|(key, value)| (key.to_lowercase(), value)).collect()))
    }

    pub fn text(&self, key: &str) -> Option<&str> {
        self.0.get(&key.to_lowercase()).map(|text| text.trim()).filter(|text| !text.is_empty())
    }

    pub fn flag(&self, key: &str) -> bool {
        self.text(key).is_some_and(|text| ["true", "yes", "on"].contains(&&*text.to_lowercase()))
    }

    /// `None` for Azure Stack, and for any other cloud whose addresses we do not know.
    pub fn cloud(&self) -> Option<&'static Cloud> {
        match (self.text("resourceManagerEndpoint"), self.text("cloud")) {
            (Some(url), _) => Cloud::with_resource_manager(url),
            (None, Some(name)) => Cloud::named(name),
            (None, None) => Some(&PUBLIC),
        }
    }
}

fn json_fields(json: &str) -> anyhow::Result<Vec<(String, String)>> {
    let fields: BTreeMap<String, Value> = serde_json::from_str(json).map_err(|error| {
        let line = error.line();
        if error.is_eof() {
            anyhow!("it ends too early, at line {line}")
        } else if json.lines().nth(line.saturating_sub(1)).is_some_and(|text| text.contains(LOOKALIKES)) {
            anyhow!("line {line} holds a non-breaking or zero-width space, or a curly quote")
        } else {
            anyhow!("line {line} is not valid JSON")
        }
    })?;
    let scalar = |(key, value)| match value {
        Value::String(text) => Some((key, text)),
        Value::Bool(_) | Value::Number(_) => Some((key, value.to_string())),
        Value::Null | Value::Array(_) | Value::Object(_) => None,
    };
    Ok(fields.into_iter().filter_map(scalar).collect())
}

fn yaml_fields(text: &str) -> anyhow::Result<Vec<(String, String)>> {
    let document = yaml::parse(text)?;
    ensure!(
        document.entries().next().is_some(),
        "it is neither JSON nor YAML; if it is base64 from a Secret, decode it"
    );
    Ok(document.entries().filter_map(|(key, value)| Some((key.into(), value.text()?.into()))).collect())
}

/// Drops `//`, `#` and `/* */` comments, and a comma after the last entry. Every line stays where it was.
fn without_comments(text: &str) -> String {
    let (mut kept, mut rest) = (String::new(), text);
    while let Some(first) = rest.chars().next() {
        let (length, is_comment) = match first {
            '"' => (string_length(rest), false),
            _ if first == '#' || rest.starts_with("//") => (rest.find('\n').unwrap_or(rest.len()), true),
            _ if rest.starts_with("/*") => (rest[2..].find("*/").map_or(rest.len(), |end| end + 4), true),
            _ => (first.len_utf8(), false),
        };
        if matches!(first, '}' | ']') && kept.trim_end().ends_with(',') {
            kept.remove(kept.trim_end().len() - 1);
        }
        kept.extend(rest[..length].chars().filter(|&c| !is_comment || c == '\n'));
        rest = &rest[length..];
    }
    kept
}

/// Of the JSON string that `text` begins with, quotes included.
fn string_length(text: &str) -> usize {
    let mut escaped = false;
    let end = text.bytes().skip(1).position(|byte| {
        let ends = byte == b'"' && !escaped;
        escaped = byte == b'\\' && !escaped;
        ends
    });
    end.map_or(text.len(), |end| end + 2)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn comments_go_and_strings_that_look_like_them_stay() {
        let text = r#"// "é
            { "a": "https://x/*#,}", /* "b": "no",
            */ "B": "\"//\\", # "c": "no"
            }"#;
        let file = CloudConfig::parse(text).unwrap();
        assert_eq!(["a", "b", "c"].map(|key| file.text(key)), [Some("https://x/*#,}"), Some("\"//\\"), None]);
        for (end, _) in text.char_indices() {
            assert!(CloudConfig::parse(&text[..end]).is_err(), "cut at {end}");
        }
    }

    #[test]
    fn an_error_gives_the_line_and_not_its_content() {
        let error = CloudConfig::parse("{/*\n*/\n\"aadClientSecret\": hunter2}").err().unwrap();
        assert_eq!(error.to_string(), "line 3 is not valid JSON");
    }
}
