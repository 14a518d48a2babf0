//! Conditions: what is true of each subject now. Every report is a view of the [`Board`].

mod board;
mod grace;
mod troubles;
mod verdict;

pub use board::{Board, Change, Condition, Gauge, Reporter};
pub use grace::Grace;
pub use troubles::{Trouble, Troubles};
pub use verdict::{Reason, State, Verdict};
