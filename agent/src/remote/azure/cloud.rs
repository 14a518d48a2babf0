//! Azure's clouds, and their addresses.

#[derive(Debug, PartialEq)]
pub struct Cloud {
    /// As `cloud` in azure.json, in lower case.
    names: &'static [&'static str],
    pub authority: &'static str,
    pub resource_manager: &'static str,
    /// Resource Manager's older name, which Azure's Go SDK asks for.
    service_management: &'static str,
    pub graph: &'static str,
    pub storage_domain: &'static str,
}

pub const PUBLIC: Cloud = Cloud {
    names: &["azurepubliccloud", "azurecloud"],
    authority: "https://login.microsoftonline.com/",
    resource_manager: "https://management.azure.com/",
    service_management: "https://management.core.windows.net/",
    graph: "https://graph.microsoft.com/",
    storage_domain: "core.windows.net",
};

const US_GOVERNMENT: Cloud = Cloud {
    names: &["azureusgovernmentcloud", "azureusgovernment"],
    authority: "https://login.microsoftonline.us/",
    resource_manager: "https://management.usgovcloudapi.net/",
    service_management: "https://management.core.usgovcloudapi.net/",
    graph: "https://graph.microsoft.us/",
    storage_domain: "core.usgovcloudapi.net",
};

const CHINA: Cloud = Cloud {
    names: &["azurechinacloud"],
    authority: "https://login.chinacloudapi.cn/",
    resource_manager: "https://management.chinacloudapi.cn/",
    service_management: "https://management.core.chinacloudapi.cn/",
    graph: "https://microsoftgraph.chinacloudapi.cn/",
    storage_domain: "core.chinacloudapi.cn",
};

impl Cloud {
    pub fn named(name: &str) -> Option<&'static Self> {
        Self::find(|cloud| cloud.names.contains(&&*name.to_lowercase()))
    }

    pub fn with_authority(url: &str) -> Option<&'static Self> {
        Self::find(|cloud| same_url(cloud.authority, url))
    }

    /// By either of Resource Manager's names.
    pub fn with_resource_manager(url: &str) -> Option<&'static Self> {
        let url = url.strip_suffix("/.default").unwrap_or(url);
        Self::find(|cloud| same_url(cloud.resource_manager, url) || same_url(cloud.service_management, url))
    }

    fn find(is_wanted: impl Fn(&Self) -> bool) -> Option<&'static Self> {
        [&PUBLIC, &US_GOVERNMENT, &CHINA].into_iter().find(|cloud| is_wanted(cloud))
    }
}

/// Whether a token for one resource serves for the other.
pub fn same_resource(one: &str, other: &str) -> bool {
    let [one, other] = [one, other].map(|resource| resource.strip_suffix("/.default").unwrap_or(resource));
    let cloud = Cloud::with_resource_manager(one);
    same_url(one, other) || cloud.is_some() && cloud == Cloud::with_resource_manager(other)
}

fn same_url(one: &str, other: &str) -> bool {
    one.trim_end_matches('/').eq_ignore_ascii_case(other.trim_end_matches('/'))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_names_of_resource_manager_are_one_resource_within_a_cloud() {
        for (one, other, is_same) in [
            ("https://management.azure.com", "https://management.core.windows.net//.default", true),
            ("https://management.core.usgovcloudapi.net", "https://MANAGEMENT.usgovcloudapi.net/", true),
            ("https://management.chinacloudapi.cn/", "https://management.core.chinacloudapi.cn/", true),
            ("https://management.azure.com/", "https://management.core.chinacloudapi.cn/", false),
            ("https://storage.azure.com/", "https://storage.azure.com", true),
            ("https://storage.azure.com/", "https://vault.azure.net/", false),
        ] {
            assert_eq!(same_resource(one, other), is_same, "{one} {other}");
        }
    }
}
