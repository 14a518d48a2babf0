//! Looks at a static pod: through the runtime, or at its processes while the runtime cannot be asked.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use jiff::Timestamp;
use url::Url;

use super::causes::{self, Cause, Origin};
use super::cluster::Question;
use super::container::{Runs, listed_for, uptime_at};
use super::database::Database;
use super::history::Signs;
use super::kubelet::{self, Kubelet};
use super::manifests::{Files, Flaw, Listing};
use super::part::{Part, State};
use super::probe::Prober;
use super::{Look, Target};
use crate::host::clock::Uptime;
use crate::host::process::{self, Process};
use crate::host::static_pod::{Container, Manifest, Pod};
use crate::host::systemd::Ending;
use crate::host::{logs, unblock};
use crate::remote::cri;
use crate::{input, yaml};

/// For this long after a renewal, a restart is taken to be for it.
const RESTART_FOLLOWS_WITHIN: Duration = Duration::from_secs(1800);

pub struct PodLooker {
    path: PathBuf,
    section: String,
    health: Option<Url>,
    prober: Prober,
    database: Database,
    known: Option<Manifest>,
    /// Each by the container's name.
    runs: BTreeMap<String, Runs>,
    processes: BTreeMap<String, Process>,
}

impl PodLooker {
    pub fn new(path: PathBuf, section: &str, health: Option<Url>) -> Self {
        Self {
            path,
            section: section.into(),
            health,
            prober: Prober::default(),
            database: Database::default(),
            known: None,
            runs: BTreeMap::new(),
            processes: BTreeMap::new(),
        }
    }

    pub async fn look(&mut self) -> Result<Look, String> {
        let directory = self.path.parent().unwrap_or(&self.path);
        let listing =
            Listing::of(directory).await.map_err(|error| format!("{}: {error}", directory.display()))?;
        let files = Files::find(&listing.folder, &self.path, &self.section, self.known.clone());
        // When a copy is removed, an older file takes over.
        let has_changed = self.known.is_some() && self.known != files.manifest;
        self.known.clone_from(&files.manifest);
        let changed =
            listing.changed_at(&files.path).filter(|&at| at <= Timestamp::now()).and_then(uptime_at);
        let mut signs = Signs { replaced: has_changed.then(Uptime::now).or(changed), renewed: None };

        let mut parts = Vec::new();
        match &files.manifest {
            Some(manifest) if files.flaw != Some(Flaw::Gone) => {
                parts = self.look_at_pod(manifest, &listing, &files.path, &mut signs).await;
            }
            _ => self.runs.clear(),
        }
        self.processes.retain(|_, process| process.is_running());
        Ok(Look {
            process: self.processes.values().next().copied(),
            signs,
            question: files.manifest.as_ref().and_then(Question::of_pod),
            parts,
            target: Target::Pod(files),
        })
    }

    async fn look_at_pod(
        &mut self,
        manifest: &Manifest,
        listing: &Listing,
        path: &Path,
        signs: &mut Signs,
    ) -> Vec<Part> {
        let kubelet = Kubelet::find().await;
        let mut runtime = None;
        if let Some(socket) = &kubelet.socket
            && let Ok(all) = kubelet::containers(socket, &manifest.namespace).await
        {
            runtime = Some((socket.as_path(), listed_for(manifest, &listing.folder, &all)));
        }
        let mut parts = Vec::new();
        for (index, container) in manifest.containers.iter().enumerate() {
            let mut part = match &runtime {
                Some((socket, listed)) => self.look_in_runtime(container, socket, listed, signs).await,
                None => self.look_at_process(container, manifest).await,
            };
            let own_probe = container.liveness.as_ref().or(container.readiness.as_ref());
            let own_probe = own_probe.filter(|probe| probe.names_host || manifest.host_network);
            let probe = (self.health.as_ref().filter(|_| index == 0).map(|url| (url, &[][..])))
                .or(own_probe.map(|probe| (&probe.url, &probe.headers[..])));
            if let Some((url, headers)) = probe.filter(|_| part.running_since().is_some()) {
                part.health = self.prober.ask(url, headers).await;
            }
            if !part.is_well() {
                signs.renewed = signs.renewed.max(renewal_of(container).await);
            }
            if let Some((socket, _)) = runtime.as_ref().filter(|_| part.running_since().is_none()) {
                let since = signs.replaced.max(part.exit.as_ref().map(|exit| exit.ended));
                part.obstacle = obstacle(manifest, container, path, socket, since).await;
            }
            parts.push(part);
        }
        if let Some((socket, listed)) =
            runtime.filter(|_| parts.iter().all(|part| part.running_since().is_none()))
        {
            for container in &manifest.init_containers {
                let part = self.look_in_runtime(container, socket, &listed, &mut Signs::default()).await;
                let has_failed = part.exit.as_ref().is_some_and(|exit| exit.ending != Some(Ending::Code(0)));
                parts.extend(has_failed.then_some(part));
            }
        }
        if let Some(etcd) = Pod::of(manifest).filter(|pod| pod.program == "etcd")
            && let Some(part) =
                parts.iter().find(|part| part.name == etcd.name && part.running_since().is_none())
            && let Some(runs) = self.runs.get_mut(&part.name)
            && let Some(exit) = runs.exits.last_mut()
            && let Some(data_dir) = etcd_data_dir(etcd.clone()).await
        {
            self.database.explain(exit, &data_dir).await;
            let explained = Some(exit.clone());
            parts
                .iter_mut()
                .filter(|part| part.name == etcd.name)
                .for_each(|part| part.exit = explained.clone());
        }
        parts
    }

