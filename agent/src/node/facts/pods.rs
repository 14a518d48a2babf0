//! The static pods.

use std::path::{Path, PathBuf};

use super::files::Files;
use crate::host::static_pod::{Folder, Manifest, ManifestFile, Pod};

pub struct Pods {
    pub folder: Folder,
    /// Those of the control plane, each from the file that the kubelet runs.
    control_plane: Vec<(PathBuf, Pod)>,
}

impl Pods {
    pub fn read(files: &Files, directory: &Path) -> Self {
        let read = |path: PathBuf| {
            let parse = |text: String| Manifest::parse(&text).map_err(|why| files.problem(&path, why)).ok();
            // The record of the files has the reason.
            ManifestFile { manifest: files.text(&path).and_then(parse).ok_or_else(String::new), path }
        };
        let all = Folder { files: files.manifests(directory).into_iter().map(read).collect() };
        // The kubelet passes over a file that it refuses, so such a copy never beats a good one.
        let is_beaten = |manifest: &Manifest| {
            manifest.refusal().is_some() && all.copies_of(manifest).any(|(_, copy)| copy.refusal().is_none())
        };
        let counted = all.files.iter().filter(|file| !file.manifest.as_ref().is_ok_and(is_beaten));
        let folder = Folder { files: counted.cloned().collect() };
        let pods =
            folder.in_use().filter_map(|(file, manifest)| Some((file.path.clone(), Pod::of(manifest)?)));
        Self { control_plane: pods.collect(), folder }
    }

    pub fn iter(&self) -> impl Iterator<Item = (&Path, &Pod)> {
        self.control_plane.iter().map(|(file, pod)| (file.as_path(), pod))
    }

    pub fn all(&self, program: &str) -> impl Iterator<Item = (&Path, &Pod)> {
        self.iter().filter(move |(_, pod)| pod.program == program)
    }

    pub fn first(&self, program: &str) -> Option<&Pod> {
        self.iter().map(|(_, pod)| pod).find(|pod| pod.program == program)
    }

    /// The manifests of these programs.
    pub fn files_of(&self, programs: &[&str]) -> Vec<&Path> {
        self.iter().filter(|(_, pod)| programs.contains(&pod.program)).map(|(file, _)| file).collect()
    }
}
