//! What may go into a ConfigMap, which many can read.

use std::io::Read;

use base64::Engine;
use base64::alphabet::STANDARD;
use base64::engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig};
use flate2::read::GzDecoder;
use percent_encoding::percent_decode;
use secrecy::{ExposeSecret, SecretSlice};
use x509_parser::asn1_rs::{Any, FromDer, Sequence, Tag};
use x509_parser::prelude::{CertificateRevocationList, SubjectPublicKeyInfo, X509Certificate};
use x509_parser::public_key::RSAPublicKey;

use crate::input;
use crate::watch::file::content::{Block, Pem, looks_like_credentials};

/// Lines that may stand beside certificates: comments, what `openssl` prints, and SSH's public keys.
const COMMENT_STARTS: [&str; 3] = ["#", "subject=", "issuer="];
const SSH_KEY_STARTS: [&str; 3] = ["ssh-ed25519 ", "ssh-rsa ", "ecdsa-sha2-"];

/// Private keys that are not PEM: OpenSSH's inner form, PuTTY, age and OpenPGP.
const KEY_MARKS: [&str; 4] =
    ["openssh-key-v1", "PuTTY-User-Key-File", "AGE-SECRET-KEY-", "PRIVATE KEY BLOCK"];

/// Keys of a credential file whose value is a secret end in one of these.
const SECRET_KEY_ENDS: [&str; 5] = ["password", "secret", "token", "key", "key-data"];

/// A shorter secret may occur in any text by chance, so it is found only where it is the whole text.
const MIN_SECRET_LENGTH: usize = 8;

/// As in a key in base64, in a kubeconfig in base64, in a compressed file.
const MAX_ENCODINGS: u8 = 3;

const BASE64: GeneralPurpose = GeneralPurpose::new(
    &STANDARD,
    GeneralPurposeConfig::new()
        .with_decode_padding_mode(DecodePaddingMode::Indifferent)
        .with_decode_allow_trailing_bits(true),
);

/// Each completes a sentence about the file.
#[derive(Debug, PartialEq, thiserror::Error)]
pub enum NotPublic {
    #[error("holds a private key or a password, which does not belong in a ConfigMap")]
    Credentials,
    #[error("holds a token or a secret of the agent's, which does not belong in a ConfigMap")]
    KnownSecret,
    #[error("holds more than certificates and public keys")]
    NotDeclared,
}

/// `secret_files` gives the contents of the published tokens and of the secret files that the config names.
pub fn check(
    bytes: &[u8],
    is_declared_public: bool,
    secret_files: impl FnOnce() -> Vec<SecretSlice<u8>>,
) -> Result<(), NotPublic> {
    let comments = comments_beside_public_keys(bytes);
    let unknown = comments.as_ref().map_or(bytes, String::as_bytes);
    if !unknown.trim_ascii().is_empty() {
        let files = secret_files();
        let texts = Vec::from_iter(files.iter().filter_map(|file| input::decode(file.expose_secret()).ok()));
        let whole = files.iter().map(|file| file.expose_secret().trim_ascii());
        let secrets = Vec::from_iter(whole.chain(texts.iter().flat_map(|text| secret_values(text))));
        search(unknown, &secrets, MAX_ENCODINGS)?;
    }
    if comments.is_some() || is_declared_public { Ok(()) } else { Err(NotPublic::NotDeclared) }
}

/// The text outside PEM blocks, if the file holds only certificates and public keys.
fn comments_beside_public_keys(bytes: &[u8]) -> Option<String> {
    if ["CERTIFICATE", "PUBLIC KEY"].iter().any(|label| is_public(label, bytes)) {
        return Some(String::new());
    }
    let Pem { blocks, other_lines } = Pem::parse(str::from_utf8(bytes).ok()?).ok()?;
    let starts_with = |line: &str, starts: [&str; 3]| starts.iter().any(|start| line.starts_with(start));
    let is_known = |line: &&str| {
        line.is_empty() || starts_with(line, COMMENT_STARTS) || starts_with(line, SSH_KEY_STARTS)
    };
    let has_key = !blocks.is_empty() || other_lines.iter().any(|line| starts_with(line, SSH_KEY_STARTS));
    let are_public = blocks.iter().all(|Block { label, der, .. }| is_public(label, der));
    (has_key && are_public && other_lines.iter().all(is_known)).then(|| other_lines.join("\n"))
}

