//! Google's access tokens, from each kind of credentials file and from the metadata service.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use aws_config::imds::region::ImdsRegionProvider;
use aws_config::meta::region::ProvideRegion;
use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use futures::future::BoxFuture;
use headrace_engine::{Error, Json, Result};
use object_store::aws::AwsAuthorizer;
use object_store::client::{HttpRequest, HttpRequestBody, HttpService};
use object_store::gcp::{GcpCredential, GoogleCloudStorageBuilder};
use serde::Deserialize;
use serde_json::json;

use super::aws_keys;
use super::client::Client;
use super::credentials::Grant;
use super::failure::{Failure, explain, refusal};
use super::settings::Settings;
use super::store::{escape, set_authorization};

const SCOPE: &str = "https://www.googleapis.com/auth/cloud-platform";
const HOUR: Duration = Duration::from_secs(3600);

type Token = Grant<GcpCredential>;

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Account {
    #[serde(alias = "external_account_authorized_user")]
    AuthorizedUser(User),
    #[serde(rename = "impersonated_service_account")]
    Impersonated {
        source_credentials: Json,
        service_account_impersonation_url: String,
        delegates: Option<Vec<String>>,
    },
    #[serde(rename = "external_account")]
    External(Box<External>),
}

#[derive(Deserialize)]
struct User {
    client_id: String,
    client_secret: String,
    refresh_token: String,
    token_uri: Option<String>,
    /// Only an external user has this, and its client logs in by a header.
    token_url: Option<String>,
}

#[derive(Deserialize)]
struct External {
    audience: String,
    subject_token_type: String,
    token_url: String,
    service_account_impersonation_url: Option<String>,
    workforce_pool_user_project: Option<String>,
    client_id: Option<String>,
    client_secret: Option<String>,
    credential_source: Subject,
}

/// Where an external account's own token comes from.
#[derive(Deserialize)]
struct Subject {
    regional_cred_verification_url: Option<String>,
    file: Option<String>,
    url: Option<String>,
    #[serde(default)]
    headers: HashMap<String, String>,
    #[serde(default)]
    executable: Json,
    #[serde(default)]
    format: Json,
}

pub fn token(bearer: &str, life: Duration) -> Token {
    (Arc::new(GcpCredential { bearer: bearer.into() }), life)
}

fn field(reply: &[u8], name: &str) -> Result<String> {
    let found = serde_json::from_slice::<Json>(reply).ok();
    let found = found.and_then(|json| Some(json[name].as_str()?.to_owned()));
    found.ok_or_else(|| refusal(format!("a source of Google's credentials gave no {name}")))
}

fn request<'a>(
    url: &str,
    headers: impl IntoIterator<Item = (&'a str, &'a str)>,
    body: Option<String>,
) -> Result<HttpRequest> {
    let builder = http::Request::builder().method(if body.is_some() { "POST" } else { "GET" });
    let builder = headers.into_iter().fold(builder, |it, (name, value)| it.header(name, value));
    let built = builder.uri(url).body(body.map_or(HttpRequestBody::empty(), Into::into));
    built.map_err(|_| refusal("a URL or a header in Google's credentials is malformed"))
}

fn form(url: &str, fields: &[(&str, &str)], login: Option<(&str, &str)>) -> Result<HttpRequest> {
    let body = url::form_urlencoded::Serializer::new(String::new()).extend_pairs(fields).finish();
    let kind = ("content-type", "application/x-www-form-urlencoded");
    let mut request = request(url, [kind], Some(body))?;
    if let Some((id, secret)) = login {
        let login = BASE64_STANDARD.encode(format!("{id}:{secret}"));
        set_authorization(request.headers_mut(), "Basic", &login)?;
    }
    Ok(request)
}

pub struct Tokens {
    pub client: Client,
    pub settings: Settings,
}

