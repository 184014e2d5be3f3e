//! User actions on a page: open, click, type and inspect.

use std::time::Duration;

use serde_json::{Value, json};

use super::devtools::{BrowserTab, VisitError, get_string};
use super::keyboard;
use crate::clock::get_active_time;
use crate::scenario::{BrowserStep, TextPattern};
use crate::text;

const PROBES: &str = concat!(include_str!("probes.js"), include_str!("actions.js"));
const POLL_INTERVAL: Duration = Duration::from_millis(25);
const STEP_TIMEOUT: Duration = Duration::from_secs(4);
/// A step times out only after this many polls as well, so that load does not fail a correct page.
const MIN_POLL_COUNT: u32 = 60;
const NETWORK_IDLE_TIMEOUT: Duration = Duration::from_secs(5);
const MAX_SCREENSHOT_BYTES: usize = 400 << 10;

/// A probe's value, or the reason that it has none yet.
type PollResult = Result<Value, String>;

pub struct BrowserPage {
    pub tab: BrowserTab,
    pub origin: String,
}

impl BrowserPage {
    pub async fn run_step(&mut self, step: &BrowserStep) -> Result<(), VisitError> {
        match step {
            BrowserStep::Open(path) => self.open_path(&path.0).await,
            BrowserStep::Reload => {
                let path = self.wait_for_probe("address", json!([]), Ok).await?;
                self.open_path(get_string(&path)).await
            }
            BrowserStep::Click(selector) => {
                let point = self.hover_element(selector).await?;
                self.click_at(&point).await
            }
            BrowserStep::Fill { selector, value } => self.fill_field(selector, value).await,
            BrowserStep::Press(key) => keyboard::press_key(&mut self.tab, *key).await,
            BrowserStep::Expect {
                selector,
                text,
                count,
            } => {
                let validate = |matches| match_expectation(matches, text.as_ref(), *count);
                self.wait_for_probe("look", json!([selector]), validate)
                    .await
                    .map(drop)
            }
        }
    }

    pub async fn open_path(&mut self, path: &str) -> Result<(), VisitError> {
        self.tab.open_requests.clear();
        let params = json!({ "url": format!("{}{path}", self.origin) });
        let navigation = self.tab.call_method("Page.navigate", params).await?;
        if let Some(error) = navigation["errorText"].as_str() {
            return Err(VisitError::Unmet(error.to_owned()));
        }
        match self.wait_for_probe("loaded", json!([]), Ok).await?.as_u64() {
            Some(status @ 400..) => Err(VisitError::Unmet(format!("it answered {status}"))),
            _ => Ok(()),
        }
    }

    /// Waits until there has been no traffic for `idle_time`, or until [`NETWORK_IDLE_TIMEOUT`].
    pub async fn wait_for_network_idle(&mut self, idle_time: Duration) -> Result<(), VisitError> {
        let started_at = get_active_time();
        let is_idle = |tab: &BrowserTab| {
            tab.open_requests.is_empty()
                && get_active_time() - tab.last_traffic.max(started_at) >= idle_time
        };
        while !is_idle(&self.tab) && get_active_time() - started_at < NETWORK_IDLE_TIMEOUT {
            self.tab.process_events(POLL_INTERVAL).await?;
        }
        Ok(())
    }

    /// Moves the pointer onto the element, through any ancestor that reveals it on hover. Returns
    /// its position.
    async fn hover_element(&mut self, selector: &str) -> Result<Value, VisitError> {
        let started_at = get_active_time();
        let mut poll_count = 0;
        let mut pointer = Value::Null;
        loop {
            let mut response = self
                .run_probe("aim", &json!([selector, pointer, poll_count]))
                .await?;
            poll_count += 1;
            if response["not"].is_null() || has_timed_out(started_at, poll_count) {
                return parse_response(response).map_err(VisitError::Unmet);
            }
            if response["moveTo"].is_object() {
                pointer = response["moveTo"].take();
                let event = json!({ "type": "mouseMoved", "x": pointer["x"], "y": pointer["y"] });
                self.tab
                    .call_method("Input.dispatchMouseEvent", event)
                    .await?;
            }
            self.tab.process_events(POLL_INTERVAL).await?;
        }
    }

