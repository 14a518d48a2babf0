//! Only a good source is spread.

use std::fs;

use hostkeel_tests::agent::Agent;
use hostkeel_tests::certs::Certificate;
use hostkeel_tests::{sandbox, wait};

use super::{CA, CONFIG, TARGET, await_content};

#[test]
fn the_last_good_copy_outlives_a_broken_source_and_a_restart() {
    sandbox::isolated(|| {
        let (old, new) = (Certificate::authority("old", 99).pem, Certificate::authority("new", 99).pem);
        let mut agent = Agent::running(&format!("startup_grace = '1h'\n{CONFIG}"));
        wait::until("the absence is seen", || {
            agent.condition(CA).unwrap().message.contains("does not exist")
        });
        assert_eq!(agent.condition(CA).unwrap().reason, "Pending");
        let (source, target) = (agent.write("source", &old), agent.path(TARGET));
        agent.await_reason(CA, "Ok");
        let expect_kept = |agent: &Agent, words: &str| {
            wait::until(words, || agent.await_reason(CA, "SourceMissing").message.contains(words));
            assert_eq!(fs::read_to_string(&target).unwrap(), old);
            fs::remove_file(&target).unwrap();
            await_content(&target, &old);
        };
        for (broken, words) in [
            (format!("{old}{}", &new[..200]), "has no end"),
            (String::new(), "is empty"),
            ("<html>".into(), "holds none"),
            ("x".repeat(2 << 20), "larger than the limit"),
        ] {
            agent.write("source", broken);
            expect_kept(&agent, words);
        }
        agent.stop();
        agent.write("source", "<html>");
        agent.start();
        expect_kept(&agent, "holds none");
        fs::remove_file(source).unwrap();
        agent.stop();
        agent.configure(CONFIG);
        agent.start();
        expect_kept(&agent, "does not exist; the last good copy is kept");

        agent.write("source", &new);
        agent.await_reason(CA, "Ok");
        assert_eq!(fs::read_to_string(&target).unwrap(), new);
    });
}

#[test]
fn expiry_is_judged_by_the_certificate_that_matters_and_an_expired_one_replaces_no_live_one() {
    sandbox::isolated(|| {
        let mut agent = Agent::new(CONFIG);
        let (old, new) = (Certificate::authority("old", -1), Certificate::authority("new", 31));
        let chain = new.issue(&["api"], 29).pem + &new.pem;
        agent.start();
        for (content, reason, named, copy) in [
            (old.pem.clone(), "CertExpired", "CN=old", None),
            (old.pem.clone() + &new.pem, "Ok", "CN=new", None),
            (chain.clone(), "CertExpiring", "CN=api", None),
            (
                new.issue(&["api"], -1).pem + &new.pem,
                "CertExpired",
                "CN=api; the last good copy",
                Some(&chain),
            ),
        ] {
            agent.write("source", &content);
            agent.await_message(CA, reason, named);
            assert_eq!(&fs::read_to_string(agent.path(TARGET)).unwrap(), copy.unwrap_or(&content));
            assert_eq!(agent.check(CA).reason, reason);
        }
    });
}

#[test]
fn an_error_page_does_not_replace_a_certificate_that_the_agent_did_not_write() {
    sandbox::isolated(|| {
        let mut agent = Agent::new("[file.ca]\nsource = 'source'\ntargets = 'theirs'\nmode = '0444'");
        let good = Certificate::authority("ca", 99).pem;
        let target = agent.write("theirs", &good);
        agent.write("source", "<html>");
        agent.start();
        agent.await_message(CA, "PublishFailed", "it is good, and the source holds a web page");
        assert_eq!(fs::read_to_string(target).unwrap(), good);
    });
}
