//! The public halves of the keys in a PEM file.

use rustls::pki_types::PrivateKeyDer;
use x509_parser::prelude::{FromDer, SubjectPublicKeyInfo};

use super::encoding::pem_blocks;

/// A SubjectPublicKeyInfo in DER. It is absent for a kind of key that cannot be read here, such as P-521.
pub type PublicKey = Option<Vec<u8>>;

/// One for each unencrypted private key.
pub fn of_private_keys(pem: &[u8]) -> Vec<PublicKey> {
    let keys = pem_blocks(pem).into_iter().filter(|(label, _)| label.ends_with("PRIVATE KEY"));
    let public_half =
        |key| Some(super::provider().key_provider.load_private_key(key).ok()?.public_key()?.to_vec());
    keys.filter_map(|(_, der)| PrivateKeyDer::try_from(der?).ok()).map(public_half).collect()
}

/// One for each public key. kops labels a SubjectPublicKeyInfo as RSA PUBLIC KEY, and Go takes that.
pub fn of_public_keys(pem: &[u8]) -> Vec<PublicKey> {
    let keys = pem_blocks(pem).into_iter().filter(|(label, _)| label.ends_with("PUBLIC KEY"));
    keys.filter_map(|(_, der)| der)
        .map(|der| SubjectPublicKeyInfo::from_der(&der).is_ok().then_some(der))
        .collect()
}

pub fn of_certificate(der: &[u8]) -> PublicKey {
    Some(x509_parser::parse_x509_certificate(der).ok()?.1.public_key().raw.to_vec())
}
