//! What a webhook answers, and what that means for the page.

use std::time::Duration;

use jiff::Timestamp;

pub struct Answer {
    pub status: u16,
    /// The server's clock.
    pub date: Option<Timestamp>,
    pub retry_after: Option<Duration>,
    /// The start of the body. Servers echo what they were sent, so it may hold the URL or the key.
    pub body: String,
}

/// The message names the server, and quotes nothing of the URL or the reply.
#[derive(Clone, Debug, Default)]
pub struct Failure {
    pub message: String,
    pub retry_after: Option<Duration>,
    /// The receiver works, and objects to this request.
    pub is_rejection: bool,
    /// Only the answer may have been lost.
    pub may_have_arrived: bool,
}

impl Failure {
    pub fn new(message: impl ToString) -> Self {
        Self { message: message.to_string(), ..Self::default() }
    }
}

impl Answer {
    pub fn check(&self) -> Result<(), Failure> {
        let detail = match self.status {
            200..300 => return Ok(()),
            300..400 => ": a redirect, which is never followed",
            _ => "",
        };
        Err(Failure {
            message: format!("the receiver answers {}{detail}", self.status),
            retry_after: self.retry_after,
            is_rejection: matches!(self.status, 400 | 413 | 422),
            // A gateway has given up waiting.
            may_have_arrived: self.status == 504,
        })
    }
}
