//! Snapshots of etcd 3.4 and 3.5 that a real API server has filled, in every kind of store.

use std::fs;
use std::path::{Path, PathBuf};

use hostkeel_tests::agent::Agent;
use hostkeel_tests::imds::Imds;
use hostkeel_tests::kubeadm::{Cluster, Node, Options, Program};
use hostkeel_tests::process::shell;
use hostkeel_tests::sandbox;
use serde_json::{Value, json};

use super::stores::{Blob, S3_ENDPOINT, Swift, verdict};
use crate::services::openstack::KEYSTONE;

const OLD: &str = "{aescbc: {keys: [{name: old, secret: b29vb29vb29vb29vb29vb29vb29vb29vb29vb29vb28=}]}}";
const NEW: &str = "{aesgcm: {keys: [{name: new, secret: bm5ubm5ubm5ubm5ubm5ubm5ubm5ubm5ubm5ubm5ubm4=}]}}";

fn encryption(providers: &[&str]) -> String {
    format!(
        "apiVersion: apiserver.config.k8s.io/v1\nkind: EncryptionConfiguration\n\
         resources: [{{resources: [secrets], providers: [{}]}}]\n",
        providers.join(", ")
    )
}

/// Leaves 11 secrets, some of many pages, after old revisions and a deletion.
fn fill(cluster: &Cluster) {
    for round in ["a", "b"] {
        let secret = |number: usize| {
            let metadata = json!({"name": format!("s{number}"), "namespace": "kube-system"});
            let data = json!({"k": round.repeat(number.pow(3) * 50)});
            json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": data})
        };
        cluster.apply(
            &json!({"apiVersion": "v1", "kind": "List", "items": Vec::from_iter((1..=12).map(secret))})
                .to_string(),
        );
    }
    cluster.kubectl(&["delete", "secret", "-n", "kube-system", "s3"]);
}

fn save(node: &Node, name: &str) -> PathBuf {
    node.etcdctl(&["snapshot", "save", node.file(name).to_str().unwrap()]).success();
    node.file(name)
}

/// The revision and the number of secrets, as an etcd that is restored from the snapshot gives them.
fn restored(node: &Node, snapshot: &Path) -> [Value; 2] {
    let reply = node.shell(&format!(
        "cd $(mktemp -d -p /run); etcdutl snapshot restore {snapshot:?} --data-dir data >&2
        etcd --data-dir data --listen-peer-urls http://127.0.0.1:12380 \
            --listen-client-urls http://127.0.0.1:12379 --advertise-client-urls http://127.0.0.1:12379 >log 2>&1 &
        until etcdctl --endpoints 127.0.0.1:12379 get --prefix /registry/secrets/ --keys-only -w json; do sleep 0.1; done
        kill $!"
    ));
    let reply: Value = serde_json::from_str(&reply).unwrap();
    [reply["header"]["revision"].clone(), reply["count"].clone()]
}

fn etcd_section(node: &Node) -> String {
    let [ca, cert, key] = ["ca.crt", "healthcheck-client.crt", "healthcheck-client.key"]
        .map(|name| node.file("pki/etcd").join(name));
    format!(
        "[etcd.main]\nurl = 'https://{}:2379'\nca = {ca:?}\ncert = {cert:?}\nkey = {key:?}\nencryption_config = {:?}\n",
        node.address,
        node.file("encryption.yaml")
    )
}

/// Puts the snapshot into each store under the next `name`, and checks what is said of it.
fn assert_in_every_store(
    blob: &Blob,
    swift: &Swift,
    keys: &str,
    file: &Path,
    [name, reason, words]: [&str; 3],
) {
    let packed = file.with_extension("gz");
    shell(&format!("gzip -1c {file:?} > {packed:?}"));
    blob.azurite.put_file(&format!("backups/{name}/etcd.backup.gz"), &packed);
    swift.put_file(&format!("{name}/etcd.backup.gz"), &packed, &[]);
    let s3 = Agent::new(&format!(
        "[backup.main]\nurl = 's3://backups'\nendpoint = '{S3_ENDPOINT}'\ncredentials = 'aws'\n{keys}"
    ));
    s3.write("aws", swift.s3_credentials());
    let directory = Agent::new("");
    let stored = directory.write("store/snapshot.db", fs::read(file).unwrap());
    directory
        .configure(&format!("[backup.main]\nurl = 'file://{}'\n{keys}", stored.parent().unwrap().display()));
    for agent in [blob.agent("", keys), swift.agent(KEYSTONE, "", keys), s3, directory] {
        let checked = verdict(&agent);
        assert!(checked.reason == reason && checked.message.contains(words), "{checked:?}");
    }
}

