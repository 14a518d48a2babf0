//! When a backup is downloaded, and downloads that go wrong, on a simulator of Azure Blob.

use std::sync::{Arc, Mutex};
use std::time::SystemTime;

use hostkeel_tests::agent::Agent;
use hostkeel_tests::imds::Imds;
use hostkeel_tests::server::{Response, Server};
use hostkeel_tests::{sandbox, wait};

use super::snapshots::Snapshot;

/// Its name, its listed size, and the answer to a download.
type Blob = (&'static str, usize, Response);

struct Store {
    server: Server,
    imds: Imds,
    blobs: Arc<Mutex<Vec<Blob>>>,
}

fn body(stated_length: Option<usize>, bytes: &[u8]) -> Response {
    let length = stated_length.map(|length| format!("Content-Length: {length}\r\n")).unwrap_or_default();
    Response::Raw(
        [format!("HTTP/1.1 200 OK\r\n{length}Connection: close\r\n\r\n").as_bytes(), bytes].concat(),
    )
}

impl Store {
    fn new() -> Self {
        let blobs: Arc<Mutex<Vec<Blob>>> = Arc::default();
        let (served, now) = (blobs.clone(), httpdate::fmt_http_date(SystemTime::now()));
        let server = Server::start(move |request| {
            let blobs = served.lock().unwrap();
            if let Some((.., answer)) =
                blobs.iter().find(|(name, ..)| request.url.path() == format!("/a/c/{name}"))
            {
                return answer.clone();
            }
            let entry = |name, size, time: &str| {
                format!(
                    "<Blob><Name>{name}</Name><Properties><Last-Modified>{time}</Last-Modified>\
                     <Content-Length>{size}</Content-Length></Properties></Blob>"
                )
            };
            let entries: String = blobs.iter().map(|(name, size, _)| entry(*name, *size, &now)).collect();
            let undated = entry("undated", 1, "Mon, 01 Jan 1601 00:00:00 GMT");
            Response::new(
                200,
                format!("<EnumerationResults><Blobs>{entries}{undated}</Blobs></EnumerationResults>"),
            )
        });
        Self { server, imds: Imds::fresh(3600), blobs }
    }

    fn put(&self, name: &'static str, size: usize, answer: Response) {
        let mut blobs = self.blobs.lock().unwrap();
        blobs.retain(|(other, ..)| *other != name);
        blobs.push((name, size, answer));
    }

    fn put_bytes(&self, name: &'static str, bytes: &[u8]) {
        self.put(name, bytes.len(), body(Some(bytes.len()), bytes));
    }

    fn config(&self, keys: &str) -> String {
        let backup = format!(
            "[backup.main]\nurl = '{}/a/c/'\ntoken = 't'\nverify = true\nevery = '100ms'\n",
            self.server.url
        );
        self.imds.section("t") + &backup + keys
    }

    /// The names that have been downloaded whole, once three more listings have been made.
    fn downloads(&self) -> String {
        let listings =
            || self.server.requests().iter().filter(|request| request.url.path() == "/a/c").count();
        let before = listings();
        wait::until("the agent lists again", || listings() >= before + 3);
        let requests = self.server.requests();
        let whole = requests.iter().filter(|request| request.header("range").is_none());
        whole.filter_map(|request| request.url.path().strip_prefix("/a/c/")).collect()
    }
}

#[test]
fn a_backup_is_downloaded_only_when_it_is_due() {
    sandbox::isolated(|| {
        let (store, whole) = (Store::new(), Snapshot::of_cluster("a-a").bytes());
        store.put_bytes("1", &whole);
        let mut agent = Agent::running(&store.config(""));
        agent.await_reason("backup:main", "Ok");
        agent.stop();
        agent.start();
        assert!(agent.await_reason("backup:main", "Ok").message.contains("1 was verified"));
        assert_eq!(agent.check("backup:main").reason, "Ok");
        // Its first bytes raise no doubt.
        let damaged = [&whole[..whole.len() - 32], &[0; 32]].concat();
        store.put_bytes("2", &damaged);
        assert_eq!(store.downloads(), "1");

        for _ in 0..2 {
            agent.stop();
            agent.start();
            assert!(
                agent.await_reason("backup:main", "Corrupt").message.contains("newest good backup is 1,")
            );
            assert_eq!(store.downloads(), "12");
        }
        store.put_bytes("3", &whole);
        agent.await_reason("backup:main", "Ok");
        assert_eq!(store.downloads(), "123");

        // The stored bytes go bad, and the listing does not show it.
        store.put_bytes("3", &damaged);
        agent.reload(&store.config("verify_every = '1s'"));
        agent.await_reason("backup:main", "Corrupt");
    });
}

#[test]
fn an_archived_backup_is_named_as_that_and_is_not_asked_for_again() {
    sandbox::isolated(|| {
        let store = Store::new();
        store.put("1", 9999, Response::new(409, "<Error><Code>BlobArchived</Code></Error>"));
        let agent = Agent::running(&store.config(""));
        let unknown = agent.await_reason("backup:main", "CheckFailed");
        assert!(
            unknown.message.contains("archive tier") && unknown.hint.contains("Rehydrate"),
            "{unknown:?}"
        );
        assert_eq!(store.downloads(), "1");
    });
}

#[test]
fn a_download_that_goes_wrong_is_unknown_and_is_tried_again() {
    sandbox::isolated(|| {
        let (store, whole) = (Store::new(), Snapshot::of_cluster("a-a").bytes());
        let (mut agent, length) = (Agent::new(&store.config("")), whole.len());
        let elsewhere = Server::start(|_| Response::Close);
        for (answer, words) in [
            (body(Some(length), &whole[..8192]), "the download broke off"),
            (body(None, &whole[..8192]), "sent 8192 bytes"),
            (body(None, &whole.repeat(2)), "and it has listed"),
            (Response::new(200, "<html>Please sign in</html>"), "offers 27 bytes"),
            (Response::new(403, ""), "answers 403"),
            (Response::new(404, ""), "answers 404"),
            (Response::new(307, "").with_header("Location", &elsewhere.url), "redirect"),
            (Response::Drip, "less than 256 KiB of it came in 20s"),
        ] {
            store.put("1", length, answer);
            let checked = agent.check("backup:main");
            assert!(
                checked.reason == "CheckFailed" && checked.message.contains(words),
                "{words}: {checked:?}"
            );
        }
        assert!(elsewhere.requests().is_empty());
        store.put("1", 1 << 40, Response::Flood);
        assert!(agent.check("backup:main").message.contains("does not begin as an etcd snapshot"));

        store.put("1", length, body(Some(length), &whole[..length - 32]));
        agent.start();
        agent.await_reason("backup:main", "CheckFailed");
        store.put_bytes("1", &whole);
        assert!(agent.await_reason("backup:main", "Ok").message.contains("is whole"));
        assert!(!agent.log().contains("Corrupt"), "{}", agent.log());
    });
}
