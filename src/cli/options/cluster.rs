//! The flags of workers and of their clients.

use std::{
    fs,
    path::{Path, PathBuf},
};

use etcetera::BaseStrategy;

use super::folders::user_folder;
use crate::{
    error::{Error, Result},
    sql::cluster::{Cluster, channels::Credentials, service::Service, token::private_token},
};

#[derive(clap::Args)]
#[command(next_help_heading = "Cluster")]
pub struct ClusterArgs {
    /// Be a worker on this port or address. Any but a loopback address needs TLS and a token
    #[arg(long, value_name = "ADDR", requires = "root", conflicts_with_all = ["workers", "window"], num_args = 0..=1, default_missing_value = "7171")]
    serve: Option<String>,
    /// The folder under which a worker reads recordings
    #[arg(long, value_name = "DIR", requires = "serve")]
    root: Option<PathBuf>,
    /// Spread queries over these workers, as HOST:PORT
    #[arg(long, value_name = "A,B", value_delimiter = ',', conflicts_with_all = ["every", "window"])]
    workers: Vec<String>,
    /// A worker's certificate, in PEM
    #[arg(long, value_name = "FILE", requires_all = ["tls_key", "serve"])]
    tls_cert: Option<PathBuf>,
    /// Its private key
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    tls_key: Option<PathBuf>,
    /// The authority that signed the workers' certificates
    #[arg(long, value_name = "FILE")]
    tls_ca: Option<PathBuf>,
    /// A file with the secret that workers and clients share [default: $PERF_SQL_TOKEN, or on loopback one made for you]
    #[arg(long, value_name = "FILE")]
    token_file: Option<PathBuf>,
}

fn read(path: &Option<PathBuf>) -> Result<Option<String>> {
    let read =
        |path: &Path| fs::read_to_string(path).map_err(|error| Error::file("read", path, error));
    path.as_deref().map(read).transpose()
}

impl ClusterArgs {
    fn credentials(&self) -> Result<Credentials> {
        let given = read(&self.token_file)?.or_else(|| std::env::var("PERF_SQL_TOKEN").ok());
        let own = || {
            let no_home = || {
                Error::usage(
                    "there is no home folder to keep a token in; give one with --token-file",
                )
            };
            private_token(&user_folder(|xdg| xdg.state_dir()).ok_or_else(no_home)?)
        };
        let is_private = given.is_none();
        let token = given
            .map_or_else(own, Ok)?
            .trim_start_matches('\u{feff}')
            .trim()
            .to_owned();
        if token.is_empty() || !token.bytes().all(|byte| byte.is_ascii_graphic()) {
            return Err(Error::usage(
                "the token must be one word of ASCII characters",
            ));
        }
        Ok(Credentials {
            token,
            is_private,
            authority: read(&self.tls_ca)?,
        })
    }

    pub fn workers(&self) -> Result<Option<Cluster>> {
        (!self.workers.is_empty())
            .then(|| Cluster::new(&self.workers, self.credentials()?))
            .transpose()
    }

    pub fn is_worker(&self) -> bool {
        self.serve.is_some()
    }

    pub fn service(&self) -> Result<Option<Service>> {
        let Some((address, root)) = self.serve.as_ref().zip(self.root.as_ref()) else {
            return Ok(None);
        };
        Service::new(
            address,
            root,
            read(&self.tls_cert)?.zip(read(&self.tls_key)?),
            self.credentials()?,
        )
        .map(Some)
    }
}
