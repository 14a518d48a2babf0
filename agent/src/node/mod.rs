//! What this node is, going by its local files, and which sections follow from that.
//!
//! `facts` reads the files. Each file in `installer` knows one installer, and adds `sections` to a [`Layout`].
//! `found` keeps the sections whose files are gone, `fit` compares them with the written config, and
//! `effective` merges the two. `follow` does all this again whenever a file changes.

mod effective;
mod facts;
mod fit;
mod follow;
mod found;
mod installer;
mod layout;
mod section;
mod sections;
#[cfg(test)]
mod tests;

pub use effective::Effective;
pub use follow::{Follower, load, load_written};
pub use layout::Layout;
pub use section::{FoundSection, Role, Section, toml_value};
