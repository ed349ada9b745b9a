//! S3 and its likes, set up as AWS's own tools would be.

use std::sync::Arc;

use aws_config::profile::ProfileSet;
use aws_runtime::env_config::EnvConfigValue;
use aws_types::os_shim_internal::Env;
use headrace_engine::Result;
use http::Method;
use object_store::ObjectStore;
use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey as Key, AwsAuthorizer, AwsCredential};
use object_store::client::{HttpRequest, HttpRequestBody, HttpService};
use url::Url;

use super::client::Client;
use super::credentials::Credentials;
use super::failure::{Failure, explain, patiently};
use super::settings::Settings;
use super::store::{Page, Store, bad_url, header, url_of};
use super::{aws_keys, listings};

pub struct S3 {
    client: Client,
    /// The bucket's URL.
    base: String,
    region: String,
    credentials: Arc<Credentials<AwsCredential>>,
    requester_pays: bool,
    uploads: AmazonS3Builder,
}

fn endpoint(settings: &Settings, profiles: &ProfileSet) -> Option<String> {
    let (env, setting) = (Env::real(), EnvConfigValue::new().env("AWS_ENDPOINT_URL"));
    let setting = setting.profile("endpoint_url").service_id("S3");
    let standard = setting.load(&env, Some(profiles)).map(|(url, _)| url.into_owned());
    // Several providers of S3 stores tell their users to indent it under `s3 =`.
    let mut nested = profiles.get("s3").unwrap_or_default().lines();
    let nested = nested.find_map(|line| line.trim().strip_prefix("endpoint_url"));
    let nested = nested.map(|rest| rest.trim_start_matches([' ', '=']));
    standard.or(settings.get("AWS_ENDPOINT").or(nested).map(String::from))
}

fn amazons_url(region: &str, bucket: &str) -> String {
    let country = if region.starts_with("cn-") { ".cn" } else { "" };
    format!("https://s3.{region}.amazonaws.com{country}/{bucket}")
}

/// A bucket need not be in the user's own region, but that one says where it is.
async fn region_of(bucket: &str, own: &str, client: &Client) -> Result<String, Failure> {
    let request = http::Request::builder().method(Method::HEAD).uri(amazons_url(own, bucket));
    let response = client.call(request.body(HttpRequestBody::empty()).map_err(bad_url)?).await?;
    let stated = header(response.headers(), "x-amz-bucket-region");
    match (stated, Failure::of_status(response.status().as_u16(), "")) {
        (None, failure @ Failure::Passing(_)) => Err(failure),
        (region, _) => Ok(region.unwrap_or(own).into()),
    }
}

impl S3 {
    pub async fn connect(bucket: &str, settings: &Settings, client: &Client) -> Result<Self> {
        let profiles = aws_keys::profiles(settings).await?;
        let bundle = settings.get("AWS_CA_BUNDLE").or(profiles.get("ca_bundle"));
        let client = bundle.map_or_else(|| Ok(client.clone()), |path| client.trusting(path))?;
        let own = settings.first(&["AWS_REGION", "AWS_DEFAULT_REGION"]).or(profiles.get("region"));
        let (own, endpoint) = (own.unwrap_or("us-east-1"), endpoint(settings, &profiles));
        let (base, region) = match endpoint.as_deref().map(|url| url.trim_end_matches('/')) {
            Some(url) if settings.is_true("AWS_VIRTUAL_HOSTED_STYLE_REQUEST") => {
                (url.into(), own.into())
            }
            Some(url) => (format!("{url}/{bucket}"), own.into()),
            None => {
                let region = patiently(client.patience, || region_of(bucket, own, &client)).await?;
                (amazons_url(&region, bucket), region)
            }
        };
        let credentials = if settings.is_true("AWS_SKIP_SIGNATURE") {
            Credentials::stated(None, client.patience)
        } else {
            let is_amazons = endpoint.is_none_or(|endpoint| endpoint.contains(".amazonaws.com"));
            aws_keys::credentials(settings, &client, own, is_amazons).await?
        };
        let uploads = settings
            .options::<Key>("AWS_")
            .fold(AmazonS3Builder::new(), |builder, (key, value)| builder.with_config(key, value))
            .with_bucket_name(bucket)
            .with_region(&region)
            .with_config(Key::S3Endpoint, &base)
            .with_virtual_hosted_style_request(true)
            .with_credentials(credentials.clone());
        let requester_pays = settings.is_true("AWS_REQUEST_PAYER")
            || settings.get("AWS_REQUEST_PAYER") == Some("requester");
        Ok(Self { client, base, region, credentials, requester_pays, uploads })
    }
}

#[async_trait::async_trait]
impl Store for S3 {
    fn client(&self) -> &Client {
        &self.client
    }

    fn url(&self, key: &str) -> Result<Url> {
        url_of(&self.base, key)
    }

    async fn sign(&self, request: &mut HttpRequest, insist: bool) -> Result<bool> {
        let Some(keys) = self.credentials.get(insist).await? else { return Ok(false) };
        let authorizer = AwsAuthorizer::new(&keys, "s3", &self.region);
        let signed =
            authorizer.with_request_payer(self.requester_pays).try_authorize(request, None);
        signed.map(|()| true).map_err(explain)
    }

    async fn list(&self, prefix: &str, page: Option<&str>) -> Result<Page, Failure> {
        listings::of_s3(self, &self.base, prefix, page).await
    }

    async fn uploads(&self) -> Result<Arc<dyn ObjectStore>> {
        let is_unsigned = self.credentials.get(true).await?.is_none();
        let (client, retry) = self.client.for_uploads()?;
        let builder = self.uploads.clone().with_http_connector(client).with_retry(retry);
        Ok(Arc::new(builder.with_skip_signature(is_unsigned).build().map_err(explain)?))
    }
}
