//! The identity endpoint.

use std::io::Write;
use std::net::TcpStream;
use std::process::Command;

use hostkeel_tests::agent::Agent;
use hostkeel_tests::imds::{self, Imds};
use hostkeel_tests::process::Output;
use hostkeel_tests::sandbox::isolated;
use hostkeel_tests::wait;
use serde_json::Value;

pub const ENDPOINT: &str = "[identity_endpoint]\nsecret_file = 'secret'\n";
pub const STORAGE: &str = "api-version=2019-08-01&resource=https://storage.azure.com";
pub const SECRET: &str = "X-IDENTITY-HEADER: s3cret";

pub fn get(query: &str, header: &str) -> (u16, Value) {
    let url = format!("http://127.0.0.1:8169/token?{query}");
    let output =
        Output::of(Command::new("curl").args(["-s", "-m", "60", "-w", "\n%{http_code}", "-H", header, &url]))
            .stdout;
    let (body, status) = output.rsplit_once('\n').unwrap();
    (status.parse().unwrap(), serde_json::from_str(body).unwrap_or_default())
}

fn serving(sections: &str) -> Agent {
    let mut agent = Agent::new(&format!("{ENDPOINT}{sections}"));
    agent.write("secret", "s3cret\n");
    agent.start();
    wait::until("the endpoint serves", || get(STORAGE, SECRET).0 == 200);
    agent
}

#[test]
fn only_configured_tokens_are_served_and_only_with_the_secret() {
    isolated(|| {
        let imds = Imds::caching(86400);
        let agent = serving(&format!("{}{}client_id = 'ABC'", imds.section("system"), imds.section("user")));
        agent.cli(&["wait"]).success();
        imds.set_fault(Some(imds::error(500, "down")));
        let rows = [
            (format!("{STORAGE}/"), SECRET, Ok("system")),
            (format!("{STORAGE}&client_id=abc"), SECRET, Ok("user")),
            (
                "api-version=2017-09-01&resource=https%3A%2F%2Fstorage.azure.com&clientid=".into(),
                "secret: s3cret",
                Ok("system"),
            ),
            (format!("{STORAGE}&clientid=ABC"), "secret: s3cret", Ok("user")),
            (format!("{STORAGE}&client_id=other"), SECRET, Err(400)),
            (format!("{STORAGE}&principal_id=ABC"), SECRET, Err(400)),
            ("resource=https://vault.azure.net".into(), SECRET, Err(400)),
            (STORAGE.into(), "X-IDENTITY-HEADER: s3cre", Err(401)),
            (STORAGE.into(), "Metadata: true", Err(401)),
        ];
        for (query, header, expected) in rows {
            let (status, body) = get(&query, header);
            let served = body["access_token"].as_str().map(String::from).ok_or(status);
            assert_eq!(served, expected.map(|name| agent.token(name)), "{query} {header}");
        }
        let (_, body) = get(STORAGE, SECRET);
        let stated =
            body["expires_on"].as_str().unwrap().parse::<i64>().unwrap() - jiff::Timestamp::now().as_second();
        assert!(body["expires_in"] == "3600" && (3500..=3600).contains(&stated), "{body}");
        assert_eq!(imds.server.requests().len(), 2);
    });
}

#[test]
fn a_request_with_no_id_gets_the_only_identity_and_none_of_two() {
    isolated(|| {
        let imds = Imds::caching(3600);
        let one = format!("{}client_id = 'a'\n", imds.section("a"));
        let agent = serving(&one);
        assert_eq!(get(STORAGE, SECRET).1["access_token"], agent.token("a"));
        agent.reload(&format!("{ENDPOINT}{one}{}client_id = 'b'", imds.section("b")));
        wait::until("it asks for an id", || get(STORAGE, SECRET).0 == 400);
    });
}

#[test]
fn resource_manager_is_served_under_both_its_names_and_a_400_names_what_was_asked_for() {
    isolated(|| {
        let imds = Imds::caching(3600);
        let agent = serving(&(imds.section("t") + &imds.section_for("arm", "https://management.azure.com/")));
        agent.cli(&["wait"]).success();
        assert_eq!(
            get("resource=https://management.core.windows.net/", SECRET).1["access_token"],
            agent.token("arm")
        );
        let (status, body) = get("resource=https://management.core.chinacloudapi.cn/&client_id=abc", SECRET);
        let why = body["error_description"].as_str().unwrap();
        assert!(
            status == 400
                && why.contains("management.core.chinacloudapi.cn")
                && why.contains("client id abc"),
            "{why}"
        );
    });
}

#[test]
fn it_says_503_without_a_secret_or_a_live_token_and_picks_both_up() {
    isolated(|| {
        let imds = Imds::caching(3600);
        imds.set_fault(Some(imds::error(500, "down")));
        let agent = Agent::running(&format!("{ENDPOINT}{}", imds.section("t")));
        agent.await_reason("agent:self", "ServeFailed");
        assert_eq!(get(STORAGE, "X-IDENTITY-HEADER;").0, 503);
        agent.write("secret", "s3cret");
        agent.await_reason("agent:self", "Ok");
        assert_eq!([get(STORAGE, SECRET).0, get(STORAGE, "secret: wrong").0], [503, 401]);
        imds.set_fault(None);
        wait::until("the endpoint serves", || get(STORAGE, SECRET).0 == 200);
    });
}

#[test]
fn slow_and_oversized_clients_do_not_starve_the_rest() {
    isolated(|| {
        let imds = Imds::caching(3600);
        let agent = serving(&imds.section("t"));
        let stall = |_| {
            let mut stream = TcpStream::connect("127.0.0.1:8169").unwrap();
            let _ = stream.write_all(b"GET /token HTTP/1.1\r\nX-Slow: ");
            stream
        };
        let _stalled: Vec<_> = (0..700).map(stall).collect();
        assert_eq!(get(STORAGE, SECRET).0, 200);
        assert!(std::fs::read_dir(format!("/proc/{}/fd", agent.pid())).unwrap().count() < 300);
        assert_ne!(get(&format!("{STORAGE}&padding={}", "x".repeat(40_000)), SECRET).0, 200);
        agent.cli(&["refresh", "t"]).success();
    });
}
