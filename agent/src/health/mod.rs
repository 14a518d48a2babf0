//! Conditions: what is true of each subject now. Every report is a view of the [`Board`].

mod board;
mod causes;
mod condition;
mod fault;
mod findings;
mod gauge;
mod history;
mod reason;
mod troubles;

pub use board::{Board, Reporter};
pub use causes::Conditions;
pub use condition::{Change, Condition};
pub use fault::{Fault, State, Urgency};
pub use findings::Findings;
pub use gauge::{Gauge, Labels};
pub use history::History;
pub use reason::{Description, Reason};
pub use troubles::{Trouble, Troubles};
