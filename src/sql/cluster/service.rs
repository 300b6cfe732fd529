//! A worker. It reads recordings under its root and nothing else, and writes no file for a plan.

use std::{
    net::{Ipv4Addr, SocketAddr, ToSocketAddrs},
    path::{Path, PathBuf},
    sync::Arc,
};

use datafusion::{
    common::tree_node::TreeNode,
    datasource::{memory::MemorySourceConfig, sink::DataSinkExec, source::DataSourceExec},
    execution::object_store::ObjectStoreUrl,
};
use datafusion_distributed::{
    DistributedExt, Worker, WorkerPlanRewriteEvent, WorkerPlanRewriteEventResponse,
    WorkerQueryContext,
};
use perf_recording::open::context::OpenContext;
use subtle::ConstantTimeEq;
use tonic::{
    Request, Status,
    service::interceptor::InterceptedService,
    transport::{Identity, Server, ServerTlsConfig, server::TcpIncoming},
};

use super::{
    channels::{Channels, Credentials, TOKEN_HEADER},
    codec::{Codec, Store},
};
use crate::{
    error::{Error, Result, fail},
    sql::{functions, resources::limits::Limits},
    tables::catalog::provider::Scan,
};

pub struct Service {
    address: SocketAddr,
    root: PathBuf,
    /// The certificate and its key, in PEM.
    identity: Option<(String, String)>,
    credentials: Credentials,
}

impl Service {
    /// A port alone listens on loopback.
    pub fn new(
        address: &str,
        root: &Path,
        identity: Option<(String, String)>,
        mut credentials: Credentials,
    ) -> Result<Self> {
        let on_loopback = address
            .trim_start_matches(':')
            .parse::<u16>()
            .ok()
            .map(|port| (Ipv4Addr::LOCALHOST, port).into());
        let resolved = on_loopback.or_else(|| address.to_socket_addrs().ok()?.next());
        let address: SocketAddr = resolved.ok_or_else(|| {
            Error::usage(format!("--serve {address}: write PORT or ADDRESS:PORT"))
        })?;
        if !address.ip().is_loopback() && (identity.is_none() || credentials.is_private) {
            return Err(Error::usage(format!(
                "{address} is not a loopback address, so it needs TLS and a token; pass --tls-cert, --tls-key and --token-file"
            )));
        }
        let root = root
            .canonicalize()
            .map_err(|error| Error::file("use the root", root, error))?;
        // Workers call one another. Where they share one certificate, it vouches for them.
        credentials.authority = credentials.authority.or(identity
            .as_ref()
            .map(|(certificate, _)| certificate.clone()));
        Ok(Self {
            address,
            root,
            identity,
            credentials,
        })
    }

    pub async fn serve(
        self,
        limits: Limits,
        environment: OpenContext,
        announce: impl FnOnce(SocketAddr),
    ) -> Result<()> {
        let context = limits.context()?;
        functions::register(&context, &Arc::default());
        context.register_udaf(functions::integer_sets::function());
        functions::stand_ins::all()
            .into_iter()
            .for_each(|function| context.register_udf(function));
        // With no store for local files, no plan can name one, to read or to write.
        context
            .runtime_env()
            .deregister_object_store(ObjectStoreUrl::local_filesystem().as_ref())?;
        let (state, channels) = (context.state(), Channels::new(self.credentials.clone()));
        let store = Arc::new(Store::new(self.root, environment, state.clone()));
        let worker = Worker::from_session_builder(move |query: WorkerQueryContext| {
            let builder = query
                .builder
                .with_scalar_functions(state.scalar_functions().values().cloned().collect())
                .with_aggregate_functions(state.aggregate_functions().values().cloned().collect())
                .with_distributed_user_codec(Codec(Some(Arc::clone(&store))))
                .with_distributed_channel_resolver(channels.clone())
                .with_distributed_worker_plan_rewrite_handler(refuse_files);
            async move { Ok(builder.build()) }
        });
        let expected = self.credentials.header();
        let authorize = move |request: Request<()>| {
            let given = request
                .metadata()
                .get(TOKEN_HEADER)
                .map_or(&[][..], |given| given.as_bytes());
            if expected.as_bytes().ct_eq(given).into() {
                Ok(request)
            } else {
                Err(Status::unauthenticated(
                    "it refused the token; pass its own with --token-file",
                ))
            }
        };
        let mut server = Server::builder();
        if let Some((certificate, key)) = self.identity {
            let tls = ServerTlsConfig::new().identity(Identity::from_pem(certificate, key));
            server = server.tls_config(tls).map_err(|_| {
                Error::new("--tls-cert and --tls-key are not a certificate and its key in PEM")
            })?;
        }
        let incoming = match TcpIncoming::bind(self.address) {
            Ok(incoming) => incoming.with_nodelay(Some(true)),
            Err(error) => fail!("cannot listen on {}: {error}", self.address),
        };
        announce(incoming.local_addr()?);
        let service = InterceptedService::new(
            worker
                .with_runtime_env(context.runtime_env())
                .into_worker_server(),
            authorize,
        );
        server
            .add_service(service)
            .serve_with_incoming(incoming)
            .await
            .map_err(Error::new)
    }
}

fn refuse_files(
    event: WorkerPlanRewriteEvent,
) -> datafusion::error::Result<WorkerPlanRewriteEventResponse> {
    let touches_files = event.plan.exists(|node| {
        let source = node
            .downcast_ref::<DataSourceExec>()
            .map(DataSourceExec::data_source);
        let is_foreign = source.is_some_and(|source| {
            source.downcast_ref::<Scan>().is_none()
                && source.downcast_ref::<MemorySourceConfig>().is_none()
        });
        Ok(is_foreign || node.downcast_ref::<DataSinkExec>().is_some())
    })?;
    if touches_files {
        fail!("a worker runs no plan that writes a file, or that reads one other than a recording");
    }
    Ok(WorkerPlanRewriteEventResponse::new(event.plan))
}
