//! The warning before a credential ends.

use std::fs;

use hostkeel_tests::entra::{self, SECRET};
use hostkeel_tests::jwt::RsaCertificate;
use hostkeel_tests::sandbox::isolated;
use hostkeel_tests::wait;

use super::*;

#[track_caller]
fn await_metric(agent: &Agent, end: i64) {
    let series = format!("hostkeel_credential_expiry_timestamp_seconds{{subject=\"token:t\"}} {end}");
    wait::until(&series, || {
        fs::read_to_string(agent.path("metrics")).is_ok_and(|text| text.contains(&series))
    });
}

#[test]
fn a_certificate_is_warned_of_within_warn_before() {
    isolated(|| {
        let (entra, certificate) = (Entra::start(3600), RsaCertificate::new(10));
        let keys =
            |more| by_keys(&format!("certificate = 'own.pem'\n{more}\n[metrics]\ntextfile = 'metrics'"));
        let mut agent = agent(&entra, &keys(""));
        agent.write("own.pem", certificate.pem.clone() + &certificate.key);
        entra.change(|application| application.certificates.push(certificate.clone()));
        agent.start();
        assert!(agent.await_reason(SUBJECT, "Ok").message.contains("the credential expires in 9d"));
        await_metric(&agent, certificate.not_after());
        agent.reload(&(section(&entra, "t") + &keys("warn_before = '30d'")));
        agent.await_reason(SUBJECT, "CredentialExpiring");
    });
}

#[test]
fn graph_is_asked_about_a_secret_only_where_the_config_says_so() {
    isolated(|| {
        let (entra, end) = (Entra::start(3600), entra::now() + 3 * 86400);
        let graph_calls = || entra.server.requests().len() - entra.logins().len();
        let mut agent = agent(&entra, FROM_FILE);
        write_secret(&agent, SECRET);
        entra.change(|application| {
            application.secrets.extend([(SECRET.into(), end), ("new".into(), end + 86400 * 400)])
        });
        assert!(
            agent
                .check(SUBJECT)
                .message
                .contains("the credential's expiry is unknown: set `ask_graph = true`")
        );
        assert_eq!((entra.logins().len(), graph_calls()), (1, 0));

        let url = &entra.server.url;
        agent.configure(&format!(
            "{}{FROM_FILE}graph_url = '{url}'\n[metrics]\ntextfile = 'metrics'",
            section(&entra, "t")
        ));
        agent.start();
        assert!(agent.await_reason(SUBJECT, "Ok").message.contains("unknown: Microsoft Graph answers 403"));
        entra.change(|application| application.may_read_graph = true);
        for _ in 0..3 {
            agent.cli(&["refresh", "t"]).success();
        }
        assert!(agent.await_reason(SUBJECT, "CredentialExpiring").message.contains("expires in 2d"));
        await_metric(&agent, end);
        assert_eq!(graph_calls(), 3);

        entra.change(|application| application.has_secrets_on_principal = true);
        write_secret(&agent, "new");
        agent.await_reason(SUBJECT, "Ok");
        await_metric(&agent, end + 86400 * 400);
    });
}
