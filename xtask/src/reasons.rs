//! The page of all reasons, and the journal catalog.

use serde_json::Value;

use crate::{NOTICE, text};

pub fn page(reasons: &[Value]) -> String {
    let mut page = format!(
        "# Reasons\n\n<!-- {NOTICE} -->\n\n`hostkeel explain REASON` and `journalctl -x` print the same text. \
         Where a subject has several faults, the one that stands highest here is its reason.\n"
    );
    for group in reasons.chunk_by(|one, other| one["state"] == other["state"]) {
        page += &format!(
            "\n## {}\n\n| Reason | Subjects | Meaning | What to do |\n|---|---|---|---|\n",
            text(&group[0]["state"])
        );
        for reason in group {
            page += &format!(
                "| {} |\n",
                ["name", "kinds", "meaning", "remedy"].map(|key| text(&reason[key])).join(" | ")
            );
        }
    }
    page
}

pub fn catalog(reasons: &[Value]) -> String {
    let entry = |reason: &Value| {
        let [id, name, title] = ["message_id", "name", "title"].map(|key| text(&reason[key]));
        let options = textwrap::Options::new(76)
            .break_words(false)
            .word_splitter(textwrap::WordSplitter::NoHyphenation);
        let [meaning, remedy] = ["meaning", "remedy"].map(|key| textwrap::fill(text(&reason[key]), &options));
        // Only a fault has a hint.
        let hint = if matches!(name, "Ok" | "Pending") { "" } else { "Next: @HINT@\n" };
        format!(
            "\n-- {id}\nSubject: @SUBJECT@ {title} ({name})\nDefined-By: hostkeel\n\n{meaning}\n{remedy}\n{hint}"
        )
    };
    format!("# {NOTICE}\n{}", String::from_iter(reasons.iter().map(entry)))
}
