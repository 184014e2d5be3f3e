//! `twintrack learn`.

use clap::Args;
use color_eyre::eyre::{Result, eyre};

use crate::app::lesson_text::print_lesson;
use crate::app::output::{CommandExit, print_line};
use crate::app::{App, GlobalOptions};
use crate::exercises::Lesson;
use crate::text;
use crate::tui::Quit;

#[derive(Args)]
pub struct LearnOptions {
    /// A lesson's name or number [default: the menu]
    #[arg(value_name = "LESSON")]
    lesson: Option<String>,
    /// Print the lesson with this change, instead of the effective one
    #[arg(long, value_name = "N", requires = "lesson")]
    change: Option<usize>,
}

pub(super) async fn execute_command(
    options: &LearnOptions,
    global_options: &GlobalOptions,
) -> Result<CommandExit> {
    let lessons = Lesson::load_all()?;
    let selected_index = options
        .lesson
        .as_deref()
        .map(|argument| find_lesson(&lessons, argument))
        .transpose()?;
    if global_options.has_screen() && options.change.is_none() {
        let mut app = App::open_terminal(global_options, global_options.load_catalog()?)?;
        let (Ok(()) | Err(Quit)) = app.show_lesson_menu(&lessons, selected_index).await;
        return Ok(CommandExit::Done);
    }
    if let Some(index) = selected_index {
        return print_lesson(&lessons[index], options.change, global_options).await;
    }
    for Lesson {
        number,
        name,
        manifest,
        ..
    } in &lessons
    {
        print_line(format!("{number}  {name:18}  {}", manifest.description));
    }
    print_line("\nStart one with `twintrack learn NAME`. They need no key and no network.");
    Ok(CommandExit::Done)
}

fn find_lesson(lessons: &[Lesson], argument: &str) -> Result<usize> {
    lessons
        .iter()
        .position(|lesson| lesson.name == argument || lesson.number.to_string() == argument)
        .ok_or_else(|| {
            let names: Vec<_> = lessons.iter().map(|lesson| lesson.name).collect();
            eyre!(
                "there is no lesson `{argument}`.{} Lessons: {}.",
                text::format_suggestion(argument, names.clone()),
                names.join(", ")
            )
        })
}
