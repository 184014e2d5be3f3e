//! `report.md`, for a pull request: the verdict first, and the details in collapsed sections.

use super::diagnosis::{diagnose_track, iter_model_diagnoses};
use super::summary::Summary;
use super::tables::{self, Table};
use super::trial::{Trial, find_pending_question};
use crate::events::CheckStatus;
use crate::text;

pub const HEADING_PREFIX: &str = "## twintrack: ";
/// GitHub takes 65,536 characters in a comment.
const MAX_BYTES: usize = 60_000;
const MAX_TRIALS: usize = 16;
const MAX_TABLE_BYTES: usize = 5_000;
const MAX_OUTPUT_BYTES: usize = 2_000;

pub fn render_report(summary: &Summary) -> String {
    let conclusion = summary.build_conclusion();
    let mut page = format!(
        "{HEADING_PREFIX}{}\n\n**{}**\n\n",
        escape_markdown(&summary.format_subject()),
        escape_markdown(&conclusion.headline)
    );
    page.extend(
        conclusion
            .caveats
            .iter()
            .map(|caveat| format!("- {}\n", escape_markdown(caveat))),
    );
    page += &format!("\n{}", render_table(&tables::build_ranking(summary)));
    let metrics = summary.summarize_metrics();
    let mut open_tables = vec![
        tables::build_metric_values(&metrics),
        tables::build_metric_comparisons(&metrics),
        tables::build_ablations(summary),
    ];
    let mut folded_tables = vec![
        tables::build_differences(summary),
        tables::build_reliability(summary),
        tables::build_spending(summary),
        tables::build_recurring_findings(summary),
        tables::build_not_checked(summary),
        tables::build_runs(summary),
    ];
    if summary.is_one_race() {
        folded_tables.insert(0, tables::build_comparisons(summary));
    } else {
        open_tables.insert(0, tables::build_comparisons(summary));
    }
    for table in open_tables.iter().filter(|table| !table.rows.is_empty()) {
        page += &format!("### {}\n\n{}", table.title, render_table(table));
    }
    for table in folded_tables.iter().filter(|table| !table.rows.is_empty()) {
        page += &render_details(table.title, &render_table(table));
    }

    let trials = summary.list_failures_first();
    for (shown_count, (row, trial)) in trials.iter().enumerate() {
        let title = format!(
            "{}: {}, {}",
            summary.format_trial_label(row, trial),
            trial.describe_outcome(),
            trial.track.get_score()
        );
        let section = render_details(&title, &render_evidence(trial));
        if shown_count == MAX_TRIALS || page.len() + section.len() > MAX_BYTES {
            page += &format!(
                "`report.json` has {}.\n",
                text::format_count(trials.len() - shown_count, "more trial")
            );
            break;
        }
        page += &section;
    }
    page
}

fn render_evidence(trial: &Trial) -> String {
    let track = trial.track;
    let mut body = escape_markdown(&trial.format_stop_sentence()) + "\n\n";
    if let Some(question) = find_pending_question(track) {
        let findings: String = question
            .findings
            .iter()
            .map(|finding| format!("- {}\n", escape_markdown(finding)))
            .collect();
        let text = escape_markdown(&question.text);
        let recommendation = escape_markdown(&question.recommendation);
        body += &format!(
            "**{}.** {text}\n\n{findings}\nRecommended: {recommendation}\n\n",
            question.topic
        );
    }
    for (check, result) in track
        .rubric
        .iter()
        .filter_map(|check| Some((check, track.find_result(&check.id)?)))
    {
        let name = escape_markdown(&format!("{} {}", check.id, check.title));
        let held_out = if check.holdout { ", held out" } else { "" };
        let finding = escape_markdown(result.get_headline());
        body += &format!(
            "- {} **{name}** ({}{held_out}) {finding}\n",
            result.status.get_symbol(),
            check.scope
        );
        let output = if result.output.is_empty() {
            &result.detail
        } else {
            &result.output
        };
        if result.status == CheckStatus::Failed && output != result.get_headline() {
            let excerpt = text::keep_head_and_tail(output, MAX_OUTPUT_BYTES);
            body.extend(
                text::format_code_block(&text::to_printable(&excerpt), "text")
                    .lines()
                    .map(|line| format!("  {line}\n")),
            );
            if output.len() > MAX_OUTPUT_BYTES
                && let Some(line) = track.result_lines.get(&check.id)
            {
                body += &format!("  The full output is on line {line} of `events.jsonl`.\n");
            }
        }
    }
    body += "\n";
    for finding in diagnose_track(track) {
        let detail = escape_markdown(&finding.detail);
        let lines = finding.format_location();
        body += &format!(
            "**{}** ({}; {lines}). {detail}\n\n",
            finding.title, finding.category
        );
    }
    body.extend(
        iter_model_diagnoses(track).map(|diagnosis| format!("{}\n\n", escape_markdown(diagnosis))),
    );
    body + &format!(
        "Its workspace, memory and `changes.patch` are in {}.\n\n",
        escape_markdown(&track.info.directory)
    )
}

