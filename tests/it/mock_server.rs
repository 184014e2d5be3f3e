//! A provider on loopback with scripted responses. The request's path selects the protocol.
//!
//! ```ignore
//! let server = MockServer::start_with_handler(|request| match request.get("tools") {
//!     Some(_) => MockResponse::from_text("").with_tool_call("shell", json!({"command": "ls"})),
//!     None => MockResponse::from_text("Hello").with_usage(1000, 50),
//! });
//! std::fs::write(config_path, server.build_config())?; // defines the provider `lab`
//! ```

#![allow(dead_code, reason = "each test uses a few of these")]
#![allow(clippy::unwrap_used, reason = "this is test code")]

use std::collections::BTreeMap;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::{Duration, Instant};

use serde_json::{Value, json};
use twintrack::events::Usage;

mod encoding;

pub struct MockServer {
    /// Such as `http://127.0.0.1:40000`.
    pub url: String,
    requests: Arc<Mutex<Vec<ReceivedRequest>>>,
    is_stopped: Arc<AtomicBool>,
}

#[derive(Clone, Debug)]
pub struct ReceivedRequest {
    pub path: String,
    /// By lower-case name.
    pub headers: BTreeMap<String, String>,
    pub body: String,
    pub json: Value,
    pub started_at: Instant,
    /// The time just before the last chunk of the response was sent.
    pub ended_at: Option<Instant>,
}

#[derive(Clone, Debug, Default)]
pub struct MockResponse {
    text: String,
    reasoning: String,
    /// Names, and arguments as text.
    calls: Vec<(String, String)>,
    usage: Usage,
    is_truncated: bool,
    status: Option<u16>,
    headers: Vec<(String, String)>,
    body: Option<Vec<u8>>,
    stream_end: StreamEnd,
    delay: Duration,
    event_interval: Duration,
    chunk_bytes: Option<usize>,
}

#[derive(Clone, Debug, Default)]
enum StreamEnd {
    #[default]
    Complete,
    Incomplete,
    Disconnected,
    Stalled,
    Error(Value),
}

impl MockServer {
    /// `handler` gets the JSON of each request, on that request's own thread.
    pub fn start_with_handler(
        handler: impl Fn(&Value) -> MockResponse + Send + Sync + 'static,
    ) -> Self {
        Self::start_with_request_handler(move |request| handler(&request.json))
    }

    /// Returns `responses` in order, and then repeats the last one.
    pub fn start_with_sequence(responses: impl Into<Vec<MockResponse>>) -> Self {
        let responses = responses.into();
        let next_index = AtomicUsize::new(0);
        Self::start_with_request_handler(move |request| match request.path.as_str() {
            "/api/show" => MockResponse::from_json(json!({})),
            _ => responses[next_index
                .fetch_add(1, Ordering::SeqCst)
                .min(responses.len() - 1)]
            .clone(),
        })
    }

    /// Like `start_with_handler`, for responses that depend on the path or the headers.
    pub fn start_with_request_handler(
        handler: impl Fn(&ReceivedRequest) -> MockResponse + Send + Sync + 'static,
    ) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let server = Self {
            url,
            requests: Arc::default(),
            is_stopped: Arc::default(),
        };
        let handler = Arc::new(handler);
        let requests = server.requests.clone();
        let is_stopped = server.is_stopped.clone();
        thread::spawn(move || {
            for stream in listener
                .incoming()
                .flatten()
                .take_while(|_| !is_stopped.load(Ordering::SeqCst))
            {
                let handler = handler.clone();
                let requests = requests.clone();
                thread::spawn(move || handle_connection(stream, &*handler, &requests));
            }
        });
        server
    }

    /// A configuration that ends inside the table of the provider `lab`, so more of its keys can be
    /// appended.
    pub fn build_config(&self) -> String {
        self.build_config_for("openai-chat")
    }

    pub fn build_config_for(&self, protocol: &str) -> String {
        let version = if protocol.starts_with("openai") {
            "/v1"
        } else {
            ""
        };
        format!(
            "[providers.lab]\nprotocol = \"{protocol}\"\nbase_url = \"{}{version}\"\n",
            self.url
        )
    }

    /// In the order of arrival, without Ollama's `/api/show` requests.
    pub fn list_requests(&self) -> Vec<ReceivedRequest> {
        self.requests
            .lock()
            .unwrap()
            .iter()
            .filter(|request| request.path != "/api/show")
            .cloned()
            .collect()
    }
}

impl Drop for MockServer {
    fn drop(&mut self) {
        self.is_stopped.store(true, Ordering::SeqCst);
        let _ = TcpStream::connect(self.url.trim_start_matches("http://"));
    }
}

impl MockResponse {
    /// A reply that used 100 input and 10 output tokens, unless `with_usage` sets others.
    pub fn from_text(text: impl Into<String>) -> Self {
        Self {
            text: text.into(),
            ..Self::default()
        }
        .with_usage(100, 10)
    }

    /// An error response with `message` in the usual JSON form.
    pub fn from_status(status: u16, message: &str) -> Self {
        Self::from_json(json!({"error": {"message": message}})).with_status(status)
    }

    pub fn from_json(body: Value) -> Self {
        Self::from_bytes(body.to_string())
    }

    /// Exactly this body.
    pub fn from_bytes(body: impl Into<Vec<u8>>) -> Self {
        Self {
            body: Some(body.into()),
            ..Self::default()
        }
    }

    pub fn with_status(self, status: u16) -> Self {
        Self {
            status: Some(status),
            ..self
        }
    }

