//! The way in for `fuzz/`.

use std::fs;
use std::path::{Path, PathBuf};

use crate::host::disk::mountinfo;
use crate::remote::etcd::encryption::{Keys, Tally};
use crate::remote::kubeconfig::Kubeconfig;
use crate::remote::openstack::credentials;
use crate::remote::{azure, s3};
use crate::token::config as token;
use crate::watch::Config;
use crate::watch::backup::snapshot;
use crate::watch::{etcd, file};

/// Feeds all but the first byte to the parser that the first byte names. Only a panic, a hang or
/// runaway memory counts, so results are dropped.
pub fn parse(scratch: &Path, input: &[u8]) {
    let Some((parser, bytes)) = input.split_first() else { return };
    let text = String::from_utf8_lossy(bytes);
    let saved = |name: &str| -> PathBuf {
        let path = scratch.join(char::from(*parser).to_string()).join(name);
        fs::create_dir_all(path.parent().unwrap()).and_then(|()| fs::write(&path, bytes)).unwrap();
        path
    };
    match parser {
        b'a' => drop(azure::CloudConfig::parse(&text)),
        b'b' => drop(s3::Settings { credentials: Some(saved("file")), ..Default::default() }.account()),
        b'c' => drop(Config::parse(Path::new("/fuzz.toml"), &text)),
        b'd' => drop(crate::duration::parse(&text)),
        b'e' => {
            // An encryption config, a key in etcd and a value, with a zero byte between them.
            let mut parts = bytes.splitn(3, |byte| *byte == 0);
            let [config, key, value] = [(); 3].map(|()| parts.next().unwrap_or_default());
            if let Ok(keys) = Keys::parse(Path::new("/keys"), &String::from_utf8_lossy(config)) {
                Tally::default().add(&keys, key, value);
            }
        }
        b'g' => drop(Kubeconfig::parse(&scratch.join("kubeconfig"), &text)),
        b'i' => drop(crate::remote::etcd::Metrics::parse(bytes)),
        b'k' => drop(credentials::load(&token::Keystone {
            credentials: Some(saved("file")),
            ..Default::default()
        })),
        b'm' => drop(mountinfo::Table::parse(bytes).map(|table| table.holder(Path::new("/a/b")).cloned())),
        b'n' => {
            saved("etc/kubernetes/azure.json");
            saved("etc/kubernetes/manifests/pod.yaml");
            saved("etc/rancher/k3s/config.yaml");
            saved("var/lib/rancher/k3s/server/db/etcd/config");
            crate::node::Layout::read(&scratch.join("n"));
        }
        b'p' => drop(file::content::Content::parse(bytes.into())),
        b'q' => drop(crate::remote::quote(&text, &["secret"])),
        b's' => drop(snapshot::read(&mut &*bytes, None, &mut |_| Ok(()))),
        b't' => snapshot::sample::read_changed(bytes),
        b'u' => drop(etcd::cluster::uid(bytes)),
        b'x' => drop(azure::credentials::Certificate::parse(bytes, "p")),
        _ => {}
    }
}
