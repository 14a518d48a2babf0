//! clouds.yaml, and the rules that every format shares.

use super::*;

#[test]
fn the_prefix_of_auth_url_stays_and_v3_comes_once() {
    let with = |url| Node::new(format!("OS_AUTH_URL='{url}'\nOS_USER_ID=u\nOS_PASSWORD=p"));
    for (url, expected) in [
        ("https://k:5000", "https://k:5000/v3"),
        ("https://k:5000/v3", "https://k:5000/v3"),
        (" HTTPS://K:5000/v3/ ", "https://k:5000/v3"),
        ("https://k/identity", "https://k/identity/v3"),
        ("http://[::1]/identity/v3/auth/tokens", "http://[::1]/identity/v3"),
    ] {
        assert_eq!(with(url).load().auth_url, expected);
    }
    with("https://k:5000/v2.0/").assert_refused("only Identity v3");
    with("k:5000").assert_refused("https://");
    with("https://u:MARKER@k").assert_refused("must not hold a user or a password");
}

#[test]
fn each_domain_is_resolved_apart() {
    for (domains, user, project) in [
        ("user_domain_name: a, project_domain_id: b", "a", "id:b"),
        ("user_domain_name: a, user_domain_id: b, project_domain_name: c", "id:b", "c"),
        ("domain_name: a", "a", "a"),
        ("domain_id: a, user_domain_name: b", "b", "id:a"),
        ("user_domain_name: a, default_domain: b", "a", "id:b"),
        ("user_domain_name: a", "a", "a"),
        ("", "id:default", "id:default"),
    ] {
        let method = cloud(&format!("username: u, password: p, project_name: n, {domains}")).load().method;
        assert_eq!(method, password(by_name("u", user), Scope::Project(by_name("n", project))), "{domains}");
    }
}

#[test]
fn there_is_one_scope_at_most() {
    for (keys, scope) in [
        ("trust_id: t, project_id: n, domain_id: d", Some(Scope::Trust("t".into()))),
        ("project_id: n, tenant_id: old, project_name: x", Some(Scope::Project(Named::Id("n".into())))),
        ("system_scope: all, domain_id: d", Some(Scope::System)),
        ("domain_name: d, project_id: ''", Some(Scope::Domain(Domain::Name("d".into())))),
        ("user_domain_id: d", None),
    ] {
        let method = cloud(&format!("user_id: u, username: x, password: p, {keys}")).load().method;
        assert_eq!(method, Method::Password { user: Named::Id("u".into()), scope }, "{keys}");
    }
}

#[test]
fn the_method_follows_from_the_keys() {
    let (id, secret) = ("application_credential_id: a", "application_credential_secret: s");
    for beside in ["", "project_id: n, username: u", "password: '', trust_id: ''", "username: u, password: p"]
    {
        let credentials = cloud(&format!("{id}, {secret}, {beside}")).load();
        assert_eq!(credentials.method, Method::ApplicationCredentialId("a".into()), "{beside}");
        assert_eq!(credentials.secret.expose(), "s");
    }
    let named = cloud(&format!("application_credential_name: a, {secret}, user_id: u")).load().method;
    assert_eq!(named, Method::ApplicationCredentialName { name: "a".into(), user: Named::Id("u".into()) });
    let told = cloud(&format!("auth_type: password, user_id: u, password: p, {id}, {secret}")).load();
    assert_eq!(told.secret.expose(), "p");

    cloud(id).assert_refused("application_credential_secret is missing");
    cloud(secret).assert_refused("neither an id nor a name");
    cloud(&format!("application_credential_name: a, {secret}")).assert_refused("needs its user");
    cloud("auth_type: v3oidcpassword").assert_refused("\"v3oidcpassword\" is not supported");
    cloud("token: MARKER").assert_refused("names no user");
}

#[test]
fn scalars_are_sent_as_typed() {
    for text in ["007700", "0x1F", "1e3", "1.10", "no", "12:30", "2026-01-01"] {
        let credentials = cloud(&format!("user_id: u, password: {text}, project_name: 0042")).load();
        assert_eq!(credentials.secret.expose(), text);
        let project = Scope::Project(by_name("0042", "id:default"));
        assert_eq!(credentials.method, password(Named::Id("u".into()), project));
    }
}

#[test]
fn password_file_supplies_or_replaces_the_secret() {
    cloud("username: u").assert_refused("password is missing; add it, or set `password_file`");
    for auth in ["username: u", "username: u, password: old", "application_credential_id: a"] {
        assert_eq!(cloud(auth).with_password_file(" p# \r\n").load().secret.expose(), " p# ");
    }
    cloud("username: u").with_password_file("\n").assert_refused("password: it is empty");
    cloud("username: u").with_password_file("MARKER\nMARKER").assert_refused("one line");
}

#[test]
fn the_files_beside_it_and_regions_are_merged() {
    let mut node = Node::new(
        "clouds:\n  a: {}\n  b:\n    profile: vendor\n    auth: {username: u, password: old}\n    regions:\n    - one\n    \
         - {name: two, values: {interface: admin, auth: {username: other}}}",
    )
    .with("secure.yaml", "clouds: {b: {auth: {password: new, username: }}}")
    .with("clouds-public.yaml", "public-clouds: {vendor: {interface: internal, auth: {auth_url: 'https://{region_name}.k'}}}");
    node.assert_refused("set `cloud` to one of a, b");
    node.config.cloud = Some("c".into());
    node.assert_refused("no cloud \"c\", only: a, b");

    node.config.cloud = Some("b".into());
    for (region, url, interface, user) in
        [(None, "https://one.k/v3", "internal", "u"), (Some("two"), "https://two.k/v3", "admin", "other")]
    {
        node.config.region = region.map(Into::into);
        let read = node.load();
        assert_eq!((&*read.auth_url, &*read.interface, read.secret.expose()), (url, interface, "new"));
        assert_eq!(read.method, Method::Password { user: by_name(user, "id:default"), scope: None });
    }
    node.with("clouds-public.yaml", "").assert_refused("no clouds-public.yaml beside it has \"vendor\"");
}

#[test]
fn certificates_are_found_beside_the_file_and_may_come_later() {
    let login = "user_id: u, password: p";
    for key in ["cacert: ca.pem", "verify: ./ca.pem", "cert: ca.pem"] {
        let node = cloud(&format!("{login}, {key}"));
        let dir = node.dir.path().display().to_string();
        assert!(matches!(node.try_load(), Err(Error::Absent(path)) if path.starts_with(&dir)), "{key}");
        node.with("ca.pem", "MARKER").assert_refused("no whole PEM certificate");
    }
    for (key, insecure) in [("verify: False", true), ("insecure: yes", true), ("verify: true", false)] {
        assert_eq!(cloud(&format!("{login}, {key}")).load().tls.insecure, insecure);
    }
    cloud(&format!("{login}, verify: perhaps")).assert_refused("verify must be true or false");
}
