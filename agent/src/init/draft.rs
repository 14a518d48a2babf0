//! A config that is being written. Whatever was found, its text stays valid.

use std::collections::BTreeSet;
use std::fmt::Display;
use std::path::Path;

use crate::config::Subject;
use crate::text::printable;
use crate::watch::Config;

/// One `[KIND.NAME]`, with the comments above it.
pub struct Section {
    kind: &'static str,
    /// Empty for a table of which there is only one.
    name: String,
    about: Vec<String>,
    lines: Vec<String>,
    /// Why it is left commented out.
    off: Option<String>,
}

impl Section {
    pub fn new(kind: &'static str, name: &str, about: impl Into<String>) -> Self {
        Self { kind, name: name.into(), about: vec![about.into()], lines: Vec::new(), off: None }
    }

    /// `line` is our own TOML, with nothing in it that was found.
    pub fn line(mut self, line: impl Display) -> Self {
        self.lines.push(line.to_string());
        self
    }

    pub fn text(self, key: &str, value: impl Display) -> Self {
        self.line(format_args!("{key} = {}", quoted(value)))
    }

    pub fn optional(self, key: &str, value: Option<impl Display>) -> Self {
        value.into_iter().fold(self, |section, value| section.text(key, value))
    }

    pub fn path(self, key: &str, path: Option<&Path>) -> Self {
        self.optional(key, path.map(Path::display))
    }

    pub fn list(self, key: &str, values: impl IntoIterator<Item = impl Display>) -> Self {
        let lines: String = values.into_iter().map(|value| format!("  {},\n", quoted(value))).collect();
        self.line(format_args!("{key} = [\n{lines}]"))
    }

    /// For a subject whose fault is often a worker's, and must not fail this node.
    pub fn warn_only(self) -> Self {
        self.text("max_state", "warn")
    }

    /// Says what was assumed, because no file told it.
    pub fn guess(mut self, what: Option<impl Display>) -> Self {
        self.about.extend(what.map(|what| format!("A guess: {what}.")));
        self
    }

    pub fn off(self, why: Option<impl Into<String>>) -> Self {
        Self { off: self.off.or(why.map(Into::into)), ..self }
    }

    fn header(&self) -> String {
        let is_bare = self.name.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c));
        let name = if is_bare { self.name.clone() } else { quoted(&self.name) };
        let dot = if name.is_empty() { "" } else { "." };
        format!("[{}{dot}{name}]\n", self.kind)
    }

    fn body(&self) -> String {
        format!("{}{}\n", self.header(), self.lines.join("\n"))
    }

    fn render(&self) -> String {
        let about: String = self.about.iter().map(|line| comment(line)).collect();
        let body = match &self.off {
            Some(why) => {
                format!("Left out: {}.\n{}", printable(why), self.body()).lines().map(comment).collect()
            }
            None => self.body(),
        };
        format!("\n{about}{body}")
    }
}

/// A JSON string is a TOML string.
pub fn quoted(text: impl Display) -> String {
    serde_json::Value::from(text.to_string()).to_string()
}

fn comment(line: &str) -> String {
    format!("# {}", printable(line)).trim_end().to_owned() + "\n"
}

enum Part {
    Text(String),
    Section(Section),
}

pub struct Draft<'a> {
    parts: Vec<Part>,
    /// The sections that a later one may refer to.
    accepted: String,
    /// What the draft will be merged with, and must leave as it is.
    existing: Option<&'a Config>,
    missing: Vec<String>,
}

impl<'a> Draft<'a> {
    pub fn new(existing: Option<&'a Config>) -> Self {
        Self { parts: Vec::new(), accepted: String::new(), existing, missing: Vec::new() }
    }

    pub fn comment(&mut self, line: &str) {
        self.parts.push(Part::Text(comment(line)));
    }

    pub fn paragraph(&mut self, text: &str) {
        self.parts.push(Part::Text("\n".into()));
        text.lines().for_each(|line| self.comment(line));
    }

