//! Keeps a value that works from being replaced by one that cannot. Files and objects share these rules.

use jiff::Timestamp;
use serde::de::IgnoredAny;
use serde_json::Value;
use x509_parser::asn1_rs::{FromDer, Sequence};

use super::content::Content;

/// How the replies of a web server, a proxy or an object store begin, in lower case.
const ERROR_PAGE_STARTS: [&str; 7] = ["<!doctype html", "<html", "<head", "<body", "<h1", "<error", "http/"];

/// What a short reply in plain text says, in lower case.
const ERROR_PHRASES: [&str; 9] = [
    "access denied",
    "bad gateway",
    "bad request",
    "forbidden",
    "gateway timeout",
    "internal server error",
    "not found",
    "service unavailable",
    "unauthorized",
];

/// An error in plain text or JSON is shorter than this.
const MAX_ERROR_BYTES: usize = 4096;

/// Each completes a sentence about the new value, and quotes none of it but a certificate's subject.
#[derive(Debug, PartialEq, thiserror::Error)]
pub enum Unfit {
    #[error("holds a web page or an error reply")]
    ErrorPage,
    #[error("holds only zeros")]
    Zeros,
    #[error("holds the expired certificate {0}")]
    Expired(String),
    #[error("held {0}, and now holds none")]
    Lost(&'static str),
    #[error("is cut short in the middle of a line")]
    Cut,
}

/// Why `content` cannot work, whatever it replaces.
pub fn defect(content: &Content, now: Timestamp) -> Option<Unfit> {
    match &content.first_to_matter {
        Some(certificate) if certificate.ends < now => Some(Unfit::Expired(certificate.subject.clone())),
        _ if content.bytes.iter().all(|&byte| byte == 0) => Some(Unfit::Zeros),
        _ => is_error_page(&content.bytes).then_some(Unfit::ErrorPage),
    }
}

/// Why `new` must not replace `old`. A replacement has each form that `old` has, and no new defect.
pub fn loss(old: &Content, new: &Content, now: Timestamp) -> Option<Unfit> {
    if defect(old, now).is_some_and(|defect| !matches!(defect, Unfit::Expired(_))) {
        return None;
    }
    let new_forms = forms(new);
    if let Some(lost) = forms(old).into_iter().find(|form| !new_forms.contains(form)) {
        return Some(Unfit::Lost(lost));
    }
    let is_cut = old.bytes.ends_with(b"\n")
        && !new.bytes.ends_with(b"\n")
        && old.bytes.strip_prefix(&new.bytes[..]).is_some_and(|rest| !rest.trim_ascii().is_empty());
    let has_expired_too = |why: &Unfit| matches!(why, Unfit::Expired(_)) && defect(old, now).is_some();
    defect(new, now).filter(|why| !has_expired_too(why)).or(is_cut.then_some(Unfit::Cut))
}

/// The forms that a reader of `content` may depend on.
fn forms(content: &Content) -> Vec<&'static str> {
    let bytes = &content.bytes[..];
    let is_json = matches!(bytes.trim_ascii().first(), Some(b'{' | b'['))
        && serde_json::from_slice::<IgnoredAny>(bytes).is_ok();
    // Random bytes or text can pass for a shorter sequence.
    let is_der = bytes.len() > 130 && Sequence::from_der(bytes).is_ok_and(|(rest, _)| rest.is_empty());
    let all = [
        ("PEM", content.is_pem),
        ("a certificate", content.first_to_matter.is_some()),
        ("a private key", content.is_pem && content.holds_key),
        ("whole JSON", is_json),
        ("whole DER", is_der),
    ];
    all.into_iter().filter_map(|(form, has_it)| has_it.then_some(form)).collect()
}

