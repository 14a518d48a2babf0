//! One rustls configuration for every client.

use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::Instant;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{self, WebPkiSupportedAlgorithms};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{CertificateError, ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme};
use url::{Host, Url};

use super::Error;
use crate::config::Tls;
use crate::duration::MINUTE;
use crate::host::{lock, unblock};
use crate::input;

pub async fn client_config(tls: &Tls) -> Result<ClientConfig, Error> {
    if tls.files().is_empty() {
        return load(tls);
    }
    let tls = tls.clone();
    unblock(move || load(&tls)).await
}

/// Reads the files of `tls`, and so blocks.
pub fn load(tls: &Tls) -> Result<ClientConfig, Error> {
    #[allow(deprecated, reason = "ring has no post-quantum key exchange, but is far smaller than aws-lc")]
    let provider = Arc::new(crypto::ring::default_provider());
    let trust = match &tls.ca {
        _ if tls.insecure => Trust::Anyone,
        None => Trust::System,
        Some(path) => {
            let (certificates, mut roots) = (read_certificates(path)?, RootCertStore::empty());
            roots.add_parsable_certificates(certificates.iter().cloned());
            Trust::Private { roots, certificates }
        }
    };
    let verifier = Verifier { trust, algorithms: provider.signature_verification_algorithms };
    let builder = ClientConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()
        .map_err(|error| Error::Failed(error.to_string()))?
        .dangerous()
        .with_custom_certificate_verifier(Arc::new(verifier));
    let Some(cert) = &tls.cert else {
        return Ok(builder.with_no_client_auth());
    };
    let (chain, key) = (read_certificates(cert)?, tls.key.as_ref().unwrap_or(cert));
    let secret = PrivateKeyDer::from_pem_slice(input::read_text(key)?.as_bytes())
        .map_err(|_| Error::Failed(format!("{} holds no unencrypted PEM private key", key.display())))?;
    builder.with_client_auth_cert(chain, secret).map_err(|error| {
        Error::Failed(format!("{} cannot be used with {}: {error}", key.display(), cert.display()))
    })
}

/// For `hostkeel validate`, where a token is sent to `url`: reads the files of `tls`, and gives warnings.
pub fn validate(url: &Url, tls: &Tls) -> Result<Vec<String>, Error> {
    load(tls)?;
    let is_local = match url.host() {
        Some(Host::Domain(name)) => name == "localhost",
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        None => true,
    };
    let warning = format!("the token would travel to {url} in the clear; use https://");
    Ok(Vec::from_iter((url.scheme() == "http" && !is_local).then_some(warning)))
}

fn read_certificates(path: &Path) -> Result<Vec<CertificateDer<'static>>, Error> {
    let read: Result<Vec<_>, _> =
        CertificateDer::pem_slice_iter(input::read_text(path)?.as_bytes()).collect();
    let certificates = read.ok().filter(|certificates| !certificates.is_empty());
    certificates.ok_or_else(|| Error::Failed(format!("{} holds no whole PEM certificate", path.display())))
}

/// Read at the first handshake, so that plain HTTP works on a host with no CAs, and again now and
/// then, so that a newly installed CA counts.
fn system_roots() -> Arc<RootCertStore> {
    static CACHE: Mutex<Option<(Instant, Arc<RootCertStore>)>> = Mutex::new(None);
    let mut cache = lock(&CACHE);
    cache.take_if(|(read_at, _)| read_at.elapsed() > 5 * MINUTE);
    let read = || {
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
        (Instant::now(), Arc::new(roots))
    };
    cache.get_or_insert_with(read).1.clone()
}

#[derive(Debug)]
enum Trust {
    Anyone,
    System,
    Private { roots: RootCertStore, certificates: Vec<CertificateDer<'static>> },
}

#[derive(Debug)]
struct Verifier {
    trust: Trust,
    algorithms: WebPkiSupportedAlgorithms,
}

fn check_validity(certificate: &CertificateDer, now: UnixTime) -> Result<(), CertificateError> {
    let (_, parsed) =
        x509_parser::parse_x509_certificate(certificate).map_err(|_| CertificateError::BadEncoding)?;
    match now.as_secs().cast_signed() {
        now if now < parsed.validity.not_before.timestamp() => Err(CertificateError::NotValidYet),
        now if now > parsed.validity.not_after.timestamp() => Err(CertificateError::Expired),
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
        let parse = || ParsedCertificate::try_from(leaf);
        let signed_by = |roots: &RootCertStore| {
            verify_server_cert_signed_by_trust_anchor(&parse()?, roots, chain, now, self.algorithms.all)
        };
        match &self.trust {
            Trust::Anyone => return Ok(ServerCertVerified::assertion()),
            Trust::System => signed_by(&system_roots())?,
            // rustls refuses a self-signed CA as a server's certificate; curl takes an exact match.
            Trust::Private { certificates, .. } if certificates.contains(leaf) => check_validity(leaf, now)?,
            Trust::Private { roots, .. } => signed_by(roots)?,
        }
        verify_server_name(&parse()?, name)?;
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
