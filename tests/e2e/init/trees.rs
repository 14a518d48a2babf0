//! File trees as kops and kubeadm lay them out, going by their source.

use hostkeel_tests::agent::Agent;

pub const PASSWORD: &str = "hunter2";

/// A node's files, below `node/` beside an agent's config.
pub struct Tree(pub Agent);

impl Tree {
    pub fn plain() -> Self {
        Self(Agent::new("")).file("/sys/class/dmi/id/product_name", "Standard PC\n")
    }

    pub fn file(self, path: &str, content: impl AsRef<[u8]>) -> Self {
        self.0.write(&format!("node{path}"), content);
        self
    }

    /// `container` is YAML at the depth of a container's keys.
    pub fn pod(self, file: &str, container: &str, volumes: &str) -> Self {
        let container = container.replace('\n', "\n    ");
        let text = format!(
            "apiVersion: v1\nkind: Pod\nspec:\n  containers:\n  - {container}\n  volumes: [{volumes}]\nstatus: {{}}\n"
        );
        self.file(&format!("/etc/kubernetes/manifests/{file}"), text)
    }

    pub fn edited(self, manifest: &str, from: &str, to: &str) -> Self {
        let path = format!("/etc/kubernetes/manifests/{manifest}");
        let text = std::fs::read_to_string(self.root() + &path).unwrap();
        assert!(text.contains(from), "{from}");
        self.file(&path, text.replace(from, to))
    }

    pub fn root(&self) -> String {
        self.0.path("node").display().to_string()
    }

    /// kops 1.28, which starts etcd-manager through a shell.
    pub fn kops_azure() -> Self {
        let json = r#"{"subscriptionId":"s","tenantId":"t","cloudConfigType":"file","vmType":"vmss","resourceGroup":"g",
            "routeTableName":"k.example","vnetName":"k.example","useManagedIdentityExtension":true}"#;
        Self::kops("/mnt", |name, flags| {
            format!(
                "command:\n- /bin/sh\n- -c\n- mkfifo /tmp/pipe; (tee -a /var/log/etcd.log < /tmp/pipe & ) ; exec /etcd-manager\n  \
                 --backup-store=azureblob://state/k.example/backups/etcd/{name}\n  {} --volume-provider=azure > /tmp/pipe 2>&1\n\
                 env:\n- name: AZURE_STORAGE_ACCOUNT\n  value: kopsstore\n\
                 image: registry.k8s.io/etcdadm/etcd-manager-slim:v3.0.20230630\nname: etcd-manager",
                flags.join(" ")
            )
        })
        .file("/sys/class/dmi/id/chassis_asset_tag", "7783-7084-3265-9085-8269-3286-77\n")
        .file("/etc/kubernetes/cloud.config", json)
    }

    /// A later kops, which starts it through go-runner.
    pub fn kops_openstack() -> Self {
        let config = format!(
            "[global]\nauth-url=\"https://keystone.example:5000/v3\"\nusername=\"kops\"\npassword=\"{PASSWORD}\"\nregion=\"one\"\n\
             tenant-id=\"\"\ntenant-name=\"k\"\ndomain-name=\"Default\"\ndomain-id=\"\"\napplication-credential-id=\"\"\n\
             application-credential-secret=\"\"\n\n[BlockStorage]\nbs-version=v3\n"
        );
        Self::kops("/mnt/disks", |name, flags| {
            format!(
                "args:\n- --log-file=/var/log/etcd.log\n- --also-stdout\n- /ko-app/etcd-manager\n\
                 - --backup-store=swift://state/k.example/backups/etcd/{name}\n- {}\n- --volume-provider=openstack\n\
                 command:\n- /go-runner\nenv:\n- name: OS_PASSWORD\n  value: {PASSWORD}\n\
                 image: registry.k8s.io/etcd-manager/etcd-manager-slim:v3.0.20241012\nname: etcd-manager",
                flags.join("\n- ")
            )
        })
        .file("/sys/class/dmi/id/product_name", "OpenStack Nova\n")
        .file("/etc/kubernetes/cloud.config", config)
    }

    fn kops(mounts: &str, manager: impl Fn(&str, [String; 3]) -> String) -> Self {
        let mut tree = Self::plain();
        for (name, cluster, port) in [("main", "etcd", 4001), ("events", "etcd-events", 4002)] {
            let flags = [
                format!("--client-urls=https://__name__:{port}"),
                format!("--cluster-name={cluster}"),
                "--quarantine-client-urls=https://__name__:3994".into(),
            ];
            tree = tree
                .pod(&format!("etcd-{name}-control-plane-1.manifest"), &manager(name, flags), "")
                .file(&format!("{mounts}/master-a.etcd-{name}.k.example/state"), "");
        }
        let dir = "/srv/kubernetes/kube-apiserver";
        let api_server = format!(
            "command: [/go-runner]\nargs:\n- /usr/local/bin/kube-apiserver\n- --anonymous-auth=false\n- --bind-address=0.0.0.0\n\
             - --client-ca-file=/srv/kubernetes/ca.crt\n- --encryption-provider-config={dir}/encryptionconfig.yaml\n\
             - --etcd-cafile={dir}/etcd-ca.crt\n- --etcd-certfile={dir}/etcd-client.crt\n- --etcd-keyfile={dir}/etcd-client.key\n\
             - --etcd-servers-overrides=/events#https://127.0.0.1:4002\n- --etcd-servers=https://127.0.0.1:4001\n- --secure-port=443"
        );
        let controllers = "command: [/go-runner]\nargs: [/usr/local/bin/kube-controller-manager, --cluster-cidr=100.96.0.0/11,\n  \
            --kubeconfig=/var/lib/kube-controller-manager/kubeconfig]";
        tree.pod("kube-apiserver.manifest", &api_server, "").pod(
            "kube-controller-manager.manifest",
            controllers,
            "",
        )
    }

    pub fn kubeadm() -> Self {
        let pki = "/etc/kubernetes/pki";
        let etcd = "command:\n- etcd\n- --advertise-client-urls=https://192.0.2.4:2379\n- --data-dir=/var/lib/etcd\n\
                    - --listen-client-urls=https://127.0.0.1:2379,https://192.0.2.4:2379\n\
                    volumeMounts: [{mountPath: /var/lib/etcd, name: etcd-data}]";
        let api_server = format!(
            "command:\n- kube-apiserver\n- --advertise-address=192.0.2.4\n- --client-ca-file={pki}/ca.crt\n\
             - --encryption-provider-config=/enc/enc.yaml\n- --etcd-cafile={pki}/etcd/ca.crt\n\
             - --etcd-certfile={pki}/apiserver-etcd-client.crt\n- --etcd-keyfile={pki}/apiserver-etcd-client.key\n\
             - --etcd-servers=https://127.0.0.1:2379\n- --secure-port=6443\nvolumeMounts: [{{mountPath: /enc, name: enc}}]"
        );
        let controllers = "command:\n- kube-controller-manager\n- --kubeconfig=/etc/kubernetes/controller-manager.conf\n\
            - --cluster-cidr=10.244.0.0/16,2001:db8::/56";
        Self::plain()
            .pod(
                "etcd.yaml",
                etcd,
                "{name: etcd-data, hostPath: {path: /var/lib/etcd, type: DirectoryOrCreate}}",
            )
            .pod("kube-apiserver.yaml", &api_server, "{name: enc, hostPath: {path: /etc/kubernetes/enc}}")
            .pod("kube-controller-manager.yaml", controllers, "")
    }
}
