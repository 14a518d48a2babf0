//! TLS errors in plain words. rustls prints most of them as the names of Rust types.

use rustls::{AlertDescription as Alert, CertificateError, Error as TlsError};

pub fn in_words(error: &TlsError) -> String {
    let words = match error {
        TlsError::InvalidCertificate(fault) => {
            return format!("the server's certificate {}", of_server(fault));
        }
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
        UnsupportedSignatureAlgorithmContext { .. }
        | UnsupportedSignatureAlgorithmForPublicKeyContext { .. } => {
            "is signed with an algorithm that is not supported, such as SHA-1"
        }
        _ => {
            "cannot serve a server: it is a CA's own, is older than X.509 version 3, or breaks a limit of its CA"
        }
    };
    words.into()
}
