//! The names of the mount points that kops's etcd-manager makes.

/// How a name begins, by `--volume-provider`.
const PREFIXES: [(&str, &str); 3] = [("hetzner", "hcloud-"), ("linode", "linode-"), ("scaleway", "scw-")];

/// With any other provider.
const USUAL_PREFIX: &str = "master-";

pub fn volume_prefix(provider: Option<&str>) -> &'static str {
    PREFIXES.into_iter().find(|(own, _)| Some(*own) == provider).map_or(USUAL_PREFIX, |(_, prefix)| prefix)
}

pub fn is_volume_name(name: &str) -> bool {
    name.starts_with(USUAL_PREFIX) || PREFIXES.into_iter().any(|(_, prefix)| name.starts_with(prefix))
}
