//! The certificates of one connection, for `[etcd]` and `[reach]`.

use std::path::Path;

use super::expiry::Found;
use super::paths::Matches;
use crate::host::unblock;
use crate::remote::tls::{Certificate, Identity, Loaded, Pem};

/// The client's certificates, each with its file.
pub fn presented(identity: &Identity, loaded: &Loaded) -> Vec<Found> {
    let found = |pem: &Pem, certificate: &Certificate| Found {
        certificate: certificate.clone(),
        file: pem.path().into(),
        place: format!("in {pem}"),
    };
    // A root in the client's file is not the one that the server goes by.
    let chain = loaded
        .presented
        .iter()
        .enumerate()
        .filter(|(index, link)| *index == 0 || link.subject != link.issuer);
    chain.filter_map(|(_, certificate)| Some(found(identity.cert.as_ref()?, certificate))).collect()
}

/// Finds the file of a server on this host. Installers keep it beside the client's files, or in `pki/` there.
#[derive(Default)]
pub struct ServerFile {
    last: Option<Found>,
}

impl ServerFile {
    /// Searches only when the server shows a new certificate.
    pub async fn find(&mut self, identity: &Identity, certificate: Certificate) -> Found {
        if let Some(last) = self.last.as_ref().filter(|last| last.certificate == certificate) {
            return last.clone();
        }
        let (files, wanted) = (identity.files(), certificate.clone());
        let file = unblock(move || {
            let directories =
                files.iter().filter_map(|file| glob::Pattern::escape(file.parent()?.to_str()?).into());
            let globs = directories
                .flat_map(|dir| ["*.crt", "*.pem", "pki/*.crt"].map(|end| Path::new(&dir).join(end)));
            let mut candidates =
                globs.filter_map(|glob| Matches::of(&glob).ok()).flat_map(|found| found.files);
            candidates
                .find(|file| Pem::File(file.clone()).certificates().is_ok_and(|all| all.contains(&wanted)))
        })
        .await;
        let place = file
            .as_ref()
            .map_or("of the server".into(), |file| format!("of the server, in {},", file.display()));
        self.last.insert(Found { certificate, file: file.unwrap_or_default(), place }).clone()
    }
}