    async fn look_in_runtime(
        &mut self,
        container: &Container,
        socket: &Path,
        listed: &[cri::Container],
        signs: &mut Signs,
    ) -> Part {
        let runs = self.runs.entry(container.name.clone()).or_default();
        let (part, stopped) =
            runs.look(socket, &container.name, listed, async || renewal_of(container).await).await;
        signs.replaced = signs.replaced.max(stopped);
        part
    }

    /// Static pods go on running without their runtime.
    async fn look_at_process(&mut self, container: &Container, manifest: &Manifest) -> Part {
        let known = self.processes.get(&container.name).copied().filter(|process| process.is_running());
        let program =
            Pod::of(manifest).filter(|pod| pod.name == container.name).map(|pod| pod.program.to_owned());
        let is_of_control_plane = program.is_some();
        // These tell the members of two etcd clusters apart.
        let is_telling =
            |word: &&String| ["--cluster-name=", "--data-dir="].iter().any(|flag| word.starts_with(flag));
        let program = program.or_else(|| container.words.first().cloned());
        let wanted =
            Vec::from_iter(program.into_iter().chain(container.words.iter().filter(is_telling).cloned()));
        let found = match known {
            Some(process) => Ok(Some(process)),
            None => process::find(&wanted).await.map(|found| found.first().copied()),
        };
        let state = match found {
            Ok(Some(process)) => {
                self.processes.insert(container.name.clone(), process);
                State::Running(process.started)
            }
            Ok(None) if is_of_control_plane => State::Waiting("has no process"),
            // The image's entry point may give the process any name.
            Ok(None) => State::Unknown("the container runtime cannot be asked".into()),
            Err(error) => State::Unknown(error.to_string()),
        };
        Part::new(&container.name, state)
    }
}

/// Where no container was made, only the kubelet's log or the list of images says why.
async fn obstacle(
    manifest: &Manifest,
    container: &Container,
    path: &Path,
    socket: &Path,
    since: Option<Uptime>,
) -> Option<Cause> {
    let log = kubelet_complaints(manifest, path, since).await;
    let lines = Vec::from_iter(log.iter().rev().map(String::as_str));
    let logged = causes::recognise(&lines).filter(|cause| cause.origin == Origin::Here);
    if cri::has_image(socket, &container.image).await != Ok(false) {
        return logged;
    }
    let absent = format!("the image {:.200} is not on this node", container.image);
    Some(match logged {
        Some(cause) => Cause { words: format!("{absent}; {}", cause.words), ..cause },
        None => Cause {
            words: absent,
            hint: "If it is not pulled soon, run `crictl pull` to see why",
            origin: Origin::Here,
        },
    })
}

/// The kubelet's recent errors about this pod, oldest first.
pub async fn kubelet_complaints(manifest: &Manifest, path: &Path, since: Option<Uptime>) -> Vec<String> {
    // The kubelet repeats its complaint at least every two minutes.
    let age = since.map_or(u64::MAX, |since| (Uptime::now() - since).as_secs()).min(150);
    let selection = [format!("--unit={}", kubelet::UNIT), format!("--since=-{age}s")];
    let log = logs::of_journal(&selection).await.unwrap_or_default();
    let names =
        [format!("pod=\"{}/{}-", manifest.namespace, manifest.name), format!("path=\"{}\"", path.display())];
    let is_own = |line: &str| line.starts_with('E') && names.iter().any(|name| line.contains(name));
    let is_volume = |line: &str| {
        line.contains("hostPath type check failed") && line.contains(&format!("pod \"{}-", manifest.name))
    };
    log.into_iter().filter(|line| is_own(line) || is_volume(line)).collect()
}

/// When a certificate or kubeconfig that its flags name was last written, if that was recently.
async fn renewal_of(container: &Container) -> Option<Uptime> {
    let values = container.words.iter().filter_map(|word| Some(word.split_once('=')?.1));
    let is_credential =
        |value: &&str| [".crt", ".pem", ".conf", "kubeconfig"].iter().any(|end| value.ends_with(end));
    let paths = Vec::from_iter(values.filter(is_credential).map(|path| container.on_host(path.as_ref())));
    let newest =
        unblock(move || paths.iter().filter_map(|path| path.metadata().ok()?.modified().ok()).max()).await?;
    newest.elapsed().ok().filter(|&age| age < RESTART_FOLLOWS_WITHIN)?;
    uptime_at(newest.try_into().ok()?)
}

/// RKE2 gives etcd its settings in a file.
async fn etcd_data_dir(etcd: Pod) -> Option<PathBuf> {
    unblock(move || {
        etcd.file("data-dir").or_else(|| {
            let settings = yaml::parse(&input::read_text(&etcd.file("config-file")?).ok()?).ok()?;
            let (_, value) = settings.entries().find(|(key, _)| *key == "data-dir")?;
            Some(etcd.on_host(value.text()?.as_ref()))
        })
    })
    .await
}
