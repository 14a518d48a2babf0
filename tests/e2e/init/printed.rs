//! What `init` printed.

use hostkeel_tests::agent::Agent;

use super::trees::{PASSWORD, Tree};

pub struct Printed(pub String);

impl Printed {
    /// Every output validates, holds no secret and restarts nothing.
    pub fn by(tree: &Tree) -> Self {
        let text = tree.0.cli(&["init", "--root", &tree.root()]).success();
        println!("{text}");
        Agent::new(&text).cli(&["validate"]).success();
        assert!(!text.contains(PASSWORD) && !text.contains("\nsignal") && !text.contains("\nrestart"));
        Self(text)
    }

    fn settings(&self) -> impl Iterator<Item = &str> {
        self.0.lines().filter(|line| !line.is_empty() && !line.starts_with('#'))
    }

    pub fn sections(&self) -> String {
        self.settings()
            .filter_map(|line| line.strip_prefix('[')?.strip_suffix(']'))
            .collect::<Vec<_>>()
            .join(" ")
    }

    /// `section`'s settings, as `key=value` with no quotes.
    pub fn section(&self, section: &str) -> String {
        let lines = self.settings().skip_while(|line| *line != format!("[{section}]")).skip(1);
        let lines = lines.take_while(|line| !line.starts_with('['));
        lines.map(|line| line.replace(" = ", "=").replace('"', "")).collect::<Vec<_>>().join(" ")
    }

    #[track_caller]
    pub fn assert_says(&self, words: &str) {
        assert!(self.0.contains(words), "{words}");
    }
}