#[test]
fn real_snapshots_are_verified_through_a_key_rotation() {
    sandbox::with_openstack(|| {
        let mut cluster =
            Cluster::start(Options { encryption: Some(&encryption(&[OLD])), programs: &[], nodes: 1 });
        let (blob, swift) = (Blob::new(Imds::fresh(3600)), Swift::new());
        let keys = format!("verify = true\netcd = 'main'\n{}", etcd_section(&cluster.nodes[0]));
        let agent = Agent::new(&etcd_section(&cluster.nodes[0]));
        let verify = |file: &Path| {
            agent
                .cli(&["backup", "verify", "--json", "--etcd", "main", "--file", file.to_str().unwrap()])
                .json()
        };
        let mut snapshots = Vec::new();
        for (version, wrapper) in [("3.4", &["env", "PATH=/usr/bin"][..]), ("3.5", &[])] {
            let node = &mut cluster.nodes[0];
            if version == "3.5" {
                [Program::ApiServer, Program::Etcd].into_iter().for_each(|program| node.stop(program));
                node.shell("rm -r /var/lib/etcd/member");
            }
            node.start_with(Program::Etcd, wrapper, &[]);
            node.await_ready(Program::Etcd);
            assert!(node.etcdctl(&["endpoint", "status"]).success().contains(&format!(" {version}.")));
            node.start(Program::ApiServer);
            node.await_ready(Program::ApiServer);
            fill(&cluster);
            let (node, file) = (&cluster.nodes[0], save(&cluster.nodes[0], &format!("{version}.db")));
            let report = verify(&file);
            assert_eq!(
                ["revision", "secrets"].map(|key| report[key].clone()),
                restored(node, &file),
                "{report}"
            );
            assert_eq!(
                report["cluster"],
                cluster.kubectl(&["get", "ns", "kube-system", "-o", "jsonpath={.metadata.uid}"])
            );
            let words = "it is this cluster's; the encryption config has the keys of its 11 encrypted values";
            assert_in_every_store(&blob, &swift, &keys, &file, [version, "Ok", words]);
            snapshots.push(file);
        }
        assert_eq!(verify(&snapshots[0])["reason"], "WrongCluster");

        let config = cluster.nodes[0].file("encryption.yaml");
        fs::write(&config, encryption(&[NEW, OLD])).unwrap();
        cluster.nodes[0].restart(Program::ApiServer);
        cluster.kubectl(&["annotate", "secrets", "--all", "-n", "kube-system", "rewritten=yes"]);
        let (node, mut daemon) = (&cluster.nodes[0], blob.agent("", &keys));
        daemon.start();
        daemon.await_reason("backup:main", "Ok");
        fs::write(&config, encryption(&[NEW])).unwrap();
        let lost = daemon.await_reason("backup:main", "UnknownEncryptionKey");
        assert!(lost.message.contains("lacks aescbc:old for 11 secrets"), "{lost:?}");

        // The old key is in old revisions at first, and then only in free pages.
        let rewritten = verify(&save(node, "rewritten.db"));
        assert_eq!(rewritten["reason"], "Ok", "{rewritten}");
        node.etcdctl(&["compact", "--physical", &rewritten["revision"].to_string()]).success();
        let compacted = save(node, "compacted.db");
        shell(&format!("grep -q k8s:enc:aescbc:v1:old: {compacted:?}"));
        let report = verify(&compacted);
        assert_eq!(report["reason"], "Ok", "{report}");
        assert_eq!(
            ["revision", "secrets"].map(|key| report[key].clone()),
            restored(node, &compacted),
            "{report}"
        );

        fs::write(&config, encryption(&[&OLD.replace("aescbc", "aesgcm").replace("old", "new")])).unwrap();
        let report = verify(&compacted);
        assert_eq!(report["reason"], "WrongEncryptionKey", "{report}");
        assert!(report["message"].as_str().unwrap().ends_with("aesgcm:new for 11 secrets"), "{report}");
        fs::remove_file(&config).unwrap();
        assert_eq!(verify(&compacted)["reason"], "CheckFailed");
    });
}
