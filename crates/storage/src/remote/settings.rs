//! The environment's say in how stores are reached.

use std::collections::BTreeMap;
use std::time::Duration;

const PREFIXES: [&str; 14] = [
    "AWS_",
    "AZURE_",
    "AZURITE_",
    "CLOUDSDK_",
    "GCE_",
    "GOOGLE_",
    "HEADRACE_STORAGE_",
    "HF_",
    "HOME",
    "HUGGING_FACE_",
    "IDENTITY_",
    "SSL_CERT_",
    "STORAGE_EMULATOR_HOST",
    "XDG_CACHE_HOME",
];

#[derive(Clone, Default, PartialEq)]
pub struct Settings(BTreeMap<String, String>);

impl Settings {
    pub fn read() -> Self {
        let variables = std::env::vars_os().filter_map(|(name, value)| {
            let name = name.into_string().ok()?;
            let counts = !value.is_empty() && PREFIXES.iter().any(|start| name.starts_with(start));
            Some((name, value.into_string().ok().filter(|_| counts)?))
        });
        Self(variables.collect())
    }

    /// A variable that is set and not empty.
    pub fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str)
    }

    /// The first of these that is set.
    pub fn first(&self, names: &[&str]) -> Option<&str> {
        names.iter().find_map(|name| self.get(name))
    }

    pub fn is_true(&self, name: &str) -> bool {
        self.get(name).is_some_and(|value| value.eq_ignore_ascii_case("true") || value == "1")
    }

    /// The variables that start with `prefix` and are options of a client.
    pub fn options<K: std::str::FromStr>(&self, prefix: &str) -> impl Iterator<Item = (K, &str)> {
        let set = self.0.iter().filter(move |(name, _)| name.starts_with(prefix));
        set.filter_map(|(name, value)| Some((name.to_ascii_lowercase().parse().ok()?, &**value)))
    }

    /// How long a transfer may go without progress.
    pub fn patience(&self) -> Duration {
        let seconds =
            self.get("HEADRACE_STORAGE_TIMEOUT").and_then(|text| text.parse::<f64>().ok());
        Duration::from_secs_f64(seconds.filter(|s| *s > 0.0).unwrap_or(30.0).min(1e7))
    }

    /// The size of each part of an upload, within what S3 allows.
    pub fn part_bytes(&self) -> usize {
        let mebibytes = self.get("HEADRACE_STORAGE_PART_MIB").and_then(|text| text.parse().ok());
        mebibytes.unwrap_or(8usize).clamp(5, 4000) << 20
    }
}

/// Whether the firmware has this vendor's mark. Only then is there a metadata service to ask for
/// credentials.
pub fn is_machine_of(mark: &str) -> bool {
    ["sys_vendor", "bios_version", "chassis_asset_tag"].into_iter().any(|name| {
        let text = std::fs::read_to_string(format!("/sys/class/dmi/id/{name}"));
        text.is_ok_and(|text| text.to_ascii_lowercase().contains(mark))
    })
}
