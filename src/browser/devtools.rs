//! Starts Chromium in the sandbox and speaks the DevTools protocol: NUL-terminated JSON messages on
//! a pipe.

use std::collections::HashMap;
use std::io;
use std::time::Duration;

use futures_util::StreamExt;
use serde_json::{Value, json};
use tokio::io::AsyncWriteExt;
use tokio::net::unix::pipe::{Receiver, Sender};
use tokio_util::codec::{AnyDelimiterCodec, FramedRead};

use crate::clock::get_active_time;
use crate::sandbox::{CommandSpec, Process, SandboxEnvironment};
use crate::text;

const PROFILE_DIRECTORY: &str = "browser-profile";
const MAX_MESSAGE_BYTES: usize = 128 << 20;
const MAX_MESSAGES_PER_LIST: usize = 100;
const FLAGS: [&str; 19] = [
    "--headless",
    "--remote-debugging-pipe",
    // The environment is the sandbox; Chromium's own cannot start inside it.
    "--no-sandbox",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    "--no-proxy-server",
    "--no-startup-window",
    "--no-first-run",
    "--hide-scrollbars",
    // Without a display, `@media (hover: hover)` and `(pointer: fine)` would not match.
    "--blink-settings=primaryHoverType=2,availableHoverTypes=2,primaryPointerType=4,availablePointerTypes=4",
    "--mute-audio",
    "--disable-gpu",
    "--disable-dev-shm-usage",
    "--disable-extensions",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-component-extensions-with-background-pages",
    "--disable-features=Translate,OptimizationHints,SpareRendererForSitePerProcess,WebUIOmniboxPopup,WebUIOmniboxAimPopup,InitialWebUI",
    "--password-store=basic",
    "--use-mock-keychain",
];

/// The cause of a failed browser operation.
pub enum VisitError {
    /// The page did not meet an expectation. The tab is still usable.
    Unmet(String),
    /// The page made the tab unusable.
    Page(String),
    /// The browser or the rubric failed, so nothing is known about the page.
    Infrastructure(String),
}

/// One tab, with its console errors and network requests.
pub struct BrowserTab {
    pub frame: String,
    pub errors: Vec<String>,
    pub failed_requests: Vec<String>,
    /// By id, as "GET url".
    pub open_requests: HashMap<String, String>,
    /// In active time.
    pub last_traffic: Duration,
    pub process: Process,
    input: Sender,
    output: FramedRead<Receiver, AnyDelimiterCodec>,
    session: Option<Value>,
    last_id: u64,
}

impl BrowserTab {
    pub async fn launch_browser(
        program: &str,
        environment: &SandboxEnvironment,
    ) -> io::Result<Self> {
        // An environment is reused at the next gate, where the page must find no cache or storage.
        let _ = std::fs::remove_dir_all(environment.get_scratch_path().join(PROFILE_DIRECTORY));
        let profile = format!(
            "--user-data-dir={}/{PROFILE_DIRECTORY}",
            environment.expand_path("$TMPDIR")
        );
        let bus_variables = ["DBUS_SYSTEM_BUS_ADDRESS", "DBUS_SESSION_BUS_ADDRESS"];
        let command = CommandSpec {
            pipes: true,
            captures_output: true,
            env: bus_variables
                .map(|name| (name.to_owned(), "disabled:".to_owned()))
                .into(),
            ..CommandSpec::new([program, &profile].into_iter().chain(FLAGS))
        };
        let mut process = environment.spawn_process(command).await?;
        let (input, output) = process.pipes.take().ok_or(io::ErrorKind::BrokenPipe)?;
        Ok(Self {
            frame: String::new(),
            errors: Vec::new(),
            failed_requests: Vec::new(),
            open_requests: HashMap::new(),
            last_traffic: get_active_time(),
            process,
            input,
            output: FramedRead::new(
                output,
                AnyDelimiterCodec::new_with_max_length(vec![0], vec![], MAX_MESSAGE_BYTES),
            ),
            session: None,
            last_id: 0,
        })
    }

    pub async fn attach_target(&mut self, width: u32, height: u32) -> Result<(), VisitError> {
        let target = self
            .call_method("Target.createTarget", json!({ "url": "about:blank" }))
            .await?["targetId"]
            .take();
        self.frame = get_string(&target).to_owned();
        let mut attached = self
            .call_method(
                "Target.attachToTarget",
                json!({ "targetId": target, "flatten": true }),
            )
            .await?;
        self.session = Some(attached["sessionId"].take());
        for domain in ["Inspector", "Page", "Runtime", "Network", "Log"] {
            self.call_method(&format!("{domain}.enable"), json!({}))
                .await?;
        }
        self.call_method(
            "Emulation.setFocusEmulationEnabled",
            json!({ "enabled": true }),
        )
        .await?;
        let viewport =
            json!({ "width": width, "height": height, "deviceScaleFactor": 1, "mobile": false });
        self.call_method("Emulation.setDeviceMetricsOverride", viewport)
            .await
            .map(drop)
    }

    pub async fn call_method(&mut self, method: &str, params: Value) -> Result<Value, VisitError> {
        let mut response = self.request_response(method, params).await?;
        match response["error"]["message"].as_str() {
            Some(error) => Err(VisitError::Infrastructure(format!(
                "{method} failed: {error}"
            ))),
            None => Ok(response["result"].take()),
        }
    }

