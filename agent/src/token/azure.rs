//! IMDS as an issuer.

use std::fs::{File, TryLockError};
use std::path::{Path, PathBuf};
use std::time::Duration;

use tokio::sync::{Semaphore, SemaphorePermit};
use tokio::time::{Instant, sleep, sleep_until};

use super::issuer::{Failure, FailureKind, Issuer};
use crate::host::store::private_dir;
use crate::remote::azure::imds;
use crate::remote::{Error, Issued};
use crate::token::config::{Azure, Identity};

/// IMDS allows the whole VM 5 requests at once and 20 a second. These two give at most 4 and 16.
const LANES: usize = 4;
const LANE_HELD: Duration = Duration::from_millis(300);

pub(super) struct Imds {
    config: Azure,
    lock_dir: PathBuf,
}

impl Imds {
    pub fn new(config: Azure, runtime_dir: &Path) -> Self {
        Self { config, lock_dir: private_dir(runtime_dir) }
    }

    fn explain(&self, error: &Error) -> Failure {
        let (kind, hint) = match error.status() {
            Some(400) if self.config.identity == Identity::System => (
                FailureKind::Rejected,
                "Assign the VM a managed identity, which takes some minutes to work; if it has several, name one with client_id",
            ),
            Some(400) => (
                FailureKind::Rejected,
                "Check `resource`, and that the VM has the identity that client_id, object_id or resource_id names",
            ),
            Some(401 | 403) => {
                (FailureKind::Rejected, "Check the VM's managed identity, and who may call IMDS")
            }
            Some(_) => (
                FailureKind::Other,
                "IMDS usually recovers within minutes; if it does not, see Azure's service health",
            ),
            None => (FailureKind::Other, "Check that no firewall rule or route keeps this host from IMDS"),
        };
        Failure { kind, message: error.to_string(), hint: hint.into(), retry_after: error.retry_after() }
    }
}

impl Issuer for Imds {
    fn identity(&self) -> Option<String> {
        Some(self.config.whose())
    }

    async fn fetch(&mut self, _insist: bool) -> Result<Issued, Failure> {
        let lane = take_lane(&self.lock_dir).await;
        let free_at = Instant::now() + LANE_HELD;
        let result = imds::fetch(&self.config).await;
        tokio::spawn(async move {
            sleep_until(free_at).await;
            drop(lane);
        });
        result.map_err(|error| self.explain(&error))
    }
}

/// The lock file extends the limit to `check` and `routes`, where they may write to runtime_dir.
async fn take_lane(lock_dir: &Path) -> (Option<SemaphorePermit<'static>>, Option<File>) {
    static IN_THIS_PROCESS: Semaphore = Semaphore::const_new(LANES);
    let permit = IN_THIS_PROCESS.acquire().await.ok();
    // Bounded, so that stopped processes that hold every lane cannot hold up a token.
    for _ in 0..200 {
        for lane in 0..LANES {
            let Ok(file) = File::create(lock_dir.join(format!("imds-{lane}.lock"))) else {
                return (permit, None);
            };
            if !matches!(file.try_lock(), Err(TryLockError::WouldBlock)) {
                return (permit, Some(file));
            }
        }
        sleep(Duration::from_millis(50)).await;
    }
    (permit, None)
}
