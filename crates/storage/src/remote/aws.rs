//! S3 and its likes, set up as AWS's own tools would be.

use std::collections::HashMap;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::time::{Duration, Instant};

use headrace_engine::{Error, ErrorKind, Result};
use object_store::aws::{
    AmazonS3Builder, AmazonS3ConfigKey as Key, AwsCredential, resolve_bucket_region,
};
use object_store::{Certificate, CredentialProvider, StaticCredentialProvider};
use serde::Deserialize;

use super::connector::Connector;
use super::failure::explain;
use super::places::{Manner, Settings, Store, is_machine_of};

pub async fn connect(bucket: &str, settings: &Settings, mut manner: Manner) -> Result<Store> {
    let profile = Profile::chosen(settings);
    let entries = profile.entries();
    let setting = |names: &[&str], entry: &str| {
        let found = names.iter().find_map(|name| settings.get(name));
        found.or(entries.get(entry).map(String::as_str))
    };
    if let Some(path) = setting(&["AWS_CA_BUNDLE"], "ca_bundle") {
        let bundle = std::fs::read(path).map_err(|error| Error::from(error).in_file(path))?;
        for certificate in Certificate::from_pem_bundle(&bundle).map_err(explain)? {
            manner.options = manner.options.with_root_certificate(certificate);
        }
    }
    let base = AmazonS3Builder::new()
        .with_http_connector(Connector)
        .with_client_options(manner.options.clone());
    let options = settings.options::<Key>("AWS_");
    let mut builder = options.fold(base, |builder, (key, value)| builder.with_config(key, value));
    builder = builder.with_bucket_name(bucket).with_retry(manner.retry);

    let endpoint =
        setting(&["AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL", "AWS_ENDPOINT"], "endpoint_url");
    let mut region = setting(&["AWS_REGION", "AWS_DEFAULT_REGION"], "region").map(String::from);
    match endpoint {
        Some(endpoint) => builder = builder.with_endpoint(endpoint),
        None if region.as_ref().is_some_and(|region| region.starts_with("us-gov-")) => {}
        // A bucket need not be in the user's own region.
        None => region = resolve_bucket_region(bucket, &manner.options).await.ok().or(region),
    }
    builder = region.into_iter().fold(builder, AmazonS3Builder::with_region);

    let in_environment = [
        "AWS_ACCESS_KEY_ID",
        "AWS_WEB_IDENTITY_TOKEN_FILE",
        "AWS_CONTAINER_CREDENTIALS_RELATIVE_URI",
        "AWS_CONTAINER_CREDENTIALS_FULL_URI",
    ];
    let is_true = |name| settings.get(name).is_some_and(|value| value.eq_ignore_ascii_case("true"));
    let build = |builder: AmazonS3Builder| builder.build().map_err(explain);
    if is_true("AWS_SKIP_SIGNATURE") {
        return unsigned(builder);
    }
    let is_complete = |name: &&str| {
        settings.get(name).is_some()
            && match *name {
                "AWS_WEB_IDENTITY_TOKEN_FILE" => settings.get("AWS_ROLE_ARN").is_some(),
                "AWS_CONTAINER_CREDENTIALS_FULL_URI" => {
                    settings.get("AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE").is_some()
                }
                _ => true,
            }
    };
    if in_environment.iter().any(is_complete) {
        return Ok(Arc::new(build(builder)?));
    }
    if entries.is_empty() && profile.name != "default" {
        return Err(refusal(format!("the AWS profile '{}' does not exist", profile.name)));
    }
    if let Some(first) = profile.credential().await? {
        let latest = tokio::sync::Mutex::new((Instant::now(), first));
        return Ok(Arc::new(build(
            builder.with_credentials(Arc::new(Renewed { profile, latest })),
        )?));
    }
    let is_amazons = endpoint.is_none_or(|endpoint| endpoint.contains(".amazonaws.com"));
    if is_amazons && is_machine_of("amazon") && !is_true("AWS_EC2_METADATA_DISABLED") {
        let store = build(builder.clone())?;
        let role =
            tokio::time::timeout(Duration::from_secs(5), store.credentials().get_credential());
        if matches!(role.await, Ok(Ok(_))) {
            return Ok(Arc::new(store));
        }
    }
    unsigned(builder)
}

/// For public buckets. The empty keys keep the client from looking for any.
fn unsigned(builder: AmazonS3Builder) -> Result<Store> {
    let none = AwsCredential { key_id: String::new(), secret_key: String::new(), token: None };
    let builder = builder.with_credentials(Arc::new(StaticCredentialProvider::new(none)));
    Ok(Arc::new(builder.with_skip_signature(true).build().map_err(explain)?))
}

fn refusal(message: String) -> Error {
    Error::new(ErrorKind::Permission, message).remedy("Check AWS_PROFILE and the files in ~/.aws")
}

#[derive(Clone, Debug)]
struct Profile {
    name: String,
    /// The files that may describe it. The second overrides the first.
    files: [Option<PathBuf>; 2],
}

