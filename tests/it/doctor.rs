//! `doctor` and `list models`. Every local provider points at the test's own server.

use serde_json::json;

use crate::mock_server::{MockResponse, MockServer};
use crate::support::{CONFIG, TestEnvironment, format_command_check};

fn create_environment(create_response: fn() -> MockResponse) -> (TestEnvironment, MockServer) {
    let environment = TestEnvironment::new();
    let server = MockServer::start_with_request_handler(move |_| create_response());
    let local_providers = ["ollama", "lmstudio", "llamacpp", "vllm"];
    environment.write_file(
        CONFIG,
        local_providers
            .map(|name| {
                server
                    .build_config()
                    .replace("providers.lab", &format!("providers.{name}"))
            })
            .join("\n"),
    );
    (environment, server)
}

fn create_model_list() -> MockResponse {
    MockResponse::from_json(json!({ "data": [{ "id": "coder" }] }))
}

#[test]
fn working_machine_passes_and_optional_items_name_their_fix() {
    let (environment, _server) = create_environment(create_model_list);
    let output = environment
        .run_command("doctor slugify")
        .assert_exit_code(0)
        .assert_output_contains("✓ ollama          1 model")
        .assert_output_contains("✓ python3")
        .assert_output_contains("browser");
    output
        .assert_output_contains("no key; set OPENAI_API_KEY")
        .assert_output_contains("use a terminal");
    environment
        .run_command("list models")
        .assert_exit_code(0)
        .assert_output_contains("ollama/coder\n")
        .assert_output_contains("no key; set GEMINI_API_KEY");
}

#[test]
fn refusing_server_and_invalid_config_are_errors() {
    let (environment, _server) = create_environment(|| MockResponse::from_status(401, "no"));
    environment
        .run_command("doctor slugify")
        .assert_exit_code(1)
        .assert_output_contains("✗ vllm")
        .assert_output_contains("4 problems to fix");
    environment
        .write_file(CONFIG, "[provider]")
        .run_command("doctor slugify")
        .assert_exit_code(1)
        .assert_output_contains("Did you mean `providers`?")
        .assert_output_contains("✓ python3");
}

#[test]
fn missing_program_is_named() {
    let (environment, _server) = create_environment(create_model_list);
    environment
        .write_scenario(&format_command_check("1", "true"))
        .write_file(
            "task/scenario.toml",
            "title = 'T'\nneeds = ['no-such-tool']",
        );
    environment
        .run_command("doctor task")
        .assert_exit_code(1)
        .assert_output_contains("✗ no-such-tool    not found; install it");
}

#[test]
fn packages_are_installed_only_with_prepare_and_consent() {
    let (environment, _server) = create_environment(create_model_list);
    environment
        .write_scenario(&format_command_check("1", "true"))
        .write_file(
            "task/scenario.toml",
            "title = 'T'\n[setup]\nrun = 'touch made'",
        );
    environment
        .run_command("doctor task --prepare")
        .assert_exit_code(1)
        .assert_output_contains("--allow-setup");
    environment
        .run_command("doctor task --allow-setup")
        .assert_exit_code(0)
        .assert_output_contains("not installed yet");
    environment
        .run_command("doctor task --prepare --allow-setup")
        .assert_exit_code(0)
        .assert_output_contains("works offline");
    environment
        .run_command("doctor task")
        .assert_exit_code(0)
        .assert_output_contains("works offline");
}
