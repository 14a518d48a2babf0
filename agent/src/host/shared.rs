//! One answer for all the sections that ask at about the same time.

use std::time::Duration;

use tokio::sync::Mutex;
use tokio::time::Instant;

/// Sections look in step, so an answer of this age is from the same round.
pub const SAME_ROUND: Duration = Duration::from_secs(2);

pub struct Shared<T>(Mutex<Option<(Instant, T)>>);

impl<T: Clone> Shared<T> {
    pub const fn new() -> Self {
        Self(Mutex::const_new(None))
    }

    /// Gives the last answer if `is_usable` takes it at its age. Callers wait for a `fetch` that is under way.
    pub async fn get(&self, is_usable: impl Fn(&T, Duration) -> bool, fetch: impl Future<Output = T>) -> T {
        let mut last = self.0.lock().await;
        match &*last {
            Some((at, value)) if is_usable(value, at.elapsed()) => value.clone(),
            _ => {
                let value = fetch.await;
                *last = Some((Instant::now(), value.clone()));
                value
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use tokio::time::sleep;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn callers_of_one_round_share_even_a_slow_answer() {
        let (shared, fetches) = (Shared::new(), Cell::new(0));
        let ask = || {
            shared.get(|_, age| age < SAME_ROUND, async {
                sleep(3 * SAME_ROUND).await;
                fetches.replace(fetches.get() + 1)
            })
        };
        assert_eq!(tokio::join!(ask(), ask(), ask()), (0, 0, 0));
        sleep(SAME_ROUND).await;
        assert_eq!(ask().await, 1);
    }
}
