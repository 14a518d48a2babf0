//! A config in the making. Whatever was found, its text stays valid.

use std::fmt::Display;
use std::path::Path;

use crate::text::printable;
use crate::watch::Config;

/// One `[KIND.NAME]`, with the comment above it.
pub struct Section {
    kind: &'static str,
    name: String,
    about: String,
    lines: Vec<String>,
    /// Why it is left commented out.
    off: Option<String>,
}

impl Section {
    pub fn new(kind: &'static str, name: &str, about: impl Into<String>) -> Self {
        Self { kind, name: name.into(), about: about.into(), lines: Vec::new(), off: None }
    }

    /// `line` is our own TOML, with nothing in it that was found.
    pub fn line(mut self, line: impl Display) -> Self {
        self.lines.push(line.to_string());
        self
    }

    pub fn text(self, key: &str, value: impl Display) -> Self {
        self.line(format_args!("{key} = {}", quoted(value)))
    }

    pub fn path(self, key: &str, path: Option<&Path>) -> Self {
        match path {
            Some(path) => self.text(key, path.display()),
            None => self,
        }
    }

    pub fn off(self, why: Option<impl Into<String>>) -> Self {
        Self { off: why.map(Into::into).or(self.off), ..self }
    }

    fn body(&self) -> String {
        let is_bare = self.name.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c));
        let name = if is_bare { self.name.clone() } else { quoted(&self.name) };
        format!("[{}.{name}]\n{}\n", self.kind, self.lines.join("\n"))
    }
}

/// A JSON string is a TOML string.
pub fn quoted(text: impl Display) -> String {
    serde_json::Value::from(text.to_string()).to_string()
}

pub struct Draft<'a> {
    text: String,
    /// The sections that a later one may refer to.
    accepted: String,
    /// What the draft will be merged with, and must leave as it is.
    existing: Option<&'a Config>,
    missing: Vec<String>,
}

impl<'a> Draft<'a> {
    pub fn new(existing: Option<&'a Config>) -> Self {
        Self { text: String::new(), accepted: String::new(), existing, missing: Vec::new() }
    }

    pub fn comment(&mut self, line: &str) {
        self.text += &format!("# {}\n", printable(line));
    }

    pub fn paragraph(&mut self, line: &str) {
        self.text.push('\n');
        self.comment(line);
    }

    pub fn startup_grace(&mut self, about: &str) {
        if self.existing.is_none_or(|config| config.startup_grace.is_zero()) {
            self.text += &format!("\n# {about}\nstartup_grace = \"15m\"\n");
        }
    }

    pub fn add(&mut self, section: Section) {
        let body = section.body();
        let mut off = section.off.or_else(|| self.accept(&body).err());
        if self.existing.is_some_and(|config| {
            config.sections.contains_key(&crate::config::Subject::new(section.kind, &section.name))
        }) {
            off = Some("the config has this section already".into());
        }
        self.paragraph(&section.about);
        let Some(why) = off else {
            return self.text.push_str(&body);
        };
        self.comment(&format!("Left out: {why}."));
        body.lines().for_each(|line| self.comment(line));
    }

    pub fn missing(&mut self, what: impl Into<String>) {
        self.missing.push(what.into());
    }

    pub fn finish(mut self) -> String {
        if !self.missing.is_empty() {
            self.text += "\n# Not found:\n";
        }
        for what in std::mem::take(&mut self.missing) {
            self.comment(&format!("- {what}"));
        }
        self.text
    }

    fn accept(&mut self, body: &str) -> Result<(), String> {
        let longer = [&self.accepted, body].concat();
        // The file and line in the error are those of a text that nobody sees.
        let without_place =
            |error: String| error.split_once(": ").map_or(error.clone(), |(_, why)| why.into());
        Config::parse(Path::new("/draft"), &longer).map_err(|error| without_place(error.to_string()))?;
        self.accepted = longer;
        Ok(())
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
            draft
                .add(Section::new("token", &found(), found()).line("issuer = 'azure'").text("resource", "r"));
            draft.add(Section::new("token", "t", "").line("issuer = 'azure'").text("resource", found()));
            draft.missing(found());
            let text = draft.finish();
            assert!(Config::parse(Path::new("/c"), &text).is_ok_and(|config| !config.allow_disk), "{text}");
        }
    }

    #[test]
    fn a_section_goes_with_the_one_that_it_needs() {
        let mut draft = Draft::new(None);
        draft.add(Section::new("token", "t", "").line("issuer = 'keystone'").off(Some("no password")));
        draft.add(Section::new("backup", "b", "").text("url", "swift://c").text("token", "t"));
        assert!(draft.finish().contains("no [token.t].\n# [backup.b]\n"));
    }
}
