//! `init` on kubeadm, on kubespray, and on a plain host.

use hostkeel_tests::sandbox;

use super::printed::Printed;
use super::trees::{PASSWORD, Tree};

#[test]
fn kubeadm() {
    sandbox::isolated(|| {
        let config = Printed::by(
            &Tree::kubeadm()
                .file("/etc/kubernetes/pki/etcd/peer.crt", "")
                .file("/etc/kubernetes/pki/old.crt", "")
                .file("/etc/kubernetes/kubelet.conf", ""),
        );
        let paths = config.section("cert.control-plane");
        assert!(
            paths.contains("pki/etcd/peer.crt")
                && paths.contains("controller-manager.conf")
                && !paths.contains("old")
        );
        assert_eq!(
            config.sections(),
            "mount.etcd etcd.main cert.control-plane reach.apiserver kubernetes route.pods route.pods-2"
        );
        assert_eq!(config.section("mount.etcd"), "path=/var/lib/etcd dedicated=false");
        assert_eq!(
            config.section("etcd.main"),
            "url=https://127.0.0.1:2379 ca=/etc/kubernetes/pki/etcd/ca.crt cert=/etc/kubernetes/pki/apiserver-etcd-client.crt \
             key=/etc/kubernetes/pki/apiserver-etcd-client.key encryption_config=/etc/kubernetes/enc/enc.yaml"
        );
        assert_eq!(
            config.section("reach.apiserver"),
            "url=https://192.0.2.4:6443/readyz kubeconfig=/etc/kubernetes/controller-manager.conf"
        );
        assert_eq!(
            config.section("kubernetes"),
            "kubeconfig=/etc/kubernetes/controller-manager.conf report_kubeconfig=/etc/kubernetes/kubelet.conf"
        );
        assert_eq!(config.section("route.pods-2"), "within=2001:db8::/56 max_state=warn");
    });
}

