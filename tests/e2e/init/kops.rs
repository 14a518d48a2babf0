//! `init` on kops.

use hostkeel_tests::agent::Agent;
use hostkeel_tests::sandbox;

use super::printed::Printed;
use super::trees::{PASSWORD, Tree};

const MAIN: &str = "etcd-main-control-plane-1.manifest";

const KOPS_TLS: &str = "ca=/srv/kubernetes/kube-apiserver/etcd-ca.crt cert=/srv/kubernetes/kube-apiserver/etcd-client.crt \
                        key=/srv/kubernetes/kube-apiserver/etcd-client.key";

#[test]
fn kops_on_azure() {
    sandbox::isolated(|| {
        let config = Printed::by(&Tree::kops_azure());
        assert_eq!(
            config.sections(),
            "token.storage mount.etcd etcd.main etcd.events backup.main backup.events cert.control-plane reach.apiserver kubernetes route.pods \
             token.arm cloud_routes.pods reach.arm consumer.etcd-main consumer.etcd-events consumer.kops-controller"
        );
        let encryption = "encryption_config=/srv/kubernetes/kube-apiserver/encryptionconfig.yaml";
        let table = "/subscriptions/s/resourceGroups/g/providers/Microsoft.Network/routeTables/k.example";
        let store = "https://kopsstore.blob.core.windows.net/state/k.example/backups/etcd";
        for (section, expected) in [
            ("token.storage", "issuer=azure resource=https://storage.azure.com/"),
            ("mount.etcd", "path=/mnt/master-* count=2"),
            ("etcd.main", &format!("url=https://127.0.0.1:4001 {KOPS_TLS} {encryption}")),
            ("etcd.events", &format!("url=https://127.0.0.1:4002 {KOPS_TLS}")),
            (
                "backup.events",
                &format!(
                    "url={store}/events/ token=storage match=*/_etcd_backup.meta verify=true etcd=events"
                ),
            ),
            (
                "reach.apiserver",
                "url=https://127.0.0.1:443/readyz kubeconfig=/var/lib/kube-controller-manager/kubeconfig",
            ),
            (
                "cloud_routes.pods",
                &format!("token=arm within=100.96.0.0/11 route_table={table} max_state=warn"),
            ),
            (
                "consumer.etcd-main",
                "token=storage process=[etcd-manager, --cluster-name=etcd] etcd_lock=main kops_backup=main requires=[arm]",
            ),
        ] {
            assert_eq!(config.section(section), expected);
        }
        Agent::new(
            &config.0.replace("# signal", "signal").replace("# peers", "peers").replace("# allow_", "allow_"),
        )
        .cli(&["validate"])
        .success();
    });
}