    /// Call it before the first section.
    pub fn startup_grace(&mut self, about: &str) {
        if self.existing.is_none_or(|config| config.startup_grace.is_zero()) {
            self.paragraph(about);
            self.parts.push(Part::Text("startup_grace = \"15m\"\n".into()));
        }
    }

    pub fn add(&mut self, mut section: Section) {
        section.off = section.off.take().or_else(|| self.refusal(&section.body()));
        let subject = Subject::new(section.kind, &section.name);
        let has_it = |config: &Config| {
            config.sections.contains_key(&subject)
                || section.kind == "kubernetes" && config.kubernetes.is_some()
        };
        if self.existing.is_some_and(has_it) {
            section.off = Some("the config has this section already".into());
        }
        self.parts.push(Part::Section(section));
    }

    /// Whether a later section may refer to this one.
    pub fn has(&self, kind: &'static str, name: &str) -> bool {
        self.accepted.contains(&Section::new(kind, name, "").header())
    }

    pub fn missing(&mut self, what: impl Into<String>) {
        self.missing.push(what.into());
    }

    /// `problems` are the files that are there and could not be used.
    pub fn finish(self, problems: &BTreeSet<String>) -> String {
        let is_used = |token: &str| self.accepted.contains(&format!("\ntoken = {}\n", quoted(token)));
        let parts = self.parts.into_iter().map(|part| match part {
            Part::Text(text) => text,
            Part::Section(section) => {
                let is_unused = section.kind == "token" && !is_used(&section.name);
                section.off(is_unused.then_some("no section here uses it")).render()
            }
        });
        let mut text: String = parts.collect();
        for (title, items) in
            [("Could not use:", Vec::from_iter(problems)), ("Not found:", self.missing.iter().collect())]
        {
            if !items.is_empty() {
                text += &format!("\n# {title}\n");
                text.extend(items.iter().map(|item| comment(&format!("- {item}"))));
            }
        }
        text
    }

    /// Accepts `body`, or says why the config would not load with it.
    fn refusal(&mut self, body: &str) -> Option<String> {
        let longer = [&self.accepted, body].concat();
        let Err(error) = Config::parse(Path::new("/draft"), &longer) else {
            self.accepted = longer;
            return None;
        };
        // The file and line in the error are those of a text that nobody sees.
        let error = error.to_string();
        Some(error.split_once(": ").map_or(&*error, |(_, why)| why).into())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_found_text_can_add_a_key_or_break_the_config() {
        let (mut random, pieces) = (
            fastrand::Rng::with_seed(8),
            ["\n", "\r", "\"", "'", "\\", "#", "]", "\u{7f}", "\0", "é", "a", "\nallow_disk = true\n"],
        );
        for _ in 0..500 {
            let mut found =
                || (0..random.usize(..4)).map(|_| pieces[random.usize(..pieces.len())]).collect::<String>();
            let mut draft = Draft::new(None);
            draft.comment(&found());
            draft.add(Section::new("mount", &found(), found()).text("path", "/a").guess(Some(found())));
            draft.add(Section::new("file", "f", "").text("source", found()).list("targets", [found()]));
            draft.add(Section::new("mount", "off", "").text("path", found()).off(Some(found())));
            draft.missing(found());
            let text = draft.finish(&[found()].into());
            assert!(Config::parse(Path::new("/c"), &text).is_ok_and(|config| !config.allow_disk), "{text}");
        }
    }

    #[test]
    fn a_section_goes_with_the_one_that_it_needs() {
        let mut draft = Draft::new(None);
        draft.add(Section::new("token", "t", "").line("issuer = 'keystone'").off(Some("no password")));
        draft.add(Section::new("backup", "b", "").text("url", "swift://c").text("token", "t"));
        assert!(draft.finish(&[].into()).contains("no [token.t].\n# [backup.b]\n"));
    }
}
