//! `init` on RKE2 and k3s, with files laid out as their source does.

use std::fs;
use std::process::Command;

use hostkeel_tests::agent::Agent;
use hostkeel_tests::certs::Certificate;
use hostkeel_tests::process::Background;
use hostkeel_tests::sandbox;
use serde_json::json;

use super::printed::Printed;
use super::trees::{PASSWORD, Tree};

fn etcd_config(server: &str) -> String {
    format!(
        "data-dir: {server}/db/etcd\nadvertise-client-urls: https://127.0.0.1:2379\n\
         listen-client-urls: https://127.0.0.1:2379\nlisten-client-http-urls: https://127.0.0.1:2382\n\
         client-transport-security:\n  cert-file: {server}/tls/etcd/server-client.crt\n  client-cert-auth: true\n  \
         key-file: {server}/tls/etcd/server-client.key\n  trusted-ca-file: {server}/tls/etcd/server-ca.crt\n"
    )
}

#[test]
fn rke2() {
    sandbox::isolated(|| {
        let server = "/var/lib/rancher/rke2/server";
        let mut tree = Tree::plain()
            .file(
                "/etc/rancher/rke2/config.yaml",
                format!("token: {PASSWORD}\netcd-snapshot-schedule-cron: 0 1 * * 0\n"),
            )
            .file(
                "/etc/rancher/rke2/config.yaml.d/50-rancher.yaml",
                json!({"etcd-snapshot-schedule-cron": "0 */5 * * *", "etcd-s3": true, "etcd-s3-bucket": "b", "etcd-s3-folder": "f",
                    "etcd-s3-endpoint": "s3.example", "etcd-s3-secret-key": PASSWORD}).to_string(),
            )
            .file(&format!("{server}/db/etcd/config"), etcd_config(server))
            .file(&format!("{server}/tls/etcd/server-client.crt"), "")
            .file(&format!("{server}/tls/temporary-certs/apiserver-loopback-client__.crt"), "");
        for (program, flags) in [
            ("etcd", format!("--config-file={server}/db/etcd/config")),
            (
                "kube-controller-manager",
                format!("--cluster-cidr=10.52.0.0/16 --kubeconfig={server}/cred/controller.kubeconfig"),
            ),
            (
                "kube-apiserver",
                format!(
                    "--advertise-address=192.0.2.4 --anonymous-auth=false --bind-address=0.0.0.0 --secure-port=6443 \
                     --encryption-provider-config={server}/cred/encryption-config.json --etcd-servers=https://127.0.0.1:2379"
                ),
            ),
        ] {
            let container = json!({"command": [program], "args": flags.split(' ').collect::<Vec<_>>()});
            let path = format!("/var/lib/rancher/rke2/agent/pod-manifests/{program}.yaml");
            tree = tree.file(&path, json!({"spec": {"containers": [container]}}).to_string());
        }
        let config = Printed::by(&tree);
        config.assert_says("for an RKE2 server");
        config.assert_says("# [backup.s3]\n# url = \"s3://b/f/\"\n# endpoint = \"https://s3.example\"");
        assert!(
            !config.0.contains("A guess")
                && !config.0.contains("temporary")
                && !config.0.contains("Could not use")
        );
        let tls = format!("{server}/tls/etcd");
        for (section, expected) in [
            ("mount.etcd", format!("path={server}/db/etcd dedicated=false")),
            (
                "etcd.main",
                format!(
                    "url=https://127.0.0.1:2382 ca={tls}/server-ca.crt cert={tls}/client.crt key={tls}/client.key \
                     encryption_config={server}/cred/encryption-config.json"
                ),
            ),
            (
                "backup.local",
                format!(
                    "url=file://{server}/db/snapshots/ match=etcd-snapshot-* max_age=11h verify=true etcd=main"
                ),
            ),
            (
                "reach.apiserver",
                format!("url=https://127.0.0.1:6443/readyz kubeconfig={server}/cred/controller.kubeconfig"),
            ),
            ("route.pods", "within=10.52.0.0/16 max_state=warn".into()),
        ] {
            assert_eq!(config.section(section), expected);
        }
    });
}

