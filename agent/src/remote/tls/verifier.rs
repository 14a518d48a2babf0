//! Decides whether to trust a server's certificate, and notes what the server has shown.

use std::sync::{Arc, Mutex};
use std::time::Instant;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{self, WebPkiSupportedAlgorithms};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{CertificateError, DigitallySignedStruct, RootCertStore, SignatureScheme};

use super::Certificate;
use crate::duration::MINUTE;
use crate::host::lock;

/// The first call reads the system's CAs, and so blocks. They are read again now and then, so that a newly installed
/// one counts. That happens on another thread, and if the disk has failed, those that were read before stay.
pub fn system_roots() -> Arc<RootCertStore> {
    /// The time of the last read is absent while another is under way.
    type Cache = Option<(Option<Instant>, Arc<RootCertStore>)>;
    static CACHE: Mutex<Cache> = Mutex::new(None);
    fn read() -> Arc<RootCertStore> {
        let (found, mut roots) = (rustls_native_certs::load_native_certs(), RootCertStore::empty());
        roots.add_parsable_certificates(found.certs);
        let mut cache = lock(&CACHE);
        let has_failed =
            |old: &RootCertStore| roots.is_empty() || (!found.errors.is_empty() && roots.len() < old.len());
        let old = cache.take().map(|(_, old)| old).filter(|old| has_failed(old));
        cache.insert((Some(Instant::now()), old.unwrap_or_else(|| roots.into()))).1.clone()
    }
    if let Some((read_at, roots)) = &mut *lock(&CACHE) {
        if read_at.take_if(|at| at.elapsed() > 5 * MINUTE).is_some()
            && std::thread::Builder::new().spawn(read).is_err()
        {
            *read_at = Some(Instant::now());
        }
        return roots.clone();
    }
    read()
}

#[derive(Debug)]
pub(super) enum Trust {
    Anyone,
    System,
    Private { roots: RootCertStore, certificates: Vec<CertificateDer<'static>> },
}

#[derive(Debug)]
pub(super) struct Verifier {
    pub trust: Trust,
    pub algorithms: WebPkiSupportedAlgorithms,
    /// The name to expect in place of the URL's host.
    pub server_name: Option<ServerName<'static>>,
    /// The server's own certificate at the last handshake, trusted or not.
    pub received: Mutex<Option<Certificate>>,
}

fn check_validity(certificate: &CertificateDer, now: UnixTime) -> Result<(), CertificateError> {
    let parsed = Certificate::parse(certificate).ok_or(CertificateError::BadEncoding)?;
    match now.as_secs().cast_signed() {
        now if now < parsed.starts.as_second() => Err(CertificateError::NotValidYet),
        now if now > parsed.ends.as_second() => Err(CertificateError::Expired),
        _ => Ok(()),
    }
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        leaf: &CertificateDer,
        chain: &[CertificateDer],
        name: &ServerName,
        _ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        let received = Certificate::parse(leaf);
        let is_self_signed = received.as_ref().is_some_and(|leaf| leaf.subject == leaf.issuer);
        *lock(&self.received) = received;
        let parse = || ParsedCertificate::try_from(leaf);
        let signed_by = |roots: &RootCertStore| {
            match verify_server_cert_signed_by_trust_anchor(&parse()?, roots, chain, now, self.algorithms.all)
            {
                // rustls objects first that it is a CA's certificate, but the cause is that nobody trusts it.
                Err(rustls::Error::InvalidCertificate(CertificateError::Other(_))) if is_self_signed => {
                    Err(CertificateError::UnknownIssuer.into())
                }
                outcome => outcome,
            }
        };
        match &self.trust {
            Trust::Anyone => return Ok(ServerCertVerified::assertion()),
            Trust::System => signed_by(&system_roots())?,
            // rustls refuses a self-signed CA as a server's certificate; curl takes an exact match.
            Trust::Private { certificates, .. } if certificates.contains(leaf) => check_validity(leaf, now)?,
            Trust::Private { roots, .. } => signed_by(roots)?,
        }
        verify_server_name(&parse()?, self.server_name.as_ref().unwrap_or(name))?;
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        crypto::verify_tls12_signature(message, certificate, signature, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        crypto::verify_tls13_signature(message, certificate, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
