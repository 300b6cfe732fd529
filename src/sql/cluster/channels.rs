//! Connections to workers, with TLS and the shared token.

use std::{
    collections::HashMap,
    net::IpAddr,
    sync::{Arc, Mutex, PoisonError},
    time::Duration,
};

use async_trait::async_trait;
use datafusion_distributed::{
    ChannelResolver, WorkerChannel,
    grpc::{BoxCloneSyncChannel, create_worker_client},
};
use tonic::{
    body::Body,
    codegen::http::{HeaderValue, Request},
    transport::{Certificate, Channel, ClientTlsConfig},
};
use tower::ServiceExt;
use url::Url;

use super::named::Named;
use crate::error::{Error, ErrorKind, Result};

pub const TOKEN_HEADER: &str = "authorization";
/// A worker that stops answering for this long counts as dead.
const PATIENCE: Duration = Duration::from_secs(15);

#[derive(Clone)]
pub struct Credentials {
    pub token: String,
    /// Whether the token was made for this user, and so must not leave this machine.
    pub is_private: bool,
    /// The certificate, in PEM, that vouches for the workers.
    pub authority: Option<String>,
}

impl Credentials {
    pub(crate) fn header(&self) -> String {
        format!("Bearer {}", self.token)
    }
}

/// Neither the token nor a recording's names may cross a network in the clear.
pub fn check_protected(url: &Url, credentials: &Credentials) -> Result<()> {
    let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
    if (url.scheme() == "https" && !credentials.is_private)
        || host == "localhost"
        || host
            .parse::<IpAddr>()
            .is_ok_and(|address| address.is_loopback())
    {
        return Ok(());
    }
    Err(Error::usage(format!(
        "the worker {host} is not on this machine, so it needs TLS and a token; pass --tls-ca and --token-file"
    )))
}

#[derive(Clone)]
pub struct Channels {
    credentials: Credentials,
    open: Arc<Mutex<HashMap<Url, Channel>>>,
}

impl Channels {
    pub fn new(credentials: Credentials) -> Self {
        Self {
            credentials,
            open: Arc::default(),
        }
    }

    async fn connect(&self, url: &Url) -> Result<Channel> {
        check_protected(url, &self.credentials)?;
        let unreachable = |error: &dyn std::error::Error| {
            let cause = std::iter::successors(Some(error), |error| error.source())
                .last()
                .unwrap_or(error);
            Error::of_kind(
                ErrorKind::Worker,
                format!(
                    "cannot reach the worker {url}: {cause}; check that it runs, or leave it out of --workers"
                ),
            )
        };
        let endpoint =
            Channel::from_shared(url.to_string()).map_err(|error| unreachable(&error))?;
        let mut endpoint = endpoint
            .connect_timeout(PATIENCE)
            .http2_keep_alive_interval(PATIENCE / 3)
            .keep_alive_timeout(PATIENCE);
        if url.scheme() == "https" {
            let tls = ClientTlsConfig::new()
                .ca_certificates(self.credentials.authority.iter().map(Certificate::from_pem))
                .timeout(PATIENCE);
            endpoint = endpoint
                .tls_config(tls)
                .map_err(|error| unreachable(&error))?;
        }
        endpoint
            .connect()
            .await
            .map_err(|error| unreachable(&error))
    }
}

#[async_trait]
impl ChannelResolver for Channels {
    async fn get_worker_client_for_url(
        &self,
        url: &Url,
    ) -> datafusion::error::Result<Box<dyn WorkerChannel>> {
        let known = self
            .open
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .get(url)
            .cloned();
        let channel = if let Some(channel) = known {
            channel
        } else {
            self.connect(url).await?
        };
        self.open
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .insert(url.clone(), channel.clone());
        let token = HeaderValue::try_from(self.credentials.header()).map_err(Error::new)?;
        let signed = channel.map_request(move |mut request: Request<Body>| {
            request.headers_mut().insert(TOKEN_HEADER, token.clone());
            request
        });
        Ok(Box::new(Named {
            url: url.clone(),
            channel: create_worker_client(BoxCloneSyncChannel::new(signed)),
        }))
    }
}
