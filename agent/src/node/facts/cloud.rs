//! Which cloud the node is in, and where its credentials are.

use std::path::PathBuf;

use super::azure::Azure;
use super::files::Files;
use super::pods::Pods;

/// The marks that cloud-init goes by.
const AZURE_ASSET_TAG: &str = "7783-7084-3265-9085-8269-3286-77";
const OPENSTACK_MARKS: [&str; 4] = ["OpenStack", "OpenTelekomCloud", "SAP CCloud VM", "HUAWEICLOUD"];

/// kops uses the first name on both clouds, so the content decides whose a file is.
const CLOUD_CONFIGS: [&str; 9] = [
    "/etc/kubernetes/cloud.config",
    "/etc/kubernetes/in-tree-cloud.config",
    "/etc/kubernetes/azure.json",
    "/etc/kubernetes/cloud.conf",
    "/etc/kubernetes/cloud-config",
    "/etc/kubernetes/cloud_config",
    "/etc/openstack/clouds.yaml",
    "/root/.config/openstack/clouds.yaml",
    "/root/.openstack/config",
];

pub enum Cloud {
    Azure(Azure),
    OpenStack(OpenStack),
}

pub struct OpenStack {
    /// Files that may hold credentials, the likeliest first.
    pub credentials: Vec<PathBuf>,
    /// The router's id, and the file that names it.
    pub router: Option<(String, PathBuf)>,
}

impl Cloud {
    pub fn find(files: &Files, pods: &Pods) -> Option<Self> {
        let named = ["kube-controller-manager", "kube-apiserver"]
            .map(|program| pods.first(program)?.file("cloud-config"));
        let paths =
            named.into_iter().flatten().filter(|path| !CLOUD_CONFIGS.iter().any(|usual| path == *usual));
        let (json, other): (Vec<_>, Vec<_>) = paths
            .chain(CLOUD_CONFIGS.map(PathBuf::from))
            .filter_map(|path| Some((files.text(&path)?, path)))
            .partition(|(text, _)| text.trim_start().starts_with(['{', '/']));
        let azure = json
            .iter()
            .find_map(|(text, path)| Azure::parse(path, text).map_err(|why| files.problem(path, why)).ok());
        let logins: Vec<_> = other.into_iter().filter(|(text, _)| names_keystone(text)).collect();
        let openstack = OpenStack {
            router: logins.iter().find_map(|(text, path)| Some((router(text)?, path.clone()))),
            credentials: logins.into_iter().map(|(_, path)| path).collect(),
        };

        let dmi = ["chassis_asset_tag", "product_name", "sys_vendor"];
        let dmi =
            dmi.map(|field| files.text(format!("/sys/class/dmi/id/{field}")).unwrap_or_default()).concat();
        let provider = pods.first("etcd-manager").and_then(|pod| pod.flag("volume-provider"));
        if dmi.contains(AZURE_ASSET_TAG) || provider == Some("azure") {
            Some(Self::Azure(azure.unwrap_or_default()))
        } else if OPENSTACK_MARKS.iter().any(|mark| dmi.contains(mark))
            || provider == Some("openstack")
            || !openstack.credentials.is_empty()
        {
            Some(Self::OpenStack(openstack))
        } else {
            azure.filter(Azure::names_a_subscription).map(Self::Azure)
        }
    }
}

fn names_keystone(text: &str) -> bool {
    let text = text.to_lowercase().replace('_', "-");
    ["auth-url", "use-clouds", "clouds:", "identity="].iter().any(|key| text.replace(' ', "").contains(key))
}

/// From the `[Route]` section of a cloud.conf.
fn router(text: &str) -> Option<String> {
    let mut pairs = text.lines().filter_map(|line| line.split_once('='));
    let (_, value) = pairs.find(|(key, _)| key.trim().eq_ignore_ascii_case("router-id"))?;
    let id = value.split(['#', ';']).next()?.trim().trim_matches('"');
    (!id.is_empty()).then(|| id.into())
}
