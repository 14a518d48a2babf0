//! Which files count, and what their dates mean.

use std::fs;
use std::time::Duration;

use hostkeel_tests::agent::Agent;
use hostkeel_tests::certs::Certificate;
use hostkeel_tests::imds::Imds;
use hostkeel_tests::process::shell;
use hostkeel_tests::{sandbox, wait};

use super::{HOUR, SUBJECT, YEAR, fault_keys, section};
use crate::mounts::disk::{in_sandbox, mount_silent_filesystem};

#[test]
fn each_certificate_is_judged_as_files_come_and_go() {
    sandbox::isolated(|| {
        let ca = Certificate::authority("ca", 999);
        let mut agent =
            Agent::new(&(section(&["pki/**/*", "conf/*.conf"]) + "[metrics]\ntextfile = 'metrics'"));
        let (leaf, user) = (ca.issue(&["leaf"], 99), ca.issue(&["user"], 200));
        // The old CA of a rotation, a key, a short life, another editor's line ends, and another program's file.
        agent.write("pki/ca.crt", Certificate::authority("ca", -9).pem + &ca.pem);
        agent.write("pki/leaf.key", &leaf.key);
        agent.write("pki/short.pem", ca.issue_for("short", 20 * HOUR, 4 * HOUR).pem + &leaf.key);
        agent.write("pki/leaf.crt", format!("\u{feff}{}", leaf.pem.replace('\n', "\r\n")));
        agent.write("pki/renewal.lock", "");
        agent.write("conf/cloud.conf", "[Global]\npassword = hunter2\n");
        agent.write("conf/admin.conf", user.kubeconfig(&ca));
        agent.start();
        agent.await_message(SUBJECT, "Ok", "4 certificates; short.pem expires first, in 3h");
        let series =
            format!(r#"{{subject="cert:main",file={:?},name="CN=user"}}"#, agent.path("conf/admin.conf"));
        let metrics = || fs::read_to_string(agent.path("metrics")).unwrap_or_default();
        wait::until("each certificate has a metric", || metrics().contains(&series));

        agent.write("pki/new/dir/late.crt", ca.issue(&["late"], 9).pem);
        agent.await_message(SUBJECT, "CertExpiring", "late.crt expires in 8d, on 20");
        agent.write("conf/admin.conf", ca.issue(&["user"], -2).kubeconfig(&ca));
        let message = agent.await_reason(SUBJECT, "CertExpired").message;
        assert!(message.contains("admin.conf (client-certificate-data) expired 2d ago"), "{message}");
        let keys = ["conf/admin.conf CN=user", "pki/new/dir/late.crt CN=late"];
        assert_eq!(fault_keys(&agent, SUBJECT), keys.map(|key| agent.path(key).display().to_string()));
        fs::remove_dir_all(agent.path("pki/new")).unwrap();
        agent.write("conf/admin.conf", user.kubeconfig(&ca));
        agent.await_reason(SUBJECT, "Ok");

        // A renewal that was appended is not the one that a server presents.
        agent.write("pki/leaf.crt", ca.issue(&["leaf"], -1).pem + &leaf.pem);
        agent.await_message(SUBJECT, "CertExpired", "leaf.crt");
        agent.write("pki/leaf.crt", &leaf.pem);

        agent.write("pki/short.pem", ca.issue_for("short", YEAR, Duration::from_secs(3)).pem);
        agent.await_message(SUBJECT, "CertExpired", "short.pem");
        let said =
            agent.log() + &metrics() + &fs::read_to_string(agent.path("state/cert-main.json")).unwrap();
        for secret in ["hunter2", leaf.key.lines().nth(1).unwrap(), "client-key"] {
            assert!(!said.contains(secret));
        }
    });
}

#[test]
fn a_file_that_is_absent_or_broken_is_named() {
    sandbox::isolated(|| {
        let ca = Certificate::authority("ca", 999);
        let by_path =
            "clusters:\n- cluster: {server: a, certificate-authority: gone.crt}\ncontexts:\n- context: {}\n";
        for (glob, file, text, words) in [
            ("d/a.crt", "d/b.crt", &*ca.pem, "d/a.crt: No such file"),
            ("d/*.ctr", "d/a.crt", &ca.pem, "matches no file"),
            ("d/*", "d/a.key", &ca.key, "matches no certificate"),
            ("d/a.key", "d/a.key", &ca.key, "holds no whole PEM certificate"),
            ("d/*", "d/a.pem", &ca.pem[..200], "holds no whole PEM certificate"),
            ("d/*", "d/a.conf", "", "a.conf"),
            ("d/*", "d/a.conf", "clusters:\n- {name: hunter2", "not a usable kubeconfig"),
            ("d/*", "d/a.conf", by_path, "gone.crt"),
            ("d", "d/a.crt", &ca.pem, "is not a regular file"),
        ] {
            let agent = Agent::new(&section(&[glob]));
            agent.write(file, text);
            let found = agent.check(SUBJECT);
            assert!(
                found.reason == "SourceMissing" && found.message.contains(words),
                "{glob} {file}: {found:?}"
            );
            assert!(!found.message.contains("hunter2"));
        }
        for paths in [&[][..], &["pki/**.crt"]] {
            let refusal = Agent::new(&section(paths)).cli(&["validate"]);
            assert!(refusal.code == 2 && refusal.stderr.contains("paths"), "{refusal:?}");
        }
    });
}

#[test]
fn a_file_that_is_truncated_and_then_written_raises_nothing() {
    sandbox::isolated(|| {
        let (ca, mut agent) = (Certificate::authority("ca", 999), Agent::new(&section(&["pki/*.crt"])));
        agent.write("pki/a.crt", ca.issue(&["a"], 99).pem);
        agent.start();
        for days in 100..106 {
            let renewed = ca.issue(&["a"], days).pem;
            match days % 2 {
                0 => fs::write(agent.path("pki/a.crt"), "").unwrap(),
                _ => fs::remove_file(agent.path("pki/a.crt")).unwrap(),
            }
            // The writer is slow, so that the agent looks in between.
            std::thread::sleep(Duration::from_millis(600));
            agent.write("pki/a.crt", renewed);
            agent.await_message(SUBJECT, "Ok", &format!("expires in {}d", days - 1));
        }
        assert!(!agent.log().contains("SourceMissing"));
    });
}

#[test]
fn an_expired_certificate_is_found_in_every_form_and_beside_any_other() {
    sandbox::isolated(|| {
        let ca = Certificate::authority("same", 999);
        let (old, good) = (ca.issue(&["same"], -2).pem, ca.issue(&["same"], 99).pem);
        let agent = Agent::new(&section(&["d/*"]));
        agent.write("d/good.pem", &good);
        let converted = |options: &str| {
            let (from, to) = (agent.write("old.pem", &old), agent.path("converted"));
            shell(&format!("openssl x509 -in {from:?} -out {to:?} {options}"));
            fs::read(to).unwrap()
        };
        let utf16 = format!("\u{feff}{old}").encode_utf16().flat_map(u16::to_le_bytes).collect();
        let forms: [(&str, Vec<u8>); _] = [
            ("before its CA of the same name", (old.clone() + &ca.pem).into()),
            ("after a good one of the same name", (good.clone() + &old).into()),
            ("after a Latin-1 comment", [b"# Z\xfcrich, clusters: 2\n", old.as_bytes()].concat()),
            ("after a cut one", format!("{}\n{old}", &good[..200]).into()),
            ("with no line end between two", format!("{}{old}", good.trim_end()).into()),
            ("with spaces at the lines' ends", old.replace('\n', " \t\r\n").into()),
            ("under the old label", old.replace("CERTIFICATE", "X509 CERTIFICATE").into()),
            ("with OpenSSL's text", converted("-text")),
            ("with trust settings", converted("-trustout -addtrust serverAuth")),
            ("as DER", converted("-outform der")),
            ("as UTF-16", utf16),
        ];
        for (form, bytes) in forms {
            agent.write("d/a.pem", bytes);
            let report = agent.cli(&["check", SUBJECT]).stdout;
            assert!(report.contains("expired") && report.contains("a.pem"), "{form}: {report}");
            assert_eq!(report.contains("damaged"), form == "after a cut one", "{form}: {report}");
        }
        agent.write("d/a.pem", [0; 1200]);
        assert_eq!(agent.check(SUBJECT).reason, "SourceMissing");
    });
}

#[test]
fn a_written_warn_before_is_obeyed() {
    sandbox::isolated(|| {
        let (ca, agent) = (Certificate::authority("ca", 999), Agent::new(&section(&["a.crt"])));
        agent.write("a.crt", ca.issue_for("a", 50 * 24 * HOUR, 40 * 24 * HOUR).pem);
        assert_eq!(agent.check(SUBJECT).reason, "Ok");
        agent.configure(&(section(&["a.crt"]) + "warn_before = '45d'"));
        assert_eq!(agent.check(SUBJECT).reason, "CertExpiring");
    });
}

#[test]
fn a_certificate_that_is_deleted_under_a_glob_is_missed_while_its_key_is_there() {
    sandbox::isolated(|| {
        let (ca, mut agent) = (Certificate::authority("ca", 999), Agent::new(&section(&["pki/*.crt"])));
        for (name, days) in [("kept", 99), ("server", 99), ("leftover", -9)] {
            let certificate = ca.issue(&[name], days);
            agent.write(&format!("pki/{name}.crt"), &certificate.pem);
            agent.write(&format!("pki/{name}.key"), &certificate.key);
        }
        agent.start();
        agent.await_reason(SUBJECT, "CertExpired");
        fs::remove_file(agent.path("pki/leftover.crt")).unwrap();
        agent.await_reason(SUBJECT, "Ok");

        fs::remove_file(agent.path("pki/server.crt")).unwrap();
        agent.await_message(SUBJECT, "SourceMissing", "server.crt was deleted, but its key");
        agent.stop();
        agent.start();
        agent.await_reason(SUBJECT, "SourceMissing");
        fs::remove_file(agent.path("pki/server.key")).unwrap();
        agent.await_reason(SUBJECT, "Ok");
    });
}

#[test]
fn a_hung_disk_makes_its_sections_unknown_and_holds_up_no_other() {
    in_sandbox(|| {
        let (imds, _server) = (Imds::fresh(4), mount_silent_filesystem("/mnt/hung"));
        let hung = (0..8).map(|number| format!("[cert.c{number}]\npaths = '/mnt/hung/{number}.crt'\n"));
        let reach = "[reach.api]\nkubeconfig = '/mnt/hung/a.conf'\n";
        let mut agent =
            Agent::new(&(imds.section("t") + &String::from_iter(hung) + reach + &section(&["a.crt"])));
        agent.write("a.crt", Certificate::authority("ca", 999).pem);
        agent.start();
        agent.await_reason(SUBJECT, "Ok");
        agent.await_message("cert:c7", "CheckFailed", "stuck for 10s");
        agent.await_message("reach:api", "CheckFailed", "its disk may hang");
        agent.next_token("t", &agent.token("t"));
        assert!(!agent.log().contains("token:t fail"));
    });
}
