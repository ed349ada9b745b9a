//! Google Cloud Storage, set up as Google's own libraries would be.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use headrace_engine::{Error, Json, Result};
use object_store::StaticCredentialProvider;
use object_store::gcp::{
    GcpCredential, GoogleCloudStorageBuilder as Builder, GoogleConfigKey as Key,
};

use super::connector::Connector;
use super::failure::explain;
use super::places::{Manner, Settings, Store, is_machine_of};

pub async fn connect(bucket: &str, settings: &Settings, manner: Manner) -> Result<Store> {
    let base = Builder::new()
        .with_http_connector(Connector)
        .with_client_options(manner.options)
        .with_retry(manner.retry);
    if let Some(host) = settings.get("STORAGE_EMULATOR_HOST") {
        let scheme = if host.contains("://") { "" } else { "http://" };
        let url = format!("{scheme}{}", host.trim_end_matches('/'));
        return unsigned(base.with_bucket_name(bucket).with_base_url(&url));
    }
    let options = settings.options::<Key>("GOOGLE_");
    let builder = options.fold(base, |builder, (key, value)| builder.with_config(key, value));
    let builder = builder.with_bucket_name(bucket);
    let build = |builder: Builder| builder.build().map_err(explain);
    let is_set = |key| builder.get_config_value(&key).is_some();
    if settings.get("GOOGLE_SKIP_SIGNATURE").is_some_and(|value| value.eq_ignore_ascii_case("true"))
    {
        return unsigned(builder);
    }
    if [Key::ServiceAccount, Key::ServiceAccountKey, Key::BearerToken].into_iter().any(is_set) {
        return Ok(Arc::new(build(builder)?));
    }
    if let Some(path) = default_credentials(settings) {
        // The variable is often given the key itself, in place of its path.
        let text = std::fs::read(&path).map_err(|error| {
            Error::from(error).in_file("the file that GOOGLE_APPLICATION_CREDENTIALS names")
        })?;
        let is_account =
            serde_json::from_slice::<Json>(&text).is_ok_and(|json| json["private_key"].is_string());
        return Ok(Arc::new(build(match is_account {
            true => builder.with_service_account_path(path),
            false => builder.with_application_credentials(path),
        })?));
    }
    let has_metadata = is_machine_of("google") || settings.get("GCE_METADATA_HOST").is_some();
    if has_metadata && !is_set(Key::BaseUrl) {
        let store = build(builder.clone())?;
        let token =
            tokio::time::timeout(Duration::from_secs(5), store.credentials().get_credential());
        if matches!(token.await, Ok(Ok(_))) {
            return Ok(Arc::new(store));
        }
    }
    unsigned(builder)
}

/// The file that is named, or that `gcloud auth application-default login` wrote.
fn default_credentials(settings: &Settings) -> Option<String> {
    settings.get("GOOGLE_APPLICATION_CREDENTIALS").map(String::from).or_else(|| {
        let config =
            if cfg!(windows) { dirs::config_dir()? } else { dirs::home_dir()?.join(".config") };
        let folder = settings.get("CLOUDSDK_CONFIG").map_or(config.join("gcloud"), PathBuf::from);
        let path = folder.join("application_default_credentials.json");
        path.exists().then(|| path.into_os_string().into_string().ok()).flatten()
    })
}

/// For public buckets and emulators. The empty token keeps the client from looking for one.
fn unsigned(builder: Builder) -> Result<Store> {
    let none = StaticCredentialProvider::new(GcpCredential { bearer: String::new() });
    let builder = builder.with_credentials(Arc::new(none)).with_skip_signature(true);
    Ok(Arc::new(builder.build().map_err(explain)?))
}
