//! Swift's clients, with no credentials but the agent's files or `exec`.

use hostkeel_tests::process::Output;
use hostkeel_tests::sandbox;

use super::bash;
use crate::backups::stores::Swift;
use crate::services::openstack::{self, KEYSTONE};

/// Each uploads the file `$NAME`.
const WAYS: [(&str, &str); 6] = [
    (
        "curl",
        r#". run/tokens/store/env; curl -sSf -H @run/tokens/store/header -T "$NAME" "$OS_STORAGE_URL/backups/""#,
    ),
    ("swift-env", r#"set -a; . run/tokens/store/env; swift upload backups "$NAME""#),
    ("swift-exec", r#"hostkeel --config hostkeel.toml exec store -- swift upload backups "$NAME""#),
    ("rclone-env", r#"set -a; . run/tokens/store/env; rclone copy "$NAME" :swift,env_auth:backups"#),
    (
        "rclone-exec",
        r#"hostkeel --config hostkeel.toml exec store -- rclone copy "$NAME" :swift,env_auth:backups"#,
    ),
    (
        "openstack",
        r#"OS_CLIENT_CONFIG_FILE=run/tokens/store/clouds.yaml openstack --os-cloud store object create backups "$NAME""#,
    ),
];

#[test]
fn curl_swift_rclone_and_the_openstack_cli_upload() {
    sandbox::with_openstack(|| {
        let swift = Swift::new();
        let mut agent = swift.agent(KEYSTONE, "", "");
        agent.start();
        agent.await_reason("token:store", "Ok");
        // The openstack CLI would find it in its working directory.
        std::fs::remove_file(agent.path("clouds.yaml")).unwrap();
        let token = swift.account.token();
        for (name, script) in WAYS {
            agent.write(name, format!("\"{name}\""));
            Output::of(bash(&agent, script).env("NAME", name)).success();
            assert_eq!(openstack::must("GET", &format!("{}/{name}", swift.container), &token, None), name);
        }
    });
}

#[test]
fn restic_backs_up_and_restores_through_exec() {
    sandbox::with_openstack(|| {
        let swift = Swift::new();
        let mut agent = swift.agent(KEYSTONE, "", "");
        agent.start();
        agent.await_reason("token:store", "Ok");
        agent.write("content", "from restic");
        let script = r#"export RESTIC_REPOSITORY=swift:backups:/restic RESTIC_PASSWORD=p
            restic() { hostkeel --config hostkeel.toml exec store -- restic --quiet "$@"; }
            restic init >&2
            restic backup content
            restic dump latest content"#;
        assert_eq!(Output::of(&mut bash(&agent, script)).success(), "from restic");
    });
}
