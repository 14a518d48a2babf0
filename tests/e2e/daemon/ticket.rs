//! `hostkeel report`

use std::path::Path;
use std::process::Command;

use hostkeel_tests::agent::Agent;
use hostkeel_tests::certs::Certificate;
use hostkeel_tests::imds::Imds;
use hostkeel_tests::process::{Background, Output, shell};
use hostkeel_tests::server::{Response, Server};
use hostkeel_tests::{sandbox, wait};
use nix::sys::signal::Signal;
use serde_json::json;

const MARKER: &str = "PLANTED";

/// It keeps its files in this test's own /run, and leaves the kernel's log alone.
fn start_journald() -> Background {
    shell(
        "mount -t tmpfs tmpfs /run && mount -t tmpfs tmpfs /var/log && mkdir -p /run/systemd/journald.conf.d
         printf '[Journal]\\nStorage=volatile\\nReadKMsg=no\\nAudit=\\n' >/run/systemd/journald.conf.d/test.conf",
    );
    let journald = Background::spawn(&mut Command::new("/lib/systemd/systemd-journald"));
    wait::until("journald listens", || Path::new("/run/systemd/journal/socket").exists());
    journald
}

/// The part of `report` under that title.
#[track_caller]
fn part<'a>(report: &'a str, title: &str) -> &'a str {
    report
        .split("\n## ")
        .find(|part| part.starts_with(title))
        .unwrap_or_else(|| panic!("no {title} in {report}"))
}

#[test]
fn a_marker_planted_in_every_secret_is_in_no_report() {
    sandbox::isolated(|| {
        let (_journald, imds) = (start_journald(), Imds::fresh(3600));
        // It repeats each request in its refusal, as a careless server might.
        let server = Server::start(|request| {
            let echo = String::from_utf8_lossy(&request.body);
            Response::new(400, json!({"error": {"message": echo}, "error_description": echo}))
        });
        let (url, own) = (&server.url, Certificate::authority("ca", 400));
        let config = format!(
            "# The old password was {MARKER}-comment\n\
             on_condition = ['sh', '-c', 'echo $0 | systemd-cat -t hostkeel; false', '{MARKER}-argument']\n\
             {}on_change = ['/absent/curl -u {MARKER}-in-one-word']\n\
             [identity_endpoint]\nsecret_file = 'header'\n\
             [token.os]\nissuer = 'keystone'\ncredentials = 'openrc'\n\
             [file.key]\nsource = 'client.key'\ntargets = 'run/copy'\n\
             [reach.signed]\nurl = '{url}/blob?sig={MARKER} query'\n\
             [consumer.c]\ntoken = 'storage'\nprocess = ['uploader', '--password={MARKER}-flag', '--token', '{MARKER}-next']\n",
            imds.section("storage")
        );
        let mut agent = Agent::new(&config);
        agent.write("header", format!("{MARKER}-header"));
        agent.write("openrc", format!("OS_AUTH_URL={url}/v3\nOS_USER_ID=u\nOS_PASSWORD={MARKER}-password\n"));
        agent.write("client.key", &own.key);
        agent.set_env("INVOCATION_ID", "1");
        agent.set_env("OS_PASSWORD", &format!("{MARKER}-variable"));
        agent.start();
        let token = agent.token("storage");
        let report = |agent: &Agent| {
            let Output { code, stdout, stderr } = agent.cli(&["report"]);
            for secret in [MARKER, &token, own.key.lines().nth(1).unwrap()] {
                assert!(
                    code == 0 && !stdout.contains(secret) && !stderr.contains(secret),
                    "{stdout}{stderr}"
                );
            }
            stdout
        };
        for change in
            ["token:os fail", "reach:signed fail", "consumer:c fail", "token:storage warn HookFailed"]
        {
            wait::until(change, || part(&report(&agent), "Recent changes").contains(change));
        }
        assert!(
            shell("journalctl -t hostkeel").contains("-argument"),
            "the hook has put its secret in the journal"
        );
        let running = report(&agent);
        println!("{running}");
        assert!(part(&running, "Config").contains("[token.os]\ncredentials = \"openrc\""));
        assert!(part(&running, "Versions").contains("hostkeel: 0."));

        agent.stop();
        assert!(part(&report(&agent), "Conditions").contains("BadStatus"));
        agent.configure(&format!("{config}password = '{MARKER}-unknown-key'"));
        assert!(part(&report(&agent), "Config").contains("unknown key `consumer.c.password`"));
    });
}

#[test]
fn what_hangs_is_named_and_the_rest_is_still_there() {
    sandbox::isolated(|| {
        let _silent = std::net::TcpListener::bind("127.0.0.1:8000").unwrap();
        shell(
            "mount -t tmpfs tmpfs /mnt -o ro && ip link add near type veth peer name far && ip link set near up
             ip link set far up && ip address add 192.0.2.1/24 dev near && ip route add 100.96.1.0/24 via 192.0.2.2",
        );
        let mut agent = Agent::running(
            "[mount.etcd]\npath = '/mnt'\n[route.pods]\nwithin = '100.96.0.0/11'\n\
             [reach.silent]\nurl = 'http://127.0.0.1:8000/'\ntimeout = '15s'",
        );
        agent.signal(Signal::SIGSTOP);
        let script = "#!/bin/sh\ncase $* in *kernel*) ;; *) exec sleep infinity ;; esac\n\
                      echo 'kernel: EXT4-fs error (device sdc): bad inode'; echo 'kernel: eth0: link is down'\n";
        shell(&format!("chmod +x {:?}", agent.write("bin/journalctl", script)));
        agent.set_env("PATH", &format!("{}:/usr/bin", agent.path("bin").display()));
        let report = agent.cli(&["report"]).success();
        println!("{report}");
        for (title, words) in [
            ("Conditions", "the agent does not answer"),
            ("Conditions", "ReadOnly"),
            ("Conditions", "Pending: not looked at yet"),
            ("Recent changes", "no answer within"),
            ("Mounts", "\"/mnt\": tmpfs, ro"),
            ("Kernel routes", "100.96.1.0/24"),
            ("The kernel's disk errors", "EXT4-fs error"),
        ] {
            assert!(part(&report, title).contains(words), "{title}: {words}");
        }
        assert!(!report.contains("eth0"));
    });
}
