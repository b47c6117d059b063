//! OTLP traces, set up by the standard `OTEL_*` variables. A trace runs from ingest, through the
//! event's envelope, to each delivery.

use std::collections::HashMap;
use std::env;
use std::sync::OnceLock;
use std::time::Duration;

use bytes::Bytes;
use http::{Request, Response};
use http_body_util::Full;
use opentelemetry::{propagation::TextMapPropagator, trace::TracerProvider};
use opentelemetry_http::{HttpClient, HttpError};
use opentelemetry_otlp::{SpanExporter, WithHttpConfig};
use opentelemetry_sdk::{Resource, propagation::TraceContextPropagator, trace::SdkTracerProvider};
use tokio::{runtime::Handle, time::timeout};
use tracing::{Level, Span, warn};
use tracing_opentelemetry::OpenTelemetrySpanExt;
use tracing_subscriber::{Layer, Registry, filter::Targets};

use crate::client::{Client, client, fetch};

pub const TRACEPARENT: &str = "traceparent";
const TIMEOUT: Duration = Duration::from_secs(5);

static PROVIDER: OnceLock<SdkTracerProvider> = OnceLock::new();

/// `None` unless the environment names a collector.
pub(crate) fn layer() -> anyhow::Result<Option<Box<dyn Layer<Registry> + Send + Sync>>> {
    let value = |name| env::var(name).unwrap_or_default().trim().to_lowercase();
    let endpoints = ["OTEL_EXPORTER_OTLP_ENDPOINT", "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT"];
    if endpoints.iter().all(|&name| value(name).is_empty())
        || value("OTEL_SDK_DISABLED") == "true"
        || value("OTEL_TRACES_EXPORTER") == "none"
    {
        return Ok(None);
    }
    let export_client =
        ExportClient { client: client(TIMEOUT, None)?, runtime: Handle::try_current()? };
    let exporter = SpanExporter::builder().with_http().with_http_client(export_client).build()?;
    let mut resource = Resource::builder();
    if value("OTEL_SERVICE_NAME").is_empty()
        && !value("OTEL_RESOURCE_ATTRIBUTES").contains("service.name=")
    {
        resource = resource.with_service_name(
            env::current_exe()?.file_name().unwrap_or_default().display().to_string(),
        );
    }
    let provider =
        SdkTracerProvider::builder().with_resource(resource.build()).with_batch_exporter(exporter);
    let tracer = PROVIDER.get_or_init(|| provider.build()).tracer("hookonce");
    let ours = Targets::new().with_target("hookonce", Level::DEBUG);
    Ok(Some(tracing_opentelemetry::layer().with_tracer(tracer).with_filter(ours).boxed()))
}

/// The current span's W3C `traceparent`, if traces are on.
pub fn traceparent() -> Option<String> {
    PROVIDER.get()?;
    let mut carrier = HashMap::new();
    TraceContextPropagator::new().inject_context(&Span::current().context(), &mut carrier);
    carrier.remove(TRACEPARENT)
}

/// Makes a span that has not started yet part of another process's trace.
pub fn join(span: &Span, traceparent: Option<&str>) {
    if let Some(traceparent) = PROVIDER.get().and(traceparent) {
        let carrier = HashMap::from([(TRACEPARENT.to_owned(), traceparent.to_owned())]);
        _ = span.set_parent(TraceContextPropagator::new().extract(&carrier));
    }
}

/// Sends the spans that are still waiting.
pub(crate) fn flush() {
    if let Some(provider) = PROVIDER.get() {
        _ = provider.shutdown_with_timeout(Duration::from_secs(2));
    }
}

/// Lends our HTTP client to the exporter, whose own thread has no runtime.
#[derive(Debug)]
struct ExportClient {
    client: Client<Full<Bytes>>,
    runtime: Handle,
}

#[async_trait::async_trait]
impl HttpClient for ExportClient {
    async fn send_bytes(&self, request: Request<Bytes>) -> Result<Response<Bytes>, HttpError> {
        let client = self.client.clone();
        let exchange = async move { Ok(fetch(&client, request, 1 << 20).await?) };
        let sent: Result<_, HttpError> =
            self.runtime.spawn(async { timeout(TIMEOUT, exchange).await? }).await?;
        match &sent {
            Ok(response) if response.status().is_success() => {}
            Ok(response) => {
                warn!(status = %response.status(), "the OTLP collector refused traces; they go as http/protobuf")
            }
            Err(error) => warn!(%error, "cannot send traces; check OTEL_EXPORTER_OTLP_ENDPOINT"),
        }
        sent
    }
}
