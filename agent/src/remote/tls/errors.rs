//! TLS errors in plain words. rustls prints most of them as the names of Rust types.

use std::error::Error;
use std::io;

use rustls::{AlertDescription as Alert, CertificateError, Error as TlsError};

/// The TLS error that caused `error`, if there is one.
pub fn find_error<'a>(error: &'a (dyn Error + 'static)) -> Option<&'a TlsError> {
    // The `source` of an `io::Error` skips the error that it wraps.
    let below = |error: &&'a (dyn Error + 'static)| match error.downcast_ref::<io::Error>() {
        Some(error) => error.get_ref().map(|inner| inner as _),
        None => (*error).source(),
    };
    std::iter::successors(Some(error), below).find_map(|error| error.downcast_ref())
}

/// Says why TLS failed, if that is what caused `error`.
#[allow(dead_code)]
pub fn describe(error: &(dyn Error + 'static)) -> Option<String> {
    find_error(error).map(in_words)
}

pub(super) fn in_words(error: &TlsError) -> String {
    let words = match error {
        TlsError::InvalidCertificate(fault) => return format!("the server's certificate {}", of_server(fault)),
        TlsError::AlertReceived(Alert::CertificateRequired) => "the server wants a client certificate",
        TlsError::AlertReceived(Alert::CertificateExpired) => {
            "the server says that the client certificate has expired or is not valid yet"
        }
        TlsError::AlertReceived(Alert::UnknownCA) => "the server does not trust the client certificate's CA",
        TlsError::AlertReceived(Alert::BadCertificate | Alert::CertificateUnknown) => {
            "the server refuses the client certificate, or wants one"
        }
        TlsError::AlertReceived(Alert::InternalError) => {
            "the server reports an internal error, such as a certificate or key that it cannot load"
        }
        TlsError::AlertReceived(Alert::HandshakeFailure | Alert::ProtocolVersion)
        | TlsError::PeerIncompatible(_) => {
            "the server shares no TLS version or cipher with this client, or wants a client certificate"
        }
        TlsError::InvalidMessage(_) => "the server does not speak TLS on this port",
        TlsError::InconsistentKeys(_) => "the key does not belong to the certificate",
        other => return other.to_string(),
    };
    words.into()
}

fn of_server(fault: &CertificateError) -> String {
    use CertificateError::*;
    let words = match fault {
        UnknownIssuer | BadSignature => "is not signed by a trusted CA",
        Expired | ExpiredContext { .. } => "has expired",
        NotValidYet | NotValidYetContext { .. } => "is not valid yet",
        NotValidForNameContext { expected, presented } => {
            // Each reads `DnsName("api")` or `IpAddress(192.0.2.4)`.
            let bare = |name: &'_ String| name.split(['(', ')']).nth(1).unwrap_or(name).replace('"', "");
            let names: Vec<_> = presented.iter().take(8).map(bare).collect();
            return format!("is not valid for name {}; it names [{}]", expected.to_str(), names.join(", "));
        }
        InvalidPurpose | InvalidPurposeContext { .. } => "is not made for a server",
        BadEncoding => "is damaged",
        UnsupportedSignatureAlgorithmContext { .. } | UnsupportedSignatureAlgorithmForPublicKeyContext { .. } => {
            "is signed with an algorithm that is not supported, such as SHA-1"
        }
        _ => "cannot serve a server: it is a CA's own, is older than X.509 version 3, or breaks a limit of its CA",
    };
    words.into()
}
