//! Verifying a snapshot that real etcd 3.5 wrote, beside the tools that only hash it or restore it.

use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Instant;

use base64::prelude::{BASE64_STANDARD, Engine};
use hostkeel_tests::agent::{Agent, binary};
use hostkeel_tests::kubeadm::etcd_3_5;
use hostkeel_tests::process::{Background, shell};
use hostkeel_tests::wait;
use serde_json::json;

use crate::http;
use crate::measure::{Cost, cpu_during, mebibytes, row};

const ETCD: &str = "127.0.0.1:2379";

/// etcd keeps its last 5,000 transactions in memory, so each must be small.
const BATCH: usize = 32;

pub fn run(with_8_gib: bool) {
    let dir = tempfile::tempdir().unwrap();
    let mut etcd = Command::new(etcd_3_5("etcd"));
    etcd.args([
        "--unsafe-no-fsync",
        "--quota-backend-bytes=10000000000",
        "--snapshot-count=1000",
        "--data-dir=data",
    ]);
    let _etcd = Background::spawn(etcd.current_dir(&dir).stderr(Stdio::null()));
    wait::for_value(|| http::send(ETCD, "GET", "/health", "", ""));
    let (mut random, mut written) = (fastrand::Rng::with_seed(1), 0);
    for mebibytes in [102, 1024, 8192].into_iter().filter(|size| with_8_gib || *size < 8192) {
        while database_size() < mebibytes << 20 {
            put_batch(&mut random, written);
            written += BATCH;
        }
        let snapshot = dir.path().join("backups/snapshot.db");
        shell(&format!(
            "mkdir -p {:?}; {:?} snapshot save {snapshot:?}; sync",
            snapshot.parent().unwrap(),
            etcd_3_5("etcdctl")
        ));
        let size = format!("{} MiB with {written} keys", snapshot.metadata().unwrap().len() >> 20);
        row(&format!("Verify {size}"), Cost::median_of(3, &verify(&snapshot)));
        if mebibytes == 1024 {
            compare(&snapshot);
        }
        if mebibytes >= 1024 {
            in_the_daemon(&snapshot);
        }
    }
}

fn database_size() -> u64 {
    let status = http::send(ETCD, "POST", "/v3/maintenance/status", "", "{}").unwrap();
    serde_json::from_str::<serde_json::Value>(&status).unwrap()["dbSize"].as_str().unwrap().parse().unwrap()
}

/// One value in ten is a secret, which does not compress. The others compress about as Kubernetes objects do.
fn put_batch(random: &mut fastrand::Rng, first: usize) {
    let words =
        ["metadata", "containers", "f:status", "kubernetes.io/", "2031-03-04T05:06:07Z", "/var/run/secrets"];
    let put = |number: usize| {
        let length = random.usize(1000..7000);
        let (resource, mut value) = if number.is_multiple_of(10) {
            (
                "secrets",
                b"k8s:enc:aescbc:v1:key1:"
                    .iter()
                    .copied()
                    .chain((0..length).map(|_| random.u8(..)))
                    .collect(),
            )
        } else {
            ("pods", b"k8s\0".to_vec())
        };
        while value.len() < length {
            value.extend(words[random.usize(..words.len())].bytes().chain([random.u8(..)]));
        }
        let key = format!("/registry/{resource}/default/object-{number}");
        json!({"requestPut": {"key": BASE64_STANDARD.encode(key), "value": BASE64_STANDARD.encode(value)}})
    };
    let body = json!({"success": Vec::from_iter((first..first + BATCH).map(put))});
    http::send(ETCD, "POST", "/v3/kv/txn", "", &body.to_string()).unwrap();
}

fn verify(file: &Path) -> Command {
    let mut command = Command::new(binary());
    command.args(["--config", "/absent.toml", "backup", "verify", "--file"]).arg(file);
    command
}

fn compare(snapshot: &Path) {
    let (packed, restored) =
        (snapshot.with_file_name("../packed.gz"), snapshot.with_file_name("../restored"));
    let script = |text: String| Cost::median_of(3, Command::new("sh").args(["-c", &text]));
    row("  openssl dgst -sha256", script(format!("openssl dgst -sha256 {snapshot:?}")));
    let etcdutl = etcd_3_5("etcdutl");
    let restore =
        format!("{etcdutl:?} snapshot restore {snapshot:?} --data-dir {restored:?} && rm -r {restored:?}");
    row("  etcdutl snapshot restore", script(restore));
    shell(&format!("gzip <{snapshot:?} >{packed:?}; sync"));
    let size = packed.metadata().unwrap().len() >> 20;
    row(&format!("  verify it as {size} MiB of gzip"), Cost::median_of(3, &verify(&packed)));
    row("  gzip -dc | openssl dgst -sha256", script(format!("gzip -dc {packed:?} | openssl dgst -sha256")));
}

fn in_the_daemon(snapshot: &Path) {
    let url = format!("file://{}/", snapshot.parent().unwrap().display());
    let (agent, start) =
        (Agent::running(&format!("[backup.main]\nurl = '{url}'\nverify = true")), Instant::now());
    let [cpu] = cpu_during([agent.pid()], || drop(agent.cli(&["wait", "--timeout=20m", "backup"]).success()));
    let (seconds, peak) = (start.elapsed().as_secs_f64(), mebibytes(agent.pid(), "VmHWM"));
    row("  in the daemon", format!("{seconds:.0} s at {cpu:.0}% of a core, {peak:.1} MiB at the peak"));
}
