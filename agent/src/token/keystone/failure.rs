//! A failed login, in words for an operator.

use std::time::Duration;

use crate::remote;
use crate::remote::openstack::credentials::{Credentials, Method, Scope};
use crate::remote::openstack::keystone::LoginError;
use crate::token::issuer::{Failure, FailureKind};

const PASSWORD_HINT: &str = "Check the password, the user and the project, and that the account is not locked; \
                             a change to the credentials, or `hostkeel refresh`, ends the wait";

const TRUST_HINT: &str = "If the trustor's `openstack trust list` lacks the trust, make one with `openstack trust create`, \
                          and put its id in the credentials file. Otherwise check the trustor's roles, and the \
                          trustee's password, and run `hostkeel refresh`";

/// The password was refused earlier, and was not sent this time.
pub fn held_back(credentials: &Credentials, wait: Duration) -> Failure {
    let cause = "Keystone refused this password earlier (401), and more tries could lock the account";
    Failure { retry_after: Some(wait), ..rejected(cause, PASSWORD_HINT, credentials) }
}

pub fn of_login(error: LoginError, credentials: &Credentials) -> Failure {
    match error {
        LoginError::WrongPassword(error) => rejected(&error.to_string(), PASSWORD_HINT, credentials),
        // Keystone words both causes alike. For an unknown id it answers 404.
        LoginError::Rejected(error)
            if error.status() == Some(401) && !matches!(credentials.method, Method::Password { .. }) =>
        {
            let cause = format!(
                "the application credential has expired, its secret is wrong, or its user is disabled: {error}"
            );
            rejected(
                &cause,
                "See its end with `openstack application credential list`, and make a new one",
                credentials,
            )
        }
        LoginError::Rejected(error) => {
            let hint =
                "Check the id and the secret, and that the credential, its user and its project still exist";
            Failure { retry_after: error.retry_after(), ..rejected(&error.to_string(), hint, credentials) }
        }
        LoginError::NeedsSecondFactor => Failure::new(
            FailureKind::Rejected,
            "Keystone takes the password, but this user needs multi-factor authentication (MFA)",
            "Use an application credential, or a user without MFA rules",
        ),
        LoginError::Other(error) => {
            let message = error.to_string();
            let (kind, hint) = match (&error, error.status()) {
                (remote::Error::Absent(_), _) => (FailureKind::Absent, "Put the certificate back"),
                (_, Some(300..400 | 404 | 405)) => {
                    (FailureKind::Other, "Set auth_url to Keystone's own address")
                }
                (_, Some(400)) => (FailureKind::Other, "Check the user, the domains and the scope"),
                (_, Some(_)) => (FailureKind::Other, "Ask the cloud's operator if this lasts"),
                (remote::Error::Tls { .. }, _) => (
                    FailureKind::Other,
                    "Name the cloud's CA as `ca`; check the host name in auth_url, and any client certificate",
                ),
                (_, None) => (FailureKind::Other, "Check auth_url, the route to it, and the proxy variables"),
            };
            Failure { retry_after: error.retry_after(), ..Failure::new(kind, message, hint) }
        }
    }
}

/// A warning about the file is the likeliest cause of a refusal. After that, a trust is.
fn rejected(cause: &str, hint: &str, credentials: &Credentials) -> Failure {
    let warnings: String = credentials.warnings.iter().map(|warning| format!("; {warning}")).collect();
    // Keystone answers for a deleted trust just as for a wrong password.
    let (trust, hint) = match credentials.method {
        Method::Password { scope: Some(Scope::Trust(_)), .. } => {
            ("; the trust may be deleted or expired", TRUST_HINT)
        }
        _ => ("", hint),
    };
    Failure::new(FailureKind::Rejected, format!("{}{warnings}{trust}", cause.trim_end_matches('.')), hint)
}
