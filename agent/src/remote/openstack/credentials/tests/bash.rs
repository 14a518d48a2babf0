//! openrc files, against bash itself.

use std::process::Command;

use super::*;

const HEAD: &str = "OS_AUTH_URL=https://k\nOS_USER_ID=u\nOS_PASSWORD=first\n";

/// The shape of what Horizon lets a user download.
const PROMPTING: &str = r#"#!/usr/bin/env bash
# With Keystone you pass the project's name.
export OS_AUTH_URL=https://k/v3
export OS_PROJECT_ID=n
export OS_USER_DOMAIN_NAME="Default"
if [ -z "$OS_USER_DOMAIN_NAME" ]; then unset OS_USER_DOMAIN_NAME; fi
unset OS_TENANT_ID
export OS_USERNAME="u"
echo "Please enter your OpenStack Password for project $OS_PROJECT_NAME as user $OS_USERNAME: "
read -sr OS_PASSWORD_INPUT
export OS_PASSWORD=$OS_PASSWORD_INPUT
export OS_REGION_NAME=""
if [ -z "$OS_REGION_NAME" ]; then unset OS_REGION_NAME; fi
"#;

#[track_caller]
fn assert_agrees(lines: &str) {
    let mut node = Node::new(format!("{HEAD}{lines}\n"));
    node.environment = [("HOME".into(), "/home/h".into()), ("GIVEN".into(), "a  b".into())].into();
    let mut bash = Command::new("/bin/bash");
    bash.args(["--norc", "-c", r#"file=./file; . $file >/dev/null; printf %s "$OS_PASSWORD""#]);
    let output = bash.env_clear().envs(&node.environment).current_dir(&node.dir).output().unwrap();
    let ours = node.try_load().map(|read| read.secret.expose().to_owned()).map_err(|error| error.to_string());
    assert_eq!(ours, Ok(String::from_utf8(output.stdout).unwrap()), "{lines}");
}

#[test]
fn quoting_and_expansion_agree_with_bash() {
    for value in [
        r#"'a "b" $c \'"#,
        r#""a 'b' \$c \" \\ \x \`""#,
        r#"a\ b\#'c'"d"=e#f # comment"#,
        r#"'it'\''s'"#,
        "\"two\nlines\"",
        "con\\\ntinued",
        r"$'a\'b\tc\\'",
        r#"$"a"$"#,
        r#""é$ $'x' !""#,
        "$GIVEN-${GIVEN}x$NONE$1",
        r#"${NONE:-"a b"}${GIVEN:+c}${NONE+d}${GIVEN-e}${NEW:=f}$NEW"#,
        r#""${NONE:-${OS_PASSWORD}2}""#,
        "~/x",
    ] {
        for keyword in ["", "export ", "declare -x "] {
            assert_agrees(&format!("{keyword}OS_PASSWORD={value}"));
        }
    }
}

#[test]
fn control_flow_agrees_with_bash() {
    for lines in [
        "A=1 OS_PASSWORD=x$A; export OS_PASSWORD",
        "export A=1 OS_PASSWORD=x$A",
        "A+=a; OS_PASSWORD+=$A",
        "unset -v A OS_PASSWORD; : ${OS_PASSWORD:=x}",
        "if [ -z \"$OS_PASSWORD\" ]; then unset OS_PASSWORD; fi",
        "if [ -n \"$NONE\" ]\nthen OS_PASSWORD=a\nelif test \"$GIVEN\" = 'a  b'; then OS_PASSWORD=b\nelse OS_PASSWORD=c\nfi",
        "if [[ -n $NONE ]]; then if true; then OS_PASSWORD=a; fi; else OS_PASSWORD=b; fi",
        "if [ -n $NONE ]; then OS_PASSWORD=a; fi",
        "if ! [ ! -f /no/such/file ]; then OS_PASSWORD=a; fi",
        "[ -z \"$NONE\" ] && export OS_PASSWORD=a || export OS_PASSWORD=b",
        "false &&\n  OS_PASSWORD=a",
        "true || { OS_PASSWORD=a; A=b; }",
        "(export OS_PASSWORD=a; true)",
        "echo 'OS_PASSWORD=a' >&2 2>/dev/null | export OS_PASSWORD=b",
        "for key in $( set | awk '{FS=\"=\"} /^NO_/ {print $1}' ); do unset $key ; done\nOS_PASSWORD=a",
        "case $GIVEN in a*) A=1;; (b) A=2;; esac; OS_PASSWORD=a",
        "f() {\n A=$(( (1) + 2 ))\n}\nfunction g {\n A=`x`\n}\nOS_PASSWORD=a",
        "OS_PASSWORD=a; return 0\nOS_PASSWORD=b",
    ] {
        assert_agrees(lines);
    }
}

#[test]
fn random_quoting_agrees_with_bash() {
    let pieces = [
        "a",
        "\\ ",
        "\\\\",
        "\\\"",
        "'\"'",
        "'$x #'",
        "\"'\"",
        "\"\\a\"",
        "\" $GIVEN\"",
        "${NONE}",
        "#",
        "=",
        "é",
        "''",
    ];
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..40 {
        let value: String = (0..8).filter_map(|_| random.choice(pieces)).collect();
        assert_agrees(&format!("export OS_PASSWORD=x{value}"));
    }
}

#[test]
fn a_prompt_is_never_sent_as_the_password() {
    let mut node = Node::new(PROMPTING);
    node.environment.insert("OS_PASSWORD_INPUT".into(), "MARKER".into());
    node.assert_refused(
        "password is missing (the value on line 10 is typed at a prompt); add it, or set `password_file`",
    );
    let read = node.with_password_file("p").load();
    assert_eq!(read.method, password(by_name("u", "Default"), Scope::Project(Named::Id("n".into()))));
    assert_eq!((read.secret.expose(), read.region), ("p", None));
}

#[test]
fn what_needs_a_shell_is_refused_by_line_and_nothing_is_run() {
    for line in [
        "OS_PASSWORD=$(touch ran)",
        "OS_PASSWORD=\"a`touch ran`\"",
        "OS_PASSWORD=${GIVEN%MARKER}",
        "OS_PASSWORD=MARKER&MARKER",
        "OS_PASSWORD=MARKER MARKER",
        "OS_PASSWORD= MARKER",
        "OS_PASSWORD='MARKER",
        "OS_PROJECT_NAME=My Project",
        "if touch ran; then OS_REGION_NAME=r; fi",
        "f() { OS_USER_ID=other; }; f",
        "cat <<END",
    ] {
        Node::new(format!("{HEAD}{line}\n")).assert_refused("line 4");
        assert!(!fs::exists("ran").unwrap());
    }
    Node::new(format!("{HEAD}if true; then")).assert_refused("ends inside an `if`");
    assert_eq!(Node::new(format!("{HEAD}OS_UNUSED=$(touch ran)")).load().secret.expose(), "first");
}
