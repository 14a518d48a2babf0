//! The steps from TLS up, and proxies.

use std::io::{self, BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;

use hostkeel_tests::agent::Agent;
use hostkeel_tests::certs::Certificate;
use hostkeel_tests::server::{Response, Server};
use hostkeel_tests::{sandbox, wait};

use super::{API, expect, section};

fn secure(certificate: &Certificate) -> Server {
    Server::start_on("127.0.0.1:0", Some(certificate.server_config()), |_| Response::new(200, "ok"))
}

fn trusting(ca: &Certificate, url: &str) -> Agent {
    let agent = Agent::new(&(section(url) + "ca = 'ca.crt'"));
    agent.write("ca.crt", &ca.pem);
    agent
}

#[test]
fn each_fault_of_a_certificate_is_named() {
    sandbox::isolated(|| {
        let (ca, other) = (Certificate::authority("ours", 999), Certificate::authority("other", 999));
        for (certificate, reason, words) in [
            (ca.issue(&["127.0.0.1"], 99), "Ok", "status 200"),
            (ca.issue(&["127.0.0.1"], 5), "CertExpiring", "expires in 4d"),
            (ca.issue(&["127.0.0.1"], -1), "TlsFailed", "has expired"),
            (ca.issue(&["api.test"], 99), "TlsFailed", "not valid for name"),
            (other.issue(&["127.0.0.1"], 99), "TlsFailed", "not signed by a trusted CA"),
            (other.clone(), "TlsFailed", "not signed by a trusted CA"),
        ] {
            expect(&trusting(&ca, &secure(&certificate).url), reason, words);
        }
    });
}

#[test]
fn a_kubeconfig_gives_the_ca_and_the_user_and_its_certificate_is_judged() {
    sandbox::isolated(|| {
        let ca = Certificate::authority("ours", 999);
        let server = secure(&ca.issue(&["127.0.0.1"], 99));
        let agent = Agent::new(&(section(&server.url) + "kubeconfig = 'a.conf'"));
        expect(&agent, "CheckFailed", "a.conf");
        for (days, reason, words) in [
            (15, "Ok", "status 200"),
            (5, "CertExpiring", "a.conf (client-certificate-data) expires in 4d"),
            (-2, "CertExpired", "a.conf (client-certificate-data) expired 2d ago"),
        ] {
            let text = ca.issue(&["client"], days).kubeconfig(&ca).replace("user: {", "user: {token: hush, ");
            agent.write("a.conf", text);
            assert!(!expect(&agent, reason, words).message.contains("hush"));
        }
        assert_eq!(server.requests()[0].header("authorization"), Some("Bearer hush"));
        for slip in [section(&server.url) + "ca = 'ca.crt'\n", section("http://127.0.0.1/")] {
            let refusal = Agent::new(&(slip + "kubeconfig = 'a.conf'")).cli(&["validate"]);
            assert!(refusal.code == 2 && refusal.stderr.contains("kubeconfig"), "{refusal:?}");
        }
    });
}

#[test]
fn a_missing_ca_is_unknown_until_it_arrives() {
    sandbox::isolated(|| {
        let ca = Certificate::authority("ours", 999);
        let server = secure(&ca.issue(&["127.0.0.1"], 99));
        let agent = Agent::running(&(section(&server.url) + "ca = 'ca.crt'"));
        assert!(agent.await_reason(API, "CheckFailed").message.contains("ca.crt"));
        agent.write("ca.crt", &ca.pem);
        agent.await_reason(API, "Ok");
    });
}

#[test]
fn the_reply_decides_once_the_connection_stands() {
    sandbox::isolated(|| {
        for (response, reason, words) in [
            (Response::new(500, ""), "BadStatus", "status 500"),
            (
                Response::new(500, "[+]ping ok\n[-]informer-sync failed: withheld\n[-]b failed\n"),
                "BadStatus",
                "failed: informer-sync, b;",
            ),
            (
                Response::new(401, ""),
                "Ok",
                "status 401: the server wants credentials, so its readiness was not seen",
            ),
            (Response::new(403, ""), "Ok", "status 403"),
            (Response::Flood, "Ok", "status 200"),
            (Response::Close, "BadStatus", "no HTTP reply"),
        ] {
            let server = Server::start(move |_| response.clone());
            expect(&Agent::new(&section(&format!("{}/readyz?verbose", server.url))), reason, words);
            assert!(server.requests()[0].url.as_str().ends_with("/readyz?verbose"));
        }
        let server = Server::start(|_| Response::Hang);
        expect(&Agent::new(&(section(&server.url) + "timeout = '1s'")), "TimedOut", "within 1s");
    });
}

#[test]
fn one_lost_attempt_raises_nothing() {
    sandbox::isolated(|| {
        let count = AtomicUsize::new(0);
        let server = Server::start(move |_| match count.fetch_add(1, Ordering::SeqCst) % 2 {
            0 => Response::Close,
            _ => Response::new(200, ""),
        });
        let agent = Agent::running(&section(&server.url));
        wait::until("several attempts are lost", || server.requests().len() > 6);
        agent.await_reason(API, "Ok");
        assert!(!agent.log().contains("BadStatus"));
    });
}

#[test]
fn plain_http_obeys_the_proxy_variables() {
    sandbox::isolated(|| {
        let proxy = Server::start(|_| Response::new(200, ""));
        let mut agent = Agent::new(&section("http://192.0.2.4/readyz"));
        agent.set_env("http_proxy", &format!("http://user:hush@{}", proxy.address));
        assert!(!expect(&agent, "Ok", "through the proxy").message.contains("hush"));
        let request = &proxy.requests()[0];
        assert_eq!(request.url.as_str(), "http://192.0.2.4/readyz");
        assert_eq!(request.header("proxy-authorization"), Some("Basic dXNlcjpodXNo"));
        agent.set_env("no_proxy", "192.0.2.0/24");
        expect(&agent, "NoRoute", "192.0.2.4:80");
    });
}

#[test]
fn https_goes_through_a_tunnel() {
    sandbox::isolated(|| {
        let ca = Certificate::authority("ours", 999);
        let server = secure(&ca.issue(&["api.test"], 99));
        let proxy = TcpListener::bind("127.0.0.1:3128").unwrap();
        let target = server.address;
        thread::spawn(move || {
            let (mut client, _) = proxy.accept().unwrap();
            let head: Vec<_> = BufReader::new(&client)
                .lines()
                .map(Result::unwrap)
                .take_while(|line| !line.is_empty())
                .collect();
            assert_eq!(head[0], "CONNECT api.test:443 HTTP/1.1");
            client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").unwrap();
            let server = TcpStream::connect(target).unwrap();
            thread::scope(|scope| {
                scope.spawn(|| io::copy(&mut &client, &mut &server));
                scope.spawn(|| io::copy(&mut &server, &mut &client));
            });
        });
        let mut agent = trusting(&ca, "https://api.test/readyz");
        agent.set_env("https_proxy", "http://127.0.0.1:3128");
        expect(&agent, "Ok", "through the proxy 127.0.0.1:3128");
        let refusing = Server::start(|_| Response::new(403, ""));
        agent.set_env("https_proxy", &refusing.url);
        expect(&agent, "Refused", "the proxy gives no tunnel");
    });
}

#[test]
fn without_a_url_the_kubeconfigs_server_is_asked_and_must_accept_its_user() {
    sandbox::isolated(|| {
        let ca = Certificate::authority("ours", 999);
        let agent = Agent::new("[reach.api]\nkubeconfig = 'a.conf'");
        for (status, reason) in [(200, "Ok"), (401, "BadStatus"), (403, "BadStatus")] {
            let tls = ca.issue(&["127.0.0.1"], 99).server_config();
            let server = Server::start_on("127.0.0.1:0", Some(tls), move |_| Response::new(status, ""));
            let kubeconfig = ca.issue(&["client"], 99).kubeconfig(&ca);
            agent.write("a.conf", kubeconfig.replace("https://127.0.0.1:1", &server.url));
            expect(&agent, reason, &format!("{}/readyz: the reply has status {status}", server.url));
        }
    });
}
