//! Whether systemd would start a unit at the next boot.

use super::judge::wont_restart;
use crate::health::Fault;
use crate::host::systemd::{self, Unit};

/// kops leaves the kubelet disabled, and starts the node's programs from this unit at each boot.
const KOPS_UNIT: &str = "kops-configuration.service";

/// Whether another unit starts this one. In doubt, it does.
pub async fn is_started_by_another(name: &str, unit: &Unit) -> bool {
    if !lacks_own_start(unit) {
        return false;
    }
    let is_of_kops = ["kubelet.service", "containerd.service"].contains(&name);
    for other in unit.started_by.iter().map(String::as_str).chain(is_of_kops.then_some(KOPS_UNIT)) {
        let may_start = |other: Unit| {
            other.load_state == "loaded" && (other.file_state != "disabled" || !other.started_by.is_empty())
        };
        if other.ends_with(".target") || systemd::settings(other).await.map_or(true, may_start) {
            return true;
        }
    }
    false
}

fn lacks_own_start(unit: &Unit) -> bool {
    ["disabled", "linked", "static"].contains(&&*unit.file_state)
}

pub fn judge(name: &str, unit: &Unit, is_started_by_another: bool) -> Option<Fault> {
    let (state, hint) = match &*unit.file_state {
        "masked" => ("is masked", format!("Run `systemctl unmask {name}` and `systemctl enable {name}`")),
        _ if unit.load_state == "not-found" => {
            ("has lost its unit file", format!("Restore the file, and run `systemctl enable {name}`"))
        }
        _ if is_started_by_another || !lacks_own_start(unit) => return None,
        "static" => ("is not enabled", format!("Run `systemctl add-wants multi-user.target {name}`")),
        _ => ("is not enabled", format!("Run `systemctl enable {name}`")),
    };
    Some(wont_restart(name, format_args!("{name} {state}, so it does not start at boot"), hint))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_unit_that_nothing_starts_at_boot_gets_the_command_that_fits() {
        for (load_state, file_state, is_started_by_another, expected) in [
            ("loaded", "enabled", false, None),
            ("loaded", "generated", false, None),
            ("loaded", "disabled", true, None),
            ("loaded", "disabled", false, Some("`systemctl enable etcd.service`")),
            ("loaded", "static", false, Some("add-wants")),
            ("masked", "masked", true, Some("unmask")),
            ("not-found", "", false, Some("Restore the file")),
        ] {
            let unit = Unit::parse(&format!("LoadState={load_state}\nUnitFileState={file_state}"));
            let hint = judge("etcd.service", &unit, is_started_by_another).map(|fault| fault.hint);
            assert_eq!(hint.is_some(), expected.is_some(), "{file_state}");
            assert!(hint.unwrap_or_default().contains(expected.unwrap_or_default()), "{file_state}");
        }
    }
}
