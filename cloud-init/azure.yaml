#cloud-config
# hostkeel on a kops control-plane VM in Azure. Fill in the words in capitals, and the package's URL.
# No secret belongs here: tokens come from the VM's managed identity.
write_files:
  # packaging/examples/kops-azure.toml explains each section, and has more.
  - path: /etc/hostkeel/conf.d/10-cluster.toml
    content: |
      startup_grace = "15m"

      [token.storage]
      issuer = "azure"
      resource = "https://storage.azure.com/"

      [backup.main]
      url = "https://ACCOUNT.blob.core.windows.net/CONTAINER/CLUSTER/backups/etcd/main/"
      token = "storage"
      match = "*/_etcd_backup.meta"

      [backup.events]
      url = "https://ACCOUNT.blob.core.windows.net/CONTAINER/CLUSTER/backups/etcd/events/"
      token = "storage"
      match = "*/_etcd_backup.meta"

      [mount.etcd]
      path = "/mnt/master-*"
      count = 2

      [etcd.main]
      url = "https://127.0.0.1:4001"
      ca = "/srv/kubernetes/kube-apiserver/etcd-ca.crt"
      cert = "/srv/kubernetes/kube-apiserver/etcd-client.crt"
      key = "/srv/kubernetes/kube-apiserver/etcd-client.key"

      [etcd.events]
      url = "https://127.0.0.1:4002"
      ca = "/srv/kubernetes/kube-apiserver/etcd-ca.crt"
      cert = "/srv/kubernetes/kube-apiserver/etcd-client.crt"
      key = "/srv/kubernetes/kube-apiserver/etcd-client.key"

      [reach.apiserver]
      url = "tcp://127.0.0.1:443"

      [route.pods]
      within = "100.96.0.0/11"

      [consumer.etcd-main]
      token = "storage"
      process = ["etcd-manager", "--cluster-name=etcd"]
      etcd_lock = "main"
      kops_backup = "main"

      [consumer.etcd-events]
      token = "storage"
      process = ["etcd-manager", "--cluster-name=etcd-events"]
      etcd_lock = "events"
      kops_backup = "events"

      [consumer.kops-controller]
      token = "storage"
      process = ["kops-controller"]

runcmd:
  - - sh
    - -euc
    - |
      url=https://downloads.example.com/hostkeel_0.1.0-1_amd64.deb
      sha256=SHA256_OF_THE_PACKAGE
      dir=$(mktemp -d)
      trap 'rm -rf "$dir"' EXIT
      # The name leaves out any query string.
      name=${url%%\?*}
      package=$dir/${name##*/}
      curl -fsSL --retry 10 --retry-connrefused --max-time 300 -o "$package" "$url"
      echo "$sha256  $package" | sha256sum --check
      case $package in
        *.rpm) dnf install -y "$package" ;;
        # Other installers may hold the lock during a first boot.
        *) DEBIAN_FRONTEND=noninteractive apt-get install -y -o DPkg::Lock::Timeout=600 "$package" ;;
      esac