fn is_error_page(bytes: &[u8]) -> bool {
    let head = String::from_utf8_lossy(&bytes[..bytes.len().min(MAX_ERROR_BYTES)]).to_lowercase();
    let text = head.trim_start_matches('\u{feff}').trim();
    let text =
        text.strip_prefix("<?xml").and_then(|rest| rest.split_once("?>")).map_or(text, |(_, rest)| rest);
    let is_json_error = |reply: Value| {
        reply["status"] == "failure" || ["error", "errors"].iter().any(|key| !reply[key].is_null())
    };
    // As in `404: Not Found` and `404 page not found`.
    let phrase = text.trim_start_matches(|c: char| c.is_ascii_digit() || ": ".contains(c));
    ERROR_PAGE_STARTS.iter().any(|start| text.trim_start().starts_with(start))
        || ERROR_PHRASES.contains(&phrase.trim_start_matches("page ").trim_end_matches('.'))
        || serde_json::from_str(text).is_ok_and(is_json_error)
}

#[cfg(test)]
mod tests {
    use super::super::content::{Certificate, Role};
    use super::*;

    const NOW: Timestamp = Timestamp::UNIX_EPOCH;

    fn content(bytes: impl AsRef<[u8]>) -> Content {
        Content::parse(bytes.as_ref().into()).unwrap()
    }

    fn pem(label: &str) -> Content {
        content(format!("-----BEGIN {label}-----\nAAAA\n-----END {label}-----\n"))
    }

    fn certificate(seconds_left: i64) -> Content {
        let ends = Timestamp::from_second(seconds_left).unwrap();
        Content {
            first_to_matter: Some(Certificate { subject: "CN=ca".into(), ends, role: Role::Root }),
            ..pem("X")
        }
    }

    #[test]
    fn an_error_reply_replaces_no_value() {
        for reply in [
            "\u{feff}\n<!DOCTYPE html><title>Sign in</title>",
            "<html><head><title>502 Bad Gateway</title>",
            "<?xml version=\"1.0\"?>\n<Error><Code>AccessDenied</Code></Error>",
            r#"{"error": {"code": 401}}"#,
            r#"{"kind": "Status", "status": "Failure"}"#,
            "404: Not Found",
            "404 page not found\n",
            "HTTP/1.1 503 Service Unavailable\r\n",
        ] {
            assert_eq!(loss(&content("value"), &content(reply), NOW), Some(Unfit::ErrorPage), "{reply}");
        }
    }

    #[test]
    fn a_value_that_works_is_replaced_only_by_one_that_can() {
        let der = [&[0x30, 0x81, 200][..], &[1; 200]].concat();
        for (old, new, expected) in [
            (certificate(9), certificate(-1), Unfit::Expired("CN=ca".into())),
            (certificate(9), content("<html>"), Unfit::Lost("PEM")),
            (certificate(-9), content("<html>"), Unfit::Lost("PEM")),
            (certificate(9), pem("CERTIFICATE REQUEST"), Unfit::Lost("a certificate")),
            (pem("PRIVATE KEY"), pem("PUBLIC KEY"), Unfit::Lost("a private key")),
            (content(r#"{"a": [1]}"#), content(r#"{"a": [2"#), Unfit::Lost("whole JSON")),
            (content(&der), content(&der[..150]), Unfit::Lost("whole DER")),
            (content("a: 1\nb: 2\n"), content("a: 1\nb"), Unfit::Cut),
            (content("value"), content([0; 5]), Unfit::Zeros),
        ] {
            assert_eq!(loss(&old, &new, NOW), Some(expected));
        }
    }

    #[test]
    fn an_ordinary_change_is_taken() {
        for (index, (old, new)) in [
            (certificate(9), certificate(1)),
            (certificate(-9), certificate(-1)),
            (content("other"), certificate(9)),
            (content("<html>one"), content("<html>two")),
            (content(r#"{"error": 1}"#), content("value")),
            (content("a: 1\nb: 2\n"), content("a: 1\n")),
            (content("10"), content("1")),
            (content("value\n"), content("value")),
            (content("value"), content("<?xml version=\"1.0\"?><settings/>")),
        ]
        .into_iter()
        .enumerate()
        {
            assert_eq!(loss(&old, &new, NOW), None, "row {index}");
        }
    }
}
