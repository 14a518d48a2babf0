//! What `init` makes of each kind of node.

use hostkeel_tests::agent::Agent;
use hostkeel_tests::sandbox;

use super::trees::{PASSWORD, Tree};

struct Printed(String);

impl Printed {
    /// Every output validates, holds no secret and restarts nothing.
    fn by(tree: &Tree) -> Self {
        let text = tree.0.cli(&["init", "--root", &tree.root()]).success();
        println!("{text}");
        Agent::new(&text).cli(&["validate"]).success();
        assert!(!text.contains(PASSWORD) && !text.contains("\nsignal") && !text.contains("\nrestart"));
        Self(text)
    }

    fn settings(&self) -> impl Iterator<Item = &str> {
        self.0.lines().filter(|line| !line.is_empty() && !line.starts_with('#'))
    }

    fn sections(&self) -> String {
        self.settings()
            .filter_map(|line| line.strip_prefix('[')?.strip_suffix(']'))
            .collect::<Vec<_>>()
            .join(" ")
    }

    /// `section`'s settings, as `key=value` with no quotes.
    fn section(&self, section: &str) -> String {
        let lines = self.settings().skip_while(|line| *line != format!("[{section}]")).skip(1);
        let lines = lines.take_while(|line| !line.starts_with('['));
        lines.map(|line| line.replace(" = ", "=").replace('"', "")).collect::<Vec<_>>().join(" ")
    }
}

const KOPS_TLS: &str = "ca=/srv/kubernetes/kube-apiserver/etcd-ca.crt cert=/srv/kubernetes/kube-apiserver/etcd-client.crt \
                        key=/srv/kubernetes/kube-apiserver/etcd-client.key";

#[test]
fn kops_on_azure() {
    sandbox::isolated(|| {
        let config = Printed::by(&Tree::kops_azure());
        assert_eq!(
            config.sections(),
            "token.storage mount.etcd etcd.main etcd.events backup.main backup.events reach.apiserver route.pods \
             token.arm cloud_routes.pods consumer.etcd-main consumer.etcd-events consumer.kops-controller"
        );
        let encryption = "encryption_config=/srv/kubernetes/kube-apiserver/encryptionconfig.yaml";
        let table = "/subscriptions/s/resourceGroups/g/providers/Microsoft.Network/routeTables/k.example";
        let store = "https://kopsstore.blob.core.windows.net/state/k.example/backups/etcd";
        for (section, expected) in [
            ("token.storage", "issuer=azure resource=https://storage.azure.com/"),
            ("mount.etcd", "path=/mnt/master-* count=2"),
            ("etcd.main", &format!("url=https://127.0.0.1:4001 {KOPS_TLS} {encryption}")),
            ("etcd.events", &format!("url=https://127.0.0.1:4002 {KOPS_TLS}")),
            ("backup.events", &format!("url={store}/events/ token=storage match=*/_etcd_backup.meta")),
            ("reach.apiserver", "url=tcp://127.0.0.1:443"),
            ("cloud_routes.pods", &format!("token=arm within=100.96.0.0/11 route_table={table}")),
            (
                "consumer.etcd-main",
                "token=storage process=[etcd-manager, --cluster-name=etcd] etcd_lock=main kops_backup=main",
            ),
        ] {
            assert_eq!(config.section(section), expected);
        }
        Agent::new(&config.0.replace("# signal", "signal").replace("# peers", "peers"))
            .cli(&["validate"])
            .success();
    });
}

#[test]
fn kops_on_azure_gets_no_consumer_that_is_needless_or_unguarded() {
    sandbox::isolated(|| {
        let edited = |from: &str, to: &str| {
            let (tree, manifest) =
                (Tree::kops_azure(), "/etc/kubernetes/manifests/etcd-main-control-plane-1.manifest");
            let text = std::fs::read_to_string(tree.root() + manifest).unwrap();
            Printed::by(&tree.file(manifest, text.replace(from, to))).sections()
        };
        assert!(!edited("v3.0.20230630", "v3.0.20241012").contains("consumer"));
        let sections = edited("AZURE_STORAGE_ACCOUNT", "OTHER");
        assert!(!sections.contains("backup.main") && !sections.contains("consumer.etcd-main"));
        assert!(sections.contains("consumer.etcd-events"));
    });
}

