//! The HTTP client that every outgoing request uses.

use std::io;
use std::net::IpAddr;
use std::time::Duration;

use async_compression::tokio::bufread::GzipDecoder;
use color_eyre::eyre::{Result, WrapErr};
use futures_util::TryStreamExt;
use reqwest::header::CONTENT_ENCODING;
use reqwest::redirect::Policy;
use reqwest::{Client, Response, Url};
use tokio::io::{AsyncBufRead, AsyncReadExt, BufReader};
use tokio_util::either::Either;
use tokio_util::io::StreamReader;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(15);
const MAX_REDIRECTS: usize = 5;

/// Creates a client for `url` that uses the system's proxies and certificate authorities.
pub fn create_http_client(url: impl AsRef<str>) -> Result<Client> {
    let url = Url::parse(url.as_ref()).wrap_err("not a valid http:// or https:// address")?;
    // This fails only if a provider is installed already.
    #[expect(
        deprecated,
        reason = "ring has no post-quantum key exchange, but it builds without CMake"
    )]
    let _ = rustls::crypto::ring::default_provider().install_default();
    // A redirect to another origin would disclose the key.
    let redirect_policy = Policy::custom(|attempt| {
        let is_same_origin = attempt
            .previous()
            .iter()
            .all(|earlier| earlier.origin() == attempt.url().origin());
        if is_same_origin && attempt.previous().len() <= MAX_REDIRECTS {
            attempt.follow()
        } else {
            attempt.stop()
        }
    });
    let mut builder = Client::builder()
        .user_agent(concat!("twintrack/", env!("CARGO_PKG_VERSION")))
        .connect_timeout(CONNECT_TIMEOUT)
        .redirect(redirect_policy);
    if url.scheme() == "http" {
        // Reading the system's certificates takes longer than all the rest of start-up.
        builder = builder.tls_certs_only([]);
    }
    if is_loopback(&url) {
        builder = builder.no_proxy();
    }
    builder
        .build()
        .wrap_err("cannot set up HTTPS; install the system's CA certificates or set SSL_CERT_FILE")
}

pub fn is_loopback(url: &Url) -> bool {
    let host = url.host_str().unwrap_or_default();
    let address = host.trim_matches(['[', ']']).parse::<IpAddr>();
    host == "localhost"
        || address.is_ok_and(|address| address.is_loopback() || address.is_unspecified())
}

/// Returns the decoded body. Some gateways use gzip although the request does not accept it.
pub fn open_body(response: Response) -> impl AsyncBufRead + Send + Unpin + use<> {
    let encoding = response.headers().get(CONTENT_ENCODING);
    let is_gzip = encoding.is_some_and(|name| name.as_bytes().eq_ignore_ascii_case(b"gzip"));
    let body = StreamReader::new(response.bytes_stream().map_err(io::Error::other));
    if !is_gzip {
        return Either::Left(body);
    }
    let mut decoder = GzipDecoder::new(body);
    decoder.multiple_members(true);
    Either::Right(BufReader::new(decoder))
}

/// Reads the body until it ends, fails or reaches `max_bytes`.
pub async fn read_body_text(response: Response, max_bytes: usize) -> String {
    let mut body = Vec::new();
    // After a read error, `body` still holds the bytes that arrived.
    let _ = open_body(response)
        .take(max_bytes as u64)
        .read_to_end(&mut body)
        .await;
    String::from_utf8_lossy_owned(body)
}
