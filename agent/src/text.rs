//! Keeps outside text from being read as anything but text.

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
