//! A lesson as lines of text, for use without a terminal.

use color_eyre::eyre::{Result, ensure};

use super::event_printer::EventPrinter;
use super::options::GlobalOptions;
use super::output::{CommandExit, print_error_message, print_line, print_lines};
use super::session::{RunSession, spawn_engine};
use crate::events::{Answer, EngineCommand, Event, Run};
use crate::exercises::{LEARNER_TRACK, Lesson, LessonChange, format_metrics_table};
use crate::text;

pub(super) const SCRIPTED_NOTICE: &str = "The model's replies are scripted and the costs illustrative. The loop and the checks are real.";

pub(super) fn format_heading(lesson: &Lesson) -> String {
    format!("Lesson {}: {}", lesson.number, lesson.manifest.title)
}

pub(super) fn format_measurements(runs: &[(&str, &Run)]) -> String {
    format!(
        "{}\nScripted replies, illustrative costs, real checks.",
        format_metrics_table(runs)
    )
}

/// Prints `lesson` with the change `change_number`, or by default with the effective change.
pub async fn print_lesson(
    lesson: &Lesson,
    change_number: Option<usize>,
    global_options: &GlobalOptions,
) -> Result<CommandExit> {
    let outline = &lesson.outline;
    let change_count = outline.changes.len();
    let effective_index = outline
        .changes
        .iter()
        .position(|change| change.is_effective);
    let change_number = change_number.unwrap_or(effective_index.unwrap_or(0) + 1);
    ensure!(
        (1..=change_count).contains(&change_number),
        "--change is a number from 1 to {change_count}"
    );
    let change = &outline.changes[change_number - 1];

    print_line(format!("{}\n{SCRIPTED_NOTICE}\n", format_heading(lesson)));
    print_line(format!(
        "{}\n\nPredict: {}",
        outline.setup.trim(),
        outline.question
    ));
    print_numbered_list(&outline.predictions);
    let Some(first_run) = print_race(lesson, None, global_options).await? else {
        return Ok(CommandExit::Failed);
    };
    print_line(format!(
        "\nWhat happened: {}\n",
        outline.predictions[outline.answer - 1]
    ));
    print_line(format_metrics_table(&[(LEARNER_TRACK, &first_run)]));
    print_line(format!("\n{}\n\n{}", outline.cause.trim(), outline.goal));
    print_numbered_list(outline.changes.iter().map(|change| &change.title));
    print_line(format!("\nChange {change_number}: {}", change.title));
    print_line(text::format_code_block(
        &lesson.format_diff(change)?,
        "diff",
    ));
    let Some(changed_run) = print_race(lesson, Some(change), global_options).await? else {
        return Ok(CommandExit::Failed);
    };
    let table = format_measurements(&[("before", &first_run), ("after", &changed_run)]);
    print_line(format!("\n{table}\n"));
    if change.is_effective {
        print_line(format!("That helped. The idea: {}", outline.idea));
    } else {
        print_line("That did not help.");
    }
    Ok(CommandExit::Done)
}

fn print_numbered_list<'a>(items: impl IntoIterator<Item = &'a String>) {
    print_lines(
        (1..)
            .zip(items)
            .map(|(number, item)| format!("  {number} {item}")),
    );
}

/// Returns `None` if the race does not have the outcome that the lesson's text describes.
async fn print_race(
    lesson: &Lesson,
    change: Option<&LessonChange>,
    global_options: &GlobalOptions,
) -> Result<Option<Run>> {
    let attempt = lesson.get_attempt(change);
    let plan = lesson.create_plan(change, false)?;
    let catalog = global_options.load_catalog()?;
    let (session, _directory) =
        RunSession::start_temporary_run(plan, catalog, global_options).await?;
    let mut channels = session.channels;
    let engine_task = spawn_engine(session.engine, true);
    let mut printer = EventPrinter::default();
    let mut follow_ups = attempt.follow_ups.iter();
    let mut printed_captions = Vec::new();
    print_line("");
    while let Some(record) = channels.events.recv().await {
        let is_question = matches!(record.event, Event::Asked(_));
        let track_index = record.track_index;
        print_lines(printer.format_record(record));
        if is_question && let Some(track_index) = track_index {
            let answer = match follow_ups.next() {
                Some(follow_up) => {
                    print_line(format!("  Typed for you: {follow_up}"));
                    Answer::Hint(follow_up.clone())
                }
                None => Answer::Stop,
            };
            let _ = channels
                .commands
                .send(EngineCommand::Answer(track_index, answer));
        } else if printer
            .run
            .tracks
            .iter()
            .all(|track| track.question.is_none())
            && let Some(caption) = attempt.find_caption(&printer.run)
            && !printed_captions.contains(&caption)
        {
            print_line(format!("» {caption}"));
            printed_captions.push(caption);
        }
        if printer.run.is_finished {
            let _ = channels.commands.send(EngineCommand::Cancel);
        }
    }
    engine_task.await?;
    if !attempt.matches_run(&printer.run) {
        print_error_message(
            "the race did not end as the lesson says; `twintrack doctor` checks this machine",
        );
        return Ok(None);
    }
    Ok(Some(printer.run))
}
