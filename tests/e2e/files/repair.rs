//! Whatever happens to a target, it comes back.

use std::fs;
use std::os::unix::fs::MetadataExt;

use hostkeel_tests::agent::Agent;
use hostkeel_tests::certs::Certificate;
use hostkeel_tests::process::shell;
use hostkeel_tests::{sandbox, wait};
use nix::sys::signal::Signal;

use super::{CA, CONFIG, TARGET, await_content};
use crate::mounts::disk::{Disk, in_sandbox, mount_silent_filesystem, retry};

#[test]
fn a_bundle_that_is_deleted_100_times_comes_back_also_after_the_inotify_queue_overflows() {
    sandbox::isolated(|| {
        let mut agent = Agent::new(CONFIG);
        let bundle = fs::read_to_string("/etc/ssl/certs/ca-certificates.crt").unwrap();
        let target = agent.path(TARGET);
        agent.write("source", &bundle);
        agent.start();
        let since = agent.await_reason(CA, "Ok").since;
        // The entry comes after the read-back. A deletion before that would be a failed write.
        let await_write = |number| {
            wait::until("it is written", || agent.log().matches("published /").count() == number);
            await_content(&target, &bundle);
        };
        let delete_100_times = |written: usize| {
            for count in 1..=100 {
                fs::remove_file(&target).unwrap();
                await_write(written + count);
            }
        };
        delete_100_times(1);

        agent.signal(Signal::SIGSTOP);
        for _ in 0..shell("cat /proc/sys/fs/inotify/max_queued_events").parse().unwrap() {
            fs::remove_file(agent.write("run/files/noise", "")).unwrap();
        }
        fs::remove_dir_all(agent.path("run/files")).unwrap();
        agent.signal(Signal::SIGCONT);
        await_write(102);
        delete_100_times(102);
        assert_eq!(agent.await_reason(CA, "Ok").since, since);
    });
}

#[test]
fn content_owner_and_mode_are_put_right_and_check_only_looks() {
    sandbox::isolated(|| {
        let mut agent = Agent::new(&format!("{CONFIG}owner = 12\ngroup = '34'\nmode = '0640'"));
        let (target, victim) = (agent.path(TARGET), agent.write("victim", "theirs"));
        agent.write("source", "ours");
        assert_eq!(agent.check(CA).reason, "PublishFailed");
        assert!(!target.exists());
        agent.start();
        agent.await_reason(CA, "Ok");
        for damage in ["echo more >>", ": >", "chmod 666", "chown 0:0", &format!("ln -sf {victim:?}")] {
            shell(&format!("{damage} {target:?}"));
            wait::until(damage, || {
                let inode = target.symlink_metadata().unwrap();
                (inode.uid(), inode.gid(), inode.mode(), inode.len()) == (12, 34, 0o100640, 4)
            });
            await_content(&target, "ours");
        }
        assert_eq!(fs::read_to_string(victim).unwrap(), "theirs");
        assert_eq!(agent.check(CA).reason, "Ok");
    });
}

#[test]
fn a_target_that_cannot_be_written_is_reported_and_holds_up_no_other() {
    in_sandbox(|| {
        let mut agent =
            Agent::new("[file.ca]\nsource = 'source'\ntargets = ['/mnt/etc/pki/ca', 'run/files/ca.crt']");
        let _disk = Disk::mounted("ext4", "/mnt/etc");
        agent.write("source", "one");
        agent.start();
        assert!(agent.await_reason(CA, "PublishFailed").hint.contains("Create its directory"));
        await_content(&agent.path(TARGET), "one");
        shell("mkdir /mnt/etc/pki");
        agent.await_reason(CA, "Ok");

        retry("mount -o remount,ro /mnt/etc");
        agent.write("source", "two");
        assert!(agent.await_reason(CA, "PublishFailed").message.contains("Read-only file system"));
        shell("mount -o remount,rw /mnt/etc");
        agent.await_reason(CA, "Ok");
        assert_eq!(shell("cat /mnt/etc/pki/ca"), "two");

        let _server = mount_silent_filesystem("/mnt/etc");
        agent.write("source", "three");
        assert!(agent.await_reason(CA, "PublishFailed").message.contains("does not answer"));
        await_content(&agent.path(TARGET), "three");
        fs::remove_file(agent.path(TARGET)).unwrap();
        await_content(&agent.path(TARGET), "three");
        agent.stop();
    });
}

#[test]
fn a_private_key_reaches_a_disk_or_other_users_only_on_purpose() {
    in_sandbox(|| {
        let _disk = Disk::mounted("ext4", "/mnt/disk");
        let section = "[file.ca]\nsource = 'source'\ntargets = ['/mnt/disk/key', 'run/files/ca.crt']\n";
        let (mut agent, key) = (Agent::new(section), Certificate::authority("ca", 99).key);
        agent.write("source", &key);
        agent.start();
        assert!(agent.await_reason(CA, "PublishFailed").hint.contains("mode"));
        assert!(!agent.path(TARGET).exists());

        agent.reload(&format!("{section}mode = '0600'"));
        await_content(&agent.path(TARGET), &key);
        wait::until("the disk is refused", || agent.condition(CA).unwrap().hint.contains("allow_disk"));
        assert!(!fs::exists("/mnt/disk/key").unwrap());
        agent.stop();

        agent.configure(&format!("allow_disk = true\n{section}mode = '0600'"));
        agent.start();
        await_content("/mnt/disk/key".as_ref(), &key);
        assert!(!agent.log().contains(key.lines().nth(1).unwrap()));
    });
}

#[test]
fn a_target_that_is_another_name_for_something_else_is_left_alone() {
    sandbox::isolated(|| {
        for (alias, source, target, words) in [
            ("ln -s real other", "real/ca", "other/ca", "the source itself"),
            ("ln -s real/ca link", "link", "real/ca", "the source itself"),
            ("ln -s real/ca middle; ln -s middle link", "link", "middle", "the source itself"),
            ("ln -s run/private other", "real/ca", "other/agent.lock", "the agent's own"),
        ] {
            let mut agent =
                Agent::new(&format!("[file.ca]\nsource = '{source}'\ntargets = '{target}'\nmode = '0600'"));
            let real = agent.write("real/ca", "theirs");
            let state =
                format!("cd {:?}; stat -c '%i %a' real/ca {source}; stat -Lc %i {source}", agent.path(""));
            let before = shell(&format!("cd {:?}; {alias}; {state}", agent.path("")));
            agent.start();
            let message = agent.await_reason(CA, "PublishFailed").message;
            assert!(message.contains(words), "{alias}: {message}");
            assert_eq!((shell(&state), fs::read_to_string(real).unwrap()), (before, "theirs".into()));
        }
    });
}

#[test]
fn two_sections_do_not_fight_over_one_file_under_two_names() {
    sandbox::isolated(|| {
        let first = "[file.ca]\nsource = 'one'\ntargets = ['real/ca', 'other/ca']\n";
        let mut agent = Agent::new(first);
        shell(&format!(
            "cd {:?}; mkdir real; ln -s real other; ln -s real third; echo 1 >one; echo 2 >two",
            agent.path("")
        ));
        agent.start();
        agent.await_reason(CA, "Ok");
        let second = "[file.second]\nsource = 'two'\ntargets = 'third/ca'\n";
        agent.reload(&[first, second].concat());
        assert!(agent.await_reason("file:second", "PublishFailed").message.contains("another section"));
        assert_eq!(agent.log().matches("published /").count(), 1);
        agent.reload(second);
        await_content(&agent.path("real/ca"), "2\n");
    });
}
