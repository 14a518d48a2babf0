//! What needs an agent on each of three nodes, or the real garbage collector.

use hostkeel_tests::kubeadm::{Cluster, Options, Program};
use hostkeel_tests::sandbox;

use super::{objects, report};

const ENCRYPTION: &str = "apiVersion: apiserver.config.k8s.io/v1
kind: EncryptionConfiguration
resources:
- resources: [secrets]
  providers: [{aescbc: {keys: [{name: key1, secret: c2VjcmV0LWtleS1vZi10aGlydHktdHdvLWJ5dGVzISE=}]}}]
";

#[test]
fn objects_are_watched_and_repaired_and_each_node_reports() {
    sandbox::isolated(|| {
        let mut cluster =
            Cluster::start(Options { nodes: 3, encryption: Some(ENCRYPTION), ..Options::default() });
        objects::secrets_without_their_label_are_named(&cluster);
        report::only_its_own_failures_mark_a_node(&cluster);
        objects::a_collected_config_map_is_explained_and_comes_back(&mut cluster);
        cluster.nodes[0].stop(Program::ControllerManager);
        objects::a_secret_is_not_filled_in_just_any_namespace(&cluster);
        objects::a_repair_needs_a_whole_source_and_never_fights(&cluster);
    });
}
