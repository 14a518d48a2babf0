//! Time that survives a clock step and a suspend, and notice of both.

use std::io;
use std::ops::{Add, Sub};
use std::os::fd::{AsFd, OwnedFd};
use std::sync::OnceLock;
use std::time::Duration;

use jiff::Timestamp;
use nix::sys::time::TimeSpec;
use nix::sys::timerfd::{ClockId, Expiration, TimerFd, TimerFlags, TimerSetTimeFlags};
use serde::{Deserialize, Serialize};
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;

/// A moment, as the time since boot. It counts through a suspend, and means the same to every
/// process until the next boot.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Uptime(pub Duration);

impl Uptime {
    pub fn now() -> Self {
        let now = nix::time::ClockId::CLOCK_BOOTTIME.now();
        Self(now.expect("Linux has had CLOCK_BOOTTIME since 2.6.39").into())
    }

    /// This moment by the host's wall clock, as it is set now.
    pub fn to_timestamp(self) -> Timestamp {
        let (now, wall) = (Self::now(), Timestamp::now());
        wall.checked_add(self - now).and_then(|wall| wall.checked_sub(now - self)).unwrap_or(wall)
    }
}

impl Add<Duration> for Uptime {
    type Output = Self;

    fn add(self, later: Duration) -> Self {
        Self(self.0.saturating_add(later))
    }
}

/// How much later this is than `earlier`; zero if it is not.
impl Sub for Uptime {
    type Output = Duration;

    fn sub(self, earlier: Self) -> Duration {
        self.0.saturating_sub(earlier.0)
    }
}

/// The wait before work that is done `every` so often: at least half of that, and never more.
///
/// It ends on a multiple of `every` where it can, so that the agent wakes once for all such work.
pub fn shared_wait(every: Duration) -> Duration {
    wait_from(Uptime::now(), every)
}

fn wait_from(now: Uptime, every: Duration) -> Duration {
    let past = now.0.as_nanos().checked_rem(every.as_nanos()).unwrap_or(0);
    (every - Duration::from_nanos_u128(past)).max(every / 2)
}

/// Tells this boot from others. A stored [`Uptime`] means nothing without it.
pub fn boot_id() -> String {
    static ID: OnceLock<String> = OnceLock::new();
    let read =
        || std::fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap_or_default().trim().into();
    ID.get_or_init(read).clone()
}

/// The kernel's bound on the error of the wall clock. A time service lowers it, and it grows by 0.5 ms a second.
#[allow(unsafe_code)]
pub fn max_error() -> io::Result<Duration> {
    // SAFETY: `timex` holds only integers, so zeros are a valid value. With `modes` zero, the call only fills it in.
    let (result, state) = unsafe {
        let mut state: nix::libc::timex = std::mem::zeroed();
        (nix::libc::adjtimex(&mut state), state)
    };
    nix::Error::result(result)?;
    Ok(Duration::from_micros(state.maxerror.try_into().unwrap_or(0)))
}

/// Tells when the wall clock is set, which the kernel also does on resume.
pub struct ClockSteps(AsyncFd<OwnedFd>);

impl ClockSteps {
    pub fn new() -> io::Result<Self> {
        let timer =
            TimerFd::new(ClockId::CLOCK_REALTIME, TimerFlags::TFD_NONBLOCK | TimerFlags::TFD_CLOEXEC)?;
        let never = Expiration::OneShot(TimeSpec::new(1 << 33, 0));
        timer
            .set(never, TimerSetTimeFlags::TFD_TIMER_ABSTIME | TimerSetTimeFlags::TFD_TIMER_CANCEL_ON_SET)?;
        super::register(timer.as_fd().try_clone_to_owned()?, Interest::READABLE).map(Self)
    }

    pub async fn next(&self) -> io::Result<()> {
        // Reads by itself, since `TimerFd::wait` hides the error that tells of the step.
        let read = |timer: &OwnedFd| match nix::unistd::read(timer, &mut [0; 8]) {
            Ok(_) | Err(nix::Error::ECANCELED) => Ok(()),
            Err(error) => Err(error.into()),
        };
        self.0.async_io(Interest::READABLE, read).await
    }
}

/// A periodic timer of the kernel. The runtime's own timer wakes the agent two or three times for each wait.
pub struct Ticker(AsyncFd<OwnedFd>);

impl Ticker {
    pub fn new(period: Duration) -> io::Result<Self> {
        let timer =
            TimerFd::new(ClockId::CLOCK_BOOTTIME, TimerFlags::TFD_NONBLOCK | TimerFlags::TFD_CLOEXEC)?;
        timer.set(Expiration::Interval(period.into()), TimerSetTimeFlags::empty())?;
        super::register(timer.as_fd().try_clone_to_owned()?, Interest::READABLE).map(Self)
    }

    pub async fn next(&self) -> io::Result<usize> {
        self.0.async_io(Interest::READABLE, |timer| Ok(nix::unistd::read(timer, &mut [0; 8])?)).await
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn shared_waits_are_never_late_and_fall_in_step_by_the_second() {
        let every = Duration::from_secs(10);
        for start in (0..30_000).step_by(250).map(Duration::from_millis) {
            let first = wait_from(Uptime(start), every);
            assert!((every / 2..=every).contains(&first));
            let end = start + first + wait_from(Uptime(start + first), every);
            assert_eq!(end.as_millis() % every.as_millis(), 0);
        }
    }
}