fn render_table(table: &Table) -> String {
    let render_line = |cells: &[String]| {
        format!(
            "| {} |\n",
            cells
                .iter()
                .map(|text| escape_markdown(text))
                .collect::<Vec<_>>()
                .join(" | ")
        )
    };
    let mut text = render_line(&table.header) + &"|---".repeat(table.header.len()) + "|\n";
    for (shown_count, row) in table.rows.iter().enumerate() {
        if text.len() > MAX_TABLE_BYTES {
            text += &format!(
                "\n`report.html` has {}.\n",
                text::format_count(table.rows.len() - shown_count, "more row")
            );
            break;
        }
        text += &render_line(row);
    }
    if table.note.is_empty() {
        text + "\n"
    } else {
        format!("{text}\n{}\n\n", escape_markdown(&table.note))
    }
}

/// A summary is HTML, where backslashes escape nothing.
fn render_details(title: &str, body: &str) -> String {
    let title = text::to_single_line(title, 200)
        .replace('&', "&amp;")
        .replace('<', "&lt;")
        .replace('>', "&gt;");
    format!(
        "<details><summary>{}</summary>\n\n{body}</details>\n\n",
        escape_mentions(&title)
    )
}

/// Returns `text` as one line that Markdown renders literally.
fn escape_markdown(text: &str) -> String {
    let line = text::to_single_line(text, 2_000);
    let after_number = line.trim_start_matches(|character: char| character.is_ascii_digit());
    let list_marker_index = [". ", ") "]
        .iter()
        .any(|marker| after_number.starts_with(marker))
        .then(|| line.len() - after_number.len());
    let mut escaped = String::new();
    for (index, character) in line.char_indices() {
        let is_inside_word = || {
            line[..index].ends_with(char::is_alphanumeric)
                && line[index + 1..].starts_with(char::is_alphanumeric)
        };
        let is_before_digit = || line[index + 1..].starts_with(|next: char| next.is_ascii_digit());
        match character {
            '<' => escaped += "&lt;",
            '>' => escaped += "&gt;",
            '&' => escaped += "&amp;",
            '_' if is_inside_word() => escaped.push(character),
            '$' if is_before_digit() => escaped.push(character),
            '\\' | '`' | '*' | '_' | '[' | ']' | '|' | '~' | '#' | '$' => {
                escaped.extend(['\\', character])
            }
            '-' | '+' | '=' if index == 0 && !is_before_digit() => {
                escaped.extend(['\\', character])
            }
            _ if Some(index) == list_marker_index => escaped.extend(['\\', character]),
            _ => escaped.push(character),
        }
    }
    escape_mentions(&escaped)
}

/// In a pull request, `@name` would notify that user. A word joiner prevents it.
fn escape_mentions(text: &str) -> String {
    let pieces = text.split_inclusive('@');
    let needs_joiner = |piece: &str| {
        piece
            .strip_suffix('@')
            .is_some_and(|before| !before.ends_with(char::is_alphanumeric))
    };
    pieces
        .flat_map(|piece| [piece, if needs_joiner(piece) { "\u{2060}" } else { "" }])
        .collect()
}
