//! AWS's credentials and profiles, found by AWS's own library.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use aws_config::ecs::EcsCredentialsProvider;
use aws_config::environment::EnvironmentVariableCredentialsProvider;
use aws_config::imds::credentials::ImdsCredentialsProvider;
use aws_config::profile::{ProfileFileCredentialsProvider, ProfileSet};
use aws_config::provider_config::ProviderConfig;
use aws_config::web_identity_token::WebIdentityTokenCredentialsProvider;
use aws_config::{BehaviorVersion, Region};
use aws_credential_types::provider::error::CredentialsError;
use aws_credential_types::provider::{ProvideCredentials, SharedCredentialsProvider};
use aws_runtime::env_config::file::{EnvConfigFileKind, EnvConfigFiles};
use aws_smithy_runtime_api::client::http::{
    HttpConnector, HttpConnectorFuture, SharedHttpConnector, http_client_fn,
};
use aws_smithy_runtime_api::client::orchestrator::{HttpRequest, HttpResponse};
use aws_smithy_runtime_api::client::result::ConnectorError;
use aws_smithy_types::body::SdkBody;
use aws_types::os_shim_internal::{Env, Fs};
use headrace_engine::{Error, ErrorKind, Result};
use object_store::aws::AwsCredential;
use object_store::client::{HttpError, HttpService};

use super::client::Client;
use super::credentials::{Credentials, Grant, source};
use super::failure::Failure;
use super::settings::{Settings, is_machine_of};

fn no_keys(message: String) -> Error {
    Error::new(ErrorKind::Permission, message).outage().remedy(
        "Check the AWS_ variables and the files in ~/.aws; `aws sts get-caller-identity` says more",
    )
}

fn profile_name(settings: &Settings) -> String {
    settings.first(&["AWS_PROFILE", "AWS_DEFAULT_PROFILE"]).unwrap_or("default").into()
}

/// They are read here, since the library refuses a byte order mark.
fn profile_files(settings: &Settings) -> EnvConfigFiles {
    let read = |variable, name| {
        let path = settings.get(variable).map_or(format!("~/.aws/{name}"), String::from);
        let in_home = path.strip_prefix("~/").and_then(|rest| Some(dirs::home_dir()?.join(rest)));
        let text = std::fs::read_to_string(in_home.unwrap_or(PathBuf::from(path)));
        text.unwrap_or_default().trim_start_matches('\u{feff}').to_owned()
    };
    let credentials = read("AWS_SHARED_CREDENTIALS_FILE", "credentials");
    EnvConfigFiles::builder()
        .with_contents(EnvConfigFileKind::Config, read("AWS_CONFIG_FILE", "config"))
        .with_contents(EnvConfigFileKind::Credentials, credentials)
        .build()
}

pub async fn profiles(settings: &Settings) -> Result<ProfileSet> {
    let (files, name) = (profile_files(settings), profile_name(settings));
    let loaded =
        aws_config::profile::load(&Fs::real(), &Env::real(), &files, Some(name.into())).await;
    loaded.map_err(|_| no_keys("AWS's config or credentials file is malformed".into()))
}

pub fn library_config(client: &Client, region: Option<&str>) -> ProviderConfig {
    let transport = SharedHttpConnector::new(Transport(client.clone()));
    ProviderConfig::without_region()
        .with_behavior_version(Some(BehaviorVersion::latest()))
        .with_region(region.map(|region| Region::new(region.to_owned())))
        .with_http_client(http_client_fn(move |_, _| transport.clone()))
}

