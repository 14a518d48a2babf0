//! The text that `init` prints. Whatever was found, it is a valid config.

use crate::config::Table;
use crate::node::{Layout, Role, Section};
use crate::text::printable;

#[derive(Clone, Copy, PartialEq)]
pub enum Scope {
    Everything,
    /// The agent finds the rest by itself.
    LeftToDecide,
}

pub struct Printer<'a> {
    pub layout: &'a Layout,
    pub scope: Scope,
    /// What the text will be merged with, and must leave as it is.
    pub existing: Option<&'a Table>,
}

impl Printer<'_> {
    pub fn whole(&self) -> String {
        let Layout { description, sections, advice, not_found, files, .. } = self.layout;
        let mut text = comment(&format!("Made by `hostkeel init` for {description}. It restarts nothing."));
        text += &comment(match self.scope {
            Scope::Everything => "This host's own disks and routes are watched without any section.",
            Scope::LeftToDecide => "The agent finds the rest by itself: `hostkeel config` shows it.",
        });
        text.extend(sections.iter().map(|section| self.section(section)));
        text.extend(advice.iter().map(|paragraph| format!("\n{}", comments(paragraph))));
        let problems = files.problems.iter().map(|(file, why)| format!("{}: {why}", file.display()));
        for (title, items) in [("Could not use:", &Vec::from_iter(problems)), ("Not found:", not_found)] {
            if !items.is_empty() {
                text += &format!("\n# {title}\n");
                text.extend(items.iter().map(|item| comment(&format!("- {item}"))));
            }
        }
        text
    }

    /// `earlier` with the sections that the config lacks. Top-level keys must come first.
    pub fn added_to(&self, earlier: &str) -> String {
        let new = self
            .layout
            .sections
            .iter()
            .filter(|section| self.is_wanted(section) && self.why_off(section).is_none());
        let (top_level, tables): (Vec<_>, Vec<_>) = new.partition(|section| section.found.kind.is_empty());
        let print =
            |sections: Vec<&Section>| String::from_iter(sections.into_iter().map(|one| self.section(one)));
        [&print(top_level), earlier, &print(tables)].concat()
    }

    fn is_wanted(&self, section: &Section) -> bool {
        match section.role {
            Role::Automatic => self.scope == Scope::Everything || section.off.is_some(),
            Role::Provisional => false,
            Role::ForOperator => true,
        }
    }

    fn why_off<'s>(&self, section: &'s Section) -> Option<&'s str> {
        let found = &section.found;
        let has_it = |config: &Table| match &*found.kind {
            "" => config.value(&found.name).is_some(),
            _ => config.at(&found.table()).is_some(),
        };
        self.existing.is_some_and(has_it).then_some("the config has this already").or(section.off.as_deref())
    }

    fn section(&self, section: &Section) -> String {
        let about: String = section.about.iter().map(|line| comment(line)).collect();
        let options: String = section.options.iter().map(|line| comment(line)).collect();
        let body = section.found.to_toml();
        let body = match (self.is_wanted(section), self.why_off(section)) {
            (true, None) => body,
            (true, Some(_)) if section.found.kind.is_empty() => return String::new(),
            (true, Some(why)) => comment(&format!("Left out: {why}.")) + &comments(&body),
            // It is found, but it has a guess to check or an option to weigh.
            (false, _) if section.about.len() > 1 || !options.is_empty() => {
                comment("The agent finds this. To change a key, write it under the same heading.")
                    + &comments(&body)
            }
            (false, _) => return String::new(),
        };
        format!("\n{about}{body}{options}")
    }
}

fn comment(line: &str) -> String {
    format!("# {}", printable(line)).trim_end().to_owned() + "\n"
}

fn comments(text: &str) -> String {
    text.lines().map(comment).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::watch::Config;

    #[test]
    fn no_found_text_can_add_a_key_or_break_the_config() {
        let mut random = fastrand::Rng::with_seed(8);
        let pieces =
            ["\n", "\r", "\"", "'", "\\", "#", "]", "\u{7f}", "\0", "é", "a", "\nallow_disk = true\n"];
        for _ in 0..500 {
            let mut found =
                || (0..random.usize(..4)).map(|_| pieces[random.usize(..pieces.len())]).collect::<String>();
            let mut layout = Layout::default();
            layout.description = found();
            layout.add(Section::new("mount", &found(), found()).text("path", "/a").guess(Some(found())));
            layout.add(Section::new("file", "f", "").text("source", found()).list("targets", [found()]));
            layout.add(Section::new("mount", "off", "").text("path", found()).off(Some(found())));
            layout.missing(found());
            layout.files.problems.insert(found().into(), found());
            for scope in [Scope::Everything, Scope::LeftToDecide] {
                let text = Printer { layout: &layout, scope, existing: None }.whole();
                assert!(Config::parse("/c".as_ref(), &text).is_ok_and(|config| !config.allow_disk), "{text}");
            }
        }
    }
}
