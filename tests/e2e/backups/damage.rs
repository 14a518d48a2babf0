//! `backup verify --file` beside the real `etcdutl snapshot restore`.

use std::fs;
use std::process::Command;

use hostkeel_tests::agent::Agent;
use hostkeel_tests::kubeadm::etcd_3_5;
use hostkeel_tests::process::Output;
use hostkeel_tests::sandbox;

use super::snapshots::{GZIP, STORED_ZIP64, Snapshot, ZIP, ZLIB};

fn verify(agent: &Agent, bytes: &[u8]) -> Output {
    agent.cli(&["backup", "verify", "--json", "--file", agent.write("file", bytes).to_str().unwrap()])
}

fn restores(agent: &Agent, flags: &[&str]) -> bool {
    let _ = fs::remove_dir_all(agent.path("restored"));
    let mut etcdutl = Command::new(etcd_3_5("etcdutl"));
    etcdutl.args(["snapshot", "restore", "file", "--data-dir=restored"]).args(flags);
    Output::of(etcdutl.current_dir(agent.path(""))).code == 0
}

#[test]
fn the_verdict_on_300_cuts_and_changed_bytes_is_that_of_etcdutl() {
    sandbox::isolated(|| {
        let (agent, whole) = (Agent::new(""), Snapshot::of_cluster("a-a").bytes());
        let (mut random, mut restored) = (fastrand::Rng::with_seed(15), 0);
        for case in 0..300 {
            let (mut bytes, page) = (whole.clone(), 4096 * random.usize(..whole.len() / 4096));
            match case % 6 {
                0 => bytes.truncate(random.usize(..whole.len())),
                // These lengths look like a copied database, and like a snapshot with its hash.
                1 => bytes.truncate(page + 32 * random.usize(..2)),
                2 => bytes[random.usize(..whole.len())] ^= random.u8(1..),
                3 => bytes[page + random.usize(..64)] ^= random.u8(1..),
                4 => bytes[whole.len() - random.usize(1..=40)] ^= random.u8(1..),
                // Often no change, since much of a page is zero.
                _ => bytes[page + random.usize(..4096)] = 0,
            }
            let (ours, theirs) = (verify(&agent, &bytes), restores(&agent, &[]));
            let expected = if theirs { (0, "Ok".into()) } else { (1, "Corrupt".into()) };
            assert_eq!((ours.code, ours.json()["reason"].clone()), expected, "case {case}: {ours:?}");
            restored += usize::from(theirs);
        }
        assert!((1..50).contains(&restored), "{restored}");
    });
}

#[test]
fn each_packing_is_read_and_a_cut_in_it_is_damage() {
    sandbox::isolated(|| {
        let (agent, snapshot, mut random) =
            (Agent::new(""), Snapshot::of_cluster("a-a"), fastrand::Rng::with_seed(15));
        for script in
            [GZIP, ZLIB, ZIP, STORED_ZIP64, "zstd -c snapshot.db > packed", "pzstd -c snapshot.db > packed"]
        {
            let mut packed = fs::read(snapshot.derive("packed", script)).unwrap();
            let report = verify(&agent, &packed).json();
            assert!(
                report["has_hash"] == true && report["secrets"] == 20 && report["revision"] == 5,
                "{script}: {report}"
            );
            assert!(report["message"].as_str().unwrap().ends_with("its owner was not checked"), "{report}");
            let length = packed.len();
            for length in [10, random.usize(..length), length - 60, length - 23, length - 4, length - 1] {
                assert_eq!(
                    verify(&agent, &packed[..length]).json()["reason"],
                    "Corrupt",
                    "{script} cut at {length}"
                );
            }
            packed[length / 2] ^= 1;
            assert_eq!(verify(&agent, &packed).json()["reason"], "Corrupt", "{script}");
        }
        for (script, code, words) in [
            ("head -c 40000 snapshot.db | gzip > packed", 1, "cut short, at 40000 of"),
            ("head -c 200M /dev/zero | gzip -1 > packed", 1, "does not begin as an etcd snapshot"),
            ("bzip2 -c snapshot.db > packed", 3, "format is bzip2"),
            (
                "gpg --homedir . --batch --passphrase p --no-symkey-cache -c < snapshot.db > packed; gpgconf --homedir . --kill all",
                3,
                "gpg",
            ),
            ("openssl enc -aes-256-cbc -nosalt -pbkdf2 -k p < snapshot.db > packed", 3, "perhaps encrypted"),
            // zstd's whole window is read before the first byte comes out.
            ("head -c 16M /dev/urandom | cat snapshot.db - | zstd --zstd=wlog=23 > packed", 1, "SHA-256"),
            ("tar czf packed snapshot.db", 3, "format is tar"),
            ("rm packed; python3 -m zipfile -c packed snapshot.db log", 3, "several entries"),
        ] {
            let output = verify(&agent, &fs::read(snapshot.derive("packed", script)).unwrap());
            assert!(output.code == code && output.stdout.contains(words), "{script}: {output:?}");
        }
        let output =
            verify(&agent, &fs::read(snapshot.derive("packed", "head -c -32 snapshot.db > packed")).unwrap());
        assert!(output.code != 0 && output.stdout.contains("lacks its last 32 bytes"), "{output:?}");
        assert_eq!(agent.cli(&["backup", "verify", "--file", "/dev/zero"]).code, 1);
        assert_eq!(agent.cli(&["backup", "verify", "--file", "/absent"]).code, 2);
    });
}

#[test]
fn a_copied_database_is_checked_by_its_page_tree() {
    sandbox::isolated(|| {
        let (agent, snapshot) = (Agent::new(""), Snapshot::of_cluster("a-a"));
        let copy = fs::read(snapshot.path("data/member/snap/db")).unwrap();
        let verify = |agent: &Agent, bytes: &[u8]| {
            agent.write("file", bytes);
            agent.cli(&["backup", "verify", "--json", "--file", agent.write("db", bytes).to_str().unwrap()])
        };
        let report = verify(&agent, &copy).json();
        assert!(restores(&agent, &["--skip-hash-check"]));
        assert!(
            report["reason"] == "Ok" && report["secrets"] == 20 && report["cluster"] == "a-a",
            "{report}"
        );
        assert!(
            report["has_hash"] == false && report["message"].as_str().unwrap().contains("no hash"),
            "{report}"
        );

        let restored = agent.path("restored/member/snap/db");
        agent.cli(&["backup", "verify", "--file", restored.to_str().unwrap()]).success();

        // A page that is in use is missed, and a free one is not.
        let mut codes = Vec::new();
        for page in
            (2..snapshot.bytes().len() / 4096).filter(|&page| copy[page * 4096..][..8] == page.to_le_bytes())
        {
            let mut bytes = copy.clone();
            bytes[page * 4096..][..4096].fill(0);
            codes.push(verify(&agent, &bytes).code);
            let mut status = Command::new(etcd_3_5("etcdutl"));
            let theirs = Output::of(status.args(["snapshot", "status"]).arg(agent.path("file")));
            assert_eq!(codes.last() == Some(&0), theirs.code == 0, "page {page}: {theirs:?}");
        }
        assert!(codes.contains(&0) && codes.contains(&1), "{codes:?}");
    });
}
