//! Rewrites a conversation for chat templates that restrict message roles.

use serde_json::Value;

use super::message::ModelRequest;
use super::partial_reply::PartialReply;
use super::protocol::{Protocol, ServerQuirks};
use crate::events::{Message, Reply};

/// Updates `quirks` from the lowercase `error_message` of an `InvalidRoles` error.
pub fn update_quirks(error_message: &str, quirks: &mut ServerQuirks) {
    let rejects_turn_order = error_message.contains("after role 'tool'")
        || error_message.contains("after the optional system message");
    // A template without a system role often reports only that roles must alternate.
    quirks.refuses_system_role |= !rejects_turn_order;
    quirks.requires_alternating_roles = true;
}

/// Builds the request body, with the roles that `quirks` allows.
pub fn build_body(
    protocol: Protocol,
    model: &str,
    request: &ModelRequest<'_>,
    quirks: ServerQuirks,
) -> Value {
    let adapter = protocol.get_adapter();
    if !quirks.refuses_system_role && !quirks.requires_alternating_roles {
        return adapter.build_body(model, request, quirks);
    }
    let mut system = request.system;
    let mut messages = Vec::new();
    if quirks.refuses_system_role && !system.trim().is_empty() {
        // Adapters merge consecutive user messages.
        messages.push(Message::from_user_text(std::mem::take(&mut system)));
    }
    for message in request.messages {
        if let (Some(Message::ToolResults(_)), Message::User(_)) = (messages.last(), message) {
            let mut empty_reply = Reply::default();
            empty_reply.native_items = adapter
                .encode_turn(&mut PartialReply::default(), &empty_reply)
                .into();
            messages.push(Message::Assistant(empty_reply));
        }
        messages.push(message.clone());
    }
    adapter.build_body(
        model,
        &ModelRequest {
            system,
            messages: &messages,
            ..*request
        },
        quirks,
    )
}
