//! What is shipped beside the binary. `tests/vm` tests the rest, under real systemd.

mod contents;
mod lifecycle;
mod monitoring;
mod reference;
mod repository;
mod user_data;

use std::path::{Path, PathBuf};
use std::process::Command;

use hostkeel_tests::agent::{binary, repository};
use hostkeel_tests::process::{Output, shell};
use serde_json::Value;

/// Packs the binary under test into `out`, and gives the paths of the .deb and the .rpm.
fn build(out: &Path, revision: &str) -> [PathBuf; 2] {
    let mut command = Command::new(repository("packaging/build"));
    command.arg("--binary").arg(binary()).arg("--out").arg(out).args(["--revision", revision]);
    let listing = Output::of(&mut command).success();
    [".deb", ".rpm"].map(|ending| listing.lines().find(|line| line.ends_with(ending)).unwrap().into())
}

/// A copy of this machine's root whose changes are thrown away. Use it only in a sandbox.
struct Root;

impl Root {
    fn new() -> Self {
        shell(
            "mount -t tmpfs tmpfs /run && cd /run && mkdir root changes work
             mount -t overlay -o lowerdir=/,upperdir=changes,workdir=work overlay root
             for dir in run tmp dev; do mount -t tmpfs tmpfs root/$dir; done
             mknod -m 666 root/dev/null c 1 3
             mount -t proc proc root/proc",
        );
        Self
    }

    fn path(&self, inside: &str) -> PathBuf {
        Path::new("/run/root").join(inside.trim_start_matches('/'))
    }

    fn run(&self, script: &str) -> Output {
        Output::of(Command::new("chroot").arg(self.path("/")).args(["bash", "-euc", script]))
    }

    /// The files and directories named after hostkeel that were made in it.
    fn traces(&self) -> String {
        shell("cd /run && find changes root/run -name '*hostkeel*' ! -type c")
    }
}

fn read(path: &str) -> String {
    std::fs::read_to_string(repository(path)).unwrap()
}

/// A YAML file of this repository, as PyYAML reads it, which is what cloud-init uses.
fn yaml(path: &str) -> Value {
    let script = "import json, sys, yaml; json.dump(yaml.safe_load(open(sys.argv[1])), sys.stdout)";
    Output::of(Command::new("/usr/bin/python3").args(["-c", script]).arg(repository(path))).json()
}

fn strings(list: &Value) -> Vec<&str> {
    list.as_array().unwrap().iter().map(|item| item.as_str().unwrap()).collect()
}
