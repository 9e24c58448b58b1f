//! An OTLP receiver that keeps every span.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use bytes::Bytes;
use http::{HeaderMap, Request, Response};
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper::server::conn::{http1, http2};
use hyper::service::service_fn;
use hyper_util::rt::{TokioExecutor, TokioIo};
use opentelemetry_proto::tonic::collector::trace::v1::ExportTraceServiceRequest;
use opentelemetry_proto::tonic::common::v1::any_value::Value;
use opentelemetry_proto::tonic::trace::v1::span::SpanKind;
use opentelemetry_proto::tonic::trace::v1::status::StatusCode;
use prost::Message;
use setline_tests::{Builder, Setline, eventually};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpListener;
use tokio_util::task::AbortOnDropHandle;

use super::certificates::Identity;

pub const HTTP: &str = "http/protobuf";
pub const GRPC: &str = "grpc";
/// A gRPC message starts with a flag and its length. All zero, that is an empty one.
const GRPC_PREFIX: [u8; 5] = [0; 5];

#[derive(Clone, Debug)]
pub struct Span {
    pub trace: String,
    pub id: String,
    pub parent: String,
    pub name: String,
    pub kind: SpanKind,
    pub failed: bool,
    pub start: u64,
    pub end: u64,
    /// Its own, and its resource's.
    pub attributes: BTreeMap<String, String>,
}

impl Span {
    pub fn get(&self, attribute: &str) -> &str {
        self.attributes.get(attribute).map_or("", String::as_str)
    }
}

#[derive(Default)]
struct Heard {
    spans: Vec<Span>,
    bytes: Vec<u8>,
}

pub struct Collector {
    pub endpoint: String,
    protocol: &'static str,
    heard: Arc<Mutex<Heard>>,
    _server: AbortOnDropHandle<()>,
}

impl Collector {
    pub async fn start(protocol: &'static str, identity: Option<&Identity>) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let origin = if identity.is_some() { "https://localhost" } else { "http://127.0.0.1" };
        let endpoint = format!("{origin}:{}", listener.local_addr().unwrap().port());
        let tls = identity.map(|identity| identity.acceptor(if protocol == GRPC { "h2" } else { "http/1.1" }));
        let heard = Arc::<Mutex<Heard>>::default();
        let kept = heard.clone();
        let server = tokio::spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                match &tls {
                    Some(tls) => tokio::spawn(serve(tls.accept(stream).await.unwrap(), protocol, kept.clone())),
                    None => tokio::spawn(serve(stream, protocol, kept.clone())),
                };
            }
        });
        Self { endpoint, protocol, heard, _server: AbortOnDropHandle::new(server) }
    }

    /// A Setline that exports to this collector without delay.
    pub fn setline(&self) -> Builder {
        Setline::builder()
            .env("OTEL_EXPORTER_OTLP_ENDPOINT", &self.endpoint)
            .env("OTEL_EXPORTER_OTLP_PROTOCOL", self.protocol)
            .env("OTEL_BSP_SCHEDULE_DELAY", 50)
    }

    /// The earliest first.
    pub fn spans(&self) -> Vec<Span> {
        let mut spans = self.heard.lock().unwrap().spans.clone();
        spans.sort_by_key(|span| span.start);
        spans
    }

    /// Waits until a trace has `count` spans or more.
    pub async fn trace(&self, id: &str, count: usize) -> Vec<Span> {
        eventually(&format!("{count} spans of trace {id}"), async || {
            let spans: Vec<Span> = self.spans().into_iter().filter(|span| span.trace == id).collect();
            (spans.len() >= count).then_some(spans)
        })
        .await
    }

    /// Whether `text` was anywhere in what was sent.
    pub fn has_heard(&self, text: &str) -> bool {
        String::from_utf8_lossy(&self.heard.lock().unwrap().bytes).contains(text)
    }
}

async fn serve(stream: impl AsyncRead + AsyncWrite + Unpin, protocol: &str, heard: Arc<Mutex<Heard>>) {
    let grpc = protocol == GRPC;
    let service = service_fn(move |request: Request<Incoming>| {
        let heard = heard.clone();
        async move {
            let (path, prefix, content_type) = match grpc {
                true => ("/opentelemetry.proto.collector.trace.v1.TraceService/Export", &GRPC_PREFIX[..], "grpc"),
                false => ("/v1/traces", &[][..], "x-protobuf"),
            };
            assert_eq!(request.uri().path(), path);
            let message = request.into_body().collect().await?.to_bytes();
            heard.lock().unwrap().add(&message[prefix.len()..]);
            let trailers = grpc.then(|| Ok(HeaderMap::from_iter([("grpc-status".parse().unwrap(), 0.into())])));
            let body = Full::new(Bytes::from_static(prefix)).with_trailers(async { trailers });
            hyper::Result::Ok(
                Response::builder().header("content-type", format!("application/{content_type}")).body(body).unwrap(),
            )
        }
    });
    // A server under test may be killed in mid-request.
    let _ = match grpc {
        true => http2::Builder::new(TokioExecutor::new()).serve_connection(TokioIo::new(stream), service).await,
        false => http1::Builder::new().serve_connection(TokioIo::new(stream), service).await,
    };
}

impl Heard {
    fn add(&mut self, request: &[u8]) {
        self.bytes.extend(request);
        for batch in ExportTraceServiceRequest::decode(request).unwrap().resource_spans {
            let resource = batch.resource.unwrap().attributes;
            for span in batch.scope_spans.into_iter().flat_map(|scope| scope.spans) {
                let attributes = span.attributes.iter().chain(&resource).map(|pair| {
                    let value = match pair.value.clone().and_then(|value| value.value) {
                        Some(Value::StringValue(text)) => text,
                        Some(Value::IntValue(number)) => number.to_string(),
                        other => format!("{other:?}"),
                    };
                    (pair.key.clone(), value)
                });
                self.spans.push(Span {
                    attributes: attributes.collect(),
                    trace: hex::encode(&span.trace_id),
                    id: hex::encode(&span.span_id),
                    parent: hex::encode(&span.parent_span_id),
                    kind: span.kind(),
                    failed: span.status.is_some_and(|status| status.code() == StatusCode::Error),
                    start: span.start_time_unix_nano,
                    end: span.end_time_unix_nano,
                    name: span.name,
                });
            }
        }
    }
}
