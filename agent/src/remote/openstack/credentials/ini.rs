//! The cloud controller's cloud.conf, which gcfg reads, and kops's file, which go-ini reads.

use std::path::Path;

use anyhow::{Context, anyhow};

use super::settings::{Settings, Value, is_secret, normal_name};

const COMMENT: [char; 2] = ['#', ';'];

/// The name of the section that `line` opens, in lower case.
pub fn section(line: &str) -> Option<String> {
    Some(normal_name(line.trim_start().strip_prefix('[')?.split_once(']')?.0))
}

pub fn read(text: &str, dir: &Path) -> anyhow::Result<Settings> {
    let settings = |name, dialect| anyhow::Ok(Settings::new(pairs(text, name, dialect)?, dir));
    let kops = settings("default", go_ini_value)?;
    if kops.get("auth_url").is_some() {
        return Ok(kops.over(settings("global", go_ini_value)?).over(settings("swift", go_ini_value)?));
    }
    let mut global = settings("global", gcfg_value)?;
    if global.get("trust_id").is_some() {
        global.rename("trustee_id", "user_id");
        global.rename("trustee_password", "password");
    }
    Ok(global)
}

/// Reads a value, and tells whether a comment ended it outside quotes.
type Dialect = fn(&str) -> Result<(String, bool), &'static str>;

fn pairs<'a>(text: &'a str, wanted: &str, dialect: Dialect) -> anyhow::Result<Vec<(&'a str, Value)>> {
    let (mut pairs, mut is_inside) = (Vec::new(), false);
    let mut lines = text.lines().map(str::trim_end).zip(1..);
    while let Some((line, number)) = lines.next() {
        let line = line.trim_start();
        if let Some(name) = section(line) {
            is_inside = name == wanted;
        } else if is_inside && !line.is_empty() && !line.starts_with(COMMENT) {
            let (name, raw) = split(line).with_context(|| format!("line {number} is not `name = value`"))?;
            let mut raw = raw.to_owned();
            while raw.ends_with('\\') {
                raw.pop();
                raw += lines.next().map_or("", |(line, _)| line);
            }
            let (text, was_cut) = dialect(&raw).map_err(|cause| anyhow!("line {number} {cause}"))?;
            let warning = if was_cut && is_secret(name) {
                Some("`#` or `;` starts a comment and cuts the secret short")
            } else {
                let has_single_quotes = raw.starts_with('\'') && text.len() > 1 && text.starts_with('\'');
                (has_single_quotes && text.ends_with('\'')).then_some("single quotes are part of the value")
            };
            let warning =
                warning.map(|warning| format!("on line {number}, {warning}; put it in double quotes"));
            pairs.push((name, Value { text: Some(text), warning }));
        }
    }
    Ok(pairs)
}

fn split(line: &str) -> Option<(&str, &str)> {
    let end = line.find(|c: char| !c.is_alphanumeric() && !"-_.".contains(c)).unwrap_or(line.len());
    let (name, rest) = (&line[..end], line[end..].trim_start());
    if rest.is_empty() || rest.starts_with(COMMENT) {
        // A bare name turns a flag on. Any other bare word is a slip, such as a secret on a line of its own.
        return (normal_name(name) == "use_clouds").then_some((name, "true"));
    }
    Some((name, rest.strip_prefix(['=', ':'])?.trim_start()))
}

fn gcfg_value(raw: &str) -> Result<(String, bool), &'static str> {
    let (mut text, mut kept, mut chars) = (String::new(), 0, raw.chars());
    let (mut is_quoted, mut was_cut) = (false, false);
    while let Some(c) = chars.next() {
        match c {
            '"' => is_quoted = !is_quoted,
            '#' | ';' if !is_quoted => {
                was_cut = !raw.starts_with('"');
                break;
            }
            '\\' => text.push(match (chars.next(), is_quoted) {
                (Some(c @ '"'), _) | (Some(c @ '\\'), true) => c,
                (Some('n'), true) => '\n',
                (Some('t'), true) => '\t',
                _ => return Err("has a lone backslash; write it as \\\\, inside double quotes"),
            }),
            _ => text.push(c),
        }
        if is_quoted || !matches!(c, ' ' | '\t') {
            kept = text.len();
        }
    }
    text.truncate(kept);
    if is_quoted { Err("has a double quote that is not closed") } else { Ok((text, was_cut)) }
}

fn go_ini_value(raw: &str) -> Result<(String, bool), &'static str> {
    let within = |quote: &&str| {
        let inside = raw.strip_prefix(quote)?;
        let ends_value = |&(at, _): &(usize, &str)| {
            inside[at + quote.len()..]
                .chars()
                .find(|c| !c.is_whitespace())
                .is_none_or(|c| COMMENT.contains(&c))
        };
        Some(&inside[..inside.match_indices(quote).find(ends_value)?.0])
    };
    Ok(match (["\"\"\"", "`", "\"", "'"].iter().find_map(within), raw.split_once(COMMENT)) {
        (Some(text), _) => (text.into(), false),
        (None, Some((text, _))) => (text.trim_end().into(), true),
        (None, None) => (raw.into(), false),
    })
}
