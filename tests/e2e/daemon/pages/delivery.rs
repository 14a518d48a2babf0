//! Pages across outages of the receiver, restarts and reloads.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use hostkeel_tests::certs::Certificate;
use hostkeel_tests::process::shell;
use hostkeel_tests::sandbox::{isolated, isolated_at_uptime};

use super::*;

const PORT: &str = "[reach.port]\nurl = 'tcp://127.0.0.1:9001'\nevery = '100ms'\n";
const FAILS: &str = "file:a SourceMissing";

#[test]
fn pages_that_wait_outlast_a_reboot_and_only_those_that_are_still_true_arrive() {
    isolated(|| {
        let mut agent = Agent::running(&format!("{PAGER}{}{}", missing("a"), missing("b")));
        agent.await_message("notify:pager", "NotifyFailed", "pages that wait: 2");
        agent.stop();
        fs::remove_dir_all(agent.path("run")).unwrap();
        agent.write("b", "text");

        let server = receiver();
        agent.start();
        await_pages(&server, &[FAILS]);
        agent.await_reason("notify:pager", "Ok");
        let (request, host) = (&server.requests()[0], shell("uname -n"));
        assert_eq!((request.method.as_str(), request.url.path()), ("POST", "/hooks/MARKER"));
        let page = request.json();
        assert_eq!((&page["host"], &page["state"]), (&host.clone().into(), &"fail".into()));
        assert!(page["text"].as_str().unwrap().starts_with(&format!("{host}: file:a fail SourceMissing: ")));

        // A fault that stands is paged once, whatever the agent does, and a removed subject is resolved.
        await_delivered(&agent, "notify-pager");
        agent.stop();
        agent.start();
        agent.await_reason("file:a", "SourceMissing");
        agent.stop();
        agent.configure(PAGER);
        agent.start();
        await_pages(&server, &[FAILS, "file:a Ok"]);
        let stored = shell(&format!("cat {:?}/*", agent.path("state")));
        assert!(!(agent.log() + &stored + &agent.cli(&["status", "--json"]).stdout).contains("MARKER"));
    });
}

#[test]
fn a_second_fault_of_a_subject_reaches_the_pager_and_the_hook_and_ends_by_itself() {
    isolated(|| {
        let (server, mut agent) = (receiver(), Agent::new(""));
        let note = format!("echo $HOSTKEEL_STATE $HOSTKEEL_ENDED_REASON >>{}", agent.path("heard").display());
        agent.configure(&format!(
            "on_condition = ['sh', '-c', '{note}']\n{PAGER}[cert.c]\npaths = ['a.crt', 'b.crt']"
        ));
        let set = |agent: &Agent, name: &str, days| {
            agent.write(&format!("{name}.crt"), Certificate::authority(name, days).pem);
        };
        set(&agent, "a", -1);
        set(&agent, "b", 999);
        agent.start();
        for (count, (name, days)) in [("b", -1), ("a", 999), ("b", 999)].into_iter().enumerate() {
            await_pages(&server, &["cert:c CertExpired"].repeat(count + 1));
            set(&agent, name, days);
        }
        await_pages(&server, &[&["cert:c CertExpired"; 3][..], &["cert:c Ok"]].concat());
        let pages = Vec::from_iter(server.requests().iter().map(|request| request.json()));
        assert_ne!(pages[0]["key"], pages[1]["key"]);
        assert_eq!(
            (&pages[2]["ended"]["key"], &pages[3]["ended"]["key"]),
            (&pages[0]["key"], &pages[1]["key"])
        );
        let heard = || fs::read_to_string(agent.path("heard")).unwrap_or_default();
        wait::until("the hook has heard all", || heard() == "fail\nfail\nfail CertExpired\nok CertExpired\n");
    });
}

#[test]
fn no_answer_is_paged_once_it_has_lasted_and_a_blip_is_not() {
    isolated_at_uptime(3600, || {
        let server = receiver();
        let agent = Agent::running(&format!("{PAGER}{PORT}"));
        agent.await_reason("reach:port", "Refused");
        let _port = Server::start_on("127.0.0.1:9001", None, |_| Response::Close);
        agent.await_reason("reach:port", "Ok");
        agent.reload(&format!(
            "paging.no_answer_wait = '2s'\n{PAGER}{PORT}[reach.dead]\nurl = 'tcp://127.0.0.1:1'"
        ));
        await_pages(&server, &["reach:dead Refused"]);
    });
}

#[test]
fn just_after_a_boot_no_answer_waits_and_a_missing_file_does_not() {
    isolated_at_uptime(30, || {
        let server = receiver();
        let config = format!("paging.no_answer_wait = '0s'\n{PAGER}{PORT}");
        let agent = Agent::running(&config);
        agent.await_reason("reach:port", "Refused");
        agent.reload(&(config + &missing("a")));
        await_pages(&server, &[FAILS]);
        agent.reload(&format!("paging.every_change = true\n{PAGER}{PORT}{}", missing("a")));
        await_pages(&server, &[FAILS, "reach:port Refused"]);
    });
}

