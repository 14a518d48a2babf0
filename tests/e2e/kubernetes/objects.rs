//! `[object.NAME]`

use base64::prelude::{BASE64_STANDARD, Engine};
use hostkeel_tests::agent::Agent;
use hostkeel_tests::certs::Certificate;
use hostkeel_tests::kubeadm::{Cluster, Node, Program};
use hostkeel_tests::wait;
use serde_json::json;

use super::{await_words, kubectl};

const CA: &str = "object:ca";

fn agent(node: &Node, user: &str, section: &str) -> Agent {
    node.agent(&format!("[kubernetes]\nkubeconfig = '/etc/kubernetes/{user}.conf'\n{section}"))
}

fn repairs(agents: &[Agent]) -> usize {
    agents.iter().map(|agent| agent.log().matches("repaired, ").count()).sum()
}

/// Incident C.
pub fn secrets_without_their_label_are_named(cluster: &Cluster) {
    const LABEL: &str = "cluster.x-k8s.io/cluster-name";
    for name in ["old-kubeconfig", "new-kubeconfig", "unrelated"] {
        kubectl(cluster, &format!("create secret generic {name} --from-literal=value=hunter2"));
    }
    kubectl(cluster, &format!("label secret new-kubeconfig {LABEL}=new"));
    let stored = cluster.nodes[0].etcdctl(&["get", "/registry/secrets/default/old-kubeconfig"]).success();
    assert!(stored.contains("k8s:enc:aescbc") && !stored.contains("hunter2"));

    let section = format!(
        "[object.all]\nkind = 'Secret'\nname = '*-kubeconfig'\nlabels = {{ '{LABEL}' = '*' }}\nevery = '300ms'\n"
    );
    let mut watcher = agent(&cluster.nodes[0], "controller-manager", &format!("{section}keys = ['value']"));
    watcher.start();
    let found = watcher.await_reason("object:all", "ObjectWrong");
    assert_eq!(found.message, format!("the Secret default/old-kubeconfig lacks the label {LABEL}"));
    kubectl(cluster, &format!("label secret old-kubeconfig {LABEL}=old"));
    await_words(&watcher, "object:all", "Ok", "2 Secrets");
    kubectl(cluster, r#"patch secret new-kubeconfig -p {"data":{"value":null}}"#);
    await_words(&watcher, "object:all", "ObjectWrong", "default/new-kubeconfig lacks the key value");

    let section = "[object.one]\nkind = 'Secret'\nname = 'unrelated'\nnamespace = 'default'\nlabels = { tier = 'a' }\n\
        from_files = { value = 'value' }\nrepair = true\nevery = '300ms'";
    let mut repairer = agent(&cluster.nodes[0], "super-admin", section);
    repairer.write("value", "swordfish");
    let found = repairer.check("object:one");
    assert!(found.reason == "ObjectWrong" && found.message.contains("differs from"), "{found:?}");
    repairer.start();
    repairer.await_reason("object:one", "Ok");
    let secret = kubectl(cluster, "get secret unrelated -o jsonpath={.metadata.labels.tier}:{.data.value}");
    assert_eq!(secret, format!("a:{}", BASE64_STANDARD.encode("swordfish")));
    let said = format!("{found:?}{}{}", watcher.log(), repairer.log());
    for value in ["hunter2", "swordfish"] {
        assert!(!said.contains(value) && !said.contains(&BASE64_STANDARD.encode(value)), "{said}");
    }
}

/// Incident E.
pub fn a_collected_config_map_is_explained_and_comes_back(cluster: &mut Cluster) {
    let section = "[object.ca]\nkind = 'ConfigMap'\nname = 'ca-bundle'\nnamespace_selector = 'injection=enabled'\n\
        from_files = { caCert = '/etc/kubernetes/pki/ca.crt' }\nevery = '500ms'\n";
    let ca = std::fs::read_to_string(cluster.nodes[0].file("pki/ca.crt")).unwrap();
    let uid = kubectl(cluster, "get secret unrelated -o jsonpath={.metadata.uid}");
    let owner = json!({"apiVersion": "v1", "kind": "Secret", "name": "unrelated", "uid": uid});
    kubectl(cluster, "create namespace apps");
    kubectl(cluster, "label namespace apps default injection=enabled");
    for namespace in ["default", "apps"] {
        let metadata = json!({"name": "ca-bundle", "namespace": namespace, "ownerReferences": [owner]});
        cluster.apply(
            &json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {"caCert": ca}})
                .to_string(),
        );
    }
    let mut watcher = agent(&cluster.nodes[0], "controller-manager", section);
    watcher.start();
    let warning = watcher.await_reason(CA, "OwnerInvalid");
    assert!(
        warning.message.contains("apps/ca-bundle") && !warning.message.contains("default/ca-bundle"),
        "{warning:?}"
    );

    cluster.nodes[0].start_with(
        Program::ControllerManager,
        &[],
        &["--controllers=garbagecollector", "--leader-elect=false"],
    );
    let cause = "apps/ca-bundle is missing: the garbage collector deleted it, since its owner";
    await_words(
        &watcher,
        CA,
        "ObjectMissing",
        &format!("{cause}, the Secret default/unrelated, is in another namespace"),
    );
    // `check` has never seen the object, so it can only learn the cause from the collector's Event.
    wait::until("the Event is found", || watcher.check(CA).message.contains(cause));
    watcher.reload(&format!(
        "[kubernetes]\nkubeconfig = '/etc/kubernetes/controller-manager.conf'\n{section}repair = true"
    ));
    await_words(&watcher, CA, "RepairFailed", "not allowed to create configmaps in the namespace apps");
    watcher.stop();

    let mut agents: Vec<_> = cluster
        .nodes
        .iter()
        .map(|node| agent(node, "super-admin", &format!("{section}repair = true")))
        .collect();
    agents.iter_mut().for_each(Agent::spawn);
    agents.iter().for_each(|agent| drop(await_words(agent, CA, "Ok", "2 ConfigMaps")));
    let identity = || {
        kubectl(
            cluster,
            "get -n apps configmap ca-bundle -o jsonpath={.metadata.resourceVersion}:{.data.caCert}",
        )
    };
    let repaired = identity();
    assert!(repaired.ends_with(&ca));

    // The collector is still at work: it takes a dependent whose owner goes, and leaves the repaired one.
    kubectl(cluster, "delete secret unrelated");
    wait::until("the second object is repaired", || repairs(&agents) == 2);
    agents.iter().for_each(|agent| drop(await_words(agent, CA, "Ok", "2 ConfigMaps")));
    assert_eq!((identity(), repairs(&agents)), (repaired, 2));
    assert!(agents.iter().any(|agent| agent.log().contains(cause)));
}