#[test]
fn kops_on_openstack() {
    sandbox::isolated(|| {
        let config = Printed::by(&Tree::kops_openstack());
        assert_eq!(
            config.sections(),
            "token.openstack mount.etcd etcd.main etcd.events backup.main backup.events cert.control-plane reach.apiserver kubernetes route.pods"
        );
        assert_eq!(
            config.section("token.openstack"),
            "issuer=keystone credentials=/etc/kubernetes/cloud.config"
        );
        assert_eq!(config.section("mount.etcd"), "path=/mnt/disks/master-* count=2");
        assert_eq!(
            config.section("backup.main"),
            "url=swift://state/k.example/backups/etcd/main/ token=openstack match=*/_etcd_backup.meta verify=true etcd=main"
        );
        config.assert_says("needs no [consumer.NAME]");

        let no_password = "[global]\nauth-url=https://k/v3\nusername=kops\ndomain-name=d\n";
        let config = Printed::by(&Tree::kops_openstack().file("/etc/kubernetes/cloud.config", no_password));
        assert_eq!(
            config.sections(),
            "mount.etcd etcd.main etcd.events cert.control-plane reach.apiserver kubernetes route.pods"
        );
        assert!(config.0.lines().any(|line| line.starts_with("# Left out") && line.contains("password")));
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

#[test]
fn kops_on_azure_gets_no_consumer_that_is_needless_or_unguarded() {
    sandbox::isolated(|| {
        let consumers = |from: &str, to: &str| {
            let sections = Printed::by(&Tree::kops_azure().edited(MAIN, from, to)).sections();
            sections
                .split(' ')
                .filter_map(|name| name.strip_prefix("consumer."))
                .collect::<Vec<_>>()
                .join(" ")
        };
        assert_eq!(consumers("v3.0.20230630", "v3.0.20230925"), "etcd-main etcd-events");
        assert_eq!(consumers("v3.0.20230630", "v3.0.20241012"), "");
        assert_eq!(consumers("v3.0.20230630", "latest"), "");
        assert_eq!(consumers("AZURE_STORAGE_ACCOUNT", "OTHER"), "etcd-events kops-controller");
    });
}

#[test]
fn old_kops_on_swift_is_given_the_fix_that_needs_no_restart() {
    sandbox::isolated(|| {
        let tree = Tree::kops_openstack()
            .edited(
                MAIN,
                "registry.k8s.io/etcd-manager/etcd-manager-slim:v3.0.20241012",
                "kopeio/etcd-manager:3.0.20200531",
            )
            .edited(
                "kube-apiserver.manifest",
                "/srv/kubernetes/kube-apiserver/etcd",
                "/etc/kubernetes/pki/kube-apiserver/etcd",
            );
        let config = Printed::by(&tree);
        for words in ["[Default]", r#"OS_AUTH_URL, value: """#, "OPENSTACK_CREDENTIAL_FILE, value: /rootfs/"]
        {
            config.assert_says(words);
        }
        assert!(config.section("etcd.main").contains("ca=/etc/kubernetes/pki/kube-apiserver/etcd-ca.crt"));
        assert!(!config.sections().contains("consumer"));
        let fixed = Printed::by(&tree.edited(MAIN, "name: OS_PASSWORD", "name: OPENSTACK_CREDENTIAL_FILE"));
        fixed.assert_says("needs no [consumer.NAME]");
    });
}

#[test]
fn the_leases_etcd_of_kops_1_36_is_watched_on_its_http_port() {
    sandbox::isolated(|| {
        let manager = "command: [/etcd-manager, --cluster-name=etcd-leases, '--client-urls=https://__name__:4004',\n  \
                       --backup-interval=1h0m0s, '--backup-store=swift://state/leases']\n\
                       env: [{name: ETCD_LISTEN_CLIENT_HTTP_URLS, value: 'https://0.0.0.0:4014'}]";
        let config = Printed::by(&Tree::kops_openstack().pod("etcd-leases.manifest", manager, ""));
        assert_eq!(config.section("etcd.leases"), format!("url=https://127.0.0.1:4014 {KOPS_TLS}"));
        assert!(config.section("backup.leases").contains("max_age=180m"));
        assert!(config.section("mount.etcd").ends_with("count=3"));
    });
}

#[test]
fn azure_stack_gets_no_public_endpoint() {
    sandbox::isolated(|| {
        let json = r#"{"cloud": "AzureStackCloud", "resourceManagerEndpoint": "https://management.r.stack.example/",
            "subscriptionId": "s", "resourceGroup": "g", "routeTableName": "t"}"#;
        let config = Printed::by(&Tree::kops_azure().file("/etc/kubernetes/cloud.config", json));
        config.assert_says("this is Azure Stack");
        assert!(!config.sections().contains("token") && !config.sections().contains("backup"));
        assert!(!config.0.contains("management.azure.com") && !config.0.contains("core.windows.net"));
    });
}

#[test]
fn a_bucket_is_watched_with_the_key_that_kops_has() {
    sandbox::isolated(|| {
        let manager = "command: [/etcd-manager, --cluster-name=etcd-cilium, '--client-urls=https://__name__:4003',\n  \
                       '--backup-store=s3://state/cilium']\nenv: [{name: S3_ENDPOINT, value: s3.example}]";
        let tree = Tree::kops_openstack().pod("etcd-cilium.manifest", manager, "");
        Printed::by(&tree).assert_says("Left out: no file here has the bucket's access key");
        let variables = format!("S3_ACCESS_KEY_ID=id\nS3_SECRET_ACCESS_KEY={PASSWORD}\n");
        assert_eq!(
            Printed::by(&tree.file("/etc/sysconfig/kops-configuration", variables)).section("backup.cilium"),
            "url=s3://state/cilium/ endpoint=https://s3.example credentials=/etc/sysconfig/kops-configuration \
             match=*/_etcd_backup.meta verify=true"
        );
    });
}
