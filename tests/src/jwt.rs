//! RSA keys, which openssl makes on the spot, and the JWTs that they sign.

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use ring::digest::{SHA1_FOR_LEGACY_USE_ONLY, digest};
use ring::rand::SystemRandom;
use ring::rsa::PublicKeyComponents;
use ring::signature::{RSA_PKCS1_2048_8192_SHA256, RSA_PKCS1_SHA256, RsaKeyPair, UnparsedPublicKey};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use serde_json::{Value, json};
use x509_parser::parse_x509_certificate;

use crate::process::shell;

/// A self-signed certificate and its key, both in PEM.
#[derive(Clone)]
pub struct RsaCertificate {
    pub pem: String,
    pub key: String,
}

impl RsaCertificate {
    /// It ends in `days`, which may be negative.
    pub fn new(days: i64) -> Self {
        let key = shell("openssl genpkey -quiet -algorithm RSA") + "\n";
        let pem = shell(&format!("openssl x509 -new -subj /CN=test -days {days} -key /dev/stdin <<<'{key}'"))
            + "\n";
        Self { pem, key }
    }

    fn der(&self) -> CertificateDer<'static> {
        CertificateDer::from_pem_slice(self.pem.as_bytes()).unwrap()
    }

    fn pair(&self) -> RsaKeyPair {
        RsaKeyPair::from_pkcs8(PrivateKeyDer::from_pem_slice(self.key.as_bytes()).unwrap().secret_der())
            .unwrap()
    }

    pub fn sha1(&self) -> Vec<u8> {
        digest(&SHA1_FOR_LEGACY_USE_ONLY, &self.der()).as_ref().into()
    }

    /// In seconds since 1970.
    pub fn not_after(&self) -> i64 {
        parse_x509_certificate(&self.der()).unwrap().1.validity.not_after.timestamp()
    }

    pub fn jwk(&self) -> Value {
        let PublicKeyComponents::<Vec<u8>> { n, e } = self.pair().public().into();
        json!({"kty": "RSA", "use": "sig", "n": BASE64_URL_SAFE_NO_PAD.encode(n), "e": BASE64_URL_SAFE_NO_PAD.encode(e)})
    }

    pub fn sign(&self, claims: &Value) -> String {
        let part = |value: &Value| BASE64_URL_SAFE_NO_PAD.encode(value.to_string());
        let (signed, pair) =
            (format!("{}.{}", part(&json!({"typ": "JWT", "alg": "RS256"})), part(claims)), self.pair());
        let mut signature = vec![0; pair.public().modulus_len()];
        pair.sign(&RSA_PKCS1_SHA256, &SystemRandom::new(), signed.as_bytes(), &mut signature).unwrap();
        format!("{signed}.{}", BASE64_URL_SAFE_NO_PAD.encode(signature))
    }

    /// Goes by the certificate alone, as a server would.
    pub fn has_signed(&self, jwt: &str) -> bool {
        let (der, (signed, signature)) = (self.der(), jwt.rsplit_once('.').unwrap_or_default());
        let (_, certificate) = parse_x509_certificate(&der).unwrap();
        let key = UnparsedPublicKey::new(
            &RSA_PKCS1_2048_8192_SHA256,
            &certificate.public_key().subject_public_key.data,
        );
        read(jwt).is_some_and(|(header, _)| header["alg"] == "RS256")
            && key
                .verify(signed.as_bytes(), &BASE64_URL_SAFE_NO_PAD.decode(signature).unwrap_or_default())
                .is_ok()
    }
}

/// The header and the claims, unchecked.
pub fn read(jwt: &str) -> Option<(Value, Value)> {
    let mut parts =
        jwt.split('.').map(|part| serde_json::from_slice(&BASE64_URL_SAFE_NO_PAD.decode(part).ok()?).ok());
    Some((parts.next()??, parts.next()??))
}

#[track_caller]
pub fn claims(jwt: &str) -> Value {
    read(jwt).expect("a JWT").1
}
