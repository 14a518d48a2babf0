//! Paging while the disks fail.

use hostkeel_tests::certs::Certificate;
use hostkeel_tests::process::shell;

use super::*;
use crate::mounts::disk::{in_sandbox, mount_silent_filesystem};

#[test]
fn a_page_needs_no_url_file_no_ca_and_no_hosts_file_after_the_start() {
    in_sandbox(|| {
        let ca = Certificate::authority("ca", 9);
        let tls = ca.issue(&["pager.example"], 9).server_config();
        let server = Server::start_on(RECEIVER, Some(tls), |_| Response::new(200, ""));
        let mut agent = Agent::new(&format!("[notify.pager]\nurl_file = '/mnt/etc/url'\n{}", missing("a")));
        shell("mkdir -p /mnt/etc");
        fs::write("/mnt/etc/url", "https://pager.example:9000/hook").unwrap();
        fs::write("/mnt/etc/system.pem", &ca.pem).unwrap();
        agent.set_env("SSL_CERT_FILE", "/mnt/etc/system.pem");
        let hosts = agent.write("hosts", "127.0.0.1 pager.example\n");
        shell(&format!("mount --bind {hosts:?} /etc/hosts"));
        agent.write("a", "text");
        agent.start();
        agent.await_reason("notify:pager", "Ok");

        fs::write(hosts, "").unwrap();
        let hung = mount_silent_filesystem("/mnt/etc");
        fs::remove_file(agent.path("a")).unwrap();
        await_pages(&server, &["file:a SourceMissing"]);
        agent.await_message("notify:pager", "NotifyFailed", "does not answer");

        drop(hung);
        shell("umount -l /mnt/etc");
        mend(&agent, "a");
        await_pages(&server, &["file:a SourceMissing", "file:a Ok"]);
    });
}

#[test]
fn a_pause_and_a_silence_hold_while_the_state_directory_hangs_and_pages_go_on() {
    in_sandbox(|| {
        let server = receiver();
        let config = format!("state_dir = '/mnt/state'\n{PAGER}{}", missing("a"));
        let mut agent = Agent::new(&config);
        agent.cli(&["silence", "file:a", "1h"]).success();
        agent.cli(&["pause"]).success();
        agent.start();
        agent.await_reason("agent:self", "Paused");

        let _hung = mount_silent_filesystem("/mnt/state");
        agent.reload(&(config + &missing("b")));
        assert_eq!(
            (agent.condition("agent:self").unwrap().reason.as_str(), pages(&server).len()),
            ("Paused", 0)
        );
        agent.cli(&["resume"]).success();
        await_pages(&server, &["file:b SourceMissing"]);
    });
}
