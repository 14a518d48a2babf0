//! How a call to a service fails, in words that are safe to log.

use std::time::Duration;

const MAX_QUOTE: usize = 300;

/// No id or word is this long, and every token is.
const TOKEN_LIKE_LENGTH: usize = 40;

#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    /// The service answered, and not with success.
    #[error("{service} answers {status}{}{detail}", if detail.is_empty() { "" } else { ": " })]
    Status { service: &'static str, status: u16, detail: String, retry_after: Option<Duration> },
    /// A local file that the call needs is not there.
    #[error("{0}")]
    Absent(String),
    /// The reply is beyond a limit. A smaller page may fit.
    #[error("{0}")]
    TooLarge(String),
    /// One side refused the other's certificate, or they do not speak the same TLS.
    #[error("{message}")]
    Tls { message: String, cause: rustls::Error },
    /// Keystone's catalog has no endpoint that we can use.
    #[error("{0}")]
    Catalog(String),
    /// No reply came, or none that makes sense.
    #[error("{0}")]
    Failed(String),
}

impl Error {
    pub fn status(&self) -> Option<u16> {
        match self {
            Self::Status { status, .. } => Some(*status),
            _ => None,
        }
    }

    pub fn retry_after(&self) -> Option<Duration> {
        match self {
            Self::Status { retry_after, .. } => *retry_after,
            _ => None,
        }
    }

    pub fn is_refusal(&self) -> bool {
        matches!(self.status(), Some(401 | 403))
    }
}

impl From<crate::input::Error> for Error {
    fn from(error: crate::input::Error) -> Self {
        if error.is_absent() { Self::Absent(error.to_string()) } else { Self::Failed(error.to_string()) }
    }
}

/// Makes a server's words fit for a message: one short line, without `secrets` or anything that
/// looks like a token, since servers echo what they were sent.
pub fn quote(text: &str, secrets: &[&str]) -> String {
    let mut text = text.to_owned();
    for secret in secrets.iter().filter(|secret| !secret.is_empty()) {
        let as_json = serde_json::Value::from(*secret).to_string();
        text = text.replace(&as_json[1..as_json.len() - 1], "[secret]").replace(secret, "[secret]");
    }
    let is_token_like = |word: &str| {
        let mut runs = word.split(|c: char| !c.is_ascii_alphanumeric() && !"-_".contains(c));
        runs.any(|run| {
            run.len() >= TOKEN_LIKE_LENGTH
                && run.contains(|c: char| c.is_ascii_digit())
                && run.contains(char::is_uppercase)
        })
    };
    let words = text.split_whitespace().map(|word| if is_token_like(word) { "[secret]" } else { word });
    let mut line = words.take(MAX_QUOTE).collect::<Vec<_>>().join(" ");
    if line.len() > MAX_QUOTE {
        line.truncate(line.floor_char_boundary(MAX_QUOTE));
        line.push('…');
    }
    line
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_quote_is_one_short_line_without_secrets() {
        assert_eq!(quote("bad\r\n login p\"w {\"p\\\"w\"}", &["p\"w"]), "bad login [secret] {\"[secret]\"}");
        assert_eq!(quote(&format!("token {} died", "gAAAAB3x".repeat(9)), &[]), "token [secret] died");
        assert_eq!(quote(&"é ".repeat(9999), &[]).chars().count(), 201);
    }
}
