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
    let (message, signature) = (signed.tbs_certificate.as_ref(), &signed.signature_value.data);
    let contains = |der: &[u8], id: &[u8]| der.windows(id.len()).any(|part| part == id);
    let all = super::provider().signature_verification_algorithms.all;
    // The signature's algorithm follows the signed part.
    let tail = &certificate[message.len()..];
    let knows_signature = all.iter().any(|algorithm| contains(tail, &algorithm.signature_alg_id()));
    let of_key =
        Vec::from_iter(all.iter().filter(|algorithm| contains(key.raw, &algorithm.public_key_alg_id())));
    let key = &key.subject_public_key.data;
    (knows_signature && !of_key.is_empty())
        .then(|| of_key.iter().any(|algorithm| algorithm.verify_signature(key, message, signature).is_ok()))
}
