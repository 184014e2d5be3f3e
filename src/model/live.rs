//! A model on a server: sends a request, adapts it to the server's errors, and retries.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use jiff::Timestamp;
use tokio::sync::OnceCell;

use super::call::{ActiveCall, Emit};
use super::config::ModelConfig;
use super::error::ProviderError;
use super::error_kind::{ProviderErrorKind, strip_quotation};
use super::message::{ModelError, ModelRequest};
use super::partial_reply::PartialReply;
use super::price::ModelListing;
use super::protocol::{ModelDetails, ServerQuirks};
use super::provider::Provider;
use super::retry::RetryPolicy;
use super::{repair, roles, stream, text_calls, truncation};
use crate::events::{Event, FailureCause, FinishReason, Rates, Reply, Usage};
use crate::sync::lock_mutex;
use crate::{clock, text};

const DETAILS_TIMEOUT: Duration = Duration::from_secs(10);
const LISTING_TIMEOUT: Duration = Duration::from_secs(3);

pub struct LiveModel {
    provider: Arc<Provider>,
    /// The provider's own name for the model.
    id: String,
    config: ModelConfig,
    listing: OnceLock<Option<ModelListing>>,
    details: OnceCell<ModelDetails>,
    nearest_name: OnceCell<String>,
    quirks: Mutex<ServerQuirks>,
    was_reached: AtomicBool,
}

impl LiveModel {
    pub fn new(provider: Arc<Provider>, id: &str, config: ModelConfig) -> Self {
        Self {
            provider,
            id: id.to_owned(),
            config,
            listing: OnceLock::new(),
            details: OnceCell::new(),
            nearest_name: OnceCell::new(),
            quirks: Mutex::default(),
            was_reached: AtomicBool::new(false),
        }
    }

    pub fn get_rates(&self, input_tokens: u64) -> Option<Rates> {
        // A local Ollama forwards these models to its paid service.
        let is_cloud_model = self.id.ends_with(":cloud") || self.id.ends_with("-cloud");
        match self.config.price {
            Some(price) => Some(price.to_rates()),
            None if self.provider.is_local && !is_cloud_model => Some(Rates::default()),
            None => self
                .get_listing()?
                .get_rates(input_tokens, Timestamp::now()),
        }
    }

    pub async fn get_context_window(&self) -> Option<u64> {
        let max_size = self.fetch_details().await.context_length;
        match self.config.context_window {
            Some(configured) => Some(configured.get().min(max_size.unwrap_or(u64::MAX))),
            None => max_size.or_else(|| self.get_listing()?.context_window),
        }
    }

    pub async fn complete_request(
        &self,
        model_name: &str,
        request: &ModelRequest<'_>,
        emit: Emit<'_>,
    ) -> Result<Reply, ModelError> {
        if !request.tools.is_empty() && self.fetch_details().await.lacks_tools {
            return Err(ModelError::ToolsUnsupported);
        }
        let mut retry_count = 0;
        loop {
            while let Some(delay) = self.provider.backoff.get_remaining_delay() {
                self.wait_before_retry(
                    format!("{} is rate-limiting this run", self.provider.name),
                    retry_count.max(1),
                    delay,
                    emit,
                )
                .await;
            }
            let quirks = self.prepare_quirks(request).await;
            let error = match self.attempt_call(model_name, request, quirks, emit).await {
                Ok(reply) => return Ok(reply),
                Err(error) => error,
            };
            if self.adapt_to_error(&error, request, quirks, emit) {
                continue;
            }
            if error.kind == ProviderErrorKind::ModelNotFound {
                let message = self.provider.explain_error(&error, Some(&self.id));
                return Err(ModelError::Fatal(message + self.suggest_model_name().await));
            }
            let policy = RetryPolicy {
                provider: &self.provider,
                model_id: &self.id,
                has_tools: !request.tools.is_empty(),
                was_reached: self.was_reached.load(Ordering::Relaxed),
            };
            let delay = policy.compute_delay(&error, retry_count)?;
            retry_count += 1;
            if error.kind == ProviderErrorKind::RateLimit {
                self.provider.backoff.extend_deadline(delay);
            }
            self.wait_before_retry(
                self.provider.sanitize_message(&error.message),
                retry_count,
                delay,
                emit,
            )
            .await;
        }
    }

