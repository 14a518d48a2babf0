//! What the rig's Swift cannot be made to do, on a simulator of it and of Keystone's login.

use hostkeel_tests::agent::Agent;
use hostkeel_tests::certs::Certificate;
use hostkeel_tests::sandbox;
use hostkeel_tests::server::{Response, Server};
use jiff::{SignedDuration, Timestamp};
use serde_json::json;

/// The reason and message of a check on the Swift at `url`.
fn check(url: &str, ca: Option<&Certificate>) -> String {
    let catalog = json!([{"type": "object-store", "endpoints": [{"interface": "public", "url": format!("{url}/v1/a")}]}]);
    let keystone = Server::start(move |_| {
        let (now, hour) = (Timestamp::now(), SignedDuration::from_hours(1));
        let token =
            json!({"issued_at": now, "expires_at": now + hour, "user": {"id": "u"}, "catalog": catalog});
        Response::new(201, json!({"token": token})).with_header("X-Subject-Token", "the-token")
    });
    let agent = Agent::new(&format!(
        "[token.t]\nissuer = 'keystone'\ncredentials = 'cloud.conf'\n[backup.b]\nurl = 'swift://c/'\ntoken = 't'\n{}",
        if ca.is_some() { "ca = 'ca.pem'" } else { "" }
    ));
    agent.write("ca.pem", ca.map_or("", |ca| &ca.pem));
    let login = "application-credential-id=a\napplication-credential-secret=s";
    agent.write("cloud.conf", format!("[Global]\nauth-url={}\n{login}\n", keystone.url));
    let checked = agent.check("backup:b");
    format!("{}: {}", checked.reason, checked.message)
}

fn page(name: &str, modified: Timestamp) -> Response {
    Response::new(200, json!([{"name": name, "bytes": 1, "last_modified": modified}]))
}

#[test]
fn a_short_page_is_not_the_last_and_a_private_ca_is_named_or_blamed() {
    sandbox::isolated(|| {
        let ca = Certificate::authority("ca", 2);
        let swift =
            Server::start_on("127.0.0.1:0", Some(ca.issue(&["127.0.0.1"], 2).server_config()), |request| {
                match request.query("marker").as_deref() {
                    None => page("a", Timestamp::UNIX_EPOCH),
                    Some("a") => page("b", Timestamp::now()),
                    Some(_) => Response::new(204, ""),
                }
            });
        assert!(check(&swift.url, Some(&ca)).starts_with("Ok: the newest backup, b,"));
        let untrusted = check(&swift.url, None);
        assert!(untrusted.starts_with("CheckFailed") && untrusted.contains("certificate"), "{untrusted}");
    });
}

#[test]
fn a_swift_that_misbehaves_is_given_up_on() {
    sandbox::isolated(|| {
        let elsewhere = Server::start(|_| Response::new(204, ""));
        for (answer, words) in [
            (Response::new(307, "").with_header("Location", &elsewhere.url), "redirect"),
            (Response::new(500, "the-token is bad"), "500: [secret] is bad"),
            (Response::new(200, "<html>"), "other than JSON"),
            (page("a", Timestamp::now()), "same page"),
            (Response::Flood, "limit of 4 MiB"),
            (Response::Drip, "within 10s"),
        ] {
            let swift = Server::start(move |_| answer.clone());
            let checked = check(&swift.url, None);
            assert!(checked.starts_with("CheckFailed") && checked.contains(words), "{checked}");
        }
        assert!(elsewhere.requests().is_empty());
    });
}
