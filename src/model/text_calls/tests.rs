use std::sync::mpsc;
use std::time::Duration;

use proptest::prelude::*;
use serde_json::json;

use super::*;

/// Syntax fragments, separated by `¦`.
const FRAGMENTS: &str = "<tool_call>¦</tool_call>¦[TOOL_CALLS]¦<function=shell>¦</function>¦\
    <parameter=a>¦</parameter>¦<arg_key>¦<invoke name=\"¦<｜tool▁call▁begin｜>¦<|\"|>¦<think>¦\
    </think>¦<file ¦```json\n¦```\n¦~~~¦`¦{\"name\":\"shell\",\"arguments\":¦{}}¦{¦}¦[¦]¦shell(¦\
    a=¦)¦\"¦'¦\\¦\\ud83d¦回¦\n¦ ¦,¦:¦;¦>¦a.json¦[shell()]¦functools¦for example";

fn generate_text(max_fragment_count: usize) -> impl Strategy<Value = String> {
    let fragment = prop::sample::select(Vec::from_iter(FRAGMENTS.split('¦')));
    prop::collection::vec(fragment, 1..max_fragment_count).prop_map(|fragments| fragments.concat())
}

proptest! {
    #![proptest_config(crate::create_proptest_config())]

    #[test]
    fn text_without_calls_is_preserved_and_never_panics(reply in generate_text(40)) {
        let scanned = scan_reply(&reply);
        is_tool_call(&reply);
        if scanned.calls.is_empty() {
            prop_assert_eq!(scanned.remaining_text, crate::model::answer::strip_reasoning(&reply));
        }
    }

    #[test]
    fn json_arguments_are_decoded_unchanged(content in "(?s).{0,40}", text in generate_text(9)) {
        let arguments = json!({"content": content, "text": text.replace("</think>", "")});
        let call = json!({"name": "write_file", "arguments": arguments});
        let expected = TextCall { name: "write_file".into(), arguments: Some(arguments) };
        prop_assert_eq!(scan_reply(&format!("```json\n{call}\n```")).calls, [expected]);
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 32,
        max_shrink_iters: 0,
        ..crate::create_proptest_config()
    })]

    /// A linear scan takes under a second, and a quadratic one reads about 10^10 bytes.
    #[test]
    fn large_repetitive_input_is_scanned_before_timeout(unit in generate_text(4)) {
        let reply = unit.replace("</think>", "x").repeat(200_000 / unit.len());
        let (sender, receiver) = mpsc::channel();
        std::thread::spawn(move || sender.send((scan_reply(&reply), is_tool_call(&reply))));
        prop_assert!(receiver.recv_timeout(Duration::from_secs(60)).is_ok());
    }
}