    async fn attempt_call(
        &self,
        model_name: &str,
        request: &ModelRequest<'_>,
        quirks: ServerQuirks,
        emit: Emit<'_>,
    ) -> Result<Reply, ProviderError> {
        let pricing = |input_tokens| self.get_rates(input_tokens);
        let mut call = ActiveCall::start_call(model_name, request, &pricing, emit);
        if let Err(error) = self.stream_reply(request, quirks, &mut call).await {
            let is_model_failure =
                error.kind == ProviderErrorKind::MalformedToolCall && !request.tools.is_empty();
            let cause = if is_model_failure {
                FailureCause::Model
            } else {
                FailureCause::Provider
            };
            call.finish_with_error(
                &self.provider.sanitize_message(&error.message),
                cause,
                error.is_refused,
            );
            return Err(error);
        }
        let (reply, mut notices) = self.build_reply(request, &mut call.partial_reply);
        call.finish_with_reply(&reply);
        notices.extend(self.detect_prompt_truncation(request, reply.usage));
        for notice in notices {
            emit(Event::Notice(notice));
        }
        Ok(reply)
    }

    /// Returns the reply with its tool calls repaired, and notices that describe the repairs.
    fn build_reply(
        &self,
        request: &ModelRequest<'_>,
        partial_reply: &mut PartialReply,
    ) -> (Reply, Vec<String>) {
        let adapter = self.provider.protocol.get_adapter();
        let streamed_text = partial_reply.text.clone();
        let native_call_count = partial_reply.calls.len();
        let mut notices = text_calls::convert_text_calls(partial_reply, request.tools);
        let mut reply = partial_reply.to_reply();
        for call in &mut reply.calls {
            let original_arguments = call.arguments.clone();
            repair::repair_arguments(call, request.tools);
            if call.arguments != original_arguments {
                notices.push(format!("Repaired the arguments of `{}`.", call.name));
            }
        }
        if reply.calls.len() > native_call_count {
            adapter.rebuild_items(&mut partial_reply.items, &reply);
        }
        reply.native_items = adapter.encode_turn(partial_reply, &reply).into();
        // The engine reads the text that the log records, so a recording replays identically.
        reply.text = streamed_text;
        (reply, notices)
    }

    async fn stream_reply(
        &self,
        request: &ModelRequest<'_>,
        quirks: ServerQuirks,
        call: &mut ActiveCall<'_>,
    ) -> Result<(), ProviderError> {
        let Provider {
            protocol,
            stall_timeout,
            ..
        } = *self.provider;
        let adapter = protocol.get_adapter();
        let path = self.provider.build_completion_path(&self.id);
        let body = roles::build_body(protocol, &self.id, request, quirks);
        let response = clock::run_with_timeout(
            stall_timeout,
            self.provider.send_request(&path, Some(&body)),
        )
        .await;
        let response = response.ok_or_else(|| stream::create_stall_error(stall_timeout))??;
        self.was_reached.store(true, Ordering::Relaxed);
        stream::read_stream(response, protocol, stall_timeout, call).await?;
        let usage = call.partial_reply.usage.unwrap_or_default();
        adapter.correct_finish_reason(request, &mut call.partial_reply);
        let is_within_limit = request
            .settings
            .max_output
            .is_none_or(|limit| usage.output < limit);
        if call.partial_reply.finish == Some(FinishReason::Length)
            && is_within_limit
            && quirks.context.is_exhausted_by(usage)
        {
            return Err(ProviderError::new(
                ProviderErrorKind::ContextFull,
                "the reply filled the context",
            ));
        }
        Ok(())
    }

