//! `azure.json`, the config of Azure's cloud provider.

use std::collections::BTreeMap;

use serde_json::Value;

/// The default stands for a VM with no such file.
#[derive(Default)]
pub struct Azure(BTreeMap<String, Value>);

impl Azure {
    pub(super) fn parse(text: &str) -> Result<Self, String> {
        let fields: BTreeMap<String, Value> = serde_json::from_str(&without_comments(text))
            .map_err(|error| format!("line {} is not valid JSON", error.line()))?;
        // Go matches keys in any case.
        Ok(Self(fields.into_iter().map(|(key, value)| (key.to_lowercase(), value)).collect()))
    }

    pub fn text(&self, key: &str) -> Option<&str> {
        self.0.get(&key.to_lowercase())?.as_str().map(str::trim).filter(|text| !text.is_empty())
    }

    pub(super) fn names_a_subscription(&self) -> bool {
        self.text("subscriptionId").is_some()
    }

    /// Where the cluster logs in with a secret of its own, the VM may have no managed identity.
    pub fn uses_service_principal(&self) -> bool {
        self.0.get("usemanagedidentityextension") != Some(&Value::Bool(true))
            && self.text("aadClientId").is_some_and(|id| id != "msi")
    }

    /// Its endpoints are its own, and the file holds only one of them.
    pub fn is_azure_stack(&self) -> bool {
        self.text("resourceManagerEndpoint").is_some()
            || self.text("cloud").is_some_and(|cloud| cloud.eq_ignore_ascii_case("AzureStackCloud"))
    }

    /// A client id, or else a resource id.
    pub fn user_assigned_identity(&self) -> Option<&str> {
        self.text("userAssignedIdentityID")
    }

    pub fn route_table(&self) -> Option<String> {
        let subscription = self.text("networkResourceSubscriptionID").or(self.text("subscriptionId"))?;
        let group = self.text("routeTableResourceGroup").or(self.text("resourceGroup"))?;
        let name = self.text("routeTableName")?;
        Some(format!(
            "/subscriptions/{subscription}/resourceGroups/{group}/providers/Microsoft.Network/routeTables/{name}"
        ))
    }

    /// The domain of storage accounts and the URL of ARM, unless this is the public cloud.
    pub fn sovereign(&self) -> Option<(&'static str, &'static str)> {
        match self.text("cloud")?.to_lowercase().as_str() {
            "azurechinacloud" => Some(("core.chinacloudapi.cn", "https://management.chinacloudapi.cn/")),
            "azureusgovernment" | "azureusgovernmentcloud" => {
                Some(("core.usgovcloudapi.net", "https://management.usgovcloudapi.net/"))
            }
            _ => None,
        }
    }
}

/// Drops `//`, `#` and `/* */` comments, and keeps every line where it was.
fn without_comments(text: &str) -> String {
    let (mut kept, mut rest) = (String::new(), text);
    while let Some(first) = rest.chars().next() {
        let (length, is_comment) = match first {
            '"' => (string_length(rest), false),
            _ if first == '#' || rest.starts_with("//") => (rest.find('\n').unwrap_or(rest.len()), true),
            _ if rest.starts_with("/*") => (rest[2..].find("*/").map_or(rest.len(), |end| end + 4), true),
            _ => (first.len_utf8(), false),
        };
        kept.extend(rest[..length].chars().filter(|&c| !is_comment || c == '\n'));
        rest = &rest[length..];
    }
    kept
}

/// Of the JSON string that `text` begins with, quotes included.
fn string_length(text: &str) -> usize {
    let mut escaped = false;
    let end = text.bytes().skip(1).position(|byte| {
        let ends = byte == b'"' && !escaped;
        escaped = byte == b'\\' && !escaped;
        ends
    });
    end.map_or(text.len(), |end| end + 2)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn comments_go_and_strings_that_look_like_them_stay() {
        let text = r#"// "é
            { "a": "https://x/*#", /* "b": "no",
            */ "B": "\"//\\" # "c": "no"
            }"#;
        let azure = Azure::parse(text).unwrap();
        assert_eq!(
            [azure.text("a"), azure.text("b"), azure.text("c")],
            [Some("https://x/*#"), Some("\"//\\"), None]
        );
        for (end, _) in text.char_indices() {
            assert!(Azure::parse(&text[..end]).is_err(), "cut at {end}");
        }
    }

    #[test]
    fn an_error_gives_the_line_and_not_its_content() {
        assert_eq!(
            Azure::parse("{/*\n*/\n\"aadClientSecret\": hunter2}").err().unwrap(),
            "line 3 is not valid JSON"
        );
    }
}
