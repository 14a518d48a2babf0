//! Reads the files that a program needs, as a Go program would. Only their public facts are kept.

use std::collections::BTreeMap;
use std::io::ErrorKind;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use rustls::pki_types::CertificateDer;
use secrecy::ExposeSecret;

use super::settings::Settings;
use crate::remote::kubeconfig::Kubeconfig;
use crate::remote::tls::public_key::{self, PublicKey};
use crate::remote::tls::{Bundle, Pem};
use crate::yaml::Node;
use crate::{input, yaml};

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Certificates,
    PrivateKey,
    /// Public keys, or private keys or certificates that stand for them.
    PublicKeys,
}

/// What a PEM file holds.
#[derive(Clone, Default)]
pub struct Content {
    /// The file, and for a kubeconfig its field.
    pub place: String,
    pub certificates: Vec<CertificateDer<'static>>,
    pub keys: Vec<PublicKey>,
}

/// A file that would stop the program.
pub struct Unusable {
    pub place: String,
    /// What names the file, such as `--tls-cert-file`.
    pub source: String,
    /// It follows the file's name in a sentence, and never quotes the file.
    pub why: String,
}

/// Tells whether a file has changed: its inode, its size and its ctime.
type Stamp = Option<(u64, u64, i64, i64)>;

#[derive(Clone, Default)]
pub struct Stamps(BTreeMap<PathBuf, Stamp>);

impl Stamps {
    /// Call it before the file is read. It blocks.
    pub fn note(&mut self, path: &Path) {
        self.0.entry(path.into()).or_insert_with(|| stamp(path));
    }

    /// It blocks.
    pub fn are_current(&self) -> bool {
        self.0.iter().all(|(path, old)| stamp(path) == *old)
    }

    pub fn paths(&self) -> Vec<PathBuf> {
        self.0.keys().cloned().collect()
    }
}

fn stamp(path: &Path) -> Stamp {
    let file = path.metadata().ok()?;
    // The files in a data directory come and go all the time.
    Some(if file.is_dir() {
        (file.ino(), 0, 0, 0)
    } else {
        (file.ino(), file.size(), file.ctime(), file.ctime_nsec())
    })
}

/// Its methods block. Each gives nothing for a file that is unusable, or that the agent cannot judge.
#[derive(Default)]
pub struct Reader {
    pub stamps: Stamps,
    pub unusable: Vec<Unusable>,
}

impl Reader {
    /// For another program's files. What is wrong with them is that program's fault.
    pub fn quietly<T>(&mut self, read: impl FnOnce(&mut Self) -> T) -> T {
        let before = self.unusable.len();
        let result = read(self);
        self.unusable.truncate(before);
        result
    }

    fn refuse<T>(&mut self, place: impl ToString, source: &str, why: impl Into<String>) -> Option<T> {
        self.unusable.push(Unusable { place: place.to_string(), source: source.into(), why: why.into() });
        None
    }

    pub fn exists(&mut self, path: &Path, source: &str) -> Option<()> {
        self.stamps.note(path);
        match path.metadata().map_err(|error| error.kind()) {
            Ok(_) => Some(()),
            Err(ErrorKind::NotFound | ErrorKind::NotADirectory) => {
                self.refuse(path.display(), source, "is missing")
            }
            Err(_) => None,
        }
    }

    fn bytes(&mut self, path: &Path, source: &str) -> Option<Vec<u8>> {
        self.exists(path, source)?;
        if path.is_dir() {
            return self.refuse(path.display(), source, "is a directory");
        }
        let bytes = input::read(path, input::FILE_LIMIT).ok()?;
        if bytes.iter().all(|byte| *byte == 0 || byte.is_ascii_whitespace()) {
            return self.refuse(path.display(), source, "is empty");
        }
        Some(bytes)
    }

    pub fn yaml(&mut self, path: &Path, source: &str) -> Option<Node> {
        let bytes = self.bytes(path, source)?;
        let parsed = input::decode(&bytes).map_err(anyhow::Error::from).and_then(|text| yaml::parse(&text));
        match parsed {
            Ok(map @ Node::Map(_)) => Some(map),
            Ok(_) => self.refuse(path.display(), source, "holds no settings"),
            Err(error) => self.refuse(path.display(), source, format!("does not parse ({error})")),
        }
    }

    /// The files that it names have their paths on the host, and are left out if they have none.
    pub fn kubeconfig(&mut self, settings: &Settings, flag: &str) -> Option<Kubeconfig> {
        let (path, source) = (settings.file(flag)?, format!("--{flag}"));
        self.yaml(&path, &source)?;
        let Ok(mut kubeconfig) = Kubeconfig::read(&path) else {
            return self.refuse(path.display(), &source, "has no current context with a server and a user");
        };
        let identity = &mut kubeconfig.identity;
        for pem in [&mut identity.ca, &mut identity.cert, &mut identity.key] {
            if let Some(Pem::File(file)) = pem {
                *pem = settings.on_host(file).map(Pem::File);
            }
        }
        Some(kubeconfig)
    }

    pub fn pem_of_flag(&mut self, settings: &Settings, flag: &str, kind: Kind) -> Option<Content> {
        self.pem(&Pem::File(settings.file(flag)?), &format!("--{flag}"), kind)
    }

    pub fn pem(&mut self, pem: &Pem, source: &str, kind: Kind) -> Option<Content> {
        if let Pem::File(path) = pem {
            self.bytes(path, source)?;
        }
        let Ok(bytes) = pem.read() else { return self.refuse(pem, source, "cannot be decoded") };
        match Content::parse(bytes.expose_secret(), kind) {
            Ok(content) => Some(Content { place: pem.to_string(), ..content }),
            Err(why) => self.refuse(pem, source, why),
        }
    }
}

impl Content {
    fn parse(bytes: &[u8], kind: Kind) -> Result<Self, &'static str> {
        // Go finds a block only at the start of a line.
        if !bytes.split(|&byte| byte == b'\n').any(|line| line.starts_with(b"-----BEGIN ")) {
            return Err("is not PEM in plain ASCII, with no byte-order mark or indent");
        }
        let certificates = Bundle::parse(bytes).certificates;
        let of_certificates = certificates.iter().map(|der| public_key::of_certificate(der));
        let (keys, lack): (Vec<_>, _) = match kind {
            Kind::Certificates => (of_certificates.take(1).collect(), "holds no whole certificate"),
            Kind::PrivateKey => {
                (public_key::of_private_keys(bytes), "holds no whole, unencrypted private key")
            }
            Kind::PublicKeys => {
                let keys = [public_key::of_public_keys(bytes), public_key::of_private_keys(bytes)].concat();
                (of_certificates.chain(keys).collect(), "holds no whole key")
            }
        };
        if keys.is_empty() { Err(lack) } else { Ok(Self { place: String::new(), certificates, keys }) }
    }
}
