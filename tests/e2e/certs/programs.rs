//! A certificate that was renewed and not loaded.

use std::fs;
use std::process::Command;
use std::time::Duration;

use hostkeel_tests::agent::Agent;
use hostkeel_tests::certs::Certificate;
use hostkeel_tests::process::Background;
use hostkeel_tests::{sandbox, wait};

use super::{SUBJECT, YEAR, fault_keys, section};

/// It runs until it is dropped.
fn program(agent: &Agent) -> Background {
    let mut command = Command::new("bash");
    command.args(["-c", "sleep 600; exit", "scheduler", "--kubeconfig"]).arg(agent.path("conf/a.conf"));
    let program = Background::spawn(&mut command);
    // A process's start is known only to a hundredth of a second.
    std::thread::sleep(Duration::from_millis(50));
    program
}

#[test]
fn a_program_with_the_old_certificate_warns_once_that_is_due_and_fails_once_it_has_expired() {
    sandbox::isolated(|| {
        let (ca, mut agent) = (Certificate::authority("ca", 999), Agent::new(&section(&["conf/*.conf"])));
        let first = ca.issue(&["user"], 99).kubeconfig(&ca);
        agent.write("conf/a.conf", &first);
        let old = program(&agent);
        agent.start();
        agent.await_reason(SUBJECT, "Ok");
        agent.write("conf/a.conf", first.clone() + "# edited\n");
        assert_eq!(agent.check(SUBJECT).reason, "Ok", "the certificate is the same");

        // As kops does at each boot.
        agent.write("conf/a.conf", ca.issue(&["user"], 200).kubeconfig(&ca));
        agent.await_message(SUBJECT, "Ok", "in 199d");
        agent.reload(&(section(&["conf/*.conf"]) + "warn_before = '100d'"));
        agent.await_message(SUBJECT, "CertNotLoaded", &format!("pid {}", old.0.id()));

        agent.write("conf/a.conf", ca.issue_for("user", YEAR, Duration::from_secs(4)).kubeconfig(&ca));
        wait::until("the renewal is seen", || fault_keys(&agent, SUBJECT).len() == 2);
        drop(old);
        let holder = program(&agent);
        agent.stop();
        agent.write("conf/a.conf", ca.issue(&["user"], 365).kubeconfig(&ca));
        agent.start();
        let message =
            agent.await_message(SUBJECT, "CertExpired", "holds the old certificate, which expired").message;
        assert!(message.starts_with(&format!("bash (pid {})", holder.0.id())), "{message}");

        agent.stop();
        fs::remove_file(agent.path("state/cert-main.json")).unwrap();
        agent.start();
        agent.await_message(SUBJECT, "CertNotLoaded", "whose date is not known");
        let _new = program(&agent);
        drop(holder);
        agent.await_reason(SUBJECT, "Ok");
    });
}
