//! Checks that need something from outside the repository. Run them with `--ignored --nocapture`.

use std::path::Path;

use serde_json::Value;
use twintrack::events::FinishReason;

use super::*;
use crate::mock_server::MockResponse;

#[tokio::test]
#[ignore = "calls the model named in TWINTRACK_MODEL"]
async fn real_provider_completes_conversation() {
    let env: BTreeMap<_, _> = std::env::vars().collect();
    let mut conversation = TestConversation::new(
        &Catalog::load_config(None, &env)
            .unwrap()
            .resolve_model(&env["TWINTRACK_MODEL"])
            .unwrap(),
    );
    conversation.settings.max_output = Some(24);
    if conversation.request_reply().await == Err(ModelError::ToolsUnsupported) {
        println!("no tools");
        conversation.tools.clear();
    }
    for _ in 0..2 {
        let reply = conversation.run_turn().await;
        println!(
            "{:?} {:?} {:?}",
            reply.finish,
            reply.text,
            conversation.list_call_costs()
        );
        assert!(reply.usage.is_some());
        conversation.append_user_message("Again.");
    }
}

/// The directory holds `PROTOCOL/NAME.sse`, `NAME.expected.json` and optionally
/// `NAME.next-request.json`.
#[tokio::test]
#[ignore = "reads captured provider traffic from the directory in TWINTRACK_STREAMS"]
async fn captured_streams_decode() {
    let directory = std::env::var("TWINTRACK_STREAMS").unwrap();
    let mut stream_count = 0;
    for protocol in PROTOCOLS {
        let files = std::fs::read_dir(Path::new(&directory).join(protocol))
            .into_iter()
            .flatten()
            .flatten();
        for path in files
            .map(|file| file.path())
            .filter(|path| path.extension().is_some_and(|extension| extension == "sse"))
        {
            for chunk_bytes in [1, 2, 7, 64, 1000, 1 << 20] {
                check_stream(protocol, &path, chunk_bytes).await;
            }
            stream_count += 1;
        }
    }
    println!("{stream_count} streams");
    assert!(stream_count > 0);
}

async fn check_stream(protocol: &str, path: &Path, chunk_bytes: usize) {
    let read_sibling_json = |extension| {
        serde_json::from_slice::<Value>(&std::fs::read(path.with_extension(extension)).ok()?).ok()
    };
    let expected = read_sibling_json("expected.json").unwrap();
    let server =
        MockServer::start_with_sequence([
            MockResponse::from_bytes(std::fs::read(path).unwrap()).with_chunk_size(chunk_bytes)
        ]);
    let mut conversation = TestConversation::new(&create_model(&server, protocol, "retries = 0"));
    let outcome = conversation.request_reply().await;

    let usage = conversation.list_call_costs()[0].0;
    let finish = match &outcome {
        Ok(reply)
            if matches!(
                reply.finish,
                FinishReason::Length | FinishReason::LengthInToolCall
            ) =>
        {
            "length"
        }
        Ok(reply) if reply.calls.is_empty() => "stop",
        Ok(_) => "tool_calls",
        Err(_) => "error",
    };
    let decoded = json!({
        "text": conversation.collect_deltas(Channel::Text),
        "reasoning": conversation.collect_deltas(Channel::Reasoning),
        "input_tokens": usage.map(|usage| usage.input),
        "cached_input_tokens": usage.map(|usage| usage.cached_input),
        "cache_write_tokens": usage.map(|usage| usage.cache_write),
        "output_tokens": usage.map(|usage| usage.output),
        "reasoning_tokens": usage.map(|usage| usage.reasoning),
        "finish": finish,
    });
    for (key, value) in decoded.as_object().unwrap() {
        assert_eq!(value, &expected[key], "{key} of {path:?}");
    }
    let calls = match outcome {
        Ok(reply) => reply.calls,
        Err(failure) => {
            return assert!(
                failure
                    .to_string()
                    .contains(&expected["error"]["message"].as_str().unwrap()[..9])
            );
        }
    };
    let calls: Vec<_> = calls
        .into_iter()
        .map(|call| json!([call.name, call.arguments.unwrap()]))
        .collect();
    let expected_calls = match finish {
        "tool_calls" => expected["tool_calls"].as_array().unwrap().as_slice(),
        _ => &[],
    }
    .iter();
    assert_eq!(
        calls,
        expected_calls
            .map(|call| json!([call["name"], call["arguments"]]))
            .collect::<Vec<_>>(),
        "{path:?}"
    );

    if chunk_bytes == 1
        && let Some(accepted) = read_sibling_json("next-request.json")
    {
        conversation.run_turn().await;
        conversation.run_turn().await;
        let (key, history) = server.list_requests()[2]
            .json
            .as_object()
            .unwrap()
            .clone()
            .into_iter()
            .next_back()
            .unwrap();
        println!(
            "{}",
            json!({"follow_up": path, "ours": history, "accepted": accepted[key]})
        );
    }
}
