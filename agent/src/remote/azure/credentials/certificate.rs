//! A service principal's certificate, and the signed assertions with which it logs in.

use std::fmt;

use anyhow::{Context, anyhow, bail};
use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD, Engine};
use jiff::Timestamp;
use p12_keystore::Pkcs12Archive;
use p12_keystore::error::Error as Pkcs12Error;
use ring::digest::{SHA1_FOR_LEGACY_USE_ONLY, digest};
use ring::rand::SystemRandom;
use ring::signature::{RSA_PKCS1_SHA256, RsaKeyPair};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use serde_json::{Value, json};

use crate::input;

/// In seconds, as in Microsoft's own clients.
const ASSERTION_LIFE: i64 = 600;

#[derive(PartialEq, Hash)]
pub struct Certificate {
    /// An RSA key, as PKCS#8 or PKCS#1.
    key: Vec<u8>,
    sha1: Vec<u8>,
    pub not_after: Timestamp,
}

impl Certificate {
    /// Reads PEM, or PKCS#12. The file may hold other certificates too, in any order.
    pub fn parse(bytes: &[u8], password: &str) -> anyhow::Result<Self> {
        let (key, certificates) = match input::decode(bytes) {
            Ok(text) if text.contains("-----BEGIN") => read_pem(&text)?,
            // Key Vault gives PKCS#12 in base64.
            Ok(text) => {
                let decoded = BASE64_STANDARD.decode(String::from_iter(text.split_whitespace()));
                read_pkcs12(&decoded.unwrap_or_default(), password)?
            }
            Err(_) => read_pkcs12(bytes, password)?,
        };
        let pair = key_pair(&key)?;
        let own = certificates.iter().find_map(|der| {
            let (_, parsed) = x509_parser::parse_x509_certificate(der).ok()?;
            let has_key = *parsed.public_key().subject_public_key.data == *pair.public().as_ref();
            has_key.then(|| (der, parsed.validity.not_after.timestamp()))
        });
        let (der, not_after) = own.context("it holds no certificate for its private key")?;
        Ok(Self {
            key,
            sha1: digest(&SHA1_FOR_LEGACY_USE_ONLY, der).as_ref().into(),
            not_after: Timestamp::from_second(not_after).unwrap_or(Timestamp::MAX),
        })
    }

    /// As the Azure portal shows it.
    pub fn thumbprint(&self) -> String {
        self.sha1.iter().map(|byte| format!("{byte:02X}")).collect()
    }

    /// A JWT that proves to the token endpoint `audience` that we hold the key.
    pub fn assertion(&self, client_id: &str, audience: &str) -> anyhow::Result<String> {
        let (pair, now) = (key_pair(&self.key)?, Timestamp::now().as_second());
        let header = json!({"alg": "RS256", "typ": "JWT", "x5t": BASE64_URL_SAFE_NO_PAD.encode(&self.sha1)});
        let claims = json!({
            "aud": audience, "iss": client_id, "sub": client_id, "jti": format!("{:032x}", fastrand::u128(..)),
            "iat": now, "nbf": now, "exp": now + ASSERTION_LIFE,
        });
        let signed =
            [header, claims].map(|part: Value| BASE64_URL_SAFE_NO_PAD.encode(part.to_string())).join(".");
        let mut signature = vec![0; pair.public().modulus_len()];
        pair.sign(&RSA_PKCS1_SHA256, &SystemRandom::new(), signed.as_bytes(), &mut signature)
            .map_err(|_| anyhow!("the certificate's key cannot sign"))?;
        Ok(format!("{signed}.{}", BASE64_URL_SAFE_NO_PAD.encode(signature)))
    }
}

impl fmt::Debug for Certificate {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.thumbprint())
    }
}

fn key_pair(der: &[u8]) -> anyhow::Result<RsaKeyPair> {
    let pair = RsaKeyPair::from_pkcs8(der).or_else(|_| RsaKeyPair::from_der(der));
    pair.map_err(|_| anyhow!("its private key must be RSA, of 2048, 3072 or 4096 bits"))
}

/// Gives the key and the certificates.
fn read_pem(text: &str) -> anyhow::Result<(Vec<u8>, Vec<Vec<u8>>)> {
    if text.contains("ENCRYPTED PRIVATE KEY") || text.contains("4,ENCRYPTED") {
        bail!("its PEM key is encrypted; decrypt it, or use PKCS#12");
    }
    let key = PrivateKeyDer::from_pem_slice(text.as_bytes());
    let key = key.map_err(|_| {
        anyhow!("it holds no whole private key; the key and the certificate belong in one file")
    })?;
    let certificates = CertificateDer::pem_slice_iter(text.as_bytes()).map_while(Result::ok);
    Ok((key.secret_der().into(), certificates.map(|der| der.to_vec()).collect()))
}

fn read_pkcs12(bytes: &[u8], password: &str) -> anyhow::Result<(Vec<u8>, Vec<Vec<u8>>)> {
    let archive = Pkcs12Archive::from_pkcs12(bytes, password).map_err(|error| match error {
        Pkcs12Error::MacError(_) if password.is_empty() => anyhow!("it needs a password"),
        Pkcs12Error::MacError(_) => anyhow!("the password does not open it"),
        Pkcs12Error::DerError(_) => anyhow!("it is neither PEM nor a whole PKCS#12 file"),
        other => {
            anyhow!("it cannot be read as PKCS#12 ({other}); convert it to PEM with `openssl pkcs12 -nodes`")
        }
    })?;
    let key = archive.keys.first().context("it holds no private key")?;
    Ok((key.key.as_der().into(), archive.certs.iter().map(|bag| bag.cert.as_der().into()).collect()))
}
