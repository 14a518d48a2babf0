//! `cargo xtask docs` writes the reference from the code. With `--check`, it fails if a file is out of date.

mod keys;
mod man;
mod reasons;

use std::fs;
use std::path::Path;

use anyhow::{bail, ensure};
use serde_json::Value;

const NOTICE: &str = "`cargo xtask docs` writes this file from the code. Do not edit it.";

fn main() -> anyhow::Result<()> {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let only_checks = match &arguments[..] {
        [task] if task == "docs" => false,
        [task, flag] if task == "docs" && flag == "--check" => true,
        _ => bail!("usage: cargo xtask docs [--check]"),
    };
    let declared = hostkeel::reference::declarations();
    let tables = keys::tables(&declared)?;
    for (name, text) in [
        ("docs/keys.md", keys::page(&tables)),
        ("docs/reasons.md", reasons::page(list(&declared["reasons"]))),
        ("docs/metrics.md", metrics_page(list(&declared["metrics"]))),
        ("packaging/man/hostkeel.toml.5", man::page(&tables)),
        ("systemd/hostkeel.catalog", reasons::catalog(list(&declared["reasons"]))),
    ] {
        let path = Path::new(env!("CARGO_MANIFEST_DIR")).with_file_name(name);
        if only_checks {
            ensure!(
                fs::read_to_string(path).is_ok_and(|old| old == text),
                "{name} is out of date; run `cargo xtask docs`"
            );
        } else {
            fs::write(path, text)?;
        }
    }
    Ok(())
}

fn metrics_page(metrics: &[Value]) -> String {
    let rows =
        metrics.iter().map(|metric| format!("| `hostkeel_{}` | {} |\n", text(&metric[0]), text(&metric[1])));
    format!(
        "# Metrics\n\n<!-- {NOTICE} -->\n\nEach metric about a subject has the label `subject`. \
         [Monitoring](monitoring.md) shows how to collect them.\n\n| Metric | Meaning |\n|---|---|\n{}",
        String::from_iter(rows)
    )
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}
