//! What the agent stores, when the disk fails it.

use std::fs;

use hostkeel_tests::agent::Agent;
use hostkeel_tests::process::shell;
use hostkeel_tests::{sandbox, wait};

use crate::mounts::disk::{Disk, in_sandbox};

#[test]
fn state_moves_to_the_disk_once_it_is_writable_and_outlasts_a_reboot() {
    in_sandbox(|| {
        let disk = Disk::new("ext4");
        disk.mount("/mnt/var", "ro");
        let mut agent = Agent::running("state_dir = '/mnt/var/hostkeel'");
        agent.cli(&["pause"]).success();
        let says_so = |agent: &Agent| agent.cli(&["status"]).stdout.contains("StateUnsaved");
        wait::until("the agent says so", || says_so(&agent));

        shell("mount -o remount,rw /mnt/var");
        wait::until("the state is on the disk", || !says_so(&agent));
        agent.kill();
        fs::remove_dir_all(agent.path("run")).unwrap();
        agent.start();
        agent.await_reason("agent:self", "Paused");
    });
}

#[test]
fn a_pause_that_cannot_be_read_counts_as_one_and_is_reported() {
    sandbox::isolated(|| {
        for damage in ["", r#"{"version":1,"da"#, r#"{"version":2,"data":null}"#] {
            let mut agent = Agent::new("");
            let called = agent.path("called");
            agent.configure(&format!(
                "on_condition = ['touch', {called:?}]\n[reach.r]\nurl = 'tcp://127.0.0.1:1'"
            ));
            agent.write("state/pause.json", damage);
            agent.start();
            assert!(agent.await_reason("agent:self", "Paused").message.contains("pause.json"));
            agent.await_reason("reach:r", "Refused");
            assert_eq!((agent.cli(&["status", "--strict", "agent"]).code, called.exists()), (1, false));

            agent.cli(&["resume"]).success();
            wait::until("the hook runs", || called.exists());
            agent.await_reason("agent:self", "Ok");
        }
    });
}
