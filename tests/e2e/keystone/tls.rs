//! Private CAs and client certificates, with OpenSSL in front of the real Keystone.

use std::fs;
use std::net::TcpStream;

use hostkeel_tests::certs::Certificate;
use hostkeel_tests::process::Background;
use hostkeel_tests::server::free_port;
use hostkeel_tests::wait;
use tempfile::TempDir;
use url::Url;

use super::*;
use crate::services::openstack::NEUTRON;

/// socat, as the load balancer in front of a service.
pub struct Terminator {
    /// The service's URL through it.
    pub url: String,
    _socat: Background,
    _dir: TempDir,
}

impl Terminator {
    /// With `clients`, it demands a certificate signed by that CA.
    pub fn start(service: &str, own: &Certificate, clients: Option<&Certificate>) -> Self {
        let (dir, port, service) = (tempfile::tempdir().unwrap(), free_port(), Url::parse(service).unwrap());
        fs::write(dir.path().join("own.pem"), own.pem.clone() + &own.key).unwrap();
        fs::write(dir.path().join("clients.pem"), &clients.unwrap_or(own).pem).unwrap();
        let options = format!("cert=own.pem,cafile=clients.pem,verify={}", u8::from(clients.is_some()));
        let mut socat = Command::new("socat");
        socat.current_dir(&dir).args(["-lf", "log"]);
        socat.arg(format!("OPENSSL-LISTEN:{port},bind=127.0.0.1,fork,reuseaddr,backlog=64,{options}"));
        let socat = Background::spawn(socat.arg(format!("TCP:{}", service.authority())));
        wait::until("socat listens", || TcpStream::connect(("127.0.0.1", port)).is_ok());
        let url = format!("https://127.0.0.1:{port}{}", service.path().trim_end_matches('/'));
        Self { url, _socat: socat, _dir: dir }
    }
}

#[test]
fn only_the_named_ca_is_trusted_unless_the_check_is_turned_off() {
    sandbox::with_openstack(|| {
        let (ca, other) = (Certificate::authority("ca", 9), Certificate::authority("other", 9));
        let signed = Terminator::start(KEYSTONE, &ca.issue(&["127.0.0.1"], 9), None);
        let misnamed = Terminator::start(KEYSTONE, &ca.issue(&["elsewhere.test"], 9), None);
        let self_signed = Terminator::start(KEYSTONE, &ca, None);
        let account = Account::create();
        for (front, key, reason) in [
            (&signed, "cacert: bundle.pem", "Ok"),
            (&self_signed, "cacert: ca.pem", "Ok"),
            (&misnamed, "verify: false", "Insecure"),
            (&signed, "", "Missing"),
            (&signed, "cacert: other.pem", "Missing"),
            (&self_signed, "cacert: other.pem", "Missing"),
            (&misnamed, "cacert: ca.pem", "Missing"),
        ] {
            let agent = agent_with(&format!("{}    {key}\n", account.clouds_yaml(&front.url)), "");
            agent.write("ca.pem", &ca.pem);
            agent.write("other.pem", &other.pem);
            agent.write("bundle.pem", other.pem.clone() + &ca.pem);
            let condition = agent.check(SUBJECT);
            assert_eq!(condition.reason, reason, "{key}: {condition:?}");
            assert!(reason == "Ok" || condition.hint.contains("`ca`"), "{condition:?}");
        }
    });
}

#[test]
fn a_client_certificate_is_shown() {
    sandbox::with_openstack(|| {
        let (ca, account) = (Certificate::authority("ca", 9), Account::create());
        let front = Terminator::start(KEYSTONE, &ca.issue(&["127.0.0.1"], 9), Some(&ca));
        let client = ca.issue(&["client.test"], 9);
        for (keys, reason) in
            [("cert: c.pem\n    key: k.pem", "Ok"), ("cert: both.pem", "Ok"), ("", "Missing")]
        {
            let agent =
                agent_with(&format!("{}    {keys}\n", account.clouds_yaml(&front.url)), "ca = 'ca.pem'");
            agent.write("ca.pem", &ca.pem);
            agent.write("c.pem", &client.pem);
            agent.write("k.pem", &client.key);
            agent.write("both.pem", client.key.clone() + &client.pem);
            let condition = agent.check(SUBJECT);
            assert_eq!(condition.reason, reason, "{keys}: {condition:?}");
        }
    });
}

#[test]
fn a_changed_ca_brings_a_new_login() {
    sandbox::with_openstack(|| {
        let (ca, other) = (Certificate::authority("ca", 9), Certificate::authority("other", 9));
        let front = Terminator::start(KEYSTONE, &ca.issue(&["127.0.0.1"], 9), None);
        let mut agent = agent_with(&Account::create().clouds_yaml(&front.url), "ca = 'ca.pem'");
        agent.start();
        assert!(agent.await_reason(SUBJECT, "Missing").message.contains("ca.pem"));
        agent.write("ca.pem", &ca.pem);
        let first = agent.token("os");
        agent.write("ca.pem", other.pem + &ca.pem);
        agent.next_token("os", &first);
    });
}

#[test]
fn the_same_bundle_serves_swift_and_neutron() {
    sandbox::with_openstack(|| {
        let (ca, other) = (Certificate::authority("ca", 9), Certificate::authority("other", 9));
        let (account, own) = (Account::create(), ca.issue(&["127.0.0.1"], 9));
        let token = account.token();
        must("PUT", &format!("{}/backups", account.swift_url()), &token, None);
        let fronts = [account.swift_url(), NEUTRON.into()].map(|url| Terminator::start(&url, &own, None));

        // The rig's catalog names plain HTTP, so the real token comes with another.
        let mut body = simulator::token_body();
        body["catalog"] = json!([
            {"type": "object-store", "endpoints": [{"url": fronts[0].url}]},
            {"type": "network", "endpoints": [{"url": fronts[1].url}]},
        ]);
        let keystone = simulator::start(move |_| simulator::issue(&token, body.clone()));
        let sections = "ca = 'bundle.pem'\n[backup.b]\nurl = 'swift://backups/'\ntoken = 'os'\n\
                        [cloud_routes.r]\ntoken = 'os'\nwithin = '100.96.0.0/11'\n\
                        router = '00000000-0000-4000-8000-000000000000'";
        let agent = agent_with(&(simulator::openrc(&keystone.url, "p") + "OS_INSECURE=true"), sections);
        for (bundle, is_trusted) in [(other.pem.clone() + &ca.pem, true), (other.pem, false)] {
            agent.write("bundle.pem", bundle);
            for (subject, answer) in [("backup:b", "NoBackups"), ("cloud_routes:r", "Neutron answers 404")] {
                let condition = format!("{:?}", agent.check(subject));
                assert!(condition.contains(if is_trusted { answer } else { "certificate" }), "{condition}");
            }
        }
    });
}