pub fn a_secret_is_not_filled_in_just_any_namespace(cluster: &Cluster) {
    kubectl(cluster, "create -n apps secret generic signer");
    let section = "[object.ca]\nkind = 'Secret'\nname = 'signer'\nfrom_files = { key = '/etc/kubernetes/pki/ca.key' }\nrepair = true";
    let mut agent = agent(&cluster.nodes[0], "super-admin", section);
    agent.start();
    await_words(&agent, CA, "RepairFailed", "in any namespace");
    assert_eq!(kubectl(cluster, "get -n apps secret signer -o jsonpath={.data}"), "");
}

pub fn a_repair_needs_a_whole_source_and_never_fights(cluster: &Cluster) {
    let section = "[object.ca]\nkind = 'ConfigMap'\nname = 'own'\nnamespace = 'apps'\nfrom_files = { ca = 'ca' }\n\
        repair = true\npublic = true\nevery = '300ms'";
    let mut agents = [0, 1].map(|index| agent(&cluster.nodes[index], "super-admin", section));
    let read = |file| std::fs::read_to_string(cluster.nodes[0].file(file)).unwrap();
    let (ca, first) = (read("pki/ca.crt"), &mut agents[0]);
    first.start();
    await_words(first, CA, "RepairFailed", "No such file");
    for (content, words) in [
        (&ca[..300], "is not whole PEM"),
        (r#"{"aadClientSecret": "x"}"#, "a password"),
        ("", "is empty"),
        (&read("pki/ca.key"), "private key"),
    ] {
        first.write("ca", content);
        await_words(first, CA, "RepairFailed", words);
    }
    first.cli(&["pause"]).success();
    first.write("ca", &ca);
    first.await_reason(CA, "ObjectMissing");
    assert_eq!(kubectl(cluster, "get -n apps configmap own --ignore-not-found"), "");
    first.cli(&["resume"]).success();
    first.await_reason(CA, "Ok");

    let other = Certificate::authority("other", 99).pem;
    let not_text = [b"\xff\n", other.as_bytes()].concat();
    agents[1].write("ca", &not_text);
    agents[1].start();
    await_words(&agents[1], CA, "RepairFailed", "the agent on cp1 wrote that value");
    agents[1].stop();
    assert_eq!(repairs(&agents), 1);

    let undo = || {
        kubectl(cluster, r#"patch -n apps configmap own --field-manager=injector -p {"data":{"ca":"other"}}"#)
    };
    for count in [2, 3] {
        undo();
        wait::until("it is repaired", || repairs(&agents) == count);
    }
    undo();
    await_words(&agents[0], CA, "RepairFailed", "3 repairs were undone, last by injector");
    agents[0].stop();

    agents[1].start();
    agents[1].await_reason(CA, "Ok");
    assert_eq!(
        kubectl(cluster, "get -n apps configmap own -o jsonpath={.data}{.binaryData.ca}"),
        BASE64_STANDARD.encode(not_text)
    );
}