    pub fn with_header(mut self, name: &str, value: &str) -> Self {
        self.headers.push((name.to_owned(), value.to_owned()));
        self
    }

    pub fn with_reasoning(self, reasoning: impl Into<String>) -> Self {
        Self {
            reasoning: reasoning.into(),
            ..self
        }
    }

    /// `arguments` is a JSON value, or text that is sent as it is.
    pub fn with_tool_call(mut self, name: &str, arguments: impl ToString) -> Self {
        self.calls.push((name.to_owned(), arguments.to_string()));
        self
    }

    /// With both 0, this simulates a server that reports no usage.
    pub fn with_usage(self, input: u64, output: u64) -> Self {
        self.with_full_usage(Usage {
            input,
            output,
            ..Usage::default()
        })
    }

    pub fn with_full_usage(self, usage: Usage) -> Self {
        Self { usage, ..self }
    }

    /// The reply reached the output limit.
    pub fn with_output_limit_reached(self) -> Self {
        Self {
            is_truncated: true,
            ..self
        }
    }

    /// After the content, the body ends cleanly but without the protocol's closing events.
    pub fn without_closing_events(self) -> Self {
        Self {
            stream_end: StreamEnd::Incomplete,
            ..self
        }
    }

    /// After the content, the connection drops.
    pub fn with_disconnect(self) -> Self {
        Self {
            stream_end: StreamEnd::Disconnected,
            ..self
        }
    }

    /// After the content, nothing is sent until the client disconnects.
    pub fn with_stall(self) -> Self {
        Self {
            stream_end: StreamEnd::Stalled,
            ..self
        }
    }

    /// After the content, this error object comes in the stream.
    pub fn with_stream_error(self, error: Value) -> Self {
        Self {
            stream_end: StreamEnd::Error(error),
            ..self
        }
    }

    /// Waits before the first byte.
    pub fn with_delay(self, delay: Duration) -> Self {
        Self { delay, ..self }
    }

    /// Waits between events.
    pub fn with_event_interval(self, event_interval: Duration) -> Self {
        Self {
            event_interval,
            ..self
        }
    }

    /// Sends the body in chunks of this many bytes instead of event by event.
    pub fn with_chunk_size(self, bytes: usize) -> Self {
        Self {
            chunk_bytes: Some(bytes),
            ..self
        }
    }

    fn encode_chunks(&self, path: &str, request_index: usize) -> Vec<Vec<u8>> {
        let events = match &self.body {
            Some(body) => vec![body.clone()],
            None => encoding::encode_events(self, path, request_index)
                .into_iter()
                .map(String::into_bytes)
                .collect(),
        };
        match self.chunk_bytes {
            Some(bytes) => events.concat().chunks(bytes).map(<[u8]>::to_vec).collect(),
            None => events,
        }
    }
}

fn handle_connection(
    mut stream: TcpStream,
    handler: &dyn Fn(&ReceivedRequest) -> MockResponse,
    log: &Mutex<Vec<ReceivedRequest>>,
) -> io::Result<()> {
    stream.set_nodelay(true)?;
    let request = read_request(&stream)?;
    let request_index = {
        let mut log = log.lock().unwrap();
        log.push(request.clone());
        log.len() - 1
    };
    let response = handler(&request);
    thread::sleep(response.delay);
    let headers: String = response
        .headers
        .iter()
        .map(|(name, value)| format!("{name}: {value}\r\n"))
        .collect();
    let status = response.status.unwrap_or(200);
    let head = format!(
        "HTTP/1.1 {status} Mock\r\nconnection: close\r\ntransfer-encoding: chunked\r\n{headers}\r\n"
    );
    stream.write_all(head.as_bytes())?;
    let chunks = response.encode_chunks(&request.path, request_index);
    for (index, chunk) in chunks
        .iter()
        .enumerate()
        .filter(|(_, chunk)| !chunk.is_empty())
    {
        thread::sleep(response.event_interval);
        if index + 1 == chunks.len() {
            log.lock().unwrap()[request_index].ended_at = Some(Instant::now());
        }
        stream
            .write_all(&[format!("{:x}\r\n", chunk.len()).as_bytes(), chunk, b"\r\n"].concat())?;
    }
    match response.stream_end {
        StreamEnd::Disconnected => Ok(()),
        StreamEnd::Stalled => stream.read(&mut [0]).map(drop),
        StreamEnd::Complete | StreamEnd::Incomplete | StreamEnd::Error(_) => {
            stream.write_all(b"0\r\n\r\n")
        }
    }
}

fn read_request(stream: &TcpStream) -> io::Result<ReceivedRequest> {
    let started_at = Instant::now();
    let mut reader = BufReader::new(stream);
    let head: Vec<_> = (&mut reader)
        .lines()
        .map_while(Result::ok)
        .take_while(|line| !line.is_empty())
        .collect();
    let path = head
        .first()
        .and_then(|line| line.split(' ').nth(1))
        .ok_or(io::ErrorKind::UnexpectedEof)?
        .to_owned();
    let headers = head.iter().filter_map(|line| line.split_once(": "));
    let headers: BTreeMap<_, _> = headers
        .map(|(name, value)| (name.to_lowercase(), value.to_owned()))
        .collect();
    let mut body = String::new();
    reader
        .take(
            headers
                .get("content-length")
                .map_or(0, |length| length.parse().unwrap()),
        )
        .read_to_string(&mut body)?;
    Ok(ReceivedRequest {
        path,
        headers,
        json: serde_json::from_str(&body).unwrap_or_default(),
        body,
        started_at,
        ended_at: None,
    })
}