/// The keys of the first source that has any, in the order of AWS's tools. The instance's role is
/// asked for only if it `may_be_amazons` store.
pub async fn credentials(
    settings: &Settings,
    client: &Client,
    region: &str,
    may_be_amazons: bool,
) -> Result<Arc<Credentials<AwsCredential>>> {
    let chain = Chain { settings: settings.clone(), config: library_config(client, Some(region)) };
    let (name, profiles) = (profile_name(settings), profiles(settings).await?);
    let profile = profiles.get_profile(&name);
    if profile.is_none() && name != "default" && settings.get("AWS_ACCESS_KEY_ID").is_none() {
        return Err(no_keys(format!("the AWS profile '{name}' does not exist")));
    }
    let variables = [
        "AWS_ACCESS_KEY_ID",
        "AWS_WEB_IDENTITY_TOKEN_FILE",
        "AWS_CONTAINER_CREDENTIALS_RELATIVE_URI",
        "AWS_CONTAINER_CREDENTIALS_FULL_URI",
    ];
    let entries = [
        "aws_access_key_id",
        "credential_process",
        "login_session",
        "role_arn",
        "sso_account_id",
        "sso_session",
    ];
    let in_profile = profile.is_some_and(|it| entries.iter().any(|key| it.get(key).is_some()));
    if in_profile || settings.first(&variables).is_some() {
        let keys = source(chain, |chain| async move { chain.keys().await.map(Some) });
        return Ok(Credentials::stated(Some(keys), client.patience));
    }
    let has_metadata = settings.get("AWS_EC2_METADATA_SERVICE_ENDPOINT").is_some()
        || (may_be_amazons && is_machine_of("amazon"));
    let role = (has_metadata && !settings.is_true("AWS_EC2_METADATA_DISABLED")).then(|| {
        let provider = ImdsCredentialsProvider::builder().configure(&chain.config).build();
        source(provider, |provider| async move {
            let keys = provider.provide_credentials().await;
            keys.map(|keys| Some(grant(&keys))).map_err(|e| failure(&e, "the instance's role"))
        })
    });
    Ok(Credentials::guessed(role, client.patience))
}

/// The library's own chain would ask for the metadata service on every machine.
struct Chain {
    settings: Settings,
    config: ProviderConfig,
}

impl Chain {
    /// The providers are made anew each time, so that rewritten files are read.
    async fn keys(&self) -> Result<Grant<AwsCredential>, Failure> {
        let (config, name) = (&self.config, profile_name(&self.settings));
        let profile = ProfileFileCredentialsProvider::builder().configure(config);
        let profile = profile.profile_name(&name).profile_files(profile_files(&self.settings));
        let web = WebIdentityTokenCredentialsProvider::builder().configure(config);
        let container = EcsCredentialsProvider::builder().configure(config);
        let providers = [
            (
                "the environment",
                SharedCredentialsProvider::new(EnvironmentVariableCredentialsProvider::new()),
            ),
            (&format!("the AWS profile '{name}'"), SharedCredentialsProvider::new(profile.build())),
            ("the web identity", SharedCredentialsProvider::new(web.build())),
            ("the container's service", SharedCredentialsProvider::new(container.build())),
        ];
        for (label, provider) in providers {
            match provider.provide_credentials().await {
                Ok(keys) => return Ok(grant(&keys)),
                Err(CredentialsError::CredentialsNotLoaded(_)) => {}
                Err(error) => return Err(failure(&error, label)),
            }
        }
        Err(no_keys("AWS's settings are incomplete, and give no keys".into()).into())
    }
}

fn grant(keys: &aws_credential_types::Credentials) -> Grant<AwsCredential> {
    // Keys in a file may be temporary without saying so.
    const UNSTATED: Duration = Duration::from_secs(240);
    let left = |expiry: SystemTime| expiry.duration_since(SystemTime::now()).unwrap_or_default();
    let credential = AwsCredential {
        key_id: keys.access_key_id().into(),
        secret_key: keys.secret_access_key().into(),
        token: keys.session_token().map(String::from),
    };
    (Arc::new(credential), keys.expiry().map_or(UNSTATED, left))
}

/// The library's messages can quote secrets, so only the source is named.
fn failure(error: &CredentialsError, label: &str) -> Failure {
    let refused = no_keys(format!("{label} gave no keys"));
    let error: &(dyn std::error::Error + 'static) = error;
    let mut causes = std::iter::successors(Some(error), |error| error.source());
    let may_pass = causes.any(|cause| {
        let text = cause.to_string();
        cause.is::<HttpError>() || text.contains("timeout") || text.contains("timed out")
    });
    if may_pass { Failure::Passing(refused) } else { Failure::Lasting(refused) }
}

/// Lends the library our client, so that it needs no second stack of HTTP and TLS.
#[derive(Debug)]
struct Transport(Client);

impl HttpConnector for Transport {
    fn call(&self, request: HttpRequest) -> HttpConnectorFuture {
        let client = self.0.clone();
        let failed = |error: HttpError| ConnectorError::io(error.into());
        HttpConnectorFuture::new(async move {
            let request = request.try_into_http1x().map_err(|e| ConnectorError::user(e.into()))?;
            let request = request.map(|body| body.bytes().unwrap_or_default().to_vec().into());
            let (parts, body) = client.call(request).await.map_err(failed)?.into_parts();
            let body = SdkBody::from(body.bytes().await.map_err(failed)?);
            HttpResponse::try_from(http::Response::from_parts(parts, body))
                .map_err(|error| ConnectorError::other(error.into(), None))
        })
    }
}
