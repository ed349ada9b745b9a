//! The HTTP client beneath every store.

use object_store::ClientOptions;
use object_store::client::{
    HttpClient, HttpConnector, HttpError, HttpRequest, HttpResponse, HttpService, ReqwestConnector,
};

/// Some servers, such as rclone's, send a part of a file with the status of a whole one. Its
/// clients correct that status.
#[derive(Debug)]
pub struct Connector;

impl HttpConnector for Connector {
    fn connect(&self, options: &ClientOptions) -> object_store::Result<HttpClient> {
        Ok(HttpClient::new(Corrected(ReqwestConnector::default().connect(options)?)))
    }
}

#[derive(Debug)]
struct Corrected(HttpClient);

#[async_trait::async_trait]
impl HttpService for Corrected {
    async fn call(&self, request: HttpRequest) -> Result<HttpResponse, HttpError> {
        let wants_part = request.headers().contains_key("range");
        let mut response = self.0.execute(request).await?;
        if wants_part
            && response.status() == 200
            && response.headers().contains_key("content-range")
        {
            *response.status_mut() = 206.try_into().expect("it is a status");
        }
        Ok(response)
    }
}
