//! Reads the certificates of a section's files. Only their public facts are kept.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use super::expiry::Found;
use super::paths::{MAX_FILES, Matches, is_glob};
use crate::host::settle;
use crate::input;
use crate::remote::Error;
use crate::remote::kubeconfig::Kubeconfig;
use crate::remote::tls::{Certificate, Pem};

/// Each is a series in the metrics.
const MAX_CERTIFICATES: usize = 2000;

#[derive(Default)]
pub struct Inventory {
    pub certificates: Vec<Found>,
    pub embedded: Vec<Embedded>,
    pub problems: Vec<Error>,
    /// The files that should hold certificates, whether or not they do.
    pub files: BTreeSet<PathBuf>,
    /// Further names whose change could change the result. `DIRECTORY/*` is any name in a directory.
    pub watched: BTreeSet<PathBuf>,
}

/// A client certificate inside a kubeconfig. A program reads it once, at its start.
pub struct Embedded {
    pub kubeconfig: PathBuf,
    /// The kubeconfig's path without symlinks.
    pub real_path: PathBuf,
    pub certificate: Certificate,
    pub mtime: SystemTime,
    pub ctime: SystemTime,
}

impl Inventory {
    /// `known` are the files of the last look. It blocks.
    pub fn read(paths: &[PathBuf], known: &BTreeSet<PathBuf>) -> Self {
        let mut inventory = Self::default();
        for path in paths {
            let added =
                if is_glob(path) { inventory.add_glob(path, known) } else { inventory.add(path, true) };
            inventory.problems.extend(added.err());
        }
        inventory
    }

    pub fn is_settled(&self) -> bool {
        settle::are_settled(&Vec::from_iter(self.files.iter().cloned()), self.problems.is_empty())
    }

    fn add_glob(&mut self, glob: &Path, known: &BTreeSet<PathBuf>) -> Result<(), Error> {
        let Matches { files, directories, absent, .. } = Matches::of(glob)?;
        self.watched.extend(directories.iter().map(|directory| directory.join("*")).chain(absent));
        for file in &files {
            let is_named_so = file.extension().is_some_and(|end| end == "crt" || end == "cer");
            let added = self.add(file, is_named_so || known.contains(file));
            self.problems.extend(added.err());
        }
        if files.iter().any(|file| self.files.contains(file)) {
            return Ok(());
        }
        // Its directory shows whether a file was deleted just now.
        self.files.insert(glob.into());
        let what = if files.is_empty() { "no file" } else { "no certificate and no kubeconfig" };
        Err(Error::Absent(format!("{} matches {what}", glob.display())))
    }

    /// A glob may match keys and other programs' settings too. They are passed over, unless `is_expected`.
    fn add(&mut self, file: &Path, is_expected: bool) -> Result<(), Error> {
        if self.files.contains(file) {
            return Ok(());
        }
        if self.files.len() >= MAX_FILES || self.certificates.len() > MAX_CERTIFICATES {
            let limit = format!("{MAX_FILES} files or {MAX_CERTIFICATES} certificates");
            return Err(Error::Failed(format!("{} is beyond the limit of {limit}", file.display())));
        }
        let text = input::read_text(file);
        let has = |mark: &str| text.as_ref().is_ok_and(|text| text.contains(mark));
        let is_kubeconfig = has("clusters:") || has("\"clusters\"") || has("current-context");
        let is_blank = text.as_ref().is_ok_and(|text| text.trim().is_empty());
        // What cannot be read may be a certificate, if its name fits. What is not text, or is too large, is not one.
        let is_unreadable = text.as_ref().is_err_and(|error| error.cause.raw_os_error().is_some());
        let name = file.file_name().unwrap_or_default().to_string_lossy();
        let is_suspect =
            (is_blank || is_unreadable) && [".conf", ".pem", "config"].iter().any(|end| name.ends_with(end));
        if !(is_expected || is_kubeconfig || is_suspect || has("-----BEGIN CERTIFICATE")) {
            self.watched.insert(file.into());
            return Ok(());
        }
        self.files.insert(file.into());
        if is_kubeconfig { self.add_kubeconfig(file, &text?) } else { self.add_pem(&Pem::File(file.into())) }
    }

    fn add_kubeconfig(&mut self, file: &Path, text: &str) -> Result<(), Error> {
        let identity = Kubeconfig::parse(file, text)?.identity;
        for pem in [&identity.ca, &identity.cert].into_iter().flatten() {
            if pem.path() == file || self.files.insert(pem.path().into()) {
                let added = self.add_pem(pem);
                self.problems.extend(added.err());
            }
        }
        if let Some(pem @ Pem::Embedded { .. }) = &identity.cert {
            self.embedded.extend(Embedded::read(file, pem));
        }
        Ok(())
    }

    fn add_pem(&mut self, pem: &Pem) -> Result<(), Error> {
        self.certificates.extend(Found::in_pem(pem)?);
        Ok(())
    }
}

impl Embedded {
    fn read(kubeconfig: &Path, pem: &Pem) -> Option<Self> {
        Some(Self {
            kubeconfig: kubeconfig.into(),
            real_path: kubeconfig.canonicalize().ok()?,
            certificate: pem.certificates().ok()?.into_iter().next()?,
            mtime: kubeconfig.metadata().ok()?.modified().ok()?,
            ctime: settle::change_time(kubeconfig)?,
        })
    }
}
