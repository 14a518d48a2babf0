//! The files in `cloud-init/`.

use std::process::Command;

use hostkeel_tests::agent::{Agent, repository};
use hostkeel_tests::process::Output;
use hostkeel_tests::sandbox;
use hostkeel_tests::server::{Response, Server};

use super::{Root, read, strings, yaml};

/// Each file of user-data, and the example whose settings it has.
const FILES: [(&str, &str); 3] =
    [("azure", "kops-azure"), ("openstack", "kops-openstack"), ("kubeadm", "kubeadm")];

fn settings(config: &str) -> Vec<&str> {
    config.lines().filter(|line| !line.is_empty() && !line.starts_with('#')).collect()
}

#[test]
fn the_user_data_passes_the_schema_of_cloud_init() {
    // cloud-init is taken from the VM's image: installed here, it would run at this machine's next boot.
    let image = Output::of(&mut Command::new(repository("tests/vm/image"))).success();
    sandbox::isolated(|| {
        for (cloud, _) in FILES {
            let mut command = Command::new("/usr/bin/python3");
            command.env("PYTHONPATH", format!("{}/python", image.trim()));
            command.args(["-m", "cloudinit.cmd.main", "schema", "--config-file"]);
            let said = Output::of(command.arg(repository(&format!("cloud-init/{cloud}.yaml")))).success();
            assert!(said.starts_with("Valid"), "{said}");
        }
    });
}

#[test]
fn the_user_data_writes_the_example_config_and_a_pager() {
    sandbox::isolated(|| {
        for (cloud, example) in FILES {
            let user_data = yaml(&format!("cloud-init/{cloud}.yaml"));
            let config = user_data["write_files"][0]["content"].as_str().unwrap();
            let (own, pager) = config.split_once("[notify.duty]").unwrap();
            assert_eq!(settings(own)[1..], settings(&read(&format!("packaging/examples/{example}.toml"))));
            assert!(own.starts_with("cluster_name = ") && pager.contains("url = "));
            // A consumer on a version that renews its tokens would page falsely.
            assert!(!config.contains("[consumer."));
            Agent::new(config).cli(&["validate"]).success();
        }
        let files = &yaml("cloud-init/cluster-api.yaml")["spec"]["kubeadmConfigSpec"]["files"];
        let config = files[0]["content"].as_str().unwrap();
        assert!(config.contains(files[1]["path"].as_str().unwrap()));
        Agent::new(config).cli(&["validate"]).success();
    });
}

#[test]
fn every_form_installs_as_the_one_that_the_vm_boots() {
    let booted = &yaml("cloud-init/azure.yaml")["runcmd"];
    for (cloud, _) in FILES {
        assert_eq!(&yaml(&format!("cloud-init/{cloud}.yaml"))["runcmd"], booted);
    }
    let spec = &yaml("cloud-init/cluster-api.yaml")["spec"]["kubeadmConfigSpec"];
    let script = spec["files"][2]["content"].as_str().unwrap();
    assert!(
        script.contains(strings(&booted[0])[2]) && spec["postKubeadmCommands"][0] == spec["files"][2]["path"]
    );
    // clusterctl and cloud-init's templates would rewrite these.
    assert!(["${", "{{", "{%", "{#"].iter().all(|mark| !script.contains(mark)));
    let part = &yaml("cloud-init/kops-instance-group.yaml")["spec"]["additionalUserData"][0];
    assert_eq!(part["type"], "text/cloud-config");
    assert_eq!(part["content"], read("cloud-init/azure.yaml"));
}

#[test]
fn a_package_is_installed_only_if_its_checksum_is_right() {
    sandbox::isolated(|| {
        let (root, server) = (Root::new(), Server::start(|_| Response::new(200, "abc")));
        // Debian has no dnf.
        root.run("printf '#!/bin/sh\\necho dnf \"$@\"' >/usr/bin/dnf && chmod +x /usr/bin/dnf").success();
        let user_data = yaml("cloud-init/azure.yaml");
        let install = |sha256: &str| {
            let script = strings(&user_data["runcmd"][0])[2].lines().map(|line| match line.split_once('=') {
                Some(("url", _)) => format!("url='{}/hostkeel.rpm?v=1/2'", server.url),
                Some(("sha256", _)) => format!("sha256={sha256}"),
                _ => line.to_owned(),
            });
            let script = script.collect::<Vec<_>>().join("\n");
            assert!(!script.contains("example.com"));
            root.run(&script)
        };
        let right = install("ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad").success();
        assert!(right.contains("dnf install -y /"), "{right}");
        for wrong in ["SHA256_OF_THE_PACKAGE", &"0".repeat(64)] {
            let output = install(wrong);
            assert!(output.code != 0 && !output.stdout.contains("dnf"), "{output:?}");
        }
    });
}
