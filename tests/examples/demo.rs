//! `cargo demo`: the real agent against the IMDS simulator. It needs no root and no cloud.

use std::fs;
use std::process::Command;
use std::time::{Duration, Instant, SystemTime};

use hostkeel_tests::agent::{Agent, repository};
use hostkeel_tests::certs::Certificate;
use hostkeel_tests::imds::{self, Imds};
use hostkeel_tests::wait;

const DAY: Duration = Duration::from_secs(86400);

fn main() {
    let mut build = Command::new(env!("CARGO"));
    let built = build.args(["build", "--package", "hostkeel"]).current_dir(repository("")).status();
    assert!(built.unwrap().success(), "the agent does not build");

    let imds = Imds::fresh(6);
    let config = format!("watch_host = true\n{}", imds.section("storage"));
    let mut agent = Agent::running(&config);
    let (start, file) = (Instant::now(), agent.token_file("storage", "token"));
    let say = |text: &str| println!("{:5.1}s  {text}", start.elapsed().as_secs_f32());
    println!(
        "\nA simulated IMDS gives tokens that last 6 seconds. The agent keeps one in\n{}\n",
        file.display()
    );

    let mut token = String::new();
    for _ in 0..3 {
        token = agent.next_token("storage", &token);
        let claims = imds::claims(&token).unwrap();
        let expiry = jiff::Timestamp::from_second(claims["exp"].as_i64().unwrap()).unwrap();
        say(&format!("new token {:016x}, good until {expiry}", claims["uti"].as_u64().unwrap()));
    }

    say("deleting the file");
    fs::remove_file(&file).unwrap();
    let deleted = Instant::now();
    wait::until("the file comes back", || file.exists());
    say(&format!("it is back, within {} ms", deleted.elapsed().as_millis() + 1));

    imds.set_fault(Some(imds::error(503, "Service unavailable")));
    say("IMDS goes down");
    say(&format!("RefreshFailing: {}", agent.await_reason("token:storage", "RefreshFailing").message));
    imds.set_fault(None);
    say("IMDS comes back");
    say(&format!("Ok: {}", agent.await_reason("token:storage", "Ok").message));

    say("adding a certificate that ends tomorrow, and a backup that is not a snapshot");
    let ca = Certificate::authority("kubernetes", 3650);
    agent.write("pki/apiserver.crt", ca.issue_for("kube-apiserver", 364 * DAY, DAY).pem);
    let backup =
        agent.write("backups/snapshot.db", "AuthenticationFailed: the token has expired\n".repeat(500));
    // A file that has only just been written may be an upload that is still under way.
    fs::File::open(&backup).unwrap().set_modified(SystemTime::now() - DAY / 100).unwrap();
    agent.reload(&format!(
        "{config}[cert.control-plane]\npaths = ['pki/*.crt']\n[backup.main]\nurl = 'file://{}/'\nverify = true",
        agent.path("backups").display()
    ));
    agent.await_reason("cert:control-plane", "CertExpiring");
    agent.await_reason("backup:main", "Corrupt");

    for arguments in [&["status"][..], &["explain", "Corrupt"]] {
        println!("\n$ hostkeel {}", arguments.join(" "));
        agent.command(arguments).status().unwrap();
    }
    agent.stop();
}
