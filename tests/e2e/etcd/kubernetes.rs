//! Data that a real kube-apiserver has written.

use std::fs::{self, File};
use std::process::Command;

use hostkeel_tests::agent::Agent;
use hostkeel_tests::certs::Certificate;
use hostkeel_tests::process::{Background, Output};
use hostkeel_tests::{sandbox, wait};
use serde_json::{Value, json};

use super::{KEY, SUBJECT, encryption_config, section};
use crate::services::etcd::{Etcd, URL};

/// Runs an API server until it has stored one secret under `key`. Gives the UID of kube-system.
fn found_cluster(key: &str) -> String {
    let (dir, signer) = (tempfile::tempdir().unwrap(), Certificate::authority("api", 2));
    for (file, content) in [
        ("api.crt", signer.pem),
        ("api.key", signer.key),
        ("tokens", "token,admin,1,system:masters".into()),
        ("encryption.yaml", encryption_config(&[key])),
    ] {
        fs::write(dir.path().join(file), content).unwrap();
    }
    let flags = "--tls-cert-file=api.crt --tls-private-key-file=api.key --service-account-key-file=api.crt \
        --service-account-signing-key-file=api.key --service-account-issuer=https://api.invalid \
        --token-auth-file=tokens --encryption-provider-config=encryption.yaml --bind-address=127.0.0.1 \
        --advertise-address=127.0.0.1 --endpoint-reconciler-type=none --watch-cache=false";
    let mut command = Command::new("kube-apiserver");
    command.args(flags.split(' ')).args(["--etcd-servers", URL]).current_dir(&dir);
    let mut server = Background::spawn(command.stderr(File::create(dir.path().join("log")).unwrap()));
    let mut call = |path: &str, arguments: &[&str]| -> Value {
        wait::for_value(|| {
            let log = || fs::read_to_string(dir.path().join("log")).unwrap();
            assert!(server.0.try_wait().unwrap().is_none(), "{}", log());
            let mut curl = Command::new("curl");
            curl.args(["-sSfk", "--oauth2-bearer", "token"]).args(arguments);
            let output =
                Output::of(curl.arg(format!("https://127.0.0.1:6443/api/v1/namespaces/kube-system{path}")));
            if output.code == 0 { Ok(output.json()) } else { Err(output.stderr) }
        })
    };
    let namespace = call("", &[]);
    let secret = json!({"metadata": {"name": "password"}, "stringData": {"value": "hunter2"}});
    call("/secrets", &["--json", &secret.to_string()]);
    namespace["metadata"]["uid"].as_str().unwrap().into()
}

#[test]
fn a_missing_key_and_a_twins_data_are_found_and_a_restore_is_no_fault() {
    sandbox::isolated(|| {
        let mut agent = Agent::new(&section("encryption_config = 'encryption.yaml'"));
        agent.write("encryption.yaml", encryption_config(&["old-key"]));
        let mut etcd = Etcd::start(&[]);
        let (uid, id) = (found_cluster("old-key"), etcd.cluster_id());
        agent.start();
        let message = agent.await_reason(SUBJECT, "Ok").message;
        assert!(
            [&uid, "first one seen", "1 secret"].iter().all(|words| message.contains(words)),
            "{message}"
        );

        agent.write("encryption.yaml", encryption_config(&["new-key"]));
        let message = agent.await_reason(SUBJECT, "UnknownEncryptionKey").message;
        assert!(message.contains("aescbc:old-key for 1 secret") && message.contains("new-key"), "{message}");
        assert_eq!(agent.check(SUBJECT).message, message);
        agent.write("encryption.yaml", encryption_config(&["new-key", "old-key"]));
        agent.await_reason(SUBJECT, "Ok");

        let snapshot = agent.path("snapshot");
        etcd.ctl(&["snapshot", "save", snapshot.to_str().unwrap()]);
        etcd.kill();
        agent.stop();
        let mut twin = Etcd::start(&[]);
        let twins_uid = found_cluster("old-key");
        assert_eq!(twin.cluster_id(), id);
        agent.start();
        let message = agent.await_reason(SUBJECT, "WrongCluster").message;
        assert!(message.contains(&uid) && message.contains(&twins_uid), "{message}");

        twin.kill();
        let restored = Etcd::restore(&snapshot);
        assert_ne!(restored.cluster_id(), id);
        assert!(agent.await_reason(SUBJECT, "Ok").message.contains(&uid));
        assert!(!agent.log().contains(KEY));
    });
}
