//! The published files, under damage, kills and a full tmpfs.

use std::collections::HashSet;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use hostkeel_tests::agent::Agent;
use hostkeel_tests::imds::{self, Imds};
use hostkeel_tests::process::{Background, shell};
use hostkeel_tests::sandbox::isolated;
use hostkeel_tests::wait;

/// Reads a token's files over and over, and panics at a missing, empty or partial one.
struct Reader {
    stop: Arc<AtomicBool>,
    thread: JoinHandle<usize>,
}

impl Reader {
    fn start(dir: PathBuf) -> Self {
        let stop = Arc::<AtomicBool>::default();
        let stopped = stop.clone();
        let thread = thread::spawn(move || {
            let mut seen = HashSet::new();
            while !stopped.load(Ordering::Relaxed) {
                let token = fs::read_to_string(dir.join("token")).unwrap();
                let json: serde_json::Value =
                    serde_json::from_slice(&fs::read(dir.join("token.json")).unwrap()).unwrap();
                assert!(
                    imds::claims(&token).is_some() && imds::claims(json["token"].as_str().unwrap()).is_some()
                );
                seen.insert(token);
                thread::yield_now();
            }
            seen.len()
        });
        Self { stop, thread }
    }

    /// The number of different tokens that it read.
    fn finish(self) -> usize {
        self.stop.store(true, Ordering::Relaxed);
        self.thread.join().unwrap()
    }
}

#[test]
fn a_reader_sees_only_whole_files_across_1000_publications_and_random_kills() {
    isolated(|| {
        let (imds, mut random) = (Imds::fresh(3600), fastrand::Rng::with_seed(1));
        let mut agent = Agent::running(&imds.section("t"));
        agent.await_reason("token:t", "Ok");
        let inode = agent.path("run/tokens/t").metadata().unwrap().ino();
        let reader = Reader::start(agent.path("run/tokens/t"));
        for _ in 0..250 {
            for _ in 0..4 {
                assert!(agent.cli(&["refresh", "t"]).success().contains(" changed"));
            }
            agent.kill();
            agent.start();
            // The kill falls in or near the publication that follows this request.
            let asked = imds.server.requests().len();
            if random.bool() {
                let _refresh = Background::spawn(
                    agent
                        .command(&["refresh", "t"])
                        .stdout(std::process::Stdio::null())
                        .stderr(std::process::Stdio::null()),
                );
                while imds.server.requests().len() == asked {
                    thread::yield_now();
                }
                thread::sleep(Duration::from_micros(random.u64(..3000)));
                agent.kill();
                agent.start();
            }
        }
        assert!(reader.finish() > 100);
        assert_eq!(agent.path("run/tokens/t").metadata().unwrap().ino(), inode);
        assert_eq!(shell(&format!("find {:?} -name 't.*' ! -name t.token", agent.path("run/private"))), "");
    });
}

/// Puts runtime_dir on a small tmpfs, and gives a function that fills it.
pub fn small_runtime_dir(agent: &Agent) -> impl Fn() + use<> {
    let run = agent.path("run").display().to_string();
    shell(&format!("mkdir -p {run} && mount -t tmpfs -o size=256k tmpfs {run}"));
    move || drop(shell(&format!("! cat /dev/zero > {run}/filler")))
}

#[test]
fn the_token_of_an_earlier_identity_is_not_handed_out_from_a_full_tmpfs() {
    isolated(|| {
        let imds = Imds::fresh(3600);
        let mut agent = Agent::new(&imds.section("t"));
        let fill = small_runtime_dir(&agent);
        agent.start();
        agent.await_reason("token:t", "Ok");
        fill();
        imds.set_fault(Some(imds::error(400, "Identity not found")));
        agent.reload(&(imds.section("t") + "client_id = 'other'"));
        assert!(agent.await_reason("token:t", "Rejected").message.contains("client id other"));
        assert_eq!(agent.cli(&["token", "t"]).code, 1);
    });
}

#[test]
fn a_full_tmpfs_leaves_the_old_files_whole_and_is_reported() {
    isolated(|| {
        let imds = Imds::fresh(3600);
        let mut agent = Agent::new(&imds.section("t"));
        let run = agent.path("run").display().to_string();
        let fill = small_runtime_dir(&agent);
        agent.start();
        agent.await_reason("token:t", "Ok");
        let (token, reader) = (agent.token("t"), Reader::start(agent.path("run/tokens/t")));
        fill();
        assert_eq!(agent.cli(&["refresh", "t"]).code, 1);
        assert!(agent.await_reason("token:t", "PublishFailed").message.contains("No space"));
        assert_eq!(agent.token("t"), token);
        shell(&format!("rm {run}/filler"));
        agent.await_reason("token:t", "Ok");
        assert_ne!(agent.token("t"), token);
        reader.finish();
        shell(&format!("umount -l {run}"));
    });
}

#[test]
fn damage_is_put_right_from_memory() {
    isolated(|| {
        let imds = Imds::fresh(3600);
        let agent = Agent::running(&(imds.section("t") + "owner = 'nobody'\ngroup = '10011'\nmode = '0440'"));
        let (token, file, victim) =
            (agent.token("t"), agent.token_file("t", "token"), agent.write("victim/token", "theirs"));
        for damage in [
            "rm tokens/t/token",
            ": > tokens/t/token",
            "echo edited >> tokens/t/token",
            "chown 0:0 tokens/t/token",
            "chmod 666 tokens/t/token",
            "ln -sf ../../../victim/token tokens/t/token",
            "mv tokens/t tokens/moved",
            "rm -rf tokens/t || true",
            "rm -rf tokens || true",
            "cd .. && rm -rf run || true",
        ] {
            shell(&format!("cd {} && {damage}", agent.path("run").display()));
            wait::until(damage, || {
                let access = file.symlink_metadata().map(|found| (found.uid(), found.gid(), found.mode()));
                access.ok() == Some((65534, 10011, 0o100440))
                    && fs::read_to_string(&file).ok().as_ref() == Some(&token)
            });
        }
        assert_eq!(fs::read_to_string(victim).unwrap(), "theirs");
        agent.await_reason("token:t", "Ok");
        assert_eq!((imds.server.requests().len(), agent.cli(&["run"]).code), (1, 1));
    });
}