impl Tokens {
    async fn send(&self, request: HttpRequest) -> Result<Bytes, Failure> {
        let response = self.client.call(request).await?;
        let status = response.status().as_u16();
        if status == 200 {
            return Ok(response.into_body().bytes().await?);
        }
        let refused = refusal(format!("a source of Google's credentials answered {status}"));
        Err(match Failure::of_status(status, "") {
            Failure::Passing(_) => Failure::Passing(refused),
            Failure::Lasting(_) => Failure::Lasting(refused),
        })
    }

    async fn oauth(&self, request: HttpRequest) -> Result<Token, Failure> {
        let reply = self.send(request).await?;
        let json = serde_json::from_slice::<Json>(&reply).unwrap_or_default();
        let life = json["expires_in"].as_u64().map_or(HOUR, Duration::from_secs);
        Ok(token(&field(&reply, "access_token")?, life))
    }

    pub async fn of_machine(&self) -> Result<Token, Failure> {
        let host = self.settings.first(&["GCE_METADATA_HOST", "GCE_METADATA_ROOT"]);
        let host = host.unwrap_or("metadata.google.internal");
        let url =
            format!("http://{host}/computeMetadata/v1/instance/service-accounts/default/token");
        self.oauth(request(&url, [("metadata-flavor", "Google")], None)?).await
    }

    /// A token for the account that a credentials file describes.
    pub fn of_account<'a>(&'a self, account: &'a Json) -> BoxFuture<'a, Result<Token, Failure>> {
        Box::pin(async move {
            if account["private_key"].is_string() {
                let builder = GoogleCloudStorageBuilder::new().with_bucket_name("any");
                let builder = builder.with_service_account_key(account.to_string());
                let signer = builder.with_http_connector(self.client.clone()).build()?;
                return Ok((signer.credentials().get_credential().await?, HOUR));
            }
            let account = Account::deserialize(account).map_err(|_| {
                refusal("Google's credentials file is of an unknown type, or lacks a field")
            })?;
            match account {
                Account::AuthorizedUser(user) => self.of_user(&user).await,
                Account::External(external) => self.of_external(&external).await,
                Account::Impersonated {
                    source_credentials,
                    service_account_impersonation_url: url,
                    delegates,
                } => {
                    let own = self.of_account(&source_credentials).await?;
                    self.impersonate(own, &url, &delegates.unwrap_or_default()).await
                }
            }
        })
    }

    async fn of_user(&self, user: &User) -> Result<Token, Failure> {
        let (id, secret) = (&*user.client_id, &*user.client_secret);
        let fields = [
            ("grant_type", "refresh_token"),
            ("refresh_token", &user.refresh_token),
            ("client_id", id),
            ("client_secret", secret),
        ];
        let usual = user.token_uri.as_deref().unwrap_or("https://oauth2.googleapis.com/token");
        let request = match &user.token_url {
            Some(url) => form(url, &fields[..2], Some((id, secret))),
            None => form(usual, &fields, None),
        };
        self.oauth(request?).await
    }

    async fn impersonate(&self, own: Token, url: &str, via: &[String]) -> Result<Token, Failure> {
        let body = json!({"scope": [SCOPE], "delegates": via, "lifetime": "3600s"}).to_string();
        let mut request = request(url, [("content-type", "application/json")], Some(body))?;
        set_authorization(request.headers_mut(), "Bearer", &own.0.bearer)?;
        Ok(token(&field(&self.send(request).await?, "accessToken")?, HOUR))
    }

    async fn of_external(&self, account: &External) -> Result<Token, Failure> {
        let subject = self.subject_token(account).await?;
        let login = account.client_id.as_deref().zip(account.client_secret.as_deref());
        let project = account.workforce_pool_user_project.as_ref().filter(|_| login.is_none());
        let options = project.map(|project| json!({"userProject": project}).to_string());
        let mut fields = vec![
            ("grant_type", "urn:ietf:params:oauth:grant-type:token-exchange"),
            ("requested_token_type", "urn:ietf:params:oauth:token-type:access_token"),
            ("scope", SCOPE),
            ("audience", &account.audience),
            ("subject_token_type", &account.subject_token_type),
            ("subject_token", &subject),
        ];
        fields.extend(options.as_deref().map(|options| ("options", options)));
        let exchanged = self.oauth(form(&account.token_url, &fields, login)?).await?;
        match &account.service_account_impersonation_url {
            Some(url) => self.impersonate(exchanged, url, &[]).await,
            None => Ok(exchanged),
        }
    }

