//! What /etc/fstab says should be read-only.

use std::path::{Path, PathBuf};

use super::mountinfo::{has_option, unescape};
use crate::input;

/// The mount points that fstab makes read-only. This blocks.
pub fn read_only_points() -> Vec<PathBuf> {
    let points = parse(&input::read(Path::new("/etc/fstab"), input::FILE_LIMIT).unwrap_or_default());
    // A mount point may be named through a symlink. The point itself is not touched: it may hang.
    let resolve = |point: &Path| Some(point.parent()?.canonicalize().ok()?.join(point.file_name()?));
    points.into_iter().map(|point| resolve(&point).unwrap_or(point)).collect()
}

fn parse(text: &[u8]) -> Vec<PathBuf> {
    let point = |line: &[u8]| {
        let fields: Vec<_> = line.split(u8::is_ascii_whitespace).filter(|field| !field.is_empty()).collect();
        let [source, point, _, options, ..] = fields[..] else { return None };
        let last = options.rsplit(|&byte| byte == b',').find(|option| matches!(*option, b"ro" | b"rw"))?;
        (!source.starts_with(b"#") && has_option(last, "ro")).then(|| unescape(point))
    };
    text.split(|&byte| byte == b'\n').filter_map(point).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_whole_and_final_ro_counts() {
        let fstab = b"#/dev/a /old ext4 ro\n/dev/b / ext4 errors=remount-ro 0 1\n\
            /dev/c\t/a\\040b/  xfs  defaults,ro\n/dev/d /d ext4 ro,rw 0 0\nshort line\n";
        assert_eq!(parse(fstab), [Path::new("/a b")]);
    }
}
