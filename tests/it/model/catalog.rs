//! Names, configuration, keys, prices and discovery.

use std::process::Command;

use serde_json::json;
use twintrack::events::Rates;
use twintrack::model::DiscoveredProvider;

use super::*;
use crate::mock_server::MockResponse;

fn get_error_message(config: &str, model: &str) -> String {
    format!(
        "{:#}",
        load_catalog(config, &[("GROQ_API_KEY", "two words")])
            .and_then(|catalog| catalog.resolve_model(model))
            .unwrap_err()
    )
}

#[test]
fn configuration_errors_are_reported_before_any_request() {
    let provider_table = "[providers.lab]\nprotocol = 'gemini'\nbase_url = 'http://127.0.0.1:1'\n";
    for (config, model, expected) in [
        ("", "gpt", "Write PROVIDER/MODEL"),
        ("", "antropic/claude", "Did you mean `anthropic`?"),
        ("", "groq/llama", "GROQ_API_KEY contains spaces"),
        ("", "vertex/gemini", "gcloud auth application-default login"),
        ("", "recorded/none", "there is no recording `none`"),
        ("", "scripted/missing.toml", "cannot read missing.toml"),
        (
            &format!("{provider_table}api_key_env = 'LAB_KEY'"),
            "lab/a",
            "lab needs a key. Set LAB_KEY",
        ),
        (
            &format!("{provider_table}api_key_env = '{KEY}'"),
            "lab/a",
            "the name of a variable, not the key",
        ),
        (
            &format!("{provider_table}api_key_env = 'gsk_{}'", "aB1".repeat(16)),
            "lab/a",
            "the name of a variable, not the key",
        ),
        (
            &format!("[providers]\nopenai = '{KEY}'"),
            "lab/a",
            "config.toml:2:10: invalid type: string, expected",
        ),
        (
            &format!("{provider_table}api_key = '{KEY}'"),
            "lab/a",
            "Did you mean `api_key_env`?",
        ),
        (
            &format!("{provider_table}stall_timeout = '0s'"),
            "lab/a",
            "config.toml:4:17: expected a time above zero",
        ),
        (
            "[providers.lab]\nprotocol = 'openai_chat'",
            "lab/a",
            "Did you mean `openai-chat`?",
        ),
        (
            "[providers.lab]\nbase_url = 'localhost:80'",
            "lab/a",
            "config.toml:2:12: expected an address",
        ),
        (
            "[providers.olama]\nretries = 1",
            "lab/a",
            "needs `protocol` and `base_url`. Did you mean `ollama`?",
        ),
        (
            "[models.'ollama/a']\nprice = { input = -1, output = 1 }",
            "ollama/a",
            "config.toml:2:19: expected dollars",
        ),
        (
            "[models.'opnai/a']",
            "ollama/a",
            "config.toml: there is no provider `opnai`",
        ),
    ] {
        let error_message = get_error_message(config, model);
        assert!(
            error_message.contains(expected) && !error_message.contains(KEY),
            "{error_message} lacks {expected}"
        );
    }
}

#[test]
fn local_models_are_free_and_unlisted_ones_unknown() {
    let config = "[providers.lab]\nprotocol = 'openai-chat'\nbase_url = 'http://127.0.0.1:1'\n\
                  [models.'openai/gpt-4o']\nprice = { input = 2, output = 3 }";
    let catalog = load_catalog(config, &[("OPENAI_API_KEY", KEY)]).unwrap();
    let rates = |name| catalog.resolve_model(name).unwrap().get_rates(1000);
    assert_eq!(
        ["ollama/a", "vllm/a"].map(rates),
        [Some(Rates::default()); 2]
    );
    assert_eq!(
        ["lab/gpt-4o", "openai/not-a-model", "ollama/big:120b-cloud"].map(rates),
        [None; 3]
    );
    assert_eq!(
        rates("openai/gpt-4o"),
        Some(Rates {
            input: 2.0,
            cached_input: 2.0,
            cache_write: 2.0,
            output: 3.0
        })
    );
    assert!(rates("openai/gpt-4o-mini").is_some_and(|rates| rates.cached_input < rates.input));
}

