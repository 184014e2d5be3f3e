//! Every screen at both sizes, from fixed events.

#![allow(clippy::unwrap_used, reason = "this is test code")]

use insta::assert_snapshot;
use proptest::prelude::*;
use ratatui::buffer::Cell;
use ratatui::style::Color;
use twintrack::events::{
    CallRole, Channel, Event, EventRecord, Question, QuestionTopic, Rates, ReplySource, Run,
    StopReason, Usage,
};
use twintrack::scenario::Scenario;
use twintrack::tui::Screen;
use twintrack::tui::launcher::{Choices, Launcher, SavedRun};
use twintrack::tui::race::{EventSource, RaceEffect, RaceScreen, ReplayPlayer};

use crate::pty::{click_text, press_keys, render_at_both_sizes, render_screen};
use crate::run_builder::{self, RunBuilder};

pub fn create_replay_screen(records: &[EventRecord]) -> RaceScreen {
    let mut race = RaceScreen::new(EventSource::Replay(ReplayPlayer::new(
        records.to_vec(),
        1.0,
    )));
    race.seek_to(u64::MAX);
    race
}

pub fn create_live_screen(records: &[EventRecord]) -> RaceScreen {
    let (sender, events) = tokio::sync::mpsc::unbounded_channel();
    for record in records {
        sender.send(record.clone()).unwrap();
    }
    let mut race = RaceScreen::new(EventSource::new_live(events));
    tokio::runtime::Builder::new_current_thread()
        .enable_time()
        .build()
        .unwrap()
        .block_on(race.wait_for_update());
    race
}

/// The sample race while its last track is still at work.
fn build_running_race() -> RunBuilder {
    let mut builder = run_builder::build_race();
    let last_checkpoint_index = builder
        .records
        .iter()
        .rposition(|record| matches!(record.event, Event::Checkpoint(_)))
        .unwrap();
    builder.records.truncate(last_checkpoint_index);
    builder
}

fn build_streaming_race(deltas: impl IntoIterator<Item = (Channel, String)>) -> RunBuilder {
    let mut builder = build_running_race();
    builder.emit_after(
        0,
        Event::CallStarted {
            call: 900,
            role: CallRole::Worker,
            model: "lab/coder".into(),
            expected: Usage::default(),
            rates: Some(Default::default()),
        },
    );
    for (channel, text) in deltas {
        builder.emit_after(
            0,
            Event::Delta {
                call: 900,
                channel,
                text,
            },
        );
    }
    builder
}

fn render_after_keys(mut race: RaceScreen, keys: &str) -> String {
    press_keys(&mut race, keys);
    render_at_both_sizes(&mut race)
}

#[test]
fn running_race_matches_snapshots() {
    let deltas = [
        (Channel::Reasoning, "The dialog is never shown.\n"),
        (
            Channel::Code,
            "game.py\ndef attack(sector):\n    return \"回",
        ),
    ];
    let records =
        build_streaming_race(deltas.map(|(channel, text)| (channel, text.to_owned()))).records;
    for (name, keys) in [
        ("panes", ""),
        ("zoom", "2z"),
        ("presenter", "b"),
        ("help", "?"),
        ("hint", "2hTry the dialog"),
        ("fork", "2f"),
    ] {
        assert_snapshot!(name, render_after_keys(create_live_screen(&records), keys));
    }
}

#[test]
fn finished_race_matches_snapshots() {
    let mut records = run_builder::build_race().records;
    records.push(EventRecord {
        elapsed_ms: records.last().unwrap().elapsed_ms,
        track_index: None,
        event: Event::RunFinished { interrupted: false },
    });
    assert_snapshot!(
        "verdict",
        render_after_keys(create_live_screen(&records), "")
    );
    assert_snapshot!(
        "replay",
        render_after_keys(create_replay_screen(&records), "\x1b[")
    );
    let tabs = [
        ("checks", "\r"),
        ("prompt", "2p"),
        ("tools", "2t↓"),
        ("files", "2d"),
        ("memory", "2m"),
        ("charts", "s"),
        ("diagnosis", "2s→"),
    ];
    for (name, keys) in tabs {
        assert_snapshot!(
            name,
            render_after_keys(create_replay_screen(&records), keys)
        );
    }
}

