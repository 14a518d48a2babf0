//! `hostkeel init`

use std::fs::{self, File};
use std::io::{ErrorKind, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use super::{Exit, Failure, Outcome, output};
use crate::init::compose;
use crate::text::printable;
use crate::watch::Config;

/// Sorts first, so that every other drop-in has the last word.
const DROP_IN: &str = "00-init.toml";

#[derive(clap::Args)]
pub struct Args {
    /// Also save it as conf.d/00-init.toml beside the config; nothing is overwritten
    #[arg(long)]
    write: bool,
    /// Look at the node whose files lie below DIR
    #[arg(long, value_name = "DIR", default_value = "/")]
    root: PathBuf,
}

pub async fn run(args: Args, config: &Path) -> Outcome {
    if !args.root.is_dir() {
        return Err(Failure::usage(format!("{} is not a directory", args.root.display())));
    }
    if !args.write {
        return output::print(&compose(&args.root, None)).map(|()| Exit::Healthy);
    }
    let text = compose(&args.root, Some(&Config::load(config)?));
    let saved = save(&text, config)?;
    output::complain(&printable(&format!(
        "wrote {}; read it, then run `systemctl reload hostkeel`",
        saved.display()
    )));
    output::print(&text).map(|()| Exit::Healthy)
}

fn save(text: &str, config: &Path) -> Result<PathBuf, Failure> {
    let directory = config.with_file_name("conf.d");
    let path = directory.join(DROP_IN);
    let failed = |why: String| Failure::failed(format!("cannot write {}: {why}", path.display()));
    fs::create_dir_all(&directory).map_err(|error| failed(error.to_string()))?;
    let mut file = File::options().write(true).create_new(true).mode(0o644).open(&path).map_err(|error| {
        failed(match error.kind() {
            ErrorKind::AlreadyExists => "it exists; move it away first, or run `init` without --write".into(),
            _ => error.to_string(),
        })
    })?;
    let written =
        file.write_all(text.as_bytes()).and_then(|()| file.sync_all()).map_err(|error| error.to_string());
    let fits = |()| {
        Config::load(config).map_err(|error| format!("it would not fit the rest of the config: {error}"))
    };
    if let Err(why) = written.and_then(fits) {
        let _ = fs::remove_file(&path);
        return Err(failed(why));
    }
    Ok(path)
}
