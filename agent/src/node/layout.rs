//! All that one reading of the node gives. Whatever its files hold, the sections that are on make a valid config.

use std::path::{Path, PathBuf};

use super::facts::{Cloud, FileRecord, Files, Kubelet, Node};
use super::installer::Installer;
use super::{Section, sections};
use crate::watch::Config;

#[derive(Default)]
pub struct Layout {
    /// As in "a kops node on Azure".
    pub description: String,
    /// Top-level keys come first.
    pub sections: Vec<Section>,
    /// Paragraphs for the operator.
    pub advice: Vec<&'static str>,
    /// What was looked for and not found.
    pub not_found: Vec<String>,
    pub files: FileRecord,
    /// The manifests that the kubelet would refuse.
    pub(super) refused_manifests: Vec<PathBuf>,
    /// Each section that is added gets these sources too.
    pub(super) common_sources: Vec<PathBuf>,
    /// The sections that are on, as TOML.
    accepted: String,
}

impl Layout {
    /// Reads the node whose files lie below `root`. It blocks, and sends nothing.
    pub fn read(root: &Path) -> Self {
        let files = Files::new(root);
        let kubelet = Kubelet::read(&files);
        let (installer, pods) = Installer::find(&files, &kubelet);
        let node = Node { cloud: Cloud::find(&files, &pods), files, pods, kubelet };
        let place = match node.cloud {
            Some(Cloud::Azure(_)) => " on Azure",
            Some(Cloud::OpenStack(_)) => " on OpenStack",
            None => "",
        };
        let mut layout = Self { description: format!("{}{place}", installer.describe()), ..Self::default() };
        sections::cluster::name(&mut layout, &node);
        installer.write(&mut layout, &node);
        layout.common_sources.clear();
        sections::programs::static_pods(&mut layout, &node);
        layout.leave_out_unused_tokens();
        layout.sections.sort_by_key(|section| !section.found.kind.is_empty());
        Self { files: node.files.into_record(), ..layout }
    }

    pub fn add(&mut self, section: Section) {
        let mut section = section.found_in(&self.common_sources);
        section.off = section.off.take().or_else(|| self.refusal(&section));
        self.sections.push(section);
    }

    /// Whether a later section may refer to this one.
    pub fn has(&self, kind: &str, name: &str) -> bool {
        self.sections.iter().any(|section| section.off.is_none() && section.found.is(kind, name))
    }

    pub fn missing(&mut self, what: impl Into<String>) {
        self.not_found.push(what.into());
    }

    /// Accepts the section, or says why the config would not load with it.
    fn refusal(&mut self, section: &Section) -> Option<String> {
        let own = section.found.to_toml();
        let longer =
            if section.found.kind.is_empty() { own + &self.accepted } else { self.accepted.clone() + &own };
        let Err(error) = Config::parse(Path::new("/layout"), &longer) else {
            self.accepted = longer;
            return None;
        };
        // The file and line in the error are those of a text that nobody sees.
        let error = error.to_string();
        Some(error.split_once(": ").map_or(&*error, |(_, why)| why).into())
    }

    fn leave_out_unused_tokens(&mut self) {
        let users = self.sections.iter().filter(|section| section.off.is_none());
        let used = Vec::from_iter(users.filter_map(|section| section.found.text("token")).map(String::from));
        for token in &mut self.sections {
            if token.is_only_for_others && !used.contains(&token.found.name) {
                token.off.get_or_insert("no section here uses it".into());
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_section_goes_with_the_one_that_it_needs() {
        let mut layout = Layout::default();
        layout.add(Section::new("token", "t", "").text("issuer", "keystone").off(Some("no password")));
        layout.add(Section::new("backup", "b", "").text("url", "swift://c").text("token", "t"));
        assert!(layout.sections[1].off.as_ref().unwrap().ends_with("no [token.t]"));
    }
}
