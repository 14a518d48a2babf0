//! Finds what this node has, and writes a config for it.
//!
//! `node` reads the files. Each file in `installer` knows one installer's layout, and picks from `sections`.

mod draft;
mod installer;
mod node;
mod sections;

use std::path::Path;

use draft::Draft;
use installer::Installer;
use node::{Cloud, Files, Node};

use crate::watch::Config;

/// It blocks, and sends nothing. A section that `existing` has too is left commented out.
pub fn compose(root: &Path, existing: Option<&Config>) -> String {
    let files = Files::new(root);
    let (installer, pods) = Installer::find(&files);
    let node = Node { cloud: Cloud::find(&files, &pods), files, pods };
    let place = match node.cloud {
        Some(Cloud::Azure(_)) => " on Azure",
        Some(Cloud::OpenStack(_)) => " on OpenStack",
        None => "",
    };
    let mut draft = Draft::new(existing);
    draft.comment(&format!("Made by `hostkeel init` for {}{place}.", installer.describe()));
    draft.comment("It restarts nothing. This host's own disks and routes are watched without any section.");
    installer.write(&mut draft, &node);
    draft.finish(&node.files.into_problems())
}
