//! The control plane's static pods.

use std::path::Path;

use super::files::Files;
use crate::host::static_pod::Pod;

pub struct Pods(Vec<Pod>);

impl Pods {
    pub fn read(files: &Files, directory: &Path) -> Self {
        let pods = files.names(directory).into_iter().filter_map(|name| {
            let path = directory.join(name);
            Pod::parse(&files.text(&path)?).map_err(|why| files.problem(&path, why)).ok()?
        });
        Self(pods.collect())
    }

    pub fn iter(&self) -> impl Iterator<Item = &Pod> {
        self.0.iter()
    }

    pub fn all(&self, program: &str) -> impl Iterator<Item = &Pod> {
        self.0.iter().filter(move |pod| pod.program == program)
    }

    pub fn first(&self, program: &str) -> Option<&Pod> {
        self.0.iter().find(|pod| pod.program == program)
    }
}
