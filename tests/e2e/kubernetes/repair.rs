//! One slip in a section with `repair` leaks nothing, and spoils no object.

use base64::prelude::{BASE64_STANDARD, Engine};
use hostkeel_tests::agent::Agent;
use hostkeel_tests::certs::Certificate;
use hostkeel_tests::imds::Imds;
use hostkeel_tests::kubeadm::{Cluster, Options};
use hostkeel_tests::{sandbox, wait};

use super::kubectl;

/// Repairs the key `ca` of the object `name` from `file`.
fn section(kind: &str, name: &str, file: &str, keys: &str) -> String {
    format!(
        "[object.{}]\nkind = '{kind}'\nname = '{name}'\nnamespace = 'default'\nfrom_files = {{ ca = '{file}' }}\n\
         repair = true\nevery = '500ms'\n{keys}\n",
        name.replace('*', "all")
    )
}

fn agent(cluster: &Cluster, sections: &str) -> Agent {
    let kubeconfig = cluster.nodes[0].file("super-admin.conf");
    Agent::new(&format!("[kubernetes]\nkubeconfig = {kubeconfig:?}\n{sections}"))
}

#[test]
fn a_repair_leaks_nothing_and_spoils_nothing() {
    sandbox::isolated(|| {
        let cluster = Cluster::start(Options::default());
        no_secret_reaches_a_config_map(&cluster);
        a_good_value_outlives_a_bad_file(&cluster);
        nothing_is_made_that_its_users_cannot_use(&cluster);
    });
}

fn no_secret_reaches_a_config_map(cluster: &Cluster) {
    let imds = Imds::fresh(3600);
    let mut config = format!("{}[identity_endpoint]\nsecret_file = 'header'\n", imds.section("t"));
    let refused = [
        ("token", "run/tokens/t/token", "public = true", "a token or a secret"),
        ("encoded-token", "encoded", "public = true", "a token or a secret"),
        ("secret-file", "header", "public = true", "a token or a secret"),
        ("copied-secret", "copied", "public = true", "a token or a secret"),
        ("encoded-key", "key", "public = true", "a private key"),
        ("undeclared", "text", "", "more than certificates"),
    ];
    config.extend(refused.map(|(name, file, keys, _)| section("ConfigMap", name, file, keys)));
    let mut agent = agent(cluster, &(config + &section("ConfigMap", "declared", "text", "public = true")));
    agent.write("header", "the-endpoint's-own\n");
    agent.write("copied", "header: the-endpoint's-own\n");
    agent.write("key", BASE64_STANDARD.encode(Certificate::authority("ca", 9).key));
    agent.write("text", "level = debug\n");
    agent.start();
    agent.write("encoded", BASE64_STANDARD.encode(agent.token("t")));
    agent.await_reason("object:declared", "Ok");
    for (name, _, _, words) in refused {
        agent.await_message(&format!("object:{name}"), "RepairFailed", words);
    }
    assert_eq!(kubectl(cluster, "get configmaps -o name").trim(), "configmap/declared");
}

fn a_good_value_outlives_a_bad_file(cluster: &Cluster) {
    let mut agent = agent(cluster, &section("ConfigMap", "ca", "ca.crt", "public = true"));
    let value = || kubectl(cluster, "get configmap ca -o jsonpath={.data.ca}");
    let good = Certificate::authority("good", 99).pem;
    agent.write("ca.crt", &good);
    agent.start();
    agent.await_reason("object:ca", "Ok");
    for (bad, words) in [
        ("<html><title>502 Bad Gateway</title></html>", "a web page"),
        ("upstream connect error", "held PEM"),
        (&Certificate::authority("old", -1).pem, "the expired certificate CN=old"),
    ] {
        agent.write("ca.crt", bad);
        agent.await_message("object:ca", "RepairFailed", words);
        assert_eq!(value(), good);
    }
    let renewed = Certificate::authority("renewed", 99).pem;
    agent.write("ca.crt", &renewed);
    agent.await_reason("object:ca", "Ok");
    assert_eq!(value(), renewed);
}

fn nothing_is_made_that_its_users_cannot_use(cluster: &Cluster) {
    kubectl(cluster, "create secret generic typed --type=example.com/ca --from-literal=ca=old");
    kubectl(cluster, "label secret typed used-by=injector");
    kubectl(cluster, "create configmap unrelated --from-literal=other=value");
    let sections = [
        section("Secret", "typed", "ca.crt", ""),
        section("Secret", "unseen", "ca.crt", ""),
        section("Secret", "given", "ca.crt", "type = 'example.com/given'"),
        section("ConfigMap", "*", "ca.crt", ""),
        section("ConfigMap", "labelled", "ca.crt", "labels = { owner = '*' }"),
    ];
    let mut agent = agent(cluster, &sections.concat());
    let ca = Certificate::authority("ca", 99).pem;
    kubectl(cluster, r#"patch configmap ca -p {"data":{"ca":"old"}}"#);
    agent.write("ca.crt", &ca);
    agent.start();
    agent.await_reason("object:typed", "Ok");
    kubectl(cluster, "delete secret typed");
    agent.await_message("object:unseen", "RepairFailed", "its type is not known");
    agent.await_message("object:labelled", "RepairFailed", "a label has no value");
    agent.await_message(
        "object:all",
        "RepairFailed",
        "unrelated lacks the key ca (not repaired: a glob adds no key)",
    );
    let listed = |kind: &str, fields: &str| {
        let listed = kubectl(cluster, &format!("get {kind} --no-headers -o custom-columns={fields}"));
        Vec::from_iter(listed.split_whitespace()).join(" ")
    };
    wait::for_value(|| match listed("secrets", ":type,:metadata.labels.used-by") {
        secrets if secrets == "example.com/given <none> example.com/ca injector" => Ok(()),
        other => Err(other),
    });
    wait::until("the glob corrects a key", || {
        kubectl(cluster, "get configmap ca -o jsonpath={.data.ca}") == ca
    });
    assert_eq!(listed("configmaps", ":metadata.name"), "ca declared unrelated");
    assert_eq!(kubectl(cluster, "get configmap unrelated -o jsonpath={.data}"), r#"{"other":"value"}"#);
}