    async fn click_at(&mut self, point: &Value) -> Result<(), VisitError> {
        for (kind, buttons) in [("mousePressed", 1), ("mouseReleased", 0)] {
            let event = json!({
                "type": kind, "x": point["x"], "y": point["y"],
                "button": "left", "buttons": buttons, "clickCount": 1,
            });
            self.tab
                .call_method("Input.dispatchMouseEvent", event)
                .await?;
        }
        Ok(())
    }

    async fn fill_field(&mut self, selector: &str, value: &str) -> Result<(), VisitError> {
        let point = self.hover_element(selector).await?;
        // Sets a select, date, colour or range field, and returns false for a text field.
        if self
            .wait_for_probe("pickValue", json!([selector, value]), Ok)
            .await?
            != false
        {
            return Ok(());
        }
        self.click_at(&point).await?;
        self.wait_for_probe("selectText", json!([]), Ok).await?;
        keyboard::type_text(&mut self.tab, value).await
    }

    /// Calls the function `probe` of `probes.js` until `validate` accepts its result.
    pub async fn wait_for_probe(
        &mut self,
        probe: &str,
        arguments: Value,
        validate: impl Fn(Value) -> PollResult,
    ) -> Result<Value, VisitError> {
        let started_at = get_active_time();
        let mut poll_count = 0;
        loop {
            let result =
                parse_response(self.run_probe(probe, &arguments).await?).and_then(&validate);
            poll_count += 1;
            if result.is_ok() || has_timed_out(started_at, poll_count) {
                return result.map_err(VisitError::Unmet);
            }
            self.tab.process_events(POLL_INTERVAL).await?;
        }
    }

    /// Runs in an isolated world, which shares the document and none of the page's variables.
    async fn run_probe(&mut self, probe: &str, arguments: &Value) -> Result<Value, VisitError> {
        let world = json!({ "frameId": self.tab.frame, "worldName": "twintrack" });
        let still_loading = json!({ "not": "the page keeps loading" });
        let Some(world) = self.tab.try_call("Page.createIsolatedWorld", world).await? else {
            return Ok(still_loading);
        };
        let call = json!({
            "expression": format!("{{ {PROBES}\n{probe}(...{arguments}) }}"),
            "contextId": world["executionContextId"],
            "awaitPromise": true, "returnByValue": true,
        });
        let Some(mut response) = self.tab.try_call("Runtime.evaluate", call).await? else {
            return Ok(still_loading);
        };
        if let Some(error) = response["exceptionDetails"]["exception"]["description"].as_str() {
            return Err(VisitError::Infrastructure(format!(
                "the check is at fault: {}",
                error.lines().next().unwrap_or_default()
            )));
        }
        Ok(response["result"]["value"].take())
    }

    /// Returns the viewport as a base64 JPEG, because a PNG of a gradient is many times larger.
    pub async fn take_screenshot(&mut self) -> Result<Option<String>, VisitError> {
        let screenshot = self
            .tab
            .call_method(
                "Page.captureScreenshot",
                json!({ "format": "jpeg", "quality": 55 }),
            )
            .await?;
        Ok(screenshot["data"]
            .as_str()
            .filter(|data| data.len() <= MAX_SCREENSHOT_BYTES)
            .map(str::to_owned))
    }
}

fn has_timed_out(started_at: Duration, poll_count: u32) -> bool {
    get_active_time() - started_at > STEP_TIMEOUT && poll_count > MIN_POLL_COUNT
}

fn parse_response(response: Value) -> PollResult {
    match response["not"].as_str() {
        Some(reason) => Err(reason.to_owned()),
        None => Ok(response),
    }
}

fn match_expectation(
    matches: Value,
    pattern: Option<&TextPattern>,
    count: Option<usize>,
) -> PollResult {
    let texts: Vec<_> = matches["texts"]
        .as_array()
        .into_iter()
        .flatten()
        .map(get_string)
        .collect();
    let match_count = texts
        .iter()
        .filter(|text| pattern.is_none_or(|pattern| pattern.0.is_match(text)))
        .count();
    if count.map_or(match_count > 0, |count| match_count == count) {
        return Ok(Value::Null);
    }
    Err(match (texts.as_slice(), pattern) {
        ([], _) => get_string(&matches["whyNone"]).to_owned(),
        (_, Some(_)) => format!(
            "it shows \"{}\"",
            text::to_single_line(&texts.join("\", \""), 160)
        ),
        (_, None) => format!("{match_count} visible"),
    })
}