#[test]
fn question_matches_snapshot() {
    let mut builder = build_running_race();
    let findings = vec!["1.1 The tests pass: 500 != 400".to_owned()];
    let recommendation = "Approve only what the task calls for.".to_owned();
    builder.emit_after(
        0,
        Event::Asked(Question {
            topic: QuestionTopic::Approval,
            text: "shell rm -rf build".to_owned(),
            findings,
            recommendation,
        }),
    );
    assert_snapshot!(
        "question",
        render_after_keys(create_live_screen(&builder.records), "")
    );
}

#[test]
fn many_trials_and_many_tracks_match_snapshots() {
    assert_snapshot!(
        "trials",
        render_after_keys(
            create_replay_screen(&run_builder::build_experiment(6).records),
            "→↓"
        )
    );
    assert_snapshot!(
        "totals",
        render_after_keys(
            create_replay_screen(&run_builder::build_experiment(6).records),
            "b"
        )
    );
    let mut builder = RunBuilder::new(run_builder::create_run_info("eight", &["game"]));
    for number in 1..=8 {
        builder
            .start_track(run_builder::create_track_info(
                "game",
                &format!("track-{number}"),
                1,
            ))
            .start_iteration()
            .add_reply();
        if number % 3 == 0 {
            builder.finish_track(StopReason::Passed, run_builder::ACCEPTED);
        }
    }
    assert_snapshot!(
        "eight_tracks",
        render_after_keys(create_live_screen(&builder.records), "")
    );
    assert_snapshot!(
        "eight_tracks_big",
        render_after_keys(create_live_screen(&builder.records), "b")
    );
}

fn look_up_pricing(model: &str) -> Result<(ReplySource, Option<Rates>), String> {
    match model {
        "lab/coder" => Ok((ReplySource::Live, Some(run_builder::RATES))),
        "lab/coder-mini" => Ok((ReplySource::Live, None)),
        _ => Err("lab needs a key.".to_owned()),
    }
}

async fn create_launcher() -> Launcher {
    let (sender, discovery) = tokio::sync::oneshot::channel();
    sender
        .send(
            ["lab/coder", "lab/coder-mini", "lab/writer"]
                .map(str::to_owned)
                .to_vec(),
        )
        .unwrap();
    let scenarios = ["slugify", "roman"]
        .map(|name| (name.to_owned(), Scenario::load_bundled(name).unwrap()))
        .to_vec();
    let choices = Choices {
        scenarios,
        ..Choices::from_bundled(None).unwrap()
    };
    let mut launcher = Launcher::new(choices, discovery, Box::new(look_up_pricing));
    launcher.wait_for_update().await;
    launcher
}

#[tokio::test]
async fn launcher_shows_spending_cap_or_model_error_before_start() {
    for (keys, expected) in [
        ("\t\r", "spending stops at $4.00"),
        (
            "\t↓\r",
            "spending stops at $4.00 at an assumed price ($5 in, $25 out",
        ),
        ("\t↓↓", "✗ lab needs a key."),
        ("\t↓↓\r", "✗ lab needs a key."),
    ] {
        let mut launcher = create_launcher().await;
        press_keys(&mut launcher, keys);
        let screen = render_screen(&mut launcher, 200, 50).to_string();
        assert!(screen.contains(expected), "{screen}");
    }
}

