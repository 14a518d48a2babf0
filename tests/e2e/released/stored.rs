//! State files, token records and published files, byte for byte as the release wrote them.
//!
//! Each folder of `stored/` is a host on which the release ran and was stopped. Its tokens came from a
//! simulator, and last until 2100. A record counts time from boot, so the tests run in the same boot,
//! a little later.

use std::fs;
use std::process::Command;

use hostkeel_tests::agent::Agent;
use hostkeel_tests::imds::{Behaviour, Imds};
use hostkeel_tests::process::{Background, shell};
use hostkeel_tests::server::{Response, Server};
use hostkeel_tests::{sandbox, wait};
use serde_json::{Value, json};

use super::{assert_has_fields, fixture, read};
use crate::services::etcd::Etcd;

/// The files were written between 1,000 and 1,021 seconds after boot.
pub fn in_the_same_boot(test: impl FnOnce()) {
    sandbox::isolated_at_uptime(1100, || {
        let boot_id = fixture("stored/boot_id");
        shell(&format!("mount --bind {boot_id:?} /proc/sys/kernel/random/boot_id"));
        shell("mount -t tmpfs tmpfs /run");
        test();
    });
}

/// An agent that has not started, with the files of that host. Git does not keep their modes.
fn upgraded(host: &str) -> Agent {
    let agent = Agent::new("");
    let (from, to) = (fixture(&format!("stored/{host}/.")), agent.path(""));
    shell(&format!(
        "cp -r {from:?} {to:?} && cd {to:?}
         if test -d run/tokens; then find run/tokens/*/ -type f -exec chmod 640 {{}} +; fi
         for dir in run/private state; do test ! -d $dir || chmod -R go= $dir; done"
    ));
    agent
}

fn started(host: &str) -> Agent {
    let mut agent = upgraded(host);
    agent.start();
    agent
}

fn keystone_that_refuses() -> Server {
    Server::start_on("127.0.0.1:5000", None, |_| Response::new(401, "{}"))
}

#[test]
fn a_pause_still_holds_and_an_ended_one_does_not() {
    in_the_same_boot(|| {
        for host in ["pause-until-resume", "pause-for-a-time", "pause-without-a-disk"] {
            let agent = started(host);
            agent.await_reason("agent:self", "Paused");
            agent.cli(&["resume"]).success();
            agent.await_reason("agent:self", "Ok");
        }
        started("pause-ended").await_reason("agent:self", "Ok");
    });
}

#[test]
fn tokens_are_adopted_with_no_issuer_and_published_in_the_same_form() {
    in_the_same_boot(|| {
        let mut agent = upgraded("tokens");
        assert_eq!(agent.cli(&["token", "storage"]).success(), "stored-azure-token");
        fs::remove_dir_all(agent.path("run/tokens")).unwrap();
        agent.start();
        for name in ["storage", "os"] {
            for file in fixture(&format!("stored/tokens/run/tokens/{name}")).read_dir().unwrap() {
                let file = file.unwrap().file_name().into_string().unwrap();
                let released = read(&format!("stored/tokens/run/tokens/{name}/{file}"));
                let published = wait::for_value(|| fs::read_to_string(agent.token_file(name, &file)));
                assert_eq!(agent.cli(&["token", name, "--format", &file]).success(), published);
                match serde_json::from_str::<Value>(&released) {
                    Ok(fields) => assert_has_fields(&serde_json::from_str(&published).unwrap(), &fields),
                    Err(_) => assert_eq!(published, released),
                }
            }
        }
        let script = "echo $OS_AUTH_TOKEN $OS_STORAGE_URL";
        let variables = agent.cli(&["exec", "os", "--", "sh", "-c", script]).success();
        assert_eq!(variables, "stored-keystone-token http://127.0.0.1:8080/v1/AUTH_p\n");
    });
}

#[test]
fn a_reader_without_the_record_goes_by_the_published_files() {
    in_the_same_boot(|| {
        for (host, code) in [("tokens", 0), ("token-revoked", 1)] {
            let agent = upgraded(host);
            assert_eq!(agent.cli(&["token", "os"]).code, code, "{host}");
            fs::remove_dir_all(agent.path("run/private")).unwrap();
            assert_eq!(agent.cli(&["token", "os"]).code, code, "{host}");
        }
    });
}

#[test]
fn a_hook_that_had_yet_to_run_for_a_token_runs() {
    in_the_same_boot(|| {
        let agent = started("token-with-a-hook-to-run");
        let heard = || fs::read_to_string(agent.path("heard")).unwrap_or_default();
        wait::until("on_change runs", || heard() == "token:storage\n");
    });
}

#[test]
fn a_refused_password_is_not_tried_again_and_a_new_one_is() {
    in_the_same_boot(|| {
        let (keystone, agent) = (keystone_that_refuses(), started("password-refused"));
        agent.await_reason("token:os", "Rejected");
        assert_eq!(keystone.requests().len(), 0);
        agent.write("openrc", read("stored/password-refused/openrc").replace("invented", "new"));
        wait::until("the new password is tried", || !keystone.requests().is_empty());
    });
}

#[test]
fn the_hook_hears_that_a_fault_from_before_the_upgrade_has_cleared() {
    in_the_same_boot(|| {
        let mut agent = upgraded("open-fault");
        agent.write("ca", "text");
        agent.start();
        let heard = || fs::read_to_string("/run/heard").unwrap_or_default();
        wait::until("on_condition runs", || heard().contains("file:ca ok Ok\n"));
    });
}

#[test]
fn the_first_cluster_seen_is_still_the_right_one() {
    in_the_same_boot(|| {
        let etcd = Etcd::start(&[]);
        let reasons = || {
            ["absent", "unreadable", "uid"]
                .map(|host| upgraded(&format!("cluster-{host}")).check("etcd:main").reason)
        };
        assert_eq!(reasons(), ["Ok", "WrongCluster", "WrongCluster"]);
        for (uid, reason) in [("stored-uid", "Ok"), ("other-uid", "WrongCluster")] {
            let namespace = json!({"metadata": {"uid": uid}}).to_string();
            etcd.ctl(&["put", "/registry/namespaces/kube-system", &namespace]);
            assert_eq!(reasons(), ["Ok", "Ok", reason]);
        }
    });
}

#[test]
fn a_restart_that_was_under_way_is_followed_and_not_repeated() {
    in_the_same_boot(|| {
        let behaviour = Behaviour { lifetime: 3600, renew_before: i64::MAX, ..Behaviour::default() };
        let (_imds, _etcd) = (Imds::start_on("127.0.0.1:8000", behaviour), Etcd::start(&[]));
        shell("cp /bin/sleep /run/uploader");
        for host in ["restart-by-signal", "restart-command-failed", "restart-under-a-lock"] {
            let mut program = Background::spawn(Command::new("/run/uploader").arg("infinity"));
            let mut agent = upgraded(host);
            // Only the process cannot be had again, so this one takes its place.
            let mut record: Value =
                serde_json::from_str(&read(&format!("stored/{host}/state/consumer-main.json"))).unwrap();
            record["data"]["attempt"]["old"] = as_stored(program.0.id());
            agent.write("state/consumer-main.json", record.to_string());
            agent.start();
            agent.await_reason("consumer:main", "RestartFailed");
            agent.stop();
            assert!(program.0.try_wait().unwrap().is_none(), "{host}: it got a second signal");
        }
    });
}

/// The release stored a process's start rounded up to the next tick of 10 ms.
fn as_stored(pid: u32) -> Value {
    let ticks = shell(&format!("cut -d' ' -f22 /proc/{pid}/stat")).parse::<u64>().unwrap() + 1;
    json!({"pid": pid, "started": {"secs": ticks / 100, "nanos": ticks % 100 * 10_000_000}})
}
