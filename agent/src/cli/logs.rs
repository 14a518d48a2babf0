//! The logs that `status --logs` and `report --logs` print.

use futures_util::future::join_all;

use crate::config::Subject;
use crate::watch::Config;
use crate::watch::program::config::Program;
use crate::watch::program::excerpt;

/// The end of the log of each of `subjects` that is a program.
pub async fn of(subjects: &[Subject], config: &Config) -> String {
    let one = async |subject: &Subject| {
        let program = config.sections.get(subject)?.downcast::<Program>()?;
        let text = match excerpt::of(subject.name(), program).await {
            Ok(lines) if lines.is_empty() => "It has logged nothing.".into(),
            Ok(lines) => lines.join("\n"),
            Err(why) => format!("Not available: {why}"),
        };
        Some(format!("\nThe log of {subject}, which may hold secrets:\n{text}\n"))
    };
    join_all(subjects.iter().map(one)).await.into_iter().flatten().collect()
}