#[tokio::test]
async fn past_run_shows_its_result() {
    let mut launcher = create_launcher().await;
    let directory = std::path::Path::new("assets/recordings/brackets");
    launcher.runs = vec![SavedRun::new(
        directory.into(),
        twintrack::events::log::read_run_info(directory).unwrap(),
    )];
    press_keys(&mut launcher, "\t\t\t");
    launcher.wait_for_update().await;
    let local_time = regex::Regex::new("[0-9]{2}-[0-9]{2} [0-9]{2}:[0-9]{2}").unwrap();
    assert_snapshot!(
        "launcher_past",
        local_time.replace_all(&render_at_both_sizes(&mut launcher), "MM-DD hh:mm")
    );
}

#[test]
fn waiting_or_failed_track_shows_its_state_and_no_score() {
    let mut builder = build_running_race();
    builder.emit_after(
        0,
        Event::Retry {
            reason: "overloaded".to_owned(),
            attempt: 1,
            max_attempts: 5,
            wait_ms: 4000,
        },
    );
    assert!(
        render_screen(&mut create_live_screen(&builder.records), 80, 24)
            .to_string()
            .contains("↻ retrying")
    );
    builder.emit_after(
        0,
        Event::Stopped {
            stop: StopReason::Error,
            reason: "overloaded".to_owned(),
            delivered: None,
            cause: None,
        },
    );
    assert!(
        render_screen(&mut create_live_screen(&builder.records), 80, 24)
            .to_string()
            .contains("spec -/4")
    );
}

#[tokio::test]
async fn launcher_takes_clicks() {
    let mut launcher = create_launcher().await;
    for expected in [
        "Roman",
        "none chosen",
        "lab/coder-mini",
        "2 harness",
        "● skills",
    ] {
        click_text(&mut launcher, expected);
    }
    press_keys(&mut launcher, "\x1ba");
    let choices = &launcher.choices;
    assert_eq!(
        (
            choices.get_selected_scenario().0.as_str(),
            &choices.models[..]
        ),
        ("roman", &["lab/coder-mini".to_owned()][..])
    );
    let tracks: Vec<_> = choices
        .tracks
        .iter()
        .map(|track| track.format_name())
        .collect();
    assert_eq!(tracks, ["raw", "harness-without-skills", "agent"]);
}

#[tokio::test]
async fn launcher_matches_snapshots() {
    for (name, keys) in [
        ("launcher", ""),
        ("launcher_models", "\tcod "),
        ("launcher_parts", "\t\te↓↓ "),
        ("launcher_task", "↓↓\rSort a list"),
    ] {
        let mut launcher = create_launcher().await;
        press_keys(&mut launcher, keys);
        assert_snapshot!(name, render_at_both_sizes(&mut launcher));
    }
}

#[test]
fn track_clock_stops_while_waiting_for_user() {
    let mut builder = build_running_race();
    let render_clock_row = |builder: &RunBuilder| {
        render_screen(&mut create_replay_screen(&builder.records), 200, 50)
            .to_string()
            .lines()
            .nth(2)
            .unwrap()
            .to_owned()
    };
    let before = render_clock_row(builder.emit_after(0, Event::Paused(true)));
    assert_eq!(
        render_clock_row(builder.emit_after(60_000, Event::Notice("a minute later".to_owned()))),
        before
    );
}

#[test]
fn failed_spec_check_comes_first_on_screen_and_in_inspector() {
    let mut info = run_builder::create_run_info("one", &["game"]);
    info.scenarios[0].checks.reverse();
    let mut builder = RunBuilder::new(info);
    builder.add_trial(run_builder::create_track_info("game", "raw", 1), "-+++-");
    let mut race = create_replay_screen(&builder.records);
    let screen = render_screen(&mut race, 60, 18).to_string();
    assert!(
        screen.find("✗ 1.1").unwrap() < screen.find("✗ 2.4").unwrap(),
        "{screen}"
    );
    press_keys(&mut race, "\r");
    assert!(
        render_screen(&mut race, 80, 24)
            .to_string()
            .contains("# 1.1 The unit tests pass")
    );
}

