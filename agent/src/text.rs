//! Keeps outside text from being read as anything but text.

/// What a web page or a word processor leaves in pasted text, and the eye does not notice.
pub const LOOKALIKES: [char; 6] = ['\u{a0}', '\u{200b}', '“', '”', '‘', '’'];

/// Reads the same in a shell and in systemd's `EnvironmentFile=`. Bare where it can be, since
/// `docker --env-file` knows no quotes.
pub fn shell_word(text: &str) -> String {
    if text.chars().all(|c| c.is_ascii_alphanumeric() || "-_.:/=+%@,".contains(c)) {
        text.into()
    } else {
        format!("'{}'", text.replace('\'', r#"'"'"'"#))
    }
}

/// Escapes control characters, so that outside text cannot forge a line or drive a terminal.
pub fn printable(text: &str) -> String {
    let mut clean = String::with_capacity(text.len());
    for c in text.chars() {
        if c.is_control() {
            clean.extend(c.escape_default());
        } else {
            clean.push(c);
        }
    }
    clean
}

/// Describes the first five of `items`, and counts the rest.
pub fn name_some<T>(items: &[T], describe: impl Fn(&T) -> String) -> String {
    const MAX_NAMED: usize = 5;
    let rest = (items.len() > MAX_NAMED).then(|| format!("and {} more", items.len() - MAX_NAMED));
    items.iter().take(MAX_NAMED).map(describe).chain(rest).collect::<Vec<_>>().join("; ")
}

/// Breaks `text` into lines of at most `width` characters. A longer word, such as a path, stays whole.
pub fn wrap(text: &str, width: usize) -> Vec<String> {
    let options =
        textwrap::Options::new(width).break_words(false).word_splitter(textwrap::WordSplitter::NoHyphenation);
    textwrap::wrap(text, options).into_iter().map(String::from).collect()
}

/// A size such as `4.2 MiB`.
pub fn bytes(count: u64) -> String {
    let units = [(40, "TiB"), (30, "GiB"), (20, "MiB"), (10, "KiB")];
    match units.into_iter().find(|(shift, _)| count >> shift > 0) {
        Some((shift, unit)) => {
            let tenths = (u128::from(count) * 10 + (1 << (shift - 1))) >> shift;
            format!("{}.{} {unit}", tenths / 10, tenths % 10).replace(".0 ", " ")
        }
        None if count == 1 => "1 byte".into(),
        None => format!("{count} bytes"),
    }
}