#[test]
fn kops_on_openstack() {
    sandbox::isolated(|| {
        let config = Printed::by(&Tree::kops_openstack());
        assert_eq!(
            config.sections(),
            "token.openstack mount.etcd etcd.main etcd.events backup.main backup.events reach.apiserver route.pods"
        );
        assert_eq!(
            config.section("token.openstack"),
            "issuer=keystone credentials=/etc/kubernetes/cloud.config"
        );
        assert_eq!(config.section("mount.etcd"), "path=/mnt/disks/master-* count=2");
        assert_eq!(
            config.section("backup.main"),
            "url=swift://state/k.example/backups/etcd/main/ token=openstack match=*/_etcd_backup.meta"
        );
        assert!(config.0.contains("kops 1.19 and later needs no"));

        let no_password = "[global]\nauth-url=https://k/v3\nusername=kops\ndomain-name=d\n";
        let config = Printed::by(&Tree::kops_openstack().file("/etc/kubernetes/cloud.config", no_password));
        assert_eq!(config.sections(), "mount.etcd etcd.main etcd.events reach.apiserver route.pods");
        assert!(config.0.lines().any(|line| line.starts_with("# Left out") && line.contains("password")));
    });
}

#[test]
fn kubeadm() {
    sandbox::isolated(|| {
        let config = Printed::by(&Tree::kubeadm());
        assert_eq!(config.sections(), "mount.etcd etcd.main reach.apiserver route.pods route.pods-2");
        assert_eq!(config.section("mount.etcd"), "path=/var/lib/etcd dedicated=false");
        assert_eq!(
            config.section("etcd.main"),
            "url=https://127.0.0.1:2379 ca=/etc/kubernetes/pki/etcd/ca.crt cert=/etc/kubernetes/pki/apiserver-etcd-client.crt \
             key=/etc/kubernetes/pki/apiserver-etcd-client.key encryption_config=/etc/kubernetes/enc/enc.yaml"
        );
        assert_eq!(
            config.section("reach.apiserver"),
            "url=https://192.0.2.4:6443/readyz ca=/etc/kubernetes/pki/ca.crt"
        );
        assert_eq!(config.section("route.pods-2"), "within=2001:db8::/56");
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
        let config = azure_json(&format!(r#""aadClientId": "app", "aadClientSecret": "{PASSWORD}""#));
        assert!(!config.sections().contains("token") && config.0.contains("service principal"));

        let router = "0e3c1f5a-7b1d-4c58-9d0a-2f6b8e4a1c77";
        let conf = format!(
            "[Global]\nauth-url=https://k/v3\napplication-credential-id=a\napplication-credential-secret={PASSWORD}\n\
             [Route]\nrouter-id = \"{router}\" ; ours\n"
        );
        let config = Printed::by(&Tree::kubeadm().file("/etc/kubernetes/cloud.conf", conf));
        assert_eq!(
            config.section("cloud_routes.pods"),
            format!("token=openstack within=10.244.0.0/16 router={router}")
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

#[test]
fn an_etcd_with_a_ca_of_its_own_is_left_out_with_its_consumer() {
    sandbox::isolated(|| {
        let manager =
            "command: [/etcd-manager, --cluster-name=etcd-cilium, '--client-urls=https://__name__:4003']";
        let config = Printed::by(&Tree::kops_azure().pod("etcd-cilium.manifest", manager, ""));
        assert!(config.0.contains("# [etcd.cilium]") && !config.sections().contains("cilium"));
    });
}