#[test]
fn click_on_progress_bar_seeks() {
    let mut race = create_replay_screen(&run_builder::build_race().records);
    click_text(&mut race, "━━");
    assert!(race.run.tracks.iter().all(|track| track.stop.is_none()));
}

#[test]
fn tie_names_every_track() {
    let mut builder = RunBuilder::new(run_builder::create_run_info("four", &["game"]));
    for (name, outcomes) in [
        ("a", "-----"),
        ("b", run_builder::ACCEPTED),
        ("c", run_builder::ACCEPTED),
        ("d", run_builder::ACCEPTED),
    ] {
        builder.add_trial(run_builder::create_track_info("game", name, 1), outcomes);
    }
    let headline = twintrack::report::Summary::from_runs(&[builder.build_run()])
        .build_conclusion()
        .headline;
    assert!(
        headline.starts_with("b, c, d tied") && headline.ends_with("a fell behind."),
        "{headline}"
    );
}

#[test]
fn passing_and_failing_have_their_colours() {
    let screen = render_screen(
        &mut create_replay_screen(&run_builder::build_race().records),
        200,
        50,
    );
    for (symbol, colour) in [("✓", Color::Green), ("✗", Color::LightRed)] {
        let colours: Vec<_> = screen
            .buffer()
            .content
            .iter()
            .filter(|cell| cell.symbol() == symbol)
            .map(|cell| cell.fg)
            .collect();
        assert!(
            !colours.is_empty() && colours.iter().all(|actual| *actual == colour),
            "{symbol}: {colours:?}"
        );
    }
}

#[test]
fn scroll_position_is_kept_while_stream_grows() {
    let lines = |range: std::ops::Range<usize>| {
        range.map(|number| (Channel::Text, format!("line {number}\n")))
    };
    let records = build_streaming_race(lines(0..300)).records;
    let (sender, events) = tokio::sync::mpsc::unbounded_channel();
    let mut race = RaceScreen::new(EventSource::new_live(events));
    let runtime = tokio::runtime::Runtime::new().unwrap();
    let send_records = |race: &mut RaceScreen, records: &[EventRecord]| {
        for record in records {
            sender.send(record.clone()).unwrap();
        }
        runtime.block_on(race.wait_for_update());
    };
    send_records(&mut race, &records[..records.len() - 200]);
    press_keys(&mut race, "2↑↑↑");
    send_records(&mut race, &records[records.len() - 200..]);
    let screen = render_screen(&mut race, 80, 24).to_string();
    assert!(
        screen.contains("line 96") && !screen.contains("line 97"),
        "{screen}"
    );
    press_keys(&mut race, "G");
    assert!(
        render_screen(&mut race, 80, 24)
            .to_string()
            .contains("line 299")
    );
}

