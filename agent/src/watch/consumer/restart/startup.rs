//! Whether the program could start again, as far as this host can tell.

use std::path::PathBuf;
use std::rc::Rc;

use tokio::sync::watch;

use super::Obstacle;
use crate::config::Subject;
use crate::health::{Board, State};
use crate::host::process::{self, Process};
use crate::host::static_pod::{self, MANIFESTS, Pod};
use crate::host::unblock;
use crate::remote::openstack::credentials::{self, Credentials, Method, Named};
use crate::token::config::Keystone;
use crate::watch::consumer::config::{self, Consumer, Restart};
use crate::watch::reach::config::Reach;
use crate::watch::{Context, Driver, Mode, Section};

pub async fn check(
    consumer: &Consumer,
    restart: &Restart,
    process: Process,
    context: &Rc<Context>,
) -> Result<(), Obstacle> {
    if matches!(restart.method, config::Method::Signal(_)) {
        check_kubelet(process).await?;
    }
    if let Some(keystone) = restart.keystone.clone() {
        let line = consumer.process.clone();
        unblock(move || check_own_secret(line.expose(), &keystone)).await?;
    }
    for (name, reach) in &restart.requires {
        check_answers(name, reach, context).await?;
    }
    Ok(())
}

/// A pod runs on while the kubelet is stopped, but nothing starts it again.
async fn check_kubelet(process: Process) -> Result<(), Obstacle> {
    if !process.is_in_a_pod() {
        return Ok(());
    }
    // k3s has the kubelet built in, and may rewrite its own command line.
    for name in ["kubelet", "k3s", "k3s server", "k3s agent"] {
        if process::find(&[name.into()]).await.is_ok_and(|found| !found.is_empty()) {
            return Ok(());
        }
    }
    Err(Obstacle::new("it runs in a pod, and no kubelet runs to start it again", "Start the kubelet"))
}

/// kops writes etcd-manager's password into its manifest, where it stays after a change.
fn check_own_secret(words: &[String], keystone: &Keystone) -> Result<(), Obstacle> {
    let Some((path, pod)) = manifest_of(words) else { return Ok(()) };
    let credentials = credentials::load(keystone).map_err(|error| {
        let cause = format!("its password cannot be compared with the agent's: {error}");
        Obstacle::new(cause, "See `hostkeel status token`")
    })?;
    match secret_variable(&pod, &credentials) {
        Some(name) if pod.variable(name).is_some_and(|secret| secret != credentials.secret.expose()) => {
            Err(Obstacle::new(
                format!("{name} in {} is not the one that the agent logs in with", path.display()),
                "Correct it there; a program that cannot log in does not start",
            ))
        }
        _ => Ok(()),
    }
}

fn manifest_of(words: &[String]) -> Option<(PathBuf, Pod)> {
    let (program, arguments) = words.split_first()?;
    static_pod::read_all(MANIFESTS).find(|(_, pod)| {
        program.rsplit('/').next() == Some(pod.program)
            && arguments.iter().all(|word| pod.words.contains(word))
    })
}

/// The variable with the pod's secret, if the pod logs in through variables, and as the agent does.
fn secret_variable(pod: &Pod, credentials: &Credentials) -> Option<&'static str> {
    pod.variable("OS_AUTH_URL")?;
    let (variable, identity, secret) = match &credentials.method {
        Method::Password { user: Named::Name(name, _), .. } => ("OS_USERNAME", name, "OS_PASSWORD"),
        Method::Password { user: Named::Id(id), .. } => ("OS_USERID", id, "OS_PASSWORD"),
        Method::ApplicationCredentialId(id) => {
            ("OS_APPLICATION_CREDENTIAL_ID", id, "OS_APPLICATION_CREDENTIAL_SECRET")
        }
        Method::ApplicationCredentialName { name, .. } => {
            ("OS_APPLICATION_CREDENTIAL_NAME", name, "OS_APPLICATION_CREDENTIAL_SECRET")
        }
    };
    (pod.variable(variable)? == identity).then_some(secret)
}

/// Makes an attempt of its own, since the subject's last one may be minutes old.
async fn check_answers(name: &str, reach: &Reach, context: &Rc<Context>) -> Result<(), Obstacle> {
    let (board, subject) = (Board::new(|_| ()), Subject::new("reach", name));
    let driver =
        Driver::new(Mode::Check, board.reporter(subject), context.store.clone(), watch::channel(()).1);
    reach.start(context.clone(), driver).await;
    let why = match board.conditions().pop() {
        Some(condition) if condition.state <= State::Warn => return Ok(()),
        other => other.map(|condition| condition.worst.message).unwrap_or_default(),
    };
    Err(Obstacle::new(
        format!("it needs reach:{name} to start: {why}"),
        format!("See `hostkeel status reach:{name}`"),
    ))
}
