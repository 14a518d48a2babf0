mod bash;
mod clouds;
mod formats;
mod hostile;

use std::collections::BTreeMap;
use std::fs;

use tempfile::TempDir;

use super::{Config, Credentials, Domain, Method, Named, Scope};
use crate::remote::Error;

/// A directory of files, a `[token.*]` section that names the one called `file`, and an environment.
struct Node {
    dir: TempDir,
    config: Config,
    environment: BTreeMap<String, String>,
}

impl Node {
    fn new(content: impl AsRef<[u8]>) -> Self {
        let dir = tempfile::tempdir().unwrap();
        let config = Config { credentials: Some(dir.path().join("file")), ..Default::default() };
        Self { dir, config, environment: BTreeMap::new() }.with("file", content)
    }

    fn with(self, name: &str, content: impl AsRef<[u8]>) -> Self {
        fs::write(self.dir.path().join(name), content).unwrap();
        self
    }

    fn with_password_file(mut self, content: &str) -> Self {
        self.config.password_file = Some(self.dir.path().join("password"));
        self.with("password", content)
    }

    fn try_load(&self) -> Result<Credentials, Error> {
        super::source::load(&self.config, &self.environment, &mut Vec::new())
    }

    #[track_caller]
    fn load(&self) -> Credentials {
        self.try_load().unwrap()
    }

    #[track_caller]
    fn assert_refused(&self, cause: &str) {
        let message = self.try_load().unwrap_err().to_string();
        assert!(message.contains(cause) && !message.contains("MARKER"), "{message:?} should say {cause:?}");
    }
}

/// A clouds.yaml of one cloud, with these members of `auth`.
fn cloud(auth: &str) -> Node {
    Node::new(format!("clouds: {{c: {{auth: {{auth_url: 'https://k', {auth}}}}}}}"))
}

fn by_name(name: &str, domain: &str) -> Named {
    let domain = domain.strip_prefix("id:").map_or(Domain::Name(domain.into()), |id| Domain::Id(id.into()));
    Named::Name(name.into(), domain)
}

fn password(user: Named, scope: Scope) -> Method {
    Method::Password { user, scope: Some(scope) }
}
