//! A command's output: lines on stdout, errors and questions on stderr, and the exit status.

use std::io::{IsTerminal, Write};
use std::path::{Path, PathBuf};

use color_eyre::Report;
use ratatui::style::Style;

use crate::report::Summary;
use crate::{text, tui};

/// The exit statuses that scripts rely on.
#[derive(Clone, Copy, PartialEq)]
pub enum CommandExit {
    Done = 0,
    /// A track ended in error, or a requirement or check was not met.
    Failed = 1,
    /// Invalid usage or input, before anything is spent.
    Refused = 2,
    Interrupted = 130,
}

/// Follows <https://no-color.org>.
pub(super) fn is_colour_allowed() -> bool {
    std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty())
}

/// Prints `line` without control characters. Returns false if stdout is closed.
pub fn print_line(line: impl AsRef<str>) -> bool {
    writeln!(std::io::stdout(), "{}", text::to_printable(line.as_ref())).is_ok()
}

/// Returns false if stdout is closed.
pub fn print_lines(lines: impl IntoIterator<Item = impl AsRef<str>>) -> bool {
    lines.into_iter().all(print_line)
}

pub(super) fn print_error_message(message: &str) {
    let _ = writeln!(
        std::io::stderr(),
        "twintrack: {}",
        text::to_printable(message)
    );
}

/// Prints `error` and its causes as one message, without a backtrace.
pub fn print_error(error: &Report) {
    print_error_message(&format!("{error:#}"));
}

pub fn ask_confirmation(question: &str) -> bool {
    let _ = write!(std::io::stderr(), "{} [y/N] ", text::to_printable(question));
    let Some(Ok(answer)) = std::io::stdin().lines().next() else {
        return false;
    };
    matches!(answer.trim().to_lowercase().as_str(), "y" | "yes")
}

pub(super) fn get_report_path(output_directory: &Path) -> PathBuf {
    output_directory.join("report.html")
}

/// Prints the verdict, and the path of the report in `report_directory`.
pub fn print_conclusion(summary: &Summary, report_directory: Option<&Path>) {
    let conclusion = summary.build_conclusion();
    print_line("");
    if !summary.is_one_race() {
        print_lines(summary.rows.iter().map(|row| row.format_brief()));
    }
    print_wrapped(&conclusion.headline);
    for caveat in &conclusion.caveats {
        print_wrapped(&format!("  {caveat}"));
    }
    if let Some(directory) = report_directory {
        print_line(format!("Report: {}", get_report_path(directory).display()));
    }
}

/// Wraps `sentence` between words on a terminal. A pipe receives it as one line.
fn print_wrapped(sentence: &str) {
    if std::io::stdout().is_terminal()
        && let Ok((width @ 20.., _)) = crossterm::terminal::size()
    {
        for row in tui::render_paragraph(sentence, Style::new(), width) {
            print_line(row.to_string().trim_end());
        }
    } else {
        print_line(sentence);
    }
}