fn is_public(label: &str, der: &[u8]) -> bool {
    match label {
        "CERTIFICATE" => X509Certificate::from_der(der).is_ok_and(|(rest, _)| rest.is_empty()),
        // Its uses follow the certificate.
        "TRUSTED CERTIFICATE" => X509Certificate::from_der(der).is_ok(),
        "X509 CRL" => CertificateRevocationList::from_der(der).is_ok(),
        "PUBLIC KEY" => SubjectPublicKeyInfo::from_der(der).is_ok_and(|(rest, _)| rest.is_empty()),
        "RSA PUBLIC KEY" => RSAPublicKey::from_der(der).is_ok() && !is_private_der(der),
        _ => false,
    }
}

/// The values of keys such as `OS_PASSWORD`, in YAML, JSON, INI or a shell's syntax.
fn secret_values(text: &str) -> impl Iterator<Item = &[u8]> {
    let is_padding = |c: char| c.is_whitespace() || "\"'{},".contains(c);
    text.lines().chain(text.split([',', '{', '\n'])).filter_map(move |entry| {
        let (key, value) = entry.split_once([':', '='])?;
        let key = key.trim_matches(is_padding).to_lowercase();
        SECRET_KEY_ENDS
            .iter()
            .any(|end| key.ends_with(end))
            .then(|| value.trim_matches(is_padding).as_bytes())
    })
}

/// Looks in `bytes`, and in whatever they decode to.
fn search(bytes: &[u8], secrets: &[&[u8]], encodings_left: u8) -> Result<(), NotPublic> {
    let holds = |secret: &&[u8]| match secret.len() {
        0 => false,
        1..MIN_SECRET_LENGTH => bytes.trim_ascii() == *secret,
        length => bytes.windows(length).any(|window| window == *secret),
    };
    let text = String::from_utf8_lossy(bytes);
    if looks_like_credentials(bytes)
        || is_private_der(bytes)
        || is_private_jwk(&text)
        || KEY_MARKS.iter().any(|mark| text.contains(mark))
    {
        return Err(NotPublic::Credentials);
    }
    if secrets.iter().any(holds) || words(&text).any(is_token) {
        return Err(NotPublic::KnownSecret);
    }
    let Some(left) = encodings_left.checked_sub(1) else { return Ok(()) };
    decodings(bytes, &text).iter().try_for_each(|decoded| search(decoded, secrets, left))
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_ascii_alphanumeric() && !"+/-_.".contains(c))
}