impl Profile {
    fn chosen(settings: &Settings) -> Self {
        let file = |variable, name| {
            let in_home = || Some(dirs::home_dir()?.join(".aws").join(name));
            settings.get(variable).map(PathBuf::from).or_else(in_home)
        };
        let name = settings.get("AWS_PROFILE").or(settings.get("AWS_DEFAULT_PROFILE"));
        Self {
            name: name.unwrap_or("default").into(),
            files: [
                file("AWS_CONFIG_FILE", "config"),
                file("AWS_SHARED_CREDENTIALS_FILE", "credentials"),
            ],
        }
    }

    fn entries(&self) -> HashMap<String, String> {
        let read = |path| std::fs::read_to_string(path).unwrap_or_default();
        let texts: Vec<_> = self.files.iter().flatten().map(read).collect();
        let mut entries = HashMap::new();
        texts.iter().for_each(|text| entries.extend(section(text, &["profile", &self.name])));
        let services = entries.get("services").zip(texts.first());
        let services = services.map(|(name, config)| section(config, &["services", name]));
        let own = services.unwrap_or_default().remove("s3.endpoint_url");
        let endpoint = own.or_else(|| entries.remove("s3.endpoint_url"));
        entries.extend(endpoint.map(|endpoint| ("endpoint_url".into(), endpoint)));
        entries
    }

    async fn credential(&self) -> Result<Option<Arc<AwsCredential>>> {
        let profile = self.clone();
        let found = tokio::task::spawn_blocking(move || profile.find_credential());
        Ok(found.await.map_err(Error::internal)??.map(Arc::new))
    }

    fn find_credential(&self) -> Result<Option<AwsCredential>> {
        let mut entries = self.entries();
        // Single sign-on and roles are left to AWS's command, which keeps their sessions.
        let sessions = ["role_arn", "sso_session", "sso_start_url", "login_session"];
        if sessions.into_iter().any(|key| entries.contains_key(key)) {
            let export = ["configure", "export-credentials", "--format", "process", "--profile"];
            let label = "`aws configure export-credentials`";
            return self.ask(Command::new("aws").args(export).arg(&self.name), label).map(Some);
        }
        let keys = entries.remove("aws_access_key_id").zip(entries.remove("aws_secret_access_key"));
        if let Some((key_id, secret_key)) = keys {
            let token = entries.remove("aws_session_token");
            return Ok(Some(AwsCredential { key_id, secret_key, token }));
        }
        let (shell, flag) = if cfg!(windows) { ("cmd", "/C") } else { ("sh", "-c") };
        let ask =
            |line| self.ask(Command::new(shell).arg(flag).arg(line), "its credential_process");
        entries.get("credential_process").map(ask).transpose()
    }

    fn ask(&self, command: &mut Command, label: &str) -> Result<AwsCredential> {
        #[derive(Deserialize)]
        #[serde(rename_all = "PascalCase")]
        struct Answer {
            access_key_id: String,
            secret_access_key: String,
            session_token: Option<String>,
        }
        let output = command.stdin(Stdio::null()).stderr(Stdio::inherit()).output().ok();
        let answer =
            output.and_then(|output| serde_json::from_slice::<Answer>(&output.stdout).ok());
        let Answer { access_key_id, secret_access_key, session_token } =
            answer.ok_or_else(|| {
                refusal(format!("the AWS profile '{}' got no keys from {label}", self.name))
            })?;
        Ok(AwsCredential {
            key_id: access_key_id,
            secret_key: secret_access_key,
            token: session_token,
        })
    }
}

/// The entries under `[kind name]` or `[name]`. Those indented under `s3 =` are named `s3.key`.
fn section(text: &str, [kind, name]: &[&str; 2]) -> HashMap<String, String> {
    let (mut entries, mut is_inside, mut group) = (HashMap::new(), false, String::new());
    for raw in text.trim_start_matches('\u{feff}').lines() {
        let line = raw.trim();
        if let Some((title, _)) = line.strip_prefix('[').and_then(|rest| rest.split_once(']')) {
            let title = title.trim();
            is_inside = title == *name
                || title
                    .strip_prefix(kind)
                    .is_some_and(|rest| rest.trim_matches([' ', '"']) == *name);
            group.clear();
        } else if let Some((key, value)) = line.split_once('=').filter(|_| is_inside) {
            let (key, value) = (key.trim().to_ascii_lowercase(), value.trim());
            if !raw.starts_with([' ', '\t']) {
                group.clear();
            }
            if value.is_empty() {
                group = key + ".";
            } else if !key.starts_with(['#', ';']) {
                entries.insert(group.clone() + &key, value.into());
            }
        }
    }
    entries
}

/// A profile's keys, looked up again every few minutes since they may be temporary.
struct Renewed {
    profile: Profile,
    latest: tokio::sync::Mutex<(Instant, Arc<AwsCredential>)>,
}

impl std::fmt::Debug for Renewed {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.profile.fmt(f)
    }
}

#[async_trait::async_trait]
impl CredentialProvider for Renewed {
    type Credential = AwsCredential;

    async fn get_credential(&self) -> object_store::Result<Arc<AwsCredential>> {
        const KEPT: Duration = Duration::from_secs(120);
        let (since, credential) = &mut *self.latest.lock().await;
        if since.elapsed() > KEPT {
            // Failing that, the old keys may still serve, and the server says so if they do not.
            if let Ok(Some(fresh)) = self.profile.credential().await {
                *credential = fresh;
            }
            *since = Instant::now();
        }
        Ok(credential.clone())
    }
}
