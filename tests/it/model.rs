//! Tests the model layer against a mock server over real sockets.

#![allow(clippy::unwrap_used, reason = "this is test code")]

use std::collections::BTreeMap;
use std::sync::Mutex;

use serde_json::json;
use twintrack::events::{
    CallRole, Channel, Event, Message, ModelSettings, Reply, ToolOutput, Usage,
};
use twintrack::model::{Catalog, Model, ModelError, ModelRequest, ToolSpec};

use crate::mock_server::MockServer;

mod catalog;
mod errors;
mod external;
mod playback;
mod protocols;

const PROTOCOLS: [&str; 5] = [
    "openai-chat",
    "openai-responses",
    "anthropic",
    "gemini",
    "ollama",
];
const KEY: &str = "sk-test-0123456789";

fn load_catalog(config: &str, env: &[(&str, &str)]) -> color_eyre::Result<Catalog> {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("config.toml");
    std::fs::write(&path, config).unwrap();
    let env: BTreeMap<_, _> = env
        .iter()
        .map(|(name, value)| (name.to_string(), value.to_string()))
        .collect();
    Catalog::load_config(Some(&path), &env)
}

/// Creates `lab/coder` on `server`, with a key. `extra_settings` is appended to the provider's
/// table.
fn create_model(server: &MockServer, protocol: &str, extra_settings: &str) -> Model {
    let config = format!(
        "{}api_key_env = 'LAB_KEY'\n{extra_settings}",
        server.build_config_for(protocol)
    );
    load_catalog(&config, &[("LAB_KEY", KEY)])
        .unwrap()
        .resolve_model("lab/coder")
        .unwrap()
}

/// A conversation that keeps the events of its latest turn.
struct TestConversation {
    model: Model,
    messages: Vec<Message>,
    tools: Vec<ToolSpec>,
    settings: ModelSettings,
    role: CallRole,
    events: Mutex<Vec<Event>>,
}

impl TestConversation {
    fn new(model: &Model) -> Self {
        let parameters = json!({"type": "object", "properties": {"path": {"type": "string"}}});
        Self {
            model: model.clone(),
            messages: vec![Message::from_user_text("Say hello.")],
            tools: vec![ToolSpec {
                name: "write_file".to_owned(),
                description: "Writes".to_owned(),
                parameters,
            }],
            settings: ModelSettings::default(),
            role: CallRole::Worker,
            events: Mutex::default(),
        }
    }

    async fn request_reply(&self) -> Result<Reply, ModelError> {
        self.events.lock().unwrap().clear();
        let Self {
            messages,
            tools,
            settings,
            role,
            ..
        } = self;
        let request = ModelRequest {
            system: "Be brief.",
            messages,
            tools,
            settings,
            role: *role,
        };
        self.model
            .complete_request(&request, &|event| self.events.lock().unwrap().push(event))
            .await
    }

    /// Requests a reply, then appends it and a result for each of its tool calls.
    async fn run_turn(&mut self) -> Reply {
        let reply = self.request_reply().await.unwrap();
        self.messages.push(Message::Assistant(reply.clone()));
        let results = reply.calls.iter().cloned();
        let results = results.map(|call| ToolOutput {
            id: call.id,
            name: call.name,
            content: "done".into(),
            images: Vec::new(),
            ok: true,
        });
        if !reply.calls.is_empty() {
            self.messages.push(Message::ToolResults(results.collect()));
        }
        reply
    }

    fn append_user_message(&mut self, text: impl Into<String>) {
        self.messages.push(Message::from_user_text(text));
    }

    async fn expect_fatal_error(&self) -> String {
        match self.request_reply().await {
            Err(ModelError::Fatal(error_message)) => error_message,
            other => panic!("expected a fatal failure, got {other:?}"),
        }
    }

    fn filter_events<T>(&self, select: impl Fn(Event) -> Option<T>) -> Vec<T> {
        self.events
            .lock()
            .unwrap()
            .iter()
            .cloned()
            .filter_map(select)
            .collect()
    }

    fn collect_deltas(&self, expected_channel: Channel) -> String {
        self.filter_events(|event| match event {
            Event::Delta { channel, text, .. } if channel == expected_channel => Some(text),
            _ => None,
        })
        .concat()
    }

    /// The usage and cost of each attempt, and whether it failed.
    fn list_call_costs(&self) -> Vec<(Option<Usage>, Option<f64>, bool)> {
        self.filter_events(|event| match event {
            Event::CallFinished {
                usage,
                cost_usd,
                error,
                ..
            } => Some((usage, cost_usd, error.is_some())),
            _ => None,
        })
    }

    fn list_retry_delays(&self) -> Vec<u64> {
        self.filter_events(|event| {
            if let Event::Retry { wait_ms, .. } = event {
                Some(wait_ms)
            } else {
                None
            }
        })
    }

    fn list_notices(&self) -> Vec<String> {
        self.filter_events(|event| {
            if let Event::Notice(notice) = event {
                Some(notice)
            } else {
                None
            }
        })
    }
}
