//! `hostkeel init`

mod print;

use std::fs::{self, File, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use print::{Printer, Scope};

use super::{Exit, Failure, Outcome, output};
use crate::config::Fragments;
use crate::input;
use crate::node::{self, Layout};
use crate::text::printable;

/// Sorts first, so that every other drop-in has the last word.
const DROP_IN: &str = "00-init.toml";

#[derive(clap::Args)]
pub struct Args {
    /// Also add what the config lacks to conf.d/00-init.toml; no setting is changed
    #[arg(long)]
    write: bool,
    /// Look at the node whose files lie below DIR, and print every section
    #[arg(long, value_name = "DIR")]
    root: Option<PathBuf>,
}

pub async fn run(args: Args, config: &Path) -> Outcome {
    let root = args.root.as_deref().unwrap_or(Path::new("/"));
    let root = root
        .canonicalize()
        .ok()
        .filter(|root| root.is_dir())
        .ok_or_else(|| Failure::usage(format!("{} is not a directory", root.display())))?;
    // Printing needs no config, so a broken one does not stop it.
    let written = match Fragments::load(config) {
        Err(_) if !args.write => None,
        loaded => Some(loaded?.merged),
    };
    let watches_host =
        written.as_ref().and_then(|table| table.value("watch_host")).is_none_or(|on| on == true);
    let scope = if watches_host && args.root.is_none() { Scope::LeftToDecide } else { Scope::Everything };
    let existing = written.as_ref().filter(|_| args.write || scope == Scope::LeftToDecide);
    let printer = Printer { layout: &Layout::read(&root), scope, existing };
    if args.write {
        let path = config.with_file_name("conf.d").join(DROP_IN);
        let failed = |why| Failure::failed(format!("cannot write {}: {why:#}", path.display()));
        output::complain(&printable(&save(&printer, &path, config).await.map_err(failed)?));
    }
    output::print(&printer.whole()).map(|()| Exit::Healthy)
}

/// The operator may have edited the drop-in, so all that it holds stays. Says what was done.
async fn save(printer: &Printer<'_>, path: &Path, config: &Path) -> anyhow::Result<String> {
    let earlier = match input::read_text(path) {
        Err(error) if error.is_absent() => None,
        read => Some(read?),
    };
    let text = earlier.as_ref().map_or_else(|| printer.whole(), |earlier| printer.added_to(earlier));
    if earlier.as_ref() == Some(&text) {
        return Ok(format!("{} needs no change", path.display()));
    }
    replace(path, &text)?;
    if let Err(error) = node::load(config).await {
        earlier.map_or_else(|| fs::remove_file(path), |earlier| replace(path, &earlier))?;
        anyhow::bail!("it would not fit the rest of the config: {error}");
    }
    Ok(format!("wrote {}; read it, then run `systemctl reload hostkeel`", path.display()))
}

fn replace(path: &Path, text: &str) -> io::Result<()> {
    let path = path.canonicalize().unwrap_or(path.into());
    // The agent passes over hidden files.
    let draft = path.with_file_name(format!(".{DROP_IN}.{}", std::process::id()));
    fs::create_dir_all(path.with_file_name(""))?;
    let mut file = File::create_new(&draft)?;
    let written = file
        .set_permissions(path.metadata().map_or(Permissions::from_mode(0o644), |old| old.permissions()))
        .and_then(|()| file.write_all(text.as_bytes()))
        .and_then(|()| file.sync_all())
        .and_then(|()| fs::rename(&draft, &path));
    written.inspect_err(|_| drop(fs::remove_file(&draft)))
}