    /// Returns `None` for an error response, which is expected during a navigation.
    pub async fn try_call(
        &mut self,
        method: &str,
        params: Value,
    ) -> Result<Option<Value>, VisitError> {
        let mut response = self.request_response(method, params).await?;
        Ok(response.get_mut("result").map(Value::take))
    }

    async fn request_response(&mut self, method: &str, params: Value) -> Result<Value, VisitError> {
        let id = self.send_request(method, params).await?;
        loop {
            let message = self.receive_message().await?;
            if message["id"] == id {
                return Ok(message);
            }
        }
    }

    /// Receives and records events for `duration`.
    pub async fn process_events(&mut self, duration: Duration) -> Result<(), VisitError> {
        let deadline = tokio::time::Instant::now() + duration;
        while let Ok(message) = tokio::time::timeout_at(deadline, self.receive_message()).await {
            message?;
        }
        Ok(())
    }

    async fn send_request(&mut self, method: &str, params: Value) -> Result<u64, VisitError> {
        self.last_id += 1;
        let mut message = json!({ "id": self.last_id, "method": method, "params": params });
        if let Some(session) = &self.session {
            message["sessionId"] = session.clone();
        }
        self.input
            .write_all(format!("{message}\0").as_bytes())
            .await
            .map_err(|_| create_crash_error())?;
        Ok(self.last_id)
    }

    async fn receive_message(&mut self) -> Result<Value, VisitError> {
        let bytes = self
            .output
            .next()
            .await
            .and_then(Result::ok)
            .ok_or_else(create_crash_error)?;
        // A page can log half of a surrogate pair, which serde_json rejects.
        let message: Value = serde_json::from_slice(&bytes).unwrap_or_default();
        match get_string(&message["method"]) {
            "Inspector.targetCrashed" => {
                return Err(VisitError::Page(
                    "the page crashed its tab, as using too much memory does".into(),
                ));
            }
            "Page.javascriptDialogOpening" => {
                let default_text = get_string(&message["params"]["defaultPrompt"]);
                let answer = json!({ "accept": true, "promptText": default_text });
                self.send_request("Page.handleJavaScriptDialog", answer)
                    .await?;
            }
            event if event.starts_with("Network.") => {
                self.record_traffic(event, &message["params"])
            }
            event if let Some(error) = extract_error(event, &message["params"]) => {
                push_unique(&mut self.errors, error)
            }
            _ => {}
        }
        Ok(message)
    }

    fn record_traffic(&mut self, event: &str, params: &Value) {
        let id = get_string(&params["requestId"]);
        match event {
            "Network.requestWillBeSent" => {
                let method = get_string(&params["request"]["method"]);
                let url = get_string(&params["request"]["url"]);
                // The browser requests the icon, not the page.
                if !url.ends_with("/favicon.ico") {
                    let request = format!("{method} {}", text::truncate_end(url, 120));
                    self.open_requests.insert(id.to_owned(), request);
                }
            }
            "Network.responseReceived" => {
                if let Some(status @ 400..) = params["response"]["status"].as_u64()
                    && let Some(request) = self.open_requests.get(id)
                {
                    push_unique(
                        &mut self.failed_requests,
                        format!("{request} answered {status}"),
                    );
                }
            }
            "Network.loadingFailed" => {
                if let Some(request) = self.open_requests.remove(id)
                    && params["canceled"] != true
                {
                    let error = match get_string(&params["errorText"]) {
                        "net::ERR_NAME_NOT_RESOLVED" => "there is no internet; serve it yourself",
                        error => error,
                    };
                    push_unique(
                        &mut self.failed_requests,
                        format!("{request} failed: {error}"),
                    );
                }
            }
            "Network.loadingFinished" => {
                self.open_requests.remove(id);
            }
            _ => return,
        }
        self.last_traffic = get_active_time();
    }
}

fn extract_error(event: &str, params: &Value) -> Option<String> {
    let format_value = |value: &Value| {
        let description = value["description"].as_str().or(value["value"].as_str());
        description.map_or_else(
            || value["value"].to_string(),
            |description| description.lines().next().unwrap_or_default().to_owned(),
        )
    };
    let (message, location) = match event {
        "Runtime.exceptionThrown" => {
            let details = &params["exceptionDetails"];
            (
                format!("uncaught {}", format_value(&details["exception"])),
                details,
            )
        }
        "Runtime.consoleAPICalled" if params["type"] == "error" => {
            let texts: Vec<_> = params["args"]
                .as_array()?
                .iter()
                .map(format_value)
                .collect();
            (
                format!("console.error: {}", texts.join(" ")),
                &params["stackTrace"]["callFrames"][0],
            )
        }
        "Log.entryAdded"
            if params["entry"]["level"] == "error" && params["entry"]["source"] != "network" =>
        {
            (
                get_string(&params["entry"]["text"]).to_owned(),
                &params["entry"],
            )
        }
        _ => return None,
    };
    let line = location["url"]
        .as_str()
        .filter(|url| !url.is_empty())
        .zip(location["lineNumber"].as_u64());
    let line = line.map(|(url, line)| format!(" ({}:{})", text::truncate_end(url, 120), line + 1));
    Some(text::to_single_line(&message, 240) + &line.unwrap_or_default())
}

fn push_unique(messages: &mut Vec<String>, message: String) {
    if messages.len() < MAX_MESSAGES_PER_LIST && !messages.contains(&message) {
        messages.push(message);
    }
}

fn create_crash_error() -> VisitError {
    VisitError::Infrastructure("the browser crashed".to_owned())
}

pub fn get_string(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}
