//! Values that the real API server has encrypted, with each cipher.

use super::{ETCD, Watched};

const KEY: &str = "c2VjcmV0LWtleS1vZi10aGlydHktdHdvLWJ5dGVzISE=";
const OTHER_KEY: &str = "YW5vdGhlci1rZXktb2YtdGhpcnR5LXR3by1ieXRlcyE=";
const DATED: &str = "aescbckey-2031-03-04T05:06:07Z";

const RULES: [(&str, &str, &str); 3] = [
    ("secrets", "aescbc", DATED),
    ("configmaps", "aesgcm", "key1"),
    ("serviceaccounts", "secretbox", "key1"),
];

fn rule((resource, cipher, name): (&str, &str, &str)) -> String {
    format!(
        "- resources: [{resource}]\n  providers: [{{{cipher}: {{keys: [{{name: '{name}', secret: '{KEY}'}}]}}}}]\n"
    )
}

pub fn config() -> String {
    let rules = RULES.map(rule).concat();
    format!("apiVersion: apiserver.config.k8s.io/v1\nkind: EncryptionConfiguration\nresources:\n{rules}")
}

/// The running API server has not loaded the changed file, so no client has failed yet.
pub fn wrong_and_missing_keys_are_named(watched: &mut Watched) {
    watched.cluster.kubectl(&["create", "secret", "generic", "password", "--from-literal=value=hunter2"]);
    watched.cluster.kubectl(&["create", "serviceaccount", "reader"]);
    let write =
        |text: String| std::fs::write(watched.cluster.nodes[2].file("encryption.yaml"), text).unwrap();
    for parts @ (_, cipher, name) in RULES {
        write(config().replace(&rule(parts), &rule(parts).replace(KEY, OTHER_KEY)));
        watched.expect(2, ETCD, "WrongEncryptionKey", &format!("the data: {cipher}:{name} for "));
    }
    write(config().replace(&rule(RULES[1]), ""));
    assert!(
        watched
            .expect(2, ETCD, "UnknownEncryptionKey", "lacks aesgcm:key1 for")
            .message
            .contains("configmaps")
    );
    write(config().replace(DATED, "new"));
    watched.expect(2, ETCD, "UnknownEncryptionKey", &format!("lacks aescbc:{DATED} for 1 secret"));
    write(config());
    watched.expect(2, ETCD, "Ok", "1 secret");
    let log = watched.agents[2].log();
    assert!([KEY, OTHER_KEY, "hunter2"].iter().all(|secret| !log.contains(secret)));
}
