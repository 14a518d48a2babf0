//! Tokens that die early, against a scripted Keystone.

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU32};

use hostkeel_tests::server::{Response, Server};
use hostkeel_tests::wait;
use nix::sys::signal::Signal;

use super::*;
use crate::tokens::handing_over::other_user;

/// Its tokens are 1, 2, 3 and so on.
#[derive(Default)]
struct Script {
    issued: AtomicU32,
    revoked_up_to: AtomicU32,
    logins_hang: AtomicBool,
}

fn start(verify_every: &str) -> (Arc<Script>, Server, Agent) {
    let script = Arc::<Script>::default();
    let own = script.clone();
    let keystone = Server::start(move |request| match request.header("x-subject-token") {
        Some(token) if token.parse::<u32>().unwrap() <= own.revoked_up_to.load(SeqCst) => {
            Response::new(404, "")
        }
        Some(_) => Response::new(200, "{}"),
        None if own.logins_hang.load(SeqCst) => Response::Hang,
        None => simulator::issue(&(own.issued.fetch_add(1, SeqCst) + 1).to_string(), simulator::token_body()),
    });
    let mut agent =
        agent_with(&simulator::openrc(&keystone.url, "p"), &format!("verify_every = '{verify_every}'"));
    agent.start();
    agent.await_reason(SUBJECT, "Ok");
    (script, keystone, agent)
}

#[test]
fn a_revoked_token_is_not_handed_out_while_the_next_login_hangs() {
    sandbox::isolated(|| {
        let (script, keystone, agent) = start("200ms");
        agent.write("conf.d/shared.toml", "token.os.group = '10011'");
        agent.signal(Signal::SIGHUP);
        let as_user = other_user(&agent);
        wait::until("the group has the token", || as_user("hostkeel token os").code == 0);
        script.logins_hang.store(true, SeqCst);
        script.revoked_up_to.store(1, SeqCst);
        wait::until("it logs in again", || simulator::logins(&keystone).len() > 1);
        assert_eq!((agent.cli(&["token", "os"]).code, as_user("hostkeel token os").code), (1, 1));
        agent.await_reason(SUBJECT, "Expired");
    });
}

#[test]
fn a_revoked_token_is_not_handed_out_from_a_full_runtime_dir() {
    sandbox::isolated(|| {
        let (script, keystone, mut agent) = start("200ms");
        agent.stop();
        let fill = crate::tokens::publishing::small_runtime_dir(&agent);
        agent.start();
        assert_eq!(agent.token("os"), "2");
        agent.await_reason(SUBJECT, "Ok");
        fill();
        script.logins_hang.store(true, SeqCst);
        script.revoked_up_to.store(2, SeqCst);
        wait::until("it logs in again", || simulator::logins(&keystone).len() > 2);
        assert_eq!([agent.cli(&["token", "os"]).code, agent.cli(&["exec", "os", "--", "true"]).code], [1, 1]);
    });
}

#[test]
fn check_does_not_take_a_revoked_token_for_a_live_one() {
    sandbox::isolated(|| {
        let (script, _keystone, mut agent) = start("1h");
        agent.stop();
        assert_eq!((agent.check(SUBJECT).reason.as_str(), script.issued.load(SeqCst)), ("Ok", 1));
        script.revoked_up_to.store(1, SeqCst);
        assert_eq!((agent.check(SUBJECT).reason.as_str(), script.issued.load(SeqCst)), ("Ok", 2));
    });
}

#[test]
fn revocations_in_a_row_are_each_noticed_but_a_keystone_that_disowns_all_is_asked_ever_less() {
    sandbox::isolated(|| {
        let (script, keystone, agent) = start("200ms");
        // With gaps that doubled, the last of these would take an hour.
        for token in 1..=16 {
            script.revoked_up_to.store(token, SeqCst);
            let next = agent.next_token("os", &token.to_string());
            let is_checked =
                || keystone.requests().iter().any(|request| request.header("x-subject-token") == Some(&next));
            wait::until("the new token is checked", is_checked);
        }
        script.revoked_up_to.store(u32::MAX, SeqCst);
        wait::until("it has logged in five more times", || script.issued.load(SeqCst) >= 22);
        let logins = simulator::logins(&keystone);
        assert!((logins[21].at - logins[20].at).as_secs_f32() > 0.75);
    });
}
