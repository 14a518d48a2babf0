//! What the packages hold, and what the distributions' linters make of them.

use std::process::Command;

use hostkeel_tests::agent::{Agent, repository};
use hostkeel_tests::process::{Output, shell};
use hostkeel_tests::sandbox;

use super::{build, read};

#[test]
fn both_packages_hold_every_part_and_pass_their_linters() {
    sandbox::isolated(|| {
        let out = tempfile::tempdir().unwrap();
        let [deb, rpm] = build(out.path(), "1");
        shell(&format!("cd {} && sha256sum --check SHA256SUMS", out.path().display()));
        for (program, flag, package) in [("dpkg-deb", "--contents", &deb), ("rpm", "-qlp", &rpm)] {
            let listing = Output::of(Command::new(program).arg(flag).arg(package)).success();
            for part in [
                "/usr/bin/hostkeel",
                "/etc/hostkeel/hostkeel.toml",
                "/system/hostkeel.service",
                "/system/hostkeel.socket",
                "/system/hostkeel-wait@.service",
                "/tmpfiles.d/hostkeel.conf",
                "/catalog/hostkeel.catalog",
                "/man8/hostkeel.8.gz",
                "/man5/hostkeel.toml.5.gz",
                "/completions/hostkeel",
                "/_hostkeel",
                "/hostkeel.fish",
                "/examples/kubeadm.toml",
                "/hostkeel/runbooks.md",
                "/monitoring/alerts.yml",
                "/monitoring/grafana-dashboard.json",
            ] {
                assert!(listing.lines().any(|line| line.ends_with(part)), "no {part} in\n{listing}");
            }
        }
        Output::of(Command::new("lintian").args(["--allow-root", "--fail-on", "error"]).arg(deb)).success();
        let filters = repository("packaging/rpm/rpmlintrc");
        Output::of(Command::new("rpmlint").arg("--rpmlintrc").arg(filters).arg(rpm)).success();
    });
}

#[test]
fn the_shipped_config_sets_nothing_and_its_examples_are_valid() {
    sandbox::isolated(|| {
        let config = read("packaging/hostkeel.toml");
        assert!(config.lines().all(|line| line.is_empty() || line.starts_with('#')));
        // Prose has a space after its mark, and a setting has none.
        let settings = config.lines().filter(|line| !line.starts_with("# "));
        let enabled: Vec<_> = settings.map(|line| line.trim_start_matches('#')).collect();
        assert!(enabled.contains(&"[token.storage]"));
        Agent::new(&enabled.join("\n")).cli(&["validate"]).success();
    });
}

#[test]
fn the_build_refuses_bad_arguments() {
    for (arguments, complaint) in [
        (&["--out"][..], "usage:"),
        (&["--fast", "1"], "usage:"),
        (&["--arch", "i386"], "amd64 or arm64"),
        (&["--revision", "1 2"], "a positive number"),
    ] {
        let output = Output::of(Command::new(repository("packaging/build")).args(arguments));
        assert!(output.code == 2 && output.stderr.contains(complaint), "{output:?}");
    }
}
