//! The manual holds to the product.

use std::fs;
use std::path::PathBuf;

use hostkeel_tests::agent::{Agent, repository};

fn pages() -> Vec<(PathBuf, String)> {
    let paths = repository("docs")
        .read_dir()
        .unwrap()
        .map(|entry| entry.unwrap().path())
        .chain([repository("README.md")]);
    paths.map(|path| (path.clone(), fs::read_to_string(path).unwrap())).collect()
}

#[test]
fn every_config_example_is_valid() {
    let (agent, mut examples) = (Agent::new(""), 0);
    for (page, text) in pages() {
        for block in text.split("```toml\n").skip(1) {
            agent.write("hostkeel.toml", block.split("```").next().unwrap());
            let output = agent.cli(&["validate"]);
            assert_eq!(output.code, 0, "{}: {}", page.display(), output.stderr);
            examples += 1;
        }
    }
    assert!(examples >= 10);
}

#[test]
fn every_link_leads_to_a_file_and_a_heading() {
    let anchor = |heading: &str| {
        heading
            .trim_matches(['#', ' '])
            .to_lowercase()
            .replace(' ', "-")
            .replace(|c: char| !c.is_alphanumeric() && c != '-', "")
    };
    for (page, text) in pages() {
        let links = text.split("](").skip(1).map(|rest| rest.split(')').next().unwrap());
        for link in links.filter(|link| !link.contains("://")) {
            let (file, wanted) = link.split_once('#').unwrap_or((link, ""));
            let file = if file.is_empty() { page.clone() } else { page.with_file_name(file) };
            let has_heading = || {
                fs::read_to_string(&file)
                    .unwrap()
                    .lines()
                    .any(|line| line.starts_with('#') && anchor(line) == wanted)
            };
            assert!(file.exists() && (wanted.is_empty() || has_heading()), "{}: {link}", page.display());
        }
    }
}
