//! The shipped timer recipe, with a real etcd and real Swift.

use std::fs;
use std::process::Stdio;

use hostkeel_tests::agent::repository;
use hostkeel_tests::certs::Certificate;
use hostkeel_tests::process::{Background, Output, shell};
use hostkeel_tests::server::free_port;
use hostkeel_tests::{sandbox, wait};

use super::bash;
use crate::backups::stores::{Swift, verdict};
use crate::services::openstack::KEYSTONE;

#[test]
fn the_recipe_uploads_a_snapshot_that_can_be_restored() {
    sandbox::with_openstack(|| {
        let swift = Swift::new();
        let mut agent = swift.agent(KEYSTONE, "etcd/", "match = '*.db'\n");
        let ca = Certificate::authority("etcd-ca", 2);
        agent.write("pki/ca.crt", &ca.pem);
        for name in ["server", "healthcheck-client"] {
            let issued = ca.issue(&["127.0.0.1"], 2);
            agent.write(&format!("pki/{name}.crt"), issued.pem);
            agent.write(&format!("pki/{name}.key"), issued.key);
        }
        let url = format!("https://127.0.0.1:{}", free_port());
        let etcd = format!(
            "exec etcd --data-dir data --listen-client-urls {url} --advertise-client-urls {url} --listen-peer-urls unix://peer:0 \
             --client-cert-auth --trusted-ca-file pki/ca.crt --cert-file pki/server.crt --key-file pki/server.key"
        );
        let _etcd = Background::spawn(bash(&agent, &etcd).stderr(Stdio::null()));

        // The unit's own settings, but for what is this test's: the port, the directory and the token's name.
        let unit = fs::read_to_string(repository("packaging/examples/etcd-snapshot.service")).unwrap();
        let unit = unit.replace("https://127.0.0.1:2379", &url).replace("/etc/kubernetes/pki/etcd", "pki");
        let unit = unit.replace("SNAPSHOT_TOKEN=openstack", "SNAPSHOT_TOKEN=store");
        let settings = unit.lines().filter_map(|line| line.strip_prefix("Environment=")?.split_once('='));
        fs::create_dir(agent.path("tmp")).unwrap();
        let settings: Vec<_> =
            settings.chain([("HOSTKEEL_CONFIG", "hostkeel.toml"), ("TMPDIR", "tmp")]).collect();
        let run = |agent: &_, script: &str| Output::of(bash(agent, script).envs(settings.clone()));
        let recipe = format!("'{}'", repository("packaging/examples/etcd-snapshot").display());
        wait::until("etcd takes a write", || run(&agent, "etcdctl put key a-value-to-find").code == 0);

        let with_no_token = run(&agent, &recipe);
        assert!(
            with_no_token.code == 1 && with_no_token.stderr.contains("no live token"),
            "{with_no_token:?}"
        );
        agent.start();
        agent.await_reason("backup:main", "NoBackups");
        run(&agent, &recipe).success();
        assert_eq!(verdict(&agent).reason, "Ok");
        assert_eq!(fs::read_dir(agent.path("tmp")).unwrap().count(), 0, "a snapshot stays on the disk");

        // A restore checks the snapshot's hash.
        let restore = "hostkeel --config hostkeel.toml exec store -- rclone copy \"$SNAPSHOT_TARGET\" fetched
                       etcdctl snapshot restore fetched/*.db --data-dir restored
                       grep -q a-value-to-find restored/member/snap/db";
        run(&agent, restore).success();
    });
}

#[test]
fn systemd_accepts_the_recipes_units() {
    sandbox::isolated(|| {
        let complaints = shell(&format!(
            "cd '{}'; mount -t tmpfs none /usr/local/bin; cp etcd-snapshot /usr/local/bin
             systemd-analyze verify ./etcd-snapshot.service ./etcd-snapshot.timer 2>&1",
            repository("packaging/examples").display()
        ));
        assert_eq!(complaints, "");
    });
}