    async fn prepare_quirks(&self, request: &ModelRequest<'_>) -> ServerQuirks {
        if self.provider.protocol.get_adapter().can_set_context_size() {
            let max_size = self.get_context_window().await;
            lock_mutex(&self.quirks)
                .context
                .fit_prompt(request.estimate_usage().input, max_size);
        }
        *lock_mutex(&self.quirks)
    }

    /// Updates the quirks from `error`. Returns whether the next request differs from the one built
    /// with `sent_quirks`.
    fn adapt_to_error(
        &self,
        error: &ProviderError,
        request: &ModelRequest<'_>,
        sent_quirks: ServerQuirks,
        emit: Emit<'_>,
    ) -> bool {
        if error.kind == ProviderErrorKind::ContextFull
            && let Some(size) = sent_quirks.context.get_next_size()
        {
            lock_mutex(&self.quirks).context.grow_to(size);
            emit(Event::Notice(format!(
                "Retrying with a context of {size} tokens."
            )));
            return true;
        }
        let protocol = self.provider.protocol;
        let error_message = strip_quotation(&error.message);
        let mut quirks = lock_mutex(&self.quirks);
        match error.kind {
            ProviderErrorKind::InvalidRoles => roles::update_quirks(&error_message, &mut quirks),
            ProviderErrorKind::Rejected if error.is_refused => protocol
                .get_adapter()
                .update_quirks(&error_message, &mut quirks),
            _ => return false,
        }
        let build_body = |quirks| roles::build_body(protocol, &self.id, request, quirks);
        build_body(*quirks) != build_body(sent_quirks)
    }

    async fn wait_before_retry(
        &self,
        reason: String,
        attempt: u32,
        delay: Duration,
        emit: Emit<'_>,
    ) {
        emit(Event::Retry {
            reason,
            attempt,
            max_attempts: self.provider.retries,
            wait_ms: delay.as_millis() as u64,
        });
        clock::sleep(delay).await;
    }

    /// Returns a notice for the first truncated prompt of a conversation.
    fn detect_prompt_truncation(
        &self,
        request: &ModelRequest<'_>,
        usage: Option<Usage>,
    ) -> Option<String> {
        let usage = usage?;
        // Hosted providers reject a long prompt, as does a server whose context the request sets.
        let can_truncate = self.provider.prices.is_none()
            && !self.provider.protocol.get_adapter().can_set_context_size();
        if !can_truncate || !truncation::is_newly_truncated(request, usage) {
            return None;
        }
        Some(format!(
            "{} counted {} prompt tokens of about {} sent, so it may have truncated the prompt. \
             Raise the server's context size.",
            self.provider.name,
            usage.input,
            request.estimate_tokens()
        ))
    }

    /// Returns " Did you mean ...?" or an empty string. Fetches the model list once, on first use.
    async fn suggest_model_name(&self) -> &str {
        let fetch_suggestion = || async {
            let names = self
                .provider
                .list_models(LISTING_TIMEOUT)
                .await
                .unwrap_or_default();
            if names.contains(&self.id) {
                return String::new();
            }
            text::format_suggestion(&self.id, names.iter().map(String::as_str))
        };
        self.nearest_name.get_or_init(fetch_suggestion).await
    }

    fn get_listing(&self) -> Option<&ModelListing> {
        self.listing
            .get_or_init(|| self.provider.prices?.find_listing(&self.id))
            .as_ref()
    }

    /// A failure is ignored here, because the completion request that follows reports it.
    async fn fetch_details(&self) -> ModelDetails {
        let adapter = self.provider.protocol.get_adapter();
        let Some((path, body)) = adapter.build_details_request(&self.id) else {
            return ModelDetails::default();
        };
        let request_details = || async {
            let response = self
                .provider
                .fetch_json(path, Some(&body), DETAILS_TIMEOUT)
                .await;
            response.map(|response| adapter.parse_details(&response))
        };
        self.details
            .get_or_try_init(request_details)
            .await
            .copied()
            .unwrap_or_default()
    }
}