#[test]
fn kubeadm_in_a_cloud() {
    sandbox::isolated(|| {
        let azure_json = |login: &str| {
            let json = format!(
                "// The cloud provider's.\n{{\"cloud\": \"AzureChinaCloud\", \"subscriptionId\": \"s\", /* not this */\n\
                 \"resourceGroup\": \"g\", \"routeTableResourceGroup\": \"net\", \"routeTableName\": \"t\", {login}}}"
            );
            let tree = Tree::kubeadm().file("/etc/fstab", "LABEL=etcd /var/lib/etcd/ ext4 nofail 0 2\n");
            Printed::by(&tree.file("/etc/kubernetes/azure.json", json))
        };
        let config = azure_json(r#""useManagedIdentityExtension": true, "userAssignedIdentityID": "id""#);
        assert_eq!(config.section("mount.etcd"), "path=/var/lib/etcd dedicated=true");
        assert_eq!(
            config.section("token.arm"),
            "issuer=azure resource=https://management.chinacloudapi.cn/ client_id=id"
        );
        assert!(config.section("cloud_routes.pods").contains("/resourceGroups/net/"));
        assert!(!config.sections().contains("token.storage"), "nothing uses it");
        let config = azure_json(&format!(r#""aadClientId": "app", "aadClientSecret": "{PASSWORD}""#));
        assert_eq!(
            config.section("token.arm"),
            "issuer=azure resource=https://management.chinacloudapi.cn/ credentials=/etc/kubernetes/azure.json"
        );
        assert!(config.section("cloud_routes.pods").starts_with("token=arm"));

        let router = "0e3c1f5a-7b1d-4c58-9d0a-2f6b8e4a1c77";
        let conf = format!(
            "[Global]\nauth-url=https://k/v3\napplication-credential-id=a\napplication-credential-secret={PASSWORD}\n\
             [Route]\nrouter-id = \"{router}\" ; ours\n"
        );
        let config = Printed::by(&Tree::kubeadm().file("/etc/kubernetes/cloud.conf", conf));
        assert_eq!(
            config.section("cloud_routes.pods"),
            format!("token=openstack within=10.244.0.0/16 router={router} max_state=warn")
        );
    });
}

#[test]
fn a_plain_host_is_told_what_was_not_found_or_not_understood() {
    sandbox::isolated(|| {
        let tree = Tree::plain()
            .file("/etc/kubernetes/manifests/two\nlines.yaml", format!("spec: [{PASSWORD}"))
            .file("/etc/kubernetes/manifests/deep.yaml", "[".repeat(100_000))
            .file("/etc/kubernetes/azure.json", format!("{{\n\"aadClientSecret\": {PASSWORD}}}"));
        let config = Printed::by(&tree);
        assert_eq!(config.sections(), "");
        for words in [
            "- a cloud",
            "- etcd's data",
            "- a backup store",
            "- the pod CIDR",
            "two\\nlines.yaml",
            "azure.json: line 2",
        ] {
            assert!(config.0.contains(words), "{words}");
        }
        assert_eq!(tree.0.cli(&["init", "--root", "/absent"]).code, 2);
    });
}

/// The second of three hosts, with etcd outside the static pods.
fn kubespray() -> Tree {
    let ssl = "/etc/ssl/etcd/ssl";
    let api_server = format!(
        "command:\n- kube-apiserver\n- --advertise-address=192.0.2.5\n- '--bind-address=::'\n\
         - --client-ca-file=/etc/kubernetes/ssl/ca.crt\n- --etcd-cafile={ssl}/ca.pem\n\
         - --etcd-certfile={ssl}/node-cp2.pem\n- --etcd-keyfile={ssl}/node-cp2-key.pem\n\
         - --etcd-servers=https://192.0.2.4:2379,https://192.0.2.5:2379,https://192.0.2.6:2379"
    );
    Tree::plain()
        .pod("kube-apiserver.yaml", &api_server, "")
        .file("/etc/kubernetes/controller-manager.conf", "")
}

#[test]
fn kubespray_watches_this_hosts_member() {
    sandbox::isolated(|| {
        let ssl = "/etc/ssl/etcd/ssl";
        let main = format!(
            "url=https://192.0.2.5:2379 ca={ssl}/ca.pem cert={ssl}/node-cp2.pem key={ssl}/node-cp2-key.pem"
        );
        assert_eq!(Printed::by(&kubespray()).section("etcd.main"), main);

        let variables = |port, data| {
            format!(
                "# Environment file for etcd\nETCD_DATA_DIR={data}\nETCD_ADVERTISE_CLIENT_URLS=https://192.0.2.5:{port}\n\
                 ETCD_CERT_FILE={ssl}/member-cp2.pem\n"
            )
        };
        let tree = kubespray()
            .file("/etc/etcd.env", variables(2379, "/srv/etcd"))
            .file("/etc/etcd-events.env", variables(2383, "/srv/events"))
            .file(&format!("{ssl}/member-cp2.pem"), "")
            .file(&format!("{ssl}/member-gone.pem"), "");
        let config = Printed::by(&tree);
        config.assert_says("for a kubespray node");
        assert_eq!(config.section("etcd.main"), main);
        assert_eq!(config.section("etcd.events"), main.replace("2379", "2383"));
        assert_eq!(config.section("mount.etcd"), "path=/srv/etcd dedicated=false");
        assert!(config.section("reach.apiserver").starts_with("url=https://192.0.2.5:6443/readyz"));
        assert!(
            config.section("cert.control-plane").contains("member-cp2.pem") && !config.0.contains("gone")
        );
        assert!(!config.0.contains("A guess"));

        let elsewhere = kubespray().edited("kube-apiserver.yaml", "address=192.0.2.5", "address=192.0.2.9");
        Printed::by(&elsewhere).assert_says("A guess: none of --etcd-servers is this host");
    });
}
