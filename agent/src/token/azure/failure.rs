//! A failed request to IMDS or Entra ID, in words for an operator.

use jiff::Timestamp;

use crate::remote::Error;
use crate::remote::azure::credentials::{Principal, Proof};
use crate::remote::azure::entra::LoginError;
use crate::remote::azure::imds::Identity;
use crate::token::issuer::Failure;
use crate::token::issuer::FailureKind::{Absent, Other, Rejected};

pub fn of_imds(error: &Error, identity: &Identity) -> Failure {
    let (kind, hint) = match error.status() {
        Some(400) if *identity == Identity::System => (
            Rejected,
            "Assign the VM a managed identity, which takes some minutes to work; if it has several, name one with client_id",
        ),
        Some(400) => (
            Rejected,
            "Check `resource`, and assign this identity to the VM, which takes some minutes to work",
        ),
        Some(401 | 403) => (Rejected, "Check the VM's managed identity, and who may call IMDS"),
        Some(_) => {
            (Other, "IMDS usually recovers within minutes; if it does not, see Azure's service health")
        }
        None => (Other, "Check that no firewall rule or route keeps this host from IMDS"),
    };
    let message =
        if kind == Rejected { format!("{error} (asked for {identity})") } else { error.to_string() };
    Failure { retry_after: error.retry_after(), ..Failure::new(kind, message, hint) }
}

pub fn of_entra(LoginError { error, code }: &LoginError, principal: &Principal, resource: &str) -> Failure {
    let known = code.and_then(|code| Some((code, meaning(code, principal, resource)?)));
    let failure = match (error, known) {
        (Error::Status { status: 400 | 401 | 403, .. }, Some((code, (cause, hint)))) => {
            Failure::new(Rejected, format!("Entra ID refuses the login: {cause} (AADSTS{code})"), hint)
        }
        (Error::Status { status: 400 | 401 | 403, .. }, None) => {
            let message = format!("{error} (asked for application {})", principal.client_id);
            Failure::new(
                Rejected,
                message,
                "Look up the AADSTS code, and read the application's sign-in log in Entra ID",
            )
        }
        (Error::Status { status: 300..400 | 404 | 405, .. }, _) => {
            Failure::new(Other, error, "Set `authority` to the address of the cloud's login service")
        }
        (Error::Status { .. }, _) => Failure::new(
            Other,
            error,
            "Entra ID usually recovers within minutes; if it does not, see Azure's service health",
        ),
        (Error::Absent(_), _) => Failure::new(Absent, error, "Put the file back"),
        (Error::Tls { .. }, _) => {
            Failure::new(Other, error, "If the authority or a proxy has a private CA, name it as `ca`")
        }
        _ => Failure::new(Other, error, "Check DNS, the route to the authority, and the proxy variables"),
    };
    Failure { retry_after: error.retry_after(), ..failure }
}

/// The cause and the next step, for the codes of Microsoft's error index that a login commonly meets.
fn meaning(code: u32, principal: &Principal, resource: &str) -> Option<(String, &'static str)> {
    let Principal { tenant_id: tenant, client_id: client, .. } = principal;
    let new_certificate =
        "Upload the certificate to the application in Entra ID, or use one that is there and has not expired";
    Some(match (code, &principal.proof) {
        (7000222, _) => (
            format!("the client secret of application {client} has expired"),
            "Make a new secret with `az ad app credential reset --append`, and put it in the credentials file on every node",
        ),
        (7000215, _) => (
            format!("the client secret is wrong for application {client}"),
            "Use the secret's value, not its id. A new secret takes a few minutes to work",
        ),
        (700016, _) => (
            format!("there is no such application as {client} in tenant {tenant}"),
            "Check the client id and the tenant id, and that the application has not been deleted",
        ),
        (90002 | 900023, _) => (
            format!("there is no such tenant as {tenant}"),
            "Check the tenant id, and that the cloud or `authority` is the tenant's own",
        ),
        (7000112, _) => (format!("application {client} is disabled"), "Enable it in Entra ID"),
        (7000229, _) => (
            format!("application {client} has no service principal in tenant {tenant}"),
            "Create one with `az ad sp create`",
        ),
        (700027, Proof::Certificate(certificate)) => {
            let unknown = || {
                format!("application {client} does not accept the certificate {}", certificate.thumbprint())
            };
            (expired_certificate(principal).unwrap_or_else(unknown), new_certificate)
        }
        (700024, Proof::Federated(_)) => (
            "the federated token has expired".into(),
            "Check the program that renews the federated token's file",
        ),
        (700024, Proof::Certificate(_)) => (
            "this host's clock is too far from Entra ID's".into(),
            "Check time synchronisation with `timedatectl`",
        ),
        (70021 | 70025 | 700211..=700213, _) => (
            format!("application {client} has no federated credential that matches the token"),
            "Compare the token's issuer, subject and audience with the application's federated credentials",
        ),
        (70011 | 500011, _) => (
            format!("tenant {tenant} knows no resource {resource}"),
            "Check `resource`; Resource Manager has another name in each cloud",
        ),
        _ => return None,
    })
}

pub fn expired_certificate(principal: &Principal) -> Option<String> {
    let Proof::Certificate(certificate) = &principal.proof else { return None };
    let end = certificate.not_after;
    (end <= Timestamp::now())
        .then(|| format!("the certificate of application {} expired at {end:.0}", principal.client_id))
}
