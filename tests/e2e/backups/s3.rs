//! S3, on Swift's own S3 interface, which checks each signature.

use std::fs;
use std::process::Command;

use hostkeel_tests::agent::Agent;
use hostkeel_tests::process::Output;
use hostkeel_tests::sandbox;
use hostkeel_tests::server::{Request, Response, Server};

use super::snapshots::Snapshot;
use super::stores::{S3_ENDPOINT, Swift, verdict};

#[test]
fn a_bucket_is_read_with_a_file_or_the_variables_and_refuses_in_its_own_words() {
    sandbox::with_openstack(|| {
        let (swift, snapshot) = (Swift::new(), Snapshot::of_cluster("a-a"));
        swift.put_file("a%20b%2B%26%C3%A9/x%20%3D%3F%25:1", &snapshot.path("snapshot.db"), &[]);
        let section = |bucket: &str| format!("[backup.main]\nurl = 's3://{bucket}/a b+&é'\nverify = true\n");
        let with_file =
            |bucket| section(bucket) + &format!("endpoint = '{S3_ENDPOINT}'\ncredentials = 'aws'");
        let (mut agent, credentials) = (Agent::new(&with_file("backups")), swift.s3_credentials());
        assert!(agent.cli(&["validate"]).stderr.contains("aws"));
        agent.write("aws", &credentials);
        agent.cli(&["validate"]).success();
        let checked = verdict(&agent);
        assert!(checked.reason == "Ok" && checked.message.contains("x =?%:1 was verified"), "{checked:?}");

        agent.configure(&with_file("absent"));
        let checked = verdict(&agent);
        assert!(checked.reason == "NoBackups" && checked.message.contains("NoSuchBucket"), "{checked:?}");
        agent.configure(&with_file("backups"));
        agent.write("aws", credentials.replace("secret_access_key = ", "secret_access_key = x"));
        let checked = verdict(&agent);
        assert!(
            checked.reason == "Denied" && checked.message.contains("SignatureDoesNotMatch"),
            "{checked:?}"
        );

        agent.configure(&section("backups"));
        agent.set_env("AWS_ENDPOINT_URL", S3_ENDPOINT);
        for (name, value) in credentials.lines().filter_map(|line| line.split_once(" = ")) {
            agent.set_env(&name.to_uppercase(), value);
        }
        assert_eq!(verdict(&agent).reason, "Ok");
    });
}

/// The signed URL goes to a server that notes it, and then to the real one.
#[test]
fn a_later_page_is_signed_and_a_logged_url_opens_nothing() {
    sandbox::with_openstack(|| {
        let (swift, scratch) = (Swift::new(), tempfile::NamedTempFile::new().unwrap());
        fs::write(&scratch, "x").unwrap();
        swift.put_file("later", scratch.path(), &[]);
        let replay = |request: &Request, headers: &[&str]| {
            let mut curl = Command::new("curl");
            curl.args(["-sS", "--connect-to", &format!("::{}", S3_ENDPOINT.trim_start_matches("http://"))]);
            for name in headers {
                curl.args(["-H", &format!("{name}: {}", request.header(name).unwrap())]);
            }
            Output::of(curl.arg(request.url.as_str())).success()
        };
        let front = Server::start(move |request| match request.query("continuation-token") {
            // Swift's marker is a name in base64. This one is "a".
            None => Response::new(
                200,
                "<ListBucketResult><IsTruncated>true</IsTruncated>\
                 <NextContinuationToken>YQ==</NextContinuationToken></ListBucketResult>",
            ),
            Some(_) => Response::new(200, replay(request, &["x-hostkeel-nonce"])),
        });
        let agent = Agent::new(&format!(
            "[backup.main]\nurl = 's3://backups'\nendpoint = '{}'\ncredentials = 'aws'",
            front.url
        ));
        agent.write("aws", swift.s3_credentials());
        assert!(verdict(&agent).message.starts_with("the newest backup, later,"));
        let refusal = replay(&front.requests()[0], &[]);
        assert!(refusal.contains("<Error>") && !refusal.contains("later"), "{refusal}");
    });
}