/// `systemctl` is simulated.
#[test]
fn what_stops_answering_while_the_host_shuts_down_is_not_paged() {
    isolated_at_uptime(3600, || {
        let server = receiver();
        shell("mount -t tmpfs tmpfs /run; mkdir -p /run/systemd/system /run/bin");
        for (job, expected) in [("77", &[FAILS][..]), ("", &[FAILS, "reach:port Refused", FAILS])] {
            fs::write("/run/bin/systemctl", format!("#!/bin/sh\necho Job={job}\n")).unwrap();
            shell("chmod +x /run/bin/systemctl");
            let config = format!("paging.no_answer_wait = '2s'\n{PAGER}{PORT}");
            let mut agent = Agent::new(&config);
            agent.set_env("PATH", "/run/bin");
            agent.start();
            agent.await_reason("reach:port", "Refused");
            std::thread::sleep(Duration::from_secs(5));
            agent.reload(&(config + &missing("a")));
            await_pages(&server, expected);
        }
    });
}

#[test]
fn a_receiver_with_a_new_url_or_one_that_is_added_again_is_told_of_what_stands() {
    isolated(|| {
        let (server, fault) = (receiver(), missing("a"));
        let mut agent = Agent::running(&format!("{PAGER}{fault}"));
        await_pages(&server, &[FAILS]);
        let moved = format!("{}{fault}", PAGER.replace("MARKER", "moved"));
        agent.reload(&moved);
        await_pages(&server, &[FAILS; 2]);
        assert_eq!(server.requests()[1].url.path(), "/hooks/moved");
        await_delivered(&agent, "notify-pager");
        agent.reload(&fault);
        agent.reload(&moved);
        await_pages(&server, &[FAILS; 3]);
        await_delivered(&agent, "notify-pager");
        for config in [&fault, &moved] {
            agent.stop();
            agent.configure(config);
            agent.start();
        }
        await_pages(&server, &[FAILS; 4]);
    });
}

#[test]
fn a_config_that_loses_all_its_sections_leaves_no_page_open() {
    isolated(|| {
        let server = receiver();
        let agent = Agent::running(&format!("{PAGER}{}", missing("a")));
        await_pages(&server, &[FAILS]);
        agent.reload("");
        await_pages(&server, &[FAILS, "file:a Ok"]);
        assert!(agent.condition("notify:pager").is_none());
    });
}

#[test]
fn a_page_that_is_answered_with_400_blocks_no_later_one() {
    isolated(|| {
        let refuses = |page: &Value| page["subject"] == "file:a" && page["state"] == "fail";
        let server = Server::start_on(RECEIVER, None, move |request| {
            Response::new(if refuses(&request.json()) { 400 } else { 200 }, "")
        });
        let agent = Agent::running(&format!("{PAGER}{}", missing("a")));
        agent.await_message("notify:pager", "NotifyFailed", "answers 400");
        mend(&agent, "a");
        wait::until("the recovery arrives", || pages(&server).contains(&"file:a Ok".into()));
        agent.await_reason("notify:pager", "Ok");
    });
}

#[test]
fn retry_after_is_obeyed_for_the_whole_queue() {
    isolated(|| {
        let is_first = AtomicBool::new(true);
        let server =
            Server::start_on(RECEIVER, None, move |_| match is_first.swap(false, Ordering::SeqCst) {
                true => Response::new(429, "").with_header("Retry-After", 4),
                false => Response::new(200, ""),
            });
        let _agent = Agent::running(&format!("{PAGER}{}{}", missing("a"), missing("b")));
        wait::until("both pages arrive", || server.requests().len() == 3);
        let requests = server.requests();
        assert!(requests[1].at - requests[0].at >= Duration::from_secs(4));
    });
}

#[test]
fn outside_text_is_no_mention_or_link_and_the_url_may_come_from_a_file() {
    isolated(|| {
        let (server, source) = (receiver(), "<!channel> @all [x](y) &");
        let mut agent = Agent::new(&format!(
            "[notify.pager]\nurl_file = 'url'\n[file.f]\nsource = '{source}'\ntargets = 'run/f'"
        ));
        agent.write("url", "MARKER\n");
        let refusal = agent.cli(&["validate"]);
        assert!(
            refusal.code == 2
                && refusal.stderr.contains("is not a URL")
                && !refusal.stderr.contains("MARKER")
        );
        assert_eq!(agent.check("notify:pager").reason, "NotifyFailed");
        agent.write("url", format!("\u{feff}http://user:secret@{RECEIVER}/ \r\n"));
        assert_eq!(agent.check("notify:pager").reason, "Ok");
        agent.start();
        await_pages(&server, &["file:f SourceMissing"]);
        let request = &server.requests()[0];
        assert_eq!(request.header("authorization"), Some("Basic dXNlcjpzZWNyZXQ="));
        let page = request.json();
        assert!(page["message"].as_str().unwrap().contains(source));
        assert!(
            page["text"].as_str().unwrap().contains("&lt;!channel&gt; @\u{200b}all [x]\u{200b}(y) &amp;")
        );
    });
}

#[test]
fn a_silence_holds_back_one_subject_and_shows_in_status() {
    isolated(|| {
        let (server, config) = (receiver(), format!("{PAGER}{}", missing("a")));
        let mut agent = Agent::new(&config);
        assert_eq!(agent.cli(&["silence", "file:typo", "1h"]).code, 2);
        agent.cli(&["silence", "file:a", "1h"]).success();
        agent.start();
        agent.await_reason("file:a", "SourceMissing");
        agent.reload(&(config + &missing("b")));
        await_pages(&server, &["file:b SourceMissing"]);
        let status = agent.cli(&["status", "file:a"]);
        assert!(status.code == 1 && status.stdout.contains("silenced until"), "{status:?}");

        agent.cli(&["silence", "file:a", "1s"]).success();
        await_pages(&server, &["file:b SourceMissing", FAILS]);
        wait::until("the silence is gone", || !agent.cli(&["status"]).stdout.contains("silenced"));
    });
}