#[test]
fn k3s_goes_by_the_flags_in_its_unit_and_says_why_it_has_no_etcd() {
    sandbox::isolated(|| {
        let unit = "[Service]\nExecStart=/usr/local/bin/k3s \\\n    server \\\n\t'--data-dir' \\\n\t'/srv/k3s' \\\n\
                    \t'--cluster-cidr=10.60.0.0/16' \\\n\t'--etcd-snapshot-schedule-cron' \\\n\t'*/30 * * * *' \\\n";
        let tree = Tree::plain()
            .file("/etc/systemd/system/k3s.service", unit)
            .file("/etc/rancher/k3s/config.yaml", "https-listen-port: 7443\ncluster-cidr: [10.1.0.0/16]\n")
            .file("/srv/k3s/server/cred/controller.kubeconfig", "")
            .file("/srv/k3s/server/db/etcd/name", "")
            .file("/srv/k3s/server/db/state.db", "");
        let config = Printed::by(&tree);
        config.assert_says("keeps its data in SQLite");
        assert!(!config.sections().contains("etcd") && config.sections().contains("mount.db"));
        assert!(config.section("reach.apiserver").starts_with("url=https://127.0.0.1:7443/readyz"));
        assert!(config.section("route.pods").starts_with("within=10.60.0.0/16"));

        let tree = tree.file("/srv/k3s/server/db/etcd/member/wal/0.wal", "");
        let config = Printed::by(&tree);
        config.assert_says("A guess: etcd's config file was not found");
        assert!(config.section("backup.local").contains("max_age=90m"));

        let external = format!("datastore-endpoint: mysql://k3s:{PASSWORD}@tcp(db:3306)/k3s\n");
        Printed::by(&tree.file("/etc/rancher/k3s/config.yaml", external))
            .assert_says("datastore is on other hosts");
    });
}

#[test]
fn the_etcd_section_works_on_a_real_etcd_that_is_set_up_as_k3s_does() {
    sandbox::isolated(|| {
        let (data, ca) =
            (tempfile::tempdir_in("/dev/shm").unwrap(), Certificate::authority("etcd-server-ca", 400));
        let server = data.path().join("server");
        ["db/etcd", "tls/etcd"].iter().for_each(|dir| fs::create_dir_all(server.join(dir)).unwrap());
        let write = |path: &str, text: &str| fs::write(server.join(path), text).unwrap();
        write("db/etcd/config", &etcd_config(server.to_str().unwrap()));
        write("tls/etcd/server-ca.crt", &ca.pem);
        for name in ["server-client", "client"] {
            let own = ca.issue(&["127.0.0.1"], 300);
            write(&format!("tls/etcd/{name}.crt"), &own.pem);
            write(&format!("tls/etcd/{name}.key"), &own.key);
        }
        let mut etcd = Command::new(hostkeel_tests::kubeadm::etcd_3_5("etcd"));
        etcd.arg("--config-file").arg(server.join("db/etcd/config")).stderr(std::process::Stdio::null());
        let _etcd = Background::spawn(&mut etcd);

        let tree = Tree::plain().file(
            "/etc/rancher/k3s/config.yaml",
            format!("data-dir: {}\ncluster-init: true\n", data.path().display()),
        );
        fs::create_dir(tree.root() + "/dev").unwrap();
        std::os::unix::fs::symlink("/dev/shm", tree.root() + "/dev/shm").unwrap();
        let agent = Agent::running(&Printed::by(&tree).0.replace("[etcd.main]", "[etcd.main]\nevery = '1s'"));
        for subject in ["etcd:main", "mount:etcd", "cert:control-plane"] {
            agent.await_reason(subject, "Ok");
        }
    });
}
