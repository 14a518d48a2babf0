//! Which objects a request is about.

#[derive(Clone, Copy)]
pub struct Resource<'a> {
    /// Such as `v1` or `storage.k8s.io/v1`.
    pub api_version: &'a str,
    /// As in an RBAC rule.
    pub plural: &'a str,
}

impl<'a> Resource<'a> {
    pub const fn core(plural: &'a str) -> Self {
        Self { api_version: "v1", plural }
    }

    /// All objects, in all namespaces.
    pub fn all(self) -> Query<'a> {
        Query { resource: self, namespace: None, labels: None, fields: Vec::new(), metadata_only: false }
    }
}

pub struct Query<'a> {
    pub(super) resource: Resource<'a>,
    namespace: Option<&'a str>,
    labels: Option<&'a str>,
    fields: Vec<String>,
    pub(super) metadata_only: bool,
}

impl<'a> Query<'a> {
    pub fn in_namespace(self, namespace: impl Into<Option<&'a str>>) -> Self {
        Self { namespace: namespace.into(), ..self }
    }

    pub fn with_labels(self, selector: &'a str) -> Self {
        Self { labels: Some(selector), ..self }
    }

    pub fn with_field(mut self, field: &str, value: &str) -> Self {
        let value = value.replace('\\', r"\\").replace(',', r"\,").replace('=', r"\=");
        self.fields.push(format!("{field}={value}"));
        self
    }

    /// RBAC can limit such a listing by `resourceNames`.
    pub fn named(self, name: &str) -> Self {
        self.with_field("metadata.name", name)
    }

    pub fn metadata_only(self) -> Self {
        Self { metadata_only: true, ..self }
    }

    pub(super) fn steps(&self) -> Vec<&'a str> {
        let mut steps = api_steps(self.resource.api_version);
        steps.extend(self.namespace.into_iter().flat_map(|namespace| ["namespaces", namespace]));
        steps.extend(self.resource.plural.split('/'));
        steps
    }

    pub(super) fn selectors(&self) -> impl Iterator<Item = (&str, String)> {
        let fields = (!self.fields.is_empty()).then(|| ("fieldSelector", self.fields.join(",")));
        fields.into_iter().chain(self.labels.map(|labels| ("labelSelector", labels.into())))
    }

    /// In the words of `kubectl auth can-i`.
    pub(super) fn right(&self, verb: &str) -> String {
        let Resource { api_version, plural } = self.resource;
        let group = api_version.split_once('/').map(|(group, _)| format!(".{group}"));
        let place = self.namespace.map(|namespace| format!(" in the namespace {namespace}"));
        format!("{verb} {plural}{}{}", group.unwrap_or_default(), place.unwrap_or_default())
    }
}

pub(super) fn api_steps(api_version: &str) -> Vec<&str> {
    match api_version.split_once('/') {
        Some((group, version)) => vec!["apis", group, version],
        None => vec!["api", api_version],
    }
}