    async fn subject_token(&self, account: &External) -> Result<String, Failure> {
        let source = &account.credential_source;
        let contents = if let Some(url) = &source.regional_cred_verification_url {
            return Ok(self.aws_identity(url, &account.audience).await?);
        } else if let Some(command) = source.executable["command"].as_str() {
            return Ok(self.run(command, account).await?);
        } else if let Some(path) = &source.file {
            std::fs::read(path).map_err(|error| Error::from(error).in_file(path))?.into()
        } else if let Some(url) = &source.url {
            let headers = source.headers.iter().map(|(name, value)| (&**name, &**value));
            self.send(request(url, headers, None)?).await?
        } else {
            return Err(refusal("the external account's credential_source is not supported").into());
        };
        Ok(match source.format["subject_token_field_name"].as_str() {
            Some(name) => field(&contents, name)?,
            None => String::from_utf8_lossy(&contents).trim().into(),
        })
    }

    async fn run(&self, command: &str, account: &External) -> Result<String> {
        const CONSENT: &str = "GOOGLE_EXTERNAL_ACCOUNT_ALLOW_EXECUTABLES";
        if self.settings.get(CONSENT) != Some("1") {
            return Err(refusal(format!("the external account's program needs {CONSENT}=1")));
        }
        let mut words = command.split_whitespace();
        let mut program = tokio::process::Command::new(words.next().unwrap_or_default());
        program
            .args(words)
            .env("GOOGLE_EXTERNAL_ACCOUNT_AUDIENCE", &account.audience)
            .env("GOOGLE_EXTERNAL_ACCOUNT_TOKEN_TYPE", &account.subject_token_type)
            .env("GOOGLE_EXTERNAL_ACCOUNT_INTERACTIVE", "0")
            .stdin(std::process::Stdio::null())
            .kill_on_drop(true);
        let output = program.output().await.ok().filter(|output| output.status.success());
        let output = output.ok_or_else(|| refusal("the external account's program failed"))?;
        let is_saml = account.subject_token_type.ends_with("saml2");
        field(&output.stdout, if is_saml { "saml_response" } else { "id_token" })
    }

    /// A signed request for the caller's AWS identity, which Google sends on to AWS.
    async fn aws_identity(&self, url: &str, audience: &str) -> Result<String> {
        let region = match self.settings.first(&["AWS_REGION", "AWS_DEFAULT_REGION"]) {
            Some(region) => Some(region.to_owned()),
            None => {
                let config = aws_keys::library_config(&self.client, None);
                let instance = ImdsRegionProvider::builder().configure(&config).build();
                ProvideRegion::region(&instance).await.map(|region| region.to_string())
            }
        };
        let region = region.ok_or_else(|| refusal("the external account needs AWS_REGION"))?;
        let keys = aws_keys::credentials(&self.settings, &self.client, &region, true).await?;
        let keys = keys.get(true).await?;
        let keys = keys.ok_or_else(|| refusal("the external account needs AWS's credentials"))?;
        let url = url.replace("{region}", &region);
        let target = ("x-goog-cloud-target-resource", audience);
        let mut request = request(&url, [target], Some(String::new()))?;
        let signed = AwsAuthorizer::new(&keys, "sts", &region).try_authorize(&mut request, None);
        signed.map_err(explain)?;
        let host =
            request.uri().authority().map(|host| json!({"key": "host", "value": host.as_str()}));
        let headers = request.headers().iter().map(|(name, value)| {
            let name = if name == "authorization" { "Authorization" } else { name.as_str() };
            json!({"key": name, "value": value.to_str().unwrap_or_default()})
        });
        let headers: Vec<_> = headers.chain(host).collect();
        Ok(escape(&json!({"url": url, "method": "POST", "headers": headers}).to_string()))
    }
}
