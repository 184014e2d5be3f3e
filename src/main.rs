use std::process::ExitCode;

fn main() -> ExitCode {
    twintrack::sandbox::run_fork_server_if_requested();
    twintrack::cli::run_cli()
}
