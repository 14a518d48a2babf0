//! The few fields that are read of Secrets and ConfigMaps, and of the Events about them.

use std::collections::BTreeMap;

use jiff::Timestamp;
use secrecy::SecretString;
use serde::Deserialize;
use serde::de::IgnoredAny;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Object {
    pub metadata: ObjectMetadata,
    /// Only a Secret has one.
    #[serde(rename = "type")]
    pub secret_type: Option<String>,
    /// In a Secret, this is in base64.
    #[serde(default)]
    pub data: BTreeMap<String, SecretString>,
    #[serde(default)]
    pub binary_data: BTreeMap<String, SecretString>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ObjectMetadata {
    pub name: String,
    pub namespace: String,
    pub uid: String,
    pub resource_version: String,
    pub creation_timestamp: Option<Timestamp>,
    pub deletion_timestamp: Option<Timestamp>,
    pub labels: BTreeMap<String, String>,
    pub owner_references: Vec<Owner>,
    pub managed_fields: Vec<ManagedFields>,
}

#[derive(Clone, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Owner {
    pub api_version: String,
    pub kind: String,
    pub name: String,
    pub uid: String,
}

/// The fields that one program has set.
#[derive(Deserialize)]
pub struct ManagedFields {
    #[serde(default)]
    pub manager: String,
    pub time: Option<Timestamp>,
    #[serde(default, rename = "fieldsV1")]
    fields: Fields,
}

type FieldNames = BTreeMap<String, IgnoredAny>;

#[derive(Default, Deserialize)]
#[serde(default)]
struct Fields {
    #[serde(rename = "f:data")]
    data: FieldNames,
    #[serde(rename = "f:binaryData")]
    binary_data: FieldNames,
    #[serde(rename = "f:metadata")]
    metadata: MetadataFields,
}

#[derive(Default, Deserialize)]
struct MetadataFields {
    #[serde(default, rename = "f:labels")]
    labels: FieldNames,
}

impl ManagedFields {
    pub fn has_key(&self, key: &str) -> bool {
        [&self.fields.data, &self.fields.binary_data]
            .iter()
            .any(|names| names.contains_key(&format!("f:{key}")))
    }

    pub fn has_label(&self, label: &str) -> bool {
        self.fields.metadata.labels.contains_key(&format!("f:{label}"))
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Event {
    pub metadata: super::meta::Metadata,
    pub involved_object: ObjectMetadata,
    #[serde(default)]
    pub message: String,
}