#[test]
fn search_finds_line_and_copy_takes_whole_text() {
    let mut builder = build_running_race();
    let output: String = (0..500).map(|number| format!("row {number}\n")).collect();
    builder.add_tool_call(
        "shell",
        serde_json::json!({ "command": "seq" }),
        true,
        &output,
    );
    let mut race = create_replay_screen(&builder.records);
    press_keys(&mut race, &format!("2t{}/ROW 321\r", "↓".repeat(30)));
    let screen = render_screen(&mut race, 80, 24);
    let marked = screen
        .buffer()
        .content
        .iter()
        .filter(|cell| cell.style() == Cell::EMPTY.style().bold().reversed());
    assert!(
        marked
            .map(Cell::symbol)
            .collect::<String>()
            .ends_with("row 321"),
        "{screen}"
    );
    press_keys(&mut race, "/w 49\rnnN");
    assert!(
        render_screen(&mut race, 80, 24)
            .to_string()
            .contains("3 of 11 matching lines")
    );
    assert!(
        matches!(press_keys(&mut race, "y"), Some(RaceEffect::Copy(text)) if text.contains(&output))
    );
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 24, rng_seed: proptest::test_runner::RngSeed::Fixed(7), ..ProptestConfig::default() })]

    #[test]
    fn any_chunking_draws_same_screen(text in "([a-z回 ]{0,30}|\n|```\n|\x1b\\[31m){0,40}", size in 1usize..9) {
        let characters: Vec<_> = text.chars().collect();
        let chunked = build_streaming_race(characters.chunks(size).map(|chunk| (Channel::Text, chunk.iter().collect())));
        let whole = build_streaming_race((!text.is_empty()).then_some((Channel::Text, text)));
        prop_assert_eq!(render_at_both_sizes(&mut create_replay_screen(&chunked.records)), render_at_both_sizes(&mut create_replay_screen(&whole.records)));
    }

    #[test]
    fn scrubbing_both_ways_ends_in_live_state(stops in prop::collection::vec(0u64..200_000, 1..6)) {
        let records = run_builder::build_race().records;
        let mut race = create_replay_screen(&records);
        for stop in stops {
            race.seek_to(stop);
            render_screen(&mut race, 80, 24);
        }
        race.seek_to(u64::MAX);
        prop_assert_eq!(&race.run, &create_live_screen(&records).run);
        prop_assert_eq!(&race.run, &records.into_iter().collect::<Run>());
    }

    /// A run from someone else may hold anything that parses.
    #[test]
    fn damaged_log_is_refused_or_shown_but_never_crashes(damage in prop::collection::vec((0usize..4, any::<prop::sample::Index>(), any::<prop::sample::Index>()), 1..30)) {
        let mut lines: Vec<_> = run_builder::build_race().records.iter().map(|record| serde_json::to_string(record).unwrap()).collect();
        let number = regex::Regex::new(r#"":[0-9]+([,}])"#).unwrap();
        for (kind, first_index, second_index) in damage {
            let first_index = 1 + first_index.index(lines.len() - 1);
            let second_index = 1 + second_index.index(lines.len() - 1);
            match kind {
                0 => lines.swap(first_index, second_index),
                1 => lines.insert(first_index, lines[second_index].clone()),
                _ => {
                    let extreme = ["0", "4294967295", "18446744073709551615"][second_index % 3];
                    let track = lines[first_index].find("\"event\"").unwrap() * (kind - 2);
                    let changed = number.replacen(&lines[first_index][track..], if track == 0 { 1 } else { 0 }, format!("\":{extreme}$1"));
                    let changed = format!("{}{changed}", &lines[first_index][..track]);
                    if serde_json::from_str::<EventRecord>(&changed).is_ok() {
                        lines[first_index] = changed;
                    }
                }
            }
        }
        let records = twintrack::events::log::parse_records((lines.join("\n") + "\n").as_bytes()).unwrap();
        let mut race = create_replay_screen(&records);
        press_keys(&mut race, "\tbz\r→→→→→→\x1b[←");
        let run: Run = records.into_iter().collect();
        let output_directory = tempfile::tempdir().unwrap();
        for format in <twintrack::report::export::ExportFormat as clap::ValueEnum>::value_variants() {
            let _ = twintrack::report::export::write_export(&run, *format, output_directory.path());
        }
        prop_assert!(twintrack::report::write_reports(&[run], output_directory.path()).is_ok());
    }

    #[test]
    fn arbitrary_keys_sizes_and_text_render_without_control_characters(
        keys in "[\r\t\x1b↑↓←→12zbdmptsfh/nNgG?\\[\\] x]{0,25}", width in 60u16..220, height in 18u16..60, run_index in 0usize..3,
    ) {
        let records = [run_builder::build_hostile_run, build_running_race, || run_builder::build_experiment(3)][run_index]().records;
        for mut race in [create_live_screen(&records), create_replay_screen(&records)] {
            for key in keys.chars() {
                press_keys(&mut race, &key.to_string());
                let screen = render_screen(&mut race, width, height);
                prop_assert!(screen.buffer().content.iter().all(|cell| !cell.symbol().contains(char::is_control)));
            }
        }
    }
}
