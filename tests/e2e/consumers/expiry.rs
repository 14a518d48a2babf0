//! Which process is meant, and what is known of its token.

use hostkeel_tests::agent::Agent;
use hostkeel_tests::imds::Imds;
use hostkeel_tests::sandbox;

use super::program::{IDLE, Program};
use super::{SUBJECT, await_words, section};

#[test]
fn the_token_of_a_process_is_remembered_after_imds_has_moved_on() {
    sandbox::isolated(|| {
        let imds = Imds::caching(3 * 3600 + 1800);
        let mut agent = Agent::running(&(imds.section("storage") + &section(&["uploader"], "")));
        agent.await_reason(SUBJECT, "NotRunning");
        let (first, _program) = (agent.token("storage"), Program::start(&["uploader"], IDLE));
        assert!(await_words(&agent, "Ok", "expires in 3h").message.ends_with("3h"));

        imds.change(|imds| (imds.lifetime, imds.renew_before) = (86400, 20000));
        agent.cli(&["refresh", "storage"]).success();
        assert_ne!(agent.token("storage"), first);
        agent.stop();
        assert!(agent.check(SUBJECT).message.ends_with("expires in 3h"));
        agent.start();
        assert!(agent.await_reason(SUBJECT, "Ok").message.ends_with("expires in 3h"));
    });
}

#[test]
fn a_process_that_is_older_than_the_agent_is_unknown_until_its_token_must_be_dead() {
    sandbox::isolated(|| {
        let (imds, program) = (Imds::caching(3600), Program::start(&["uploader"], IDLE));
        let config = imds.section("storage") + &section(&["uploader"], "signal = 'TERM'");
        let mut agent = Agent::running(&config);
        assert_eq!(await_words(&agent, "CheckFailed", "did not see").state, "unknown");
        agent.stop();
        assert_eq!(program.starts(), 1);

        imds.change(|imds| (imds.lifetime, imds.renew_before) = (5, i64::MAX));
        let _agent = Agent::running(&config);
        program.await_starts(2);
    });
}

#[test]
fn of_two_processes_that_match_neither_is_restarted() {
    sandbox::isolated(|| {
        let (imds, twins) = (Imds::fresh(5), [(); 2].map(|()| Program::start(&["uploader"], IDLE)));
        let agent = Agent::running(&(imds.section("storage") + &section(&["uploader"], "signal = 'TERM'")));
        await_words(&agent, "CheckFailed", "2 processes match");
        (0..5).fold(agent.token("storage"), |token, _| agent.next_token("storage", &token));
        assert_eq!(twins.each_ref().map(Program::starts), [1, 1]);
    });
}

#[test]
fn the_tokens_of_a_wrong_identity_are_forgotten_once_it_is_corrected() {
    sandbox::isolated(|| {
        let imds = Imds::caching(86400);
        let config = |resource| imds.section_for("storage", resource) + &section(&["uploader"], "");
        let agent = Agent::running(&config("wrong"));
        agent.token("storage");
        let _program = Program::start(&["uploader"], IDLE);
        agent.await_reason(SUBJECT, "Ok");
        imds.change(|imds| imds.lifetime = 5);
        agent.reload(&config("right"));
        agent.await_reason(SUBJECT, "TokenExpired");
    });
}

#[test]
fn with_a_service_principal_each_process_has_a_token_of_its_own() {
    sandbox::isolated(|| {
        let entra = hostkeel_tests::entra::Entra::start(3 * 3600 + 1800);
        let _older_than_the_agent = Program::start(&["uploader"], IDLE);
        let consumer = section(&["uploader"], "").replace("'storage'", "'t'");
        let mut agent = crate::entra::agent(&entra, &format!("{}{consumer}", crate::entra::FROM_FILE));
        crate::entra::write_secret(&agent, hostkeel_tests::entra::SECRET);
        agent.start();
        assert!(await_words(&agent, "Ok", "expires in 3h").message.ends_with("3h"));
        assert_eq!(entra.logins().len(), 1);
    });
}
