//! The kubelet, the runtime and etcd as systemd services.

use hostkeel_tests::sandbox;

use super::{agent, cluster, expect, service};

/// As kubeadm's drop-in has it. The first file is deleted after the join.
const KUBELET: &str = "/run/bin/kubelet --bootstrap-kubeconfig=/etc/kubernetes/bootstrap-kubelet.conf \
                       --kubeconfig=/etc/kubernetes/kubelet.conf --config=/var/lib/kubelet/config.yaml";

#[test]
fn a_kubelet_needs_its_unit_enabled_its_files_and_no_swap() {
    sandbox::isolated(|| {
        let cluster = cluster(1);
        let node = &cluster.nodes[0];
        let agent = agent(node, &service(node, "kubelet", KUBELET, ""));
        node.shell(
            "mkdir -p /var/lib/kubelet; echo 'kind: KubeletConfiguration' >/var/lib/kubelet/config.yaml
             echo Filename >/run/swaps; mount --bind /run/swaps /proc/swaps; : >/etc/fstab",
        );
        expect(&agent, &[]);

        service(node, "kubelet", KUBELET, "UnitFileState=disabled");
        node.shell("touch /run/swap.img; echo '/run/swap.img none swap sw 0 0' >/etc/fstab");
        expect(
            &agent,
            &[("kubelet", "systemctl enable kubelet.service"), ("kubelet", "/run/swap.img in /etc/fstab")],
        );

        // kops starts a kubelet that is not enabled.
        service(node, "kops-configuration", "/run/bin/nodeup", "");
        node.shell("echo 'failSwapOn: false' >>/var/lib/kubelet/config.yaml");
        expect(&agent, &[]);
        node.shell("rm /var/lib/kubelet/config.yaml");
        expect(&agent, &[("kubelet", "config.yaml is missing, and --config needs it")]);
    });
}

#[test]
fn etcd_as_kubespray_runs_it_is_read_from_its_environment_file() {
    sandbox::isolated(|| {
        let cluster = cluster(1);
        let node = &cluster.nodes[0];
        let etcd =
            service(node, "etcd", "/run/bin/etcd", "EnvironmentFiles=/etc/etcd.env (ignore_errors=yes)");
        // Docker's packages enable only Docker, which starts containerd.
        let runtime = service(
            node,
            "containerd",
            "/run/bin/containerd",
            "UnitFileState=disabled\nWantedBy=docker.service",
        );
        service(node, "docker", "/run/bin/dockerd", "");
        let agent = agent(node, &(etcd + &runtime));
        node.shell(
            r#"pki=/etc/kubernetes/pki/etcd
            for prefix in ETCD ETCD_PEER; do
                printf '%s\n' ${prefix}_{TRUSTED_CA_FILE=$pki/ca.crt,CERT_FILE=$pki/peer.crt,KEY_FILE=$pki/peer.key}
            done >/etc/etcd.env
            printf '%s\n' ETCD_{{LISTEN,ADVERTISE}_CLIENT_URLS=https://10.77.0.11:2379,INITIAL_ADVERTISE_PEER_URLS=https://10.77.0.11:2380} \
                ETCD_INITIAL_CLUSTER=removed=https://removed.invalid:2380 >>/etc/etcd.env"#,
        );
        expect(&agent, &[]);

        service(node, "docker", "/run/bin/dockerd", "UnitFileState=disabled");
        node.shell("sed -i 's/11:2380/99:2380/' /etc/etcd.env; rm /run/bin/etcd");
        let expected = [
            ("containerd", "is not enabled"),
            ("etcd", "lacks this node's address 10.77.0.99"),
            ("etcd", "ExecStart="),
        ];
        expect(&agent, &expected);
    });
}
