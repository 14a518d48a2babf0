//! What an object's name says about it.

use glob::{MatchOptions, Pattern};

/// etcd-manager writes the second after the first, in one folder.
const MANAGER_DATA: &str = "etcd.backup.gz";
const MANAGER_META: &str = "_etcd_backup.meta";

/// Of etcdctl, k3s, rclone and other programs that rename a file once it is whole.
const DRAFT_EXTENSIONS: [&str; 7] =
    ["part", "partial", "tmp", "temp", "filepart", "crdownload", "inprogress"];

/// In the names of the hidden folders of rsync, rclone and k3s.
const DRAFT_FOLDER_WORDS: [&str; 4] = ["tmp", "partial", "segments", "metadata"];

/// Scripts write these beside a snapshot. Each is an extension, or a whole name.
const NOTES: &str = "asc b2 bash cfg changelog checksum checksums cksum conf crt csv done err gitkeep hash ini json key \
    lck lock log logs manifest md md5 meta metadata minisig ok out pem pid prom py readme sfv sh sha sha1 sha224 sha256 \
    sha384 sha512 sig stamp status stderr stdout success sum timestamp toml txt yaml yml";

/// An `.asc` file up to this size is a signature. A larger one is an encrypted backup.
const MAX_SIGNATURE_SIZE: u64 = 2 << 10;

/// As in a shell, `*` stops at a slash and `**/` does not.
const AS_IN_A_SHELL: MatchOptions = MatchOptions {
    case_sensitive: true,
    require_literal_separator: true,
    require_literal_leading_dot: false,
};

pub fn matches(pattern: Option<&Pattern>, name: &str) -> bool {
    pattern.is_none_or(|pattern| pattern.matches_with(name, AS_IN_A_SHELL))
}

/// etcd-manager keeps its commands there, and writes them whether or not backups arrive.
pub fn is_control(name: &str) -> bool {
    name.rsplit('/').skip(1).any(|folder| folder == "control")
}

/// A hidden name counts as a backup only if `pattern` spells out its dot.
pub fn is_unfinished(pattern: Option<&Pattern>, name: &str) -> bool {
    let (folders, file) = name.rsplit_once('/').unwrap_or(("", name));
    let is_draft_folder =
        |folder: &str| folder.starts_with('.') && DRAFT_FOLDER_WORDS.iter().any(|word| folder.contains(word));
    let is_hidden = file.starts_with('.') || folders.split('/').any(is_draft_folder);
    let with_dot = MatchOptions { require_literal_leading_dot: true, ..AS_IN_A_SHELL };
    // etcd-backup-restore uploads numbered segments first, and then the object that joins them.
    let is_segment = file.bytes().all(|byte| byte.is_ascii_digit())
        && ["Full-", "Incr-"].iter().any(|kind| last_step(folders).starts_with(kind));
    is_segment
        || has_extension(file, &DRAFT_EXTENSIONS)
        || is_hidden && !pattern.is_some_and(|pattern| pattern.matches_with(name, with_dot))
}

/// A log, a checksum or the like. A log that has been rotated is still one.
pub fn is_note(name: &str, size: u64) -> bool {
    let file = last_step(name).to_lowercase();
    if file == MANAGER_META || file.ends_with(".asc") && size > MAX_SIGNATURE_SIZE {
        return false;
    }
    let unpacked =
        [".gz", ".xz", ".zst", ".bz2"].iter().find_map(|end| file.strip_suffix(end)).unwrap_or(&file);
    let unnumbered = unpacked.trim_end_matches(|c: char| c.is_ascii_digit() || ".-_".contains(c));
    let kind = file.rsplit('.').next().unwrap_or_default().trim_start_matches('_');
    // As in `SHA256SUMS` and `snapshot.md5sum`.
    let hash = kind.strip_suffix("sums").or(kind.strip_suffix("sum"));
    unnumbered.ends_with(".log") || NOTES.split(' ').any(|note| note == kind || Some(note) == hash)
}

/// Whether `pattern` spells out how the name ends, as `*.json` does. Then the operator means such files to count.
pub fn is_asked_for(pattern: Option<&Pattern>, name: &str) -> bool {
    let ending = last_step(name).rsplit('.').next().unwrap_or_default();
    pattern.is_some_and(|pattern| pattern.as_str().ends_with(ending))
}

/// One of etcd-backup-restore's deltas, which cannot be restored alone.
pub fn is_delta(name: &str) -> bool {
    last_step(name).starts_with("Incr-")
}

pub fn is_manager_data(name: &str) -> bool {
    last_step(name) == MANAGER_DATA
}

/// The object with the snapshot, if `name` is etcd-manager's mark of a finished backup.
pub fn manager_data_of(name: &str) -> Option<String> {
    let folder = name.strip_suffix(MANAGER_META).filter(|_| last_step(name) == MANAGER_META)?;
    Some([folder, MANAGER_DATA].concat())
}

fn last_step(name: &str) -> &str {
    name.rsplit('/').next().unwrap_or(name)
}

fn has_extension(file: &str, extensions: &[&str]) -> bool {
    file.rsplit_once('.')
        .is_some_and(|(_, own)| extensions.iter().any(|other| own.eq_ignore_ascii_case(other)))
}