#[tokio::test]
async fn discovery_asks_local_and_configured_providers_only() {
    let server = MockServer::start_with_request_handler(|request| {
        match request.path.split('?').next().unwrap() {
            "/api/tags" => {
                MockResponse::from_json(json!({"models": [{"name": "b:1"}, {"name": "a:1"}]}))
            }
            "/v1beta/models" => {
                MockResponse::from_json(json!({"models": [{"name": "models/gemini-x"}]}))
            }
            "/v1/models" if request.headers.contains_key("x-api-key") => {
                MockResponse::from_status(401, &format!("bad {KEY}"))
            }
            _ => MockResponse::from_json(json!({"data": [{"id": "served"}]})),
        }
    });
    let url = server.url.as_str();
    let config = ["lmstudio", "llamacpp", "vllm"]
        .map(|name| format!("[providers.{name}]\nbase_url = '{url}/v1'\n"));
    let addresses = [
        "OLLAMA_HOST",
        "ANTHROPIC_BASE_URL",
        "GOOGLE_GEMINI_BASE_URL",
        "OPENAI_BASE_URL",
    ]
    .map(|variable| (variable, url));
    let keys = [
        ("ANTHROPIC_API_KEY", KEY),
        ("GOOGLE_API_KEY", KEY),
        ("NO", " "),
    ];
    // An unset key variable prevents a developer's .env from enabling a real provider.
    let keyless = ["openai", "openrouter", "deepseek", "groq"]
        .map(|name| format!("[providers.{name}]\napi_key_env = 'NO'\n"));
    let catalog = load_catalog(
        &(config.concat() + &keyless.concat()),
        &[&addresses[..], &keys].concat(),
    )
    .unwrap();
    let format_provider = |provider: DiscoveredProvider| {
        format!(
            "{} {} {} {:?}",
            provider.provider, provider.is_local, provider.is_configured, provider.models
        )
    };
    insta::assert_snapshot!(
        catalog
            .discover_models()
            .await
            .into_iter()
            .map(format_provider)
            .collect::<Vec<_>>()
            .join("\n")
    );
    assert_eq!(
        catalog.list_missing_keys(),
        [("vertex", "GOOGLE_APPLICATION_CREDENTIALS")]
    );
}

#[tokio::test]
async fn vertex_exchanges_service_account_for_token_once() {
    let Ok(key) = Command::new("openssl")
        .args(["genpkey", "-algorithm", "RSA"])
        .output()
    else {
        return eprintln!("skipped: openssl is not installed");
    };
    let token_server = MockServer::start_with_sequence([MockResponse::from_json(
        json!({"access_token": "ya29.secret", "expires_in": 3600}),
    )]);
    let server = MockServer::start_with_sequence([
        MockResponse::from_text("Hi"),
        MockResponse::from_status(403, "ya29.secret may not"),
    ]);
    let file = tempfile::NamedTempFile::new().unwrap();
    let private_key = String::from_utf8(key.stdout).unwrap();
    let account = json!({"project_id": "p1", "private_key": private_key, "client_email": "a@b", "token_uri": token_server.url});
    std::fs::write(&file, account.to_string()).unwrap();
    let env = [
        (
            "GOOGLE_APPLICATION_CREDENTIALS",
            file.path().to_str().unwrap(),
        ),
        ("GOOGLE_CLOUD_LOCATION", "us-east5"),
        ("GOOGLE_VERTEX_BASE_URL", &server.url),
    ];
    let mut conversation = TestConversation::new(
        &load_catalog("", &env)
            .unwrap()
            .resolve_model("vertex/gemini-x")
            .unwrap(),
    );
    assert_eq!(conversation.run_turn().await.text, "Hi");
    assert!(
        conversation
            .expect_fatal_error()
            .await
            .contains("[key] may not")
    );

    let request = &server.list_requests()[0];
    let path = "/v1beta1/projects/p1/locations/us-east5/publishers/google/models/gemini-x:streamGenerateContent?alt=sse";
    assert_eq!(
        (
            request.path.as_str(),
            request.headers["authorization"].as_str()
        ),
        (path, "Bearer ya29.secret")
    );
    assert_eq!(token_server.list_requests().len(), 1);
}

/// `.env` and proxy settings are per process, so this test starts a child process.
#[test]
fn dotenv_file_supplies_keys_but_no_addresses_and_proxy_is_used() {
    let (proxy, other_server) = (
        MockServer::start_with_sequence([MockResponse::from_text("Hi")]),
        MockServer::start_with_sequence([MockResponse::from_text("Hi")]),
    );
    let directory = tempfile::tempdir().unwrap();
    let dotenv = format!(
        "\u{feff}it's not a line\r\nHTTP_PROXY={0}\r\nOPENAI_BASE_URL={0}\r\nexport OPENAI_API_KEY = \"{KEY}\" ",
        other_server.url
    );
    std::fs::write(directory.path().join(".env"), dotenv).unwrap();
    let output = Command::new(std::env::current_exe().unwrap())
        .args([
            "--ignored",
            "--exact",
            "model::external::real_provider_completes_conversation",
        ])
        .current_dir(&directory)
        .env_clear()
        .envs([
            ("TWINTRACK_MODEL", "openai/a"),
            ("OPENAI_BASE_URL", "http://lab.invalid/v1"),
            ("HTTP_PROXY", &proxy.url),
        ])
        .output()
        .unwrap();
    assert!(output.status.success(), "{output:?}");
    let request = &proxy.list_requests()[0];
    assert_eq!(request.path, "http://lab.invalid/v1/responses");
    assert_eq!(request.headers["authorization"], format!("Bearer {KEY}"));
    assert!(other_server.list_requests().is_empty());
}
