//! What an operator reads when Entra ID says no.

use hostkeel_tests::entra::{self, SECRET};
use hostkeel_tests::jwt::RsaCertificate;
use hostkeel_tests::sandbox::isolated;
use hostkeel_tests::server::Response;

use super::*;

#[test]
fn each_common_refusal_is_explained() {
    isolated(|| {
        let entra = Entra::start(3600);
        let (agent, expired, unknown) =
            (agent(&entra, FROM_FILE), RsaCertificate::new(-1), RsaCertificate::new(9));
        agent.write("expired.pem", expired.key.clone() + &expired.pem);
        agent.write("unknown.pem", unknown.key.clone() + &unknown.pem);
        agent.write("stale", entra::federated_token("ours", &unknown, -60));
        agent.write("foreign", entra::federated_token("theirs", &unknown, 60));
        entra.change(|application| {
            application.secrets.insert("old".into(), 1);
            application.certificates.push(expired);
            application.federation = Some(("ours".into(), unknown));
        });
        for (fields, cause) in [
            (
                json!({"aadClientSecret": "old"}),
                format!("the client secret of application {CLIENT} has expired"),
            ),
            (
                json!({"aadClientSecret": "typo"}),
                format!("the client secret is wrong for application {CLIENT}"),
            ),
            (json!({"aadClientSecret": SECRET, "aadClientId": "gone"}), "no such application as gone".into()),
            (json!({"aadClientSecret": SECRET, "tenantId": "other"}), "no such tenant as other".into()),
            (
                json!({"aadClientCertPath": "expired.pem"}),
                format!("the certificate of application {CLIENT} expired at"),
            ),
            (json!({"aadClientCertPath": "unknown.pem"}), "does not accept the certificate".into()),
            (json!({"aadFederatedTokenFile": "stale"}), "the federated token has expired".into()),
            (json!({"aadFederatedTokenFile": "foreign"}), "no federated credential that matches".into()),
        ] {
            write_azure_json(&agent, fields);
            let condition = agent.check(SUBJECT);
            assert!(
                condition.reason == "Rejected" && condition.message.contains(&cause),
                "{cause}: {condition:?}"
            );
        }
    });
}

#[test]
fn no_output_and_no_file_holds_the_secret_even_when_the_server_echoes_it() {
    isolated(|| {
        let entra = Entra::start(3600);
        let mut agent = agent(&entra, FROM_FILE);
        write_secret(&agent, SECRET);
        agent.set_env("HOSTKEEL_LOG", "debug");
        agent.start();
        agent.await_reason(SUBJECT, "Ok");
        let (sent, mut output) = (String::from_utf8(entra.logins()[0].body.clone()).unwrap(), String::new());
        for reply in [
            entra::refusal(1, &format!("Bad {SECRET} in {sent}")),
            Response::new(200, json!({"access_token": [SECRET], "expires_in": SECRET})),
            Response::new(307, SECRET).with_header("Location", format!("{}/elsewhere", entra.server.url)),
        ] {
            entra.change(|behaviour| behaviour.fault = Some(reply));
            for command in [&["refresh", "t"][..], &["status", "--json"], &["validate"]] {
                output += &format!("{:?}", agent.cli(command));
            }
        }
        output += &hostkeel_tests::process::shell(&format!(
            "cd {:?}; find log run state -type f -exec cat {{}} + || true",
            agent.path("")
        ));
        assert!(
            output.contains("Bad [secret] in") && output.contains("DEBUG") && !output.contains("s3cret"),
            "{output}"
        );
        assert!(entra.server.requests().iter().all(|request| request.url.path() != "/elsewhere"));
    });
}
