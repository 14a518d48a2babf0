//! Containers that mount a token's file, and not its directory.

use std::fs;
use std::process::Command;

use hostkeel_tests::agent::Agent;
use hostkeel_tests::imds::Imds;
use hostkeel_tests::process::{Background, shell};
use hostkeel_tests::sandbox::isolated;
use hostkeel_tests::wait;

/// A process in a mount namespace of its own, which has `source` mounted on `target`.
fn container(agent: &Agent, source: &str, target: &str) -> Background {
    let mut unshare = Command::new("unshare");
    unshare.args(["--mount", "sh", "-c", r#"mount --bind "$0" "$1" && exec sleep infinity"#, source, target]);
    let container = Background::spawn(unshare.current_dir(agent.path("")));
    let name = format!("/proc/{}/comm", container.0.id());
    wait::until("the container runs", || fs::read_to_string(&name).is_ok_and(|name| name == "sleep\n"));
    container
}

#[test]
fn a_mount_of_the_file_is_reported_with_its_process_and_a_mount_of_the_directory_is_not() {
    isolated(|| {
        let imds = Imds::fresh(3600);
        let mut agent = Agent::new(&(imds.section("t") + &imds.section("other")));
        // As under the shipped unit.
        agent.launch_with(["setpriv", "--bounding-set=-sys_ptrace,-sys_admin"].map(String::from).into());
        agent.start();
        let (first, _) = (agent.token("t"), agent.token("other"));
        let target = agent.write("in pod/token", "");
        let _right = container(&agent, "run/tokens/other", "in pod");
        let wrong = container(&agent, "run/tokens/t/token", "in pod/token");
        let pid = wrong.0.id();
        assert_eq!(agent.check("token:t").reason, "PinnedFile");

        agent.cli(&["refresh", "t"]).success();
        assert_ne!(agent.token("t"), first);
        assert_eq!(fs::read_to_string(format!("/proc/{pid}/root{}", target.display())).unwrap(), first);
        let condition = agent.await_reason("token:t", "PinnedFile");
        let source = agent.token_file("t", "token");
        let words =
            format!("sleep (pid {pid}) mounts the single file {} at {}", source.display(), target.display());
        assert!(condition.state == "warn" && condition.message.contains(&words), "{condition:?}");
        assert_eq!(agent.check("token:other").reason, "Ok");
        drop(wrong);
        agent.await_reason("token:t", "Ok");

        // The agent may put a file back before the directory is gone.
        shell(&format!("until rm -rf {:?}; do :; done", agent.path("run/tokens/other")));
        agent.cli(&["refresh", "other"]).success();
        let is_deleted = agent.check("token:other");
        assert!(is_deleted.message.contains("mounts the deleted directory"), "{is_deleted:?}");
    });
}

#[test]
fn for_a_sub_path_the_container_is_named_and_not_each_process_that_sees_the_hosts_mount() {
    isolated(|| {
        let imds = Imds::fresh(3600);
        let agent = Agent::running(&imds.section("t"));
        agent.token("t");
        let (sub_path, _) = (agent.write("volume-subpaths/0", ""), agent.write("pod/token", ""));
        shell(&format!("mount --bind {:?} {sub_path:?}", agent.token_file("t", "token")));
        let _service = container(&agent, "pod", "pod");
        assert!(agent.check("token:t").message.starts_with("this host mounts the single file"));
        let pod = container(&agent, "volume-subpaths/0", "pod/token");
        let message = agent.check("token:t").message;
        assert!(
            message.starts_with(&format!("sleep (pid {})", pod.0.id()))
                && message.matches("mounts").count() == 1,
            "{message}"
        );
    });
}
