//! Finds the certificates in a file, in each form that OpenSSL or Go reads, whatever text stands around them.

use base64::prelude::{BASE64_STANDARD, Engine};
use rustls::pki_types::CertificateDer;

const LABELS: [&str; 3] = ["CERTIFICATE", "TRUSTED CERTIFICATE", "X509 CERTIFICATE"];

/// The certificates of one file, in its order.
#[derive(Default)]
pub struct Bundle {
    pub certificates: Vec<CertificateDer<'static>>,
    /// The number of PEM blocks that should be certificates, and are cut or changed.
    pub damaged: usize,
}

impl Bundle {
    pub fn parse(bytes: &[u8]) -> Self {
        if let Some(der) = first_certificate(bytes) {
            return Self { certificates: vec![der], damaged: 0 };
        }
        let mut bundle = Self::default();
        for (_, der) in pem_blocks(bytes).into_iter().filter(|(label, _)| LABELS.contains(&label.as_str())) {
            match der.as_deref().and_then(first_certificate) {
                Some(certificate) => bundle.certificates.push(certificate),
                None => bundle.damaged += 1,
            }
        }
        bundle
    }
}

/// Each block's label, and its content unless that is damaged.
pub(super) fn pem_blocks(bytes: &[u8]) -> Vec<(String, Option<Vec<u8>>)> {
    let text = lossy_text(bytes);
    let blocks = text.split("-----BEGIN ").skip(1).filter_map(|block| block.split_once("-----"));
    blocks.map(|(label, rest)| (label.into(), decode(rest))).collect()
}

/// A comment beside a PEM block may be in any encoding.
pub fn lossy_text(bytes: &[u8]) -> String {
    encoding_rs::UTF_8.decode(bytes).0.into_owned()
}

/// `block` is the text that follows a BEGIN line.
fn decode(block: &str) -> Option<Vec<u8>> {
    let (body, _) = block.split_once("-----END ")?;
    let is_header = |line: &&str| line.contains(':');
    let lines = body.split(['\r', '\n']).filter(|line| !is_header(line));
    BASE64_STANDARD.decode(String::from_iter(lines.flat_map(str::split_whitespace))).ok()
}

/// In a TRUSTED CERTIFICATE, OpenSSL's trust settings follow the certificate.
fn first_certificate(der: &[u8]) -> Option<CertificateDer<'static>> {
    let (rest, _) = x509_parser::parse_x509_certificate(der).ok()?;
    Some(der[..der.len() - rest.len()].to_vec().into())
}
