# Merge this into a KubeadmControlPlane. Fill in the package's URL and checksum. The change rolls the machines.
# The script runs after kubeadm, so `hostkeel init` finds each node's own values.
spec:
  kubeadmConfigSpec:
    files:
      - path: /usr/local/sbin/install-hostkeel
        permissions: "0755"
        content: |
          #!/bin/sh -eu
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
          hostkeel init --write
          systemctl reload-or-restart hostkeel
    postKubeadmCommands:
      - /usr/local/sbin/install-hostkeel
