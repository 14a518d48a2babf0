//! Tells which CA has signed a certificate, whatever its dates are.

use x509_parser::parse_x509_certificate;

/// ring checks no signature of a shorter RSA key.
const MIN_RSA_BITS: usize = 2048;

/// Both are DER. `None` means that the algorithm cannot be checked here, as with SHA-1 or P-521.
pub fn is_signed_by(certificate: &[u8], issuer: &[u8]) -> Option<bool> {
    let (_, signed) = parse_x509_certificate(certificate).ok()?;
    let (_, issuer) = parse_x509_certificate(issuer).ok()?;
    if signed.issuer().to_string() != issuer.subject().to_string() {
        return Some(false);
    }
    let key = issuer.public_key();
    if let Ok(x509_parser::public_key::PublicKey::RSA(rsa)) = key.parsed()
        && rsa.key_size() < MIN_RSA_BITS
    {
        return None;
    }
    let contains = |der: &[u8], id: &[u8]| der.windows(id.len()).any(|part| part == id);
    let algorithms = super::provider().signature_verification_algorithms.all.iter();
    let fitting = algorithms.filter(|algorithm| {
        contains(certificate, &algorithm.signature_alg_id())
            && contains(key.raw, &algorithm.public_key_alg_id())
    });
    let (message, signature) = (signed.tbs_certificate.as_ref(), &signed.signature_value.data);
    fitting
        .map(|algorithm| algorithm.verify_signature(&key.subject_public_key.data, message, signature).is_ok())
        .max()
}
