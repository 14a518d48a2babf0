//! PEM text, in a file of its own or inside a kubeconfig.

use std::fmt::{self, Display};
use std::path::{Path, PathBuf};

use base64::prelude::{BASE64_STANDARD, Engine};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use secrecy::{ExposeSecret, SecretSlice, SecretString};

use super::Certificate;
use crate::input;
use crate::remote::Error;

/// It displays as its place, never as its content.
#[derive(Clone)]
pub enum Pem {
    File(PathBuf),
    Embedded { kubeconfig: PathBuf, field: &'static str, base64: SecretString },
}

impl Display for Pem {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::File(path) => path.display().fmt(f),
            Self::Embedded { kubeconfig, field, .. } => write!(f, "{} ({field})", kubeconfig.display()),
        }
    }
}

/// The methods that read a file block.
impl Pem {
    /// The file that holds it.
    pub fn path(&self) -> &Path {
        match self {
            Self::File(path) | Self::Embedded { kubeconfig: path, .. } => path,
        }
    }

    /// At least one certificate, in the order of the file.
    pub fn certificates(&self) -> Result<Vec<Certificate>, Error> {
        let parsed: Option<_> = self.chain()?.iter().map(|der| Certificate::parse(der)).collect();
        parsed.ok_or_else(|| Error::Failed(format!("{self} holds a damaged certificate")))
    }

    pub(super) fn chain(&self) -> Result<Vec<CertificateDer<'static>>, Error> {
        let read: Result<Vec<_>, _> = CertificateDer::pem_slice_iter(self.read()?.expose_secret()).collect();
        let chain = read.ok().filter(|chain| !chain.is_empty());
        chain.ok_or_else(|| Error::Failed(format!("{self} holds no whole PEM certificate")))
    }

    pub(super) fn private_key(&self) -> Result<PrivateKeyDer<'static>, Error> {
        PrivateKeyDer::from_pem_slice(self.read()?.expose_secret())
            .map_err(|_| Error::Failed(format!("{self} holds no unencrypted PEM private key")))
    }

    fn read(&self) -> Result<SecretSlice<u8>, Error> {
        let bytes = match self {
            Self::File(path) => input::read_text(path)?.into_bytes(),
            // `base64` without `-w0` wraps its lines, and kubectl takes that.
            Self::Embedded { base64, .. } => BASE64_STANDARD
                .decode(base64.expose_secret().split_whitespace().collect::<String>())
                .map_err(|_| Error::Failed(format!("{self} is not base64")))?,
        };
        Ok(bytes.into())
    }
}
