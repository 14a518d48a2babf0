//! Azure's SDKs, on the identity endpoint.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpStream;
use std::process::Stdio;
use std::thread::sleep;
use std::time::{Duration, Instant};

use hostkeel_tests::agent::{Agent, repository};
use hostkeel_tests::imds::Imds;
use hostkeel_tests::process::{Background, Output};
use hostkeel_tests::{sandbox, wait};

use super::bash;
use crate::backups::stores::{Blob, Store};

const LIFETIME: u64 = 12;

#[test]
fn one_rclone_and_one_python_client_write_across_three_lifetimes() {
    sandbox::isolated(|| {
        let Blob { azurite, imds } = Blob::new(Imds::fresh(LIFETIME.cast_signed()));
        let mut agent =
            Agent::new(&(imds.section("store") + "[identity_endpoint]\nsecret_file = 'secret'\n"));
        agent.write("secret", "open-sesame\n");
        agent.write("content", "from rclone");
        agent.start();
        agent.await_reason("token:store", "Ok");
        let client = |script: &str| {
            let mut command = bash(&agent, script);
            command
                .env("IDENTITY_ENDPOINT", "http://127.0.0.1:8169/token")
                .env("IDENTITY_HEADER", "open-sesame");
            command
                .env("SSL_CERT_FILE", &azurite.ca)
                .env("REQUESTS_CA_BUNDLE", &azurite.ca)
                .env("ACCOUNT", &azurite.url);
            command.env("UPLOAD", repository("tests/e2e/programs/upload.py"));
            command
        };

        let _rclone = Background::spawn(&mut client(
            r#"exec rclone rcd --rc-no-auth --rc-addr 127.0.0.1:5572 --azureblob-use-msi --azureblob-endpoint "$ACCOUNT""#,
        ));
        let mut python = client(r#"exec python3 "$UPLOAD" "$ACCOUNT/backups""#);
        let mut python = Background(python.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap());
        let mut answers = BufReader::new(python.0.stdout.take().unwrap()).lines();
        wait::until("rclone listens", || TcpStream::connect("127.0.0.1:5572").is_ok());
        let mut both_write = |number: u32| {
            let copy = format!(
                "curl -sS --fail-with-body http://127.0.0.1:5572/operations/copyfile \
                 -d srcFs=. -d srcRemote=content -d dstFs=:azureblob:backups -d dstRemote=rclone-{number}"
            );
            Output::of(&mut bash(&agent, &copy)).success();
            writeln!(python.0.stdin.as_mut().unwrap(), "python-{number}").unwrap();
            assert_eq!(answers.next().expect("Python goes on").unwrap(), "written");
            for program in ["rclone", "python"] {
                assert_eq!(azurite.get(&format!("backups/{program}-{number}")), format!("from {program}"));
            }
        };

        both_write(0);
        let (first, start) = (agent.token("store"), Instant::now());
        for number in 1.. {
            let is_last = start.elapsed().as_secs() > 3 * LIFETIME;
            both_write(number);
            if is_last {
                break;
            }
            sleep(Duration::from_secs(2));
        }
        assert_eq!(Blob { azurite, imds }.upload("late", &first), 403);
    });
}