fn is_private_jwk(text: &str) -> bool {
    text.contains(r#""kty""#) && [r#""d""#, r#""k""#].iter().any(|member| text.contains(member))
}

/// A JWT or a Fernet token. The copy of an earlier token may still be live.
fn is_token(word: &str) -> bool {
    word.starts_with("eyJ") && word.contains(".eyJ") || word.starts_with("gAAAAA") && word.len() >= 100
}

/// PKCS #1, #8 and #12 and SEC 1 begin with a small version. An encrypted key is an algorithm and its output.
fn is_private_der(bytes: &[u8]) -> bool {
    let first_two = || {
        let (_, sequence) = Sequence::from_der(bytes).ok().filter(|(rest, _)| rest.is_empty())?;
        let (rest, first) = Any::from_der(&sequence.content).ok()?;
        let (_, second) = Any::from_der(rest).ok()?;
        let has_version = first.tag() == Tag::Integer && matches!(first.data, [0..=3]);
        Some(has_version || first.tag() == Tag::Sequence && second.tag() == Tag::OctetString)
    };
    first_two().unwrap_or(false)
}

/// What `bytes` give as UTF-16, gzip, a part of a URL, base64 and hex.
fn decodings(bytes: &[u8], text: &str) -> Vec<Vec<u8>> {
    let mut unzipped = Vec::new();
    // What came before an error counts too.
    let _ = GzDecoder::new(bytes).take(input::FILE_LIMIT).read_to_end(&mut unzipped);
    let narrow = bytes.iter().copied().filter(|&byte| byte != 0).collect();
    let mut all = vec![unzipped, narrow, percent_decode(bytes).collect()];
    // Encoders break their output into lines.
    let unbroken = String::from_iter(text.lines().filter(|line| !line.starts_with("-----")).map(str::trim));
    for word in words(text).chain(words(&unbroken)).filter(|word| word.len() >= MIN_SECRET_LENGTH) {
        all.extend(BASE64.decode(word.replace('-', "+").replace('_', "/")));
        let byte = |at| u8::from_str_radix(word.get(at..at + 2)?, 16).ok();
        all.extend((0..word.len()).step_by(2).map(byte).collect::<Option<Vec<_>>>());
    }
    all.retain(|decoded| !decoded.is_empty() && decoded != bytes);
    all.sort();
    all.dedup();
    all
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD};
    use flate2::write::GzEncoder;
    use ring::signature::Ed25519KeyPair;

    use super::*;

    const PUBLIC_KEY: &str = "-----BEGIN PUBLIC KEY-----\n\
        MCowBQYDK2VwAyEAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA=\n-----END PUBLIC KEY-----\n";

    fn checked(bytes: impl AsRef<[u8]>, is_declared_public: bool) -> Result<(), NotPublic> {
        let files = [
            "published/token+1\n",
            "pin",
            "export OS_USERNAME=cluster-admin\nexport OS_PASSWORD='sword,fish'\n",
        ];
        check(bytes.as_ref(), is_declared_public, || files.map(|file| file.as_bytes().to_vec().into()).into())
    }

    fn encodings(bytes: &[u8]) -> Vec<Vec<u8>> {
        let mut zipped = GzEncoder::new(Vec::new(), flate2::Compression::default());
        zipped.write_all(bytes).unwrap();
        let zipped = zipped.finish().unwrap();
        let base64 = BASE64_STANDARD.encode(bytes);
        vec![
            bytes.into(),
            format!("value: {base64}\nother: 1\n").into(),
            Vec::from_iter(base64.as_bytes().chunks(12)).join(&b'\n'),
            BASE64_URL_SAFE_NO_PAD.encode(&base64).into(),
            base64.encode_utf16().flat_map(u16::to_le_bytes).collect(),
            String::from_iter(bytes.iter().map(|byte| format!("{byte:02X}"))).into(),
            percent_encoding::percent_encode(bytes, percent_encoding::NON_ALPHANUMERIC).to_string().into(),
            BASE64_STANDARD.encode(&zipped).into(),
            zipped,
        ]
    }

    #[test]
    fn only_certificates_and_public_keys_need_no_declaration() {
        let bundle = std::fs::read_to_string("/etc/ssl/certs/ca-certificates.crt").unwrap();
        let der = Pem::parse(&bundle).unwrap().blocks.remove(0).der;
        assert_eq!(checked(der, false), Ok(()));
        for public in [&bundle, &format!("# Signs tokens\r\n{PUBLIC_KEY}"), "ssh-ed25519 AAAAC3Nz root@cp1\n"]
        {
            assert_eq!(checked(public, false), Ok(()), "{public:.80}");
        }
        for other in [
            "user: cluster-admin\nspin: 1",
            "# a comment",
            r#"{"keys": [{"kty": "OKP", "x": "AAAA"}]}"#,
            r#"{"c": 3, "d": 4}"#,
            &format!("name = value\n{PUBLIC_KEY}"),
            &PUBLIC_KEY.replace("PUBLIC KEY", "THING"),
        ] {
            assert_eq!(
                (checked(other, false), checked(other, true)),
                (Err(NotPublic::NotDeclared), Ok(())),
                "{other}"
            );
        }
    }

    #[test]
    fn a_private_key_is_refused_in_any_encoding() {
        let der = Ed25519KeyPair::generate_pkcs8(&ring::rand::SystemRandom::new()).unwrap();
        let pem = |label| {
            format!("-----BEGIN {label}-----\n{}\n-----END {label}-----\n", BASE64_STANDARD.encode(&der))
        };
        let jwk = r#"{"kty": "OKP", "d": "AAAA"}"#;
        for key in [der.as_ref(), pem("PRIVATE KEY").as_bytes(), jwk.as_bytes()] {
            for (index, encoded) in encodings(key).into_iter().enumerate() {
                assert_eq!(checked(encoded, true), Err(NotPublic::Credentials), "encoding {index}");
            }
        }
        assert_eq!(checked(pem("PUBLIC KEY"), true), Err(NotPublic::Credentials));
    }

    #[test]
    fn a_token_or_a_secret_of_the_config_is_refused_in_any_encoding() {
        for secret in ["Bearer published/token+1", "sword,fish", "eyJhbGciOiJub25lIn0.eyJzdWIiOiJhIn0."] {
            for (index, encoded) in encodings(secret.as_bytes()).into_iter().enumerate() {
                assert_eq!(
                    checked(encoded, true),
                    Err(NotPublic::KnownSecret),
                    "{secret} in encoding {index}"
                );
            }
        }
        assert_eq!(checked("pin\n", true), Err(NotPublic::KnownSecret));
        assert_eq!(checked(format!("# sword,fish\n{PUBLIC_KEY}"), false), Err(NotPublic::KnownSecret));
    }
}
