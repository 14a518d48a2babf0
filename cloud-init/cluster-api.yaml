# Merge this into a KubeadmControlPlane, on Azure or OpenStack. Fill in the words in capitals, and the package's URL.
# The change rolls the machines. The script runs after kubeadm, so `hostkeel init` finds the cloud's login.
spec:
  kubeadmConfigSpec:
    files:
      - path: /etc/hostkeel/conf.d/10-cluster.toml
        content: |
          cluster_name = "CLUSTER"

          [notify.duty]
          format = "pagerduty"
          key_file = "/etc/hostkeel/pagerduty.key"
      # Cluster API passes it in the bootstrap data, as it does the cluster's CA keys.
      - path: /etc/hostkeel/pagerduty.key
        permissions: "0600"
        contentFrom:
          secret: {name: SECRET, key: pagerduty-key}
      - path: /usr/local/sbin/install-hostkeel
        permissions: "0755"
        content: |
          #!/bin/sh -eu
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
          hostkeel init --write
          systemctl reload-or-restart hostkeel
    postKubeadmCommands:
      - /usr/local/sbin/install-hostkeel
