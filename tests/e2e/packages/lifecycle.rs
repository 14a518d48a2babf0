//! Install, upgrade and removal by real dpkg and rpm, in a root where no systemd runs.

use std::fs;
use std::os::unix::fs::MetadataExt;

use hostkeel_tests::sandbox;

use super::{Root, build};

/// Installs revision 1, uses it as an operator and the agent would, and upgrades to revision 2.
fn install_and_upgrade(install: &str, ending: &str, query_version: &str) -> Root {
    let root = Root::new();
    for revision in ["1", "2"] {
        build(&root.path(&format!("/tmp/{revision}")), revision);
    }
    let state = |unit| root.run(&format!("systemctl is-enabled hostkeel.{unit}")).stdout;

    root.run(&format!("{install} /tmp/1/*.{ending} && hostkeel validate")).success();
    assert_eq!([state("service"), state("socket")], ["enabled\n", "disabled\n"]);
    root.run(
        "systemd-tmpfiles --create hostkeel.conf
         mkdir /run/hostkeel/tokens/t /var/lib/hostkeel
         printf live >/run/hostkeel/tokens/t/token
         touch /var/lib/hostkeel/remembered
         echo 'watch_host = false' >/etc/hostkeel/hostkeel.toml
         systemctl disable hostkeel.service
         systemctl enable hostkeel.socket",
    )
    .success();
    let inode = || fs::metadata(root.path("/run/hostkeel/tokens/t")).unwrap().ino();
    let before = inode();

    root.run(&format!("{install} /tmp/2/*.{ending}")).success();
    assert!(root.run(query_version).success().ends_with("-2"));
    let kept = root.run("cat /etc/hostkeel/hostkeel.toml /run/hostkeel/tokens/t/token").success();
    assert_eq!(kept, "watch_host = false\nlive");
    assert_eq!(inode(), before);
    assert_eq!(
        [state("service"), state("socket")],
        ["disabled\n", "enabled\n"],
        "the operator's choice stays"
    );
    root.run("systemctl enable hostkeel.service").success();
    root
}

#[test]
fn the_deb_installs_upgrades_and_purges() {
    sandbox::isolated(|| {
        let root =
            install_and_upgrade("dpkg --no-triggers -i", "deb", "dpkg-query -Wf '${Version}' hostkeel");
        root.run("touch /etc/hostkeel/conf.d/10-cluster.toml && dpkg --no-triggers --remove hostkeel")
            .success();
        assert!(!root.path("/usr/bin/hostkeel").exists());
        assert!(root.path("/etc/hostkeel/hostkeel.toml").exists());
        root.run("dpkg --no-triggers --purge hostkeel").success();
        assert_eq!(root.traces(), "");
    });
}

#[test]
fn the_rpm_installs_upgrades_and_erases() {
    sandbox::isolated(|| {
        // Debian's rpm database is empty, so it knows of no libc and no shell.
        let root = install_and_upgrade("rpm -U --nodeps", "rpm", "rpm -q --qf '%{V}-%{R}' hostkeel");
        // rpm saves an edited config when it erases.
        root.run("rpm -e hostkeel && rm /etc/hostkeel/hostkeel.toml.rpmsave && rmdir /etc/hostkeel")
            .success();
        assert_eq!(root.traces(), "");
    });
}
