//! Conditions: what is true of each subject now. Every report is a view of the [`Board`].

mod board;
mod condition;
mod gauge;
mod grace;
mod history;
mod reason;
mod troubles;
mod verdict;

pub use board::{Board, Reporter};
pub use condition::{Change, Condition, Fault};
pub use gauge::{Gauge, Labels};
pub use grace::Grace;
pub use history::History;
pub use reason::{Description, Reason};
pub use troubles::{Trouble, Troubles};
pub use verdict::{State, Verdict};
