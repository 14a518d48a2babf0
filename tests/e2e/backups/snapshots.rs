//! Snapshots of a real etcd, with no API server.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use hostkeel_tests::process::{Output, shell};
use tempfile::TempDir;

/// Has a page tree of two levels, values of several pages, free pages, and 20 live secrets.
const FILL: &str = r#"
    etcdctl put /registry/namespaces/kube-system "{\"metadata\":{\"uid\":\"$1\"}}"
    for round in 1 2; do
        { echo; for n in $(seq 21); do
            echo "put /registry/secrets/n/$n $(head -c $((n * n * 30)) /dev/urandom | base64 -w0)"
        done; printf '\n\n'; } | etcdctl txn
    done
    etcdctl del /registry/secrets/n/21
    etcdctl compact --physical 5
"#;

pub struct Snapshot {
    dir: TempDir,
}

impl Snapshot {
    /// Its etcd has a network of its own, so this works in any sandbox.
    pub fn of_cluster(uid: &str) -> Self {
        let dir = tempfile::tempdir_in("/dev/shm").unwrap();
        let script = format!(
            "ip link set lo up; etcd --data-dir data 2>log &
            until etcdctl get health; do sleep 0.1; done; {FILL}
            etcdctl snapshot save snapshot.db; kill $!; wait"
        );
        Output::of(
            Command::new("unshare").args(["--net", "bash", "-ec", &script, "-", uid]).current_dir(&dir),
        )
        .success();
        Self { dir }
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.dir.path().join(name)
    }

    pub fn bytes(&self) -> Vec<u8> {
        fs::read(self.path("snapshot.db")).unwrap()
    }

    /// Runs a script beside `snapshot.db`, and gives the file `made` that it makes.
    pub fn derive(&self, made: &str, script: &str) -> PathBuf {
        shell(&format!("cd {:?}; {script}", self.dir.path()));
        self.path(made)
    }
}

/// Commands that pack `snapshot.db` as `packed`. Through a pipe, a zip file's sizes follow its data, as with Go.
pub const GZIP: &str = "gzip -c snapshot.db > packed";
pub const ZLIB: &str = r#"python3 -c "import zlib; open('packed', 'wb').write(zlib.compress(open('snapshot.db', 'rb').read()))""#;
pub const ZIP: &str = r#"python3 -c "import sys, zipfile
with zipfile.ZipFile(sys.stdout.buffer, 'w', zipfile.ZIP_DEFLATED) as z: z.write('snapshot.db')" | cat > packed"#;
pub const STORED_ZIP64: &str = r#"python3 -c "import zipfile
with zipfile.ZipFile('packed', 'w') as z, z.open('s', 'w', force_zip64=True) as f: f.write(open('snapshot.db', 'rb').read())""#;
