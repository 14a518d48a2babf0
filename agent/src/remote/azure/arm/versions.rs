//! Which `api-version` to ask for. Azure Stack and the sovereign clouds lack the newest ones.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;

use jiff::civil::{Date, date};
use url::Url;

const VERSION_REFUSALS: [&str; 3] =
    ["NoRegisteredProviderFound", "InvalidApiVersionParameter", "InvalidResourceType"];

/// Two for each API.
const MAX_STEPS: u8 = 6;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Api {
    Network,
    ScaleSets,
    ScaleSetNics,
}

impl Api {
    fn of(url: &Url) -> Self {
        let path = url.path().to_ascii_lowercase();
        match path.contains("/providers/microsoft.compute/") {
            true if path.ends_with("/networkinterfaces") => Self::ScaleSetNics,
            true => Self::ScaleSets,
            false => Self::Network,
        }
    }

    fn newest(self) -> Date {
        match self {
            Self::Network => date(2025, 5, 1),
            Self::ScaleSets => date(2024, 7, 1),
            // The specification keeps them at this version.
            Self::ScaleSetNics => date(2018, 10, 1),
        }
    }

    /// Versions that Azure's cloud provider has used there.
    fn of_azure_stack(self) -> Date {
        match self {
            Self::Network => date(2018, 11, 1),
            Self::ScaleSets => date(2019, 7, 1),
            Self::ScaleSetNics => date(2017, 3, 30),
        }
    }
}

/// What one server has turned out to take.
#[derive(Default)]
pub struct Versions {
    lowered: RefCell<BTreeMap<Api, Date>>,
    steps: Cell<u8>,
}

impl Versions {
    /// A link to a next page has its version already.
    pub fn add_to(&self, mut url: Url) -> Url {
        if url.query().is_none() {
            let version = self.current(Api::of(&url));
            url.query_pairs_mut().append_pair("api-version", &version.to_string());
        }
        url
    }

    /// If the refusal is of the version, takes the newest older one that it names, or else Azure Stack's.
    /// Says whether to ask again.
    pub fn step_down(&self, url: &Url, refusal: &str) -> bool {
        let is_of_version = VERSION_REFUSALS.iter().any(|code| refusal.starts_with(code));
        if !is_of_version || url.query().is_some() || self.steps.get() == MAX_STEPS {
            return false;
        }
        let api = Api::of(url);
        let is_older = |version: &Date| *version < self.current(api);
        let named = refusal.split(['\'', ',', ' ']).filter_map(|word| word.parse().ok()).filter(is_older);
        let Some(version) = named.max().or(Some(api.of_azure_stack()).filter(is_older)) else { return false };
        self.steps.update(|steps| steps + 1);
        self.lowered.borrow_mut().insert(api, version);
        true
    }

    fn current(&self, api: Api) -> Date {
        self.lowered.borrow().get(&api).copied().unwrap_or(api.newest())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_refused_version_gives_way_to_the_newest_that_the_server_has() {
        let url: Url = "https://arm/providers/Microsoft.Network/routeTables/t".parse().unwrap();
        let named = "NoRegisteredProviderFound: for API version '2025-05-01'. The supported api-versions are \
                     '2017-10-01, 2018-02-01, 2019-01-01-preview, 2026-01-01'.";
        for (refusal, asks_again, expected) in [
            (named, true, "2018-02-01"),
            ("InvalidApiVersionParameter: it is invalid", true, "2018-11-01"),
            ("AuthorizationFailed: since 2020-01-01", false, "2025-05-01"),
        ] {
            let versions = Versions::default();
            assert_eq!(versions.step_down(&url, refusal), asks_again);
            assert_eq!(versions.add_to(url.clone()).query(), Some(&*format!("api-version={expected}")));
            assert!(!versions.step_down(&url, "InvalidApiVersionParameter") || !asks_again);
        }
    }
}
