//! A connection whose errors name its worker.

use std::sync::Arc;

use async_trait::async_trait;
use datafusion::{
    arrow::array::RecordBatch,
    error::{DataFusionError, Result},
    execution::TaskContext,
    physical_plan::metrics::ExecutionPlanMetricsSet,
};
use datafusion_distributed::{
    CoordinatorToWorkerMsg, ExecuteTaskRequest, GetWorkerInfoRequest, GetWorkerInfoResponse,
    SetPlanRequest, WorkerChannel, WorkerToCoordinatorMsg,
};
use futures::{StreamExt, TryStreamExt, stream::BoxStream};
use tonic::codegen::http::HeaderMap;
use url::Url;

use crate::error::{Error, ErrorKind};

pub struct Named {
    pub url: Url,
    pub channel: Box<dyn WorkerChannel>,
}

fn naming(url: &Url) -> impl Fn(DataFusionError) -> DataFusionError + use<> {
    let worker = format!("the worker {}", url.authority());
    move |error| {
        let mut causes = std::iter::successors(Some(&error as &dyn std::error::Error), |error| {
            error.source()
        });
        let is_gone = causes
            .any(|cause| cause.is::<std::io::Error>() || cause.is::<tonic::transport::Error>());
        let advice = if is_gone {
            "; check that it runs, and pass --tls-ca if it uses TLS"
        } else {
            ""
        };
        // One worker passes on the error of another.
        match Error::from(error).to_string() {
            cause if cause.contains("the worker ") => {
                Error::of_kind(ErrorKind::Worker, cause).into()
            }
            cause => Error::of_kind(
                ErrorKind::Worker,
                format!("{worker} failed: {cause}{advice}"),
            )
            .into(),
        }
    }
}

#[async_trait]
impl WorkerChannel for Named {
    async fn coordinator_channel(
        &mut self,
        headers: HeaderMap,
        request: SetPlanRequest,
        messages: BoxStream<'static, CoordinatorToWorkerMsg>,
        metrics: ExecutionPlanMetricsSet,
        task: &Arc<TaskContext>,
    ) -> Result<BoxStream<'static, Result<WorkerToCoordinatorMsg>>> {
        let answers = self
            .channel
            .coordinator_channel(headers, request, messages, metrics, task)
            .await;
        Ok(answers
            .map_err(naming(&self.url))?
            .map_err(naming(&self.url))
            .boxed())
    }

    async fn execute_task(
        &mut self,
        headers: HeaderMap,
        request: ExecuteTaskRequest,
        metrics: ExecutionPlanMetricsSet,
        task: &Arc<TaskContext>,
    ) -> Result<Vec<BoxStream<'static, Result<RecordBatch>>>> {
        let streams = self
            .channel
            .execute_task(headers, request, metrics, task)
            .await
            .map_err(naming(&self.url))?;
        Ok(streams
            .into_iter()
            .map(|rows| rows.map_err(naming(&self.url)).boxed())
            .collect())
    }

    async fn get_worker_info(
        &mut self,
        request: GetWorkerInfoRequest,
    ) -> Result<GetWorkerInfoResponse> {
        self.channel
            .get_worker_info(request)
            .await
            .map_err(naming(&self.url))
    }
}
