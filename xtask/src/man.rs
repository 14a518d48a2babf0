//! hostkeel.toml(5)

use crate::NOTICE;
use crate::keys::{Key, RULES, Table};

const HEAD: &str = r#".TH HOSTKEEL.TOML 5 "" hostkeel "File Formats"
.SH NAME
hostkeel.toml \- the config of hostkeel
.SH SYNOPSIS
.I /etc/hostkeel/hostkeel.toml
.br
.I /etc/hostkeel/conf.d/*.toml
.ad l
.nh
.SH DESCRIPTION
The config is TOML.
"#;

pub fn page(tables: &[Table]) -> String {
    let mut page = format!(".\\\" {NOTICE}\n{HEAD}{}\n.SH KEYS\n", RULES.map(roff).join("\n"));
    for Table { heading, about, keys } in tables {
        page += &format!(".SS {heading}\n{}\n", roff(about));
        for Key { name, kind, is_required, default, about } in keys {
            let default = default.as_ref().map_or(String::new(), |toml| format!(" = {}", roff(toml)));
            let required = if *is_required { ", required" } else { "" };
            page += &format!(".TP\n\\fB{name}\\fR{default} ({kind}{required})\n{}\n", roff(about));
        }
    }
    page + ".SH SEE ALSO\n.BR hostkeel (8)\n"
}

/// Turns Markdown's code spans into bold text. Long paths and URLs may break after a slash.
fn roff(markdown: &str) -> String {
    let escaped = markdown.replace('\\', r"\e").replace('-', r"\-").replace('/', r"/\:");
    let spans = escaped.split('`').enumerate();
    let text = String::from_iter(
        spans.map(|(index, span)| if index % 2 == 1 { format!(r"\fB{span}\fR") } else { span.into() }),
    );
    if text.starts_with(['.', '\'']) { format!(r"\&{text}") } else { text }
}
