#cloud-config
# hostkeel on a kops control-plane VM in Azure. Fill in the words in capitals, and the package's URL.
# No secret belongs here: tokens come from the VM's managed identity.
# Up to kops 1.30, add the example's consumer sections, or backups stop when etcd-manager's token ends.
# On kops 1.17 to 1.21, write /etc/kubernetes/pki/kube-apiserver/ for each /srv/kubernetes/kube-apiserver/.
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
      verify = true
      etcd = "main"

      [backup.events]
      url = "https://ACCOUNT.blob.core.windows.net/CONTAINER/CLUSTER/backups/etcd/events/"
      token = "storage"
      match = "*/_etcd_backup.meta"
      verify = true
      etcd = "events"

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

      [cert.control-plane]
      paths = [
        "/srv/kubernetes/kube-apiserver/*.crt",
        "/var/lib/kube-controller-manager/kubeconfig",
        "/var/lib/kube-scheduler/kubeconfig",
        "/var/lib/kubelet/kubeconfig",
      ]

      [reach.apiserver]
      url = "https://127.0.0.1:443/readyz"
      kubeconfig = "/var/lib/kube-controller-manager/kubeconfig"

      [route.pods]
      within = "100.96.0.0/11"
      max_state = "warn"

runcmd:
  - - sh
    - -euc
    - |
      url=https://downloads.example.com/hostkeel_0.1.0-1_amd64.deb
      sha256=SHA256_OF_THE_PACKAGE
      dir=$(mktemp -d)
      trap 'rm -rf "$dir"' EXIT
      # The name leaves out any query string.
      package=$dir/$(basename "$(echo "$url" | cut -d'?' -f1)")
      curl -fsSL --retry 10 --retry-connrefused --max-time 300 -o "$package" "$url"
      echo "$sha256  $package" | sha256sum --check
      case $package in
        *.rpm) dnf install -y "$package" ;;
        # Other installers may hold the lock during a first boot.
        *) DEBIAN_FRONTEND=noninteractive apt-get install -y -o DPkg::Lock::Timeout=600 "$package" ;;
      esac
