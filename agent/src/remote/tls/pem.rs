//! PEM text, in a file of its own or inside a kubeconfig.

use std::fmt::{self, Display};
use std::path::{Path, PathBuf};

use base64::prelude::{BASE64_STANDARD, Engine};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use secrecy::{ExposeSecret, SecretSlice, SecretString};

use super::{Bundle, Certificate, lossy_text};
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

    /// At least one certificate, in the order of the file, and none that is damaged.
    pub fn certificates(&self) -> Result<Vec<Certificate>, Error> {
        let bundle = self.bundle()?;
        self.check(&bundle)?;
        Ok(bundle.certificates.iter().filter_map(|der| Certificate::parse(der)).collect())
    }

    pub fn bundle(&self) -> Result<Bundle, Error> {
        Ok(Bundle::parse(self.read()?.expose_secret()))
    }

    /// Fails if `bundle`, which was read from here, is empty or damaged.
    pub fn check(&self, bundle: &Bundle) -> Result<(), Error> {
        if bundle.certificates.is_empty() {
            Err(Error::Failed(format!("{self} holds no whole PEM certificate")))
        } else if bundle.damaged > 0 {
            Err(Error::Failed(format!("{self} holds a damaged certificate")))
        } else {
            Ok(())
        }
    }

    /// As in Go's clients, a damaged certificate beside good ones is passed over.
    pub(super) fn chain(&self) -> Result<Vec<CertificateDer<'static>>, Error> {
        let bundle = Bundle { damaged: 0, ..self.bundle()? };
        self.check(&bundle)?;
        Ok(bundle.certificates)
    }

    pub(super) fn private_key(&self) -> Result<PrivateKeyDer<'static>, Error> {
        let text = SecretString::from(lossy_text(self.read()?.expose_secret()));
        PrivateKeyDer::from_pem_slice(text.expose_secret().as_bytes())
            .map_err(|_| Error::Failed(format!("{self} holds no unencrypted PEM private key")))
    }

    pub fn read(&self) -> Result<SecretSlice<u8>, Error> {
        let bytes = match self {
            Self::File(path) => input::read(path, input::FILE_LIMIT)?,
            // `base64` without `-w0` wraps its lines, and kubectl takes that.
            Self::Embedded { base64, .. } => BASE64_STANDARD
                .decode(base64.expose_secret().split_whitespace().collect::<String>())
                .map_err(|_| Error::Failed(format!("{self} is not base64")))?,
        };
        Ok(bytes.into())
    }
}
