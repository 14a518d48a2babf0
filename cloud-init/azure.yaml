#cloud-config
# hostkeel on a kops control-plane VM in Azure. Fill in the words in capitals, and the package's URL.
# Tokens come from the VM's managed identity. The agent finds the rest once kops has set it up.
# Up to kops 1.30, add the example's consumer sections, or backups stop when etcd-manager's token ends.
# The receiver must be outside the cluster. A secret URL or key does not belong here: name it with url_file or key_file.
write_files:
  # packaging/examples/kops-azure.toml has more sections that you may want.
  - path: /etc/hostkeel/conf.d/10-cluster.toml
    content: |
      cluster_name = "CLUSTER"
      startup_grace = "15m"

      [token.storage]
      issuer = "azure"
      resource = "https://storage.azure.com/"

      [notify.duty]
      format = "alertmanager"
      url = "https://ALERTMANAGER"

runcmd:
  - - sh
    - -euc
    - |
      url=https://downloads.example.com/hostkeel_0.2.0-1_amd64.deb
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
