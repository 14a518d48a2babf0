//! Programs that run as if on a managed identity, while only the agent holds the secret.

use std::net::TcpStream;

use hostkeel_tests::entra::{self, SECRET};
use hostkeel_tests::imds::Imds;
use hostkeel_tests::process::{Background, Output};
use hostkeel_tests::sandbox::isolated;
use hostkeel_tests::{jwt, wait};

use super::*;
use crate::programs::bash;
use crate::services::azurite::Azurite;
use crate::tokens::endpoint::{self, ENDPOINT, STORAGE};

#[test]
fn a_request_with_no_identity_gets_the_principals_token_unless_the_vm_has_its_own() {
    isolated(|| {
        let (entra, imds) = (Entra::start(3600), Imds::caching(3600));
        let mut agent = agent(&entra, &format!("{FROM_FILE}{ENDPOINT}"));
        agent.write("secret", "s3cret");
        let get = |identity: &str| {
            let (status, body) = endpoint::get(&format!("{STORAGE}&{identity}"), endpoint::SECRET);
            body["access_token"].as_str().map(String::from).ok_or(status)
        };
        let (ours, other) = (format!("client_id={CLIENT}"), "client_id=other");
        agent.start();
        wait::until("it does not know the identity yet", || [get(""), get(&ours)] == [Err(503), Err(503)]);
        write_secret(&agent, SECRET);
        let token = agent.token("t");
        wait::until("it serves", || {
            [get(""), get(&ours), get(other)] == [Ok(token.clone()), Ok(token.clone()), Err(400)]
        });

        agent.reload(&format!("{}{FROM_FILE}{ENDPOINT}{}", section(&entra, "t"), imds.section("vm")));
        wait::until("the VM's own identity wins", || get("") == Ok(agent.token("vm")));
        assert_eq!(get(&ours), Ok(token));
    });
}

#[test]
fn rclone_keeps_writing_while_a_secret_expires_is_reported_and_is_replaced() {
    isolated(|| {
        let (entra, azurite) = (Entra::start(30), Azurite::with_container("backups"));
        let mut agent = agent(&entra, &format!("{FROM_FILE}{ENDPOINT}"));
        agent.write("secret", "s3cret");
        agent.write("content", "from rclone");
        write_secret(&agent, SECRET);
        let mut rclone = bash(
            &agent,
            r#"exec rclone rcd --rc-no-auth --azureblob-use-msi --azureblob-endpoint "$ACCOUNT""#,
        );
        rclone.env("IDENTITY_ENDPOINT", "http://127.0.0.1:8169/token").env("IDENTITY_HEADER", "s3cret");
        let _rclone =
            Background::spawn(rclone.env("SSL_CERT_FILE", &azurite.ca).env("ACCOUNT", &azurite.url));
        wait::until("rclone listens", || TcpStream::connect("127.0.0.1:5572").is_ok());
        agent.start();
        agent.await_reason(SUBJECT, "Ok");
        let write = |name: &str| {
            let copy = format!(
                "curl -sS --fail-with-body http://127.0.0.1:5572/operations/copyfile \
                 -d srcFs=. -d srcRemote=content -d dstFs=:azureblob:backups -d dstRemote={name}"
            );
            Output::of(&mut bash(&agent, &copy)).success();
            assert_eq!(azurite.get(&format!("backups/{name}")), "from rclone");
        };
        write("before");

        agent.cli(&["refresh", "t"]).success();
        entra
            .change(|application| application.secrets.extend([(SECRET.into(), 1), ("new".into(), i64::MAX)]));
        assert_eq!(agent.cli(&["refresh", "t"]).code, 1);
        assert!(
            agent.await_reason(SUBJECT, "RefreshFailing").message.contains("has expired (AADSTS7000222)")
        );
        let last_of_the_old = agent.token("t");
        write("while-expired");

        write_secret(&agent, "new");
        agent.await_reason(SUBJECT, "Ok");
        write("replaced");
        let end = jwt::claims(&last_of_the_old)["exp"].as_i64().unwrap();
        wait::until("the old secret's last token has expired", || entra::now() > end);
        assert_eq!(azurite.put("backups/late", &last_of_the_old, ""), 403);
        write("after");
    });
}
