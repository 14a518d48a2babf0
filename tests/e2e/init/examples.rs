//! The configs in `packaging/examples`.

use hostkeel_tests::agent::{Agent, repository};
use hostkeel_tests::sandbox;

#[test]
fn each_validates_as_it_stands_and_with_all_its_options_and_restarts_nothing() {
    sandbox::isolated(|| {
        for name in ["kops-azure", "kops-openstack", "kubeadm", "rke2"] {
            let text =
                std::fs::read_to_string(repository(&format!("packaging/examples/{name}.toml"))).unwrap();
            assert!(!text.contains("\nsignal") && !text.contains("\nrestart"), "{name}");
            let is_setting = |line: &&str| line.starts_with('[') || line.split(' ').nth(1) == Some("=");
            let options = text.lines().map(|line| line.strip_prefix("# ").filter(is_setting).unwrap_or(line));
            for config in [&text, &options.collect::<Vec<_>>().join("\n")] {
                Agent::new(&format!("watch_host = true\n{config}")).cli(&["validate"]).success();
            }
        }
    });
}
