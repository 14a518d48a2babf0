//! What systemd, the journal and Prometheus are told. Sockets of the test's own stand in for
//! systemd here; the VM test has the real one.

use std::fs;
use std::os::unix::net::UnixDatagram;
use std::time::Instant;

use hostkeel_tests::agent::Agent;
use hostkeel_tests::imds::{self, Imds};
use hostkeel_tests::process::shell;
use hostkeel_tests::sandbox::isolated;
use hostkeel_tests::server::Response;
use hostkeel_tests::wait;
use nix::sys::signal::Signal;

/// Every datagram up to and including the first that holds `end`.
fn read_until(socket: &UnixDatagram, end: &str) -> Vec<String> {
    socket.set_read_timeout(Some(wait::PATIENCE)).unwrap();
    let (mut heard, mut buffer) = (Vec::<String>::new(), [0; 8192]);
    let start = Instant::now();
    while !heard.last().is_some_and(|last| last.contains(end)) {
        // The watchdog's messages keep the read from ever timing out.
        assert!(start.elapsed() < wait::PATIENCE, "no {end} after {heard:?}");
        let length = socket.recv(&mut buffer).unwrap_or_else(|_| panic!("no {end} after {heard:?}"));
        heard.push(String::from_utf8_lossy(&buffer[..length]).into());
    }
    heard
}

#[test]
fn systemd_hears_ready_despite_a_hung_issuer_and_then_each_step() {
    isolated(|| {
        let (well, hung) = (Imds::fresh(3600), Imds::fresh(3600));
        hung.set_fault(Some(Response::Hang));
        let mut agent = Agent::new(&(well.section("well") + &hung.section("hung")));
        let socket = UnixDatagram::bind(agent.path("notify")).unwrap();
        agent.set_env("NOTIFY_SOCKET", agent.path("notify").to_str().unwrap());
        agent.set_env("WATCHDOG_USEC", "3000000");
        agent.spawn();
        let starting = read_until(&socket, "READY=1");
        assert!(agent.token_file("well", "token").exists());
        assert!(starting.iter().any(|message| message.contains("WATCHDOG=1")), "{starting:?}");
        // It is due half a second after READY, and may overtake it.
        let status = "STATUS=token:hung Missing, 2 ok";
        if !starting.iter().any(|message| message.contains(status)) {
            read_until(&socket, status);
        }
        agent.signal(Signal::SIGHUP);
        assert!(read_until(&socket, "RELOADING=1").last().unwrap().contains("MONOTONIC_USEC="));
        read_until(&socket, "READY=1");
        agent.signal(Signal::SIGTERM);
        read_until(&socket, "STOPPING=1");
    });
}

#[test]
fn a_systemd_that_does_not_read_holds_up_no_token() {
    isolated(|| {
        let imds = Imds::fresh(5);
        let mut agent = Agent::new(&imds.section("t"));
        let _unread = UnixDatagram::bind(agent.path("notify")).unwrap();
        agent.set_env("NOTIFY_SOCKET", agent.path("notify").to_str().unwrap());
        agent.set_env("WATCHDOG_USEC", "3000");
        agent.start();
        agent.next_token("t", &agent.next_token("t", &agent.token("t")));
        agent.stop();
    });
}

#[test]
fn the_journal_gets_one_entry_for_each_change() {
    isolated(|| {
        shell("mount -t tmpfs tmpfs /run && mkdir -p /run/systemd/journal");
        let (journal, imds) = (UnixDatagram::bind("/run/systemd/journal/socket").unwrap(), Imds::fresh(3600));
        let mut agent = Agent::new(&imds.section("t"));
        agent.set_env("INVOCATION_ID", "1");
        agent.start();
        read_until(&journal, "token:t ok");
        for fault in [Some(imds::error(500, "one\nPRIORITY=0")), Some(imds::error(503, "two")), None] {
            imds.set_fault(fault);
            agent.cli(&["refresh", "t"]);
        }
        let entries = read_until(&journal, "token:t ok");
        assert_eq!(entries.len(), 2, "{entries:?}");
        let id = shell("printf hostkeel:RefreshFailing | sha256sum | cut -c-32");
        for field in [
            "PRIORITY\n\x01\0\0\0\0\0\0\x004",
            "\nSUBJECT\n",
            "\nSTATE\n",
            "\nREASON\n",
            "\nHINT\n",
            "\nMESSAGE_ID\n",
            &id,
            "500: one PRIORITY=0",
        ] {
            assert!(entries[0].contains(field), "{field}: {entries:?}");
        }
    });
}

#[test]
fn metrics_are_served_and_written_as_prometheus_reads_them() {
    isolated(|| {
        let imds = Imds::caching(3600);
        let agent = Agent::running(&format!(
            "[metrics]\ntextfile = 'out/h.prom'\nlisten = '127.0.0.1:9169'\n{}",
            imds.section("t")
        ));
        let expiry = imds::claims(&agent.token("t")).unwrap()["exp"].clone();
        assert!(agent.await_reason("agent:self", "ServeFailed").message.contains("h.prom"));
        fs::create_dir(agent.path("out")).unwrap();
        agent.cli(&["pause"]).success();
        let file = agent.path("out/h.prom");
        wait::until("the textfile is written", || file.exists());
        for source in [format!("cat {}", file.display()), "curl -sf http://127.0.0.1:9169/metrics".into()] {
            shell(&format!("{source} | promtool check metrics"));
            let text = shell(&source);
            assert!(
                text.contains(r#"hostkeel_condition{subject="token:t",state="ok",reason="Ok"} 1"#),
                "{text}"
            );
            assert!(
                text.contains(&format!(
                    r#"hostkeel_token_expiry_timestamp_seconds{{subject="token:t"}} {expiry}"#
                )),
                "{text}"
            );
        }
        agent.reload("[metrics]\ntextfile = 'out/new.prom'\nlisten = '192.0.2.9:9169'");
        wait::until("only the new file is left", || {
            shell(&format!("ls {:?}", agent.path("out"))) == "new.prom"
        });
        agent.cli(&["resume"]).success();
        wait::until("the hint fits", || {
            agent.await_reason("agent:self", "ServeFailed").hint.contains("ip address")
        });
    });
}
