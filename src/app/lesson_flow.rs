//! An interactive lesson: predict, watch a race fail, make one change, and race again.

use std::sync::Arc;

use super::controller::{App, FlowExit, Route};
use super::lesson_text::{SCRIPTED_NOTICE, format_heading, format_measurements};
use super::session::RunSession;
use crate::events::Run;
use crate::exercises::{LEARNER_TRACK, Lesson, LessonChange};
use crate::text;
use crate::tui::race::Captions;
use crate::tui::{Card, Quit};

impl App<'_> {
    /// Runs lessons until the user leaves the menu. `selected_index` starts that lesson directly.
    pub async fn show_lesson_menu(
        &mut self,
        lessons: &[Lesson],
        mut selected_index: Option<usize>,
    ) -> Result<(), Quit> {
        let mut error_message = None;
        let mut completed = vec![false; lessons.len()];
        let mut cursor = 0;
        loop {
            if selected_index.is_none() {
                let mut menu = create_menu(lessons, &completed, error_message.take());
                menu.cursor = cursor;
                selected_index = self.tui.show_screen(&mut menu).await?;
            }
            let Some(index) = selected_index.take() else {
                return Ok(());
            };
            cursor = index;
            match self
                .run_lesson(&lessons[index], lessons.get(index + 1))
                .await
            {
                Ok(()) => {
                    completed[index] = true;
                    if index + 1 < lessons.len() {
                        selected_index = Some(index + 1);
                    }
                }
                Err(FlowExit::Back) => {}
                Err(FlowExit::Quit) => return Err(Quit),
                Err(FlowExit::Failed(error)) => {
                    error_message = Some(format!("The lesson cannot run: {error:#}"))
                }
            }
        }
    }

    async fn run_lesson(
        &mut self,
        lesson: &Lesson,
        next_lesson: Option<&Lesson>,
    ) -> Result<(), FlowExit> {
        let outline = &lesson.outline;
        let first_run = self.run_prediction(lesson).await?;
        let mut titles: Vec<_> = outline
            .changes
            .iter()
            .map(|change| change.title.clone())
            .collect();
        loop {
            let question = format!("{}\n\n`Choose one change.`", outline.goal);
            let index = self.ask_choice(lesson, question, &titles).await?;
            let change = &outline.changes[index];
            let diff = text::format_code_block(&lesson.format_diff(change)?, "diff");
            let body = format!("{}\n\n{diff}", change.title);
            let mut proposal =
                Card::new(format_heading(lesson), body, ["Race it", "Choose another"]);
            if self.tui.show_screen(&mut proposal).await? != Some(0) {
                continue;
            }
            let changed_run = self.run_attempt(lesson, Some(change)).await?;
            let table = format_measurements(&[("before", &first_run), ("after", &changed_run)]);
            if change.is_effective {
                let body = format!(
                    "`✓ That helped.` {}\n\n{table}\n\n`The idea:` {}",
                    change.title, outline.idea
                );
                let label = match next_lesson {
                    Some(next_lesson) => format!("Next: {}", next_lesson.manifest.title),
                    None => "Back to the menu".to_owned(),
                };
                self.ask_choice(lesson, body, &[label]).await?;
                return Ok(());
            }
            let body = format!(
                "`✗ That did not help.` {}\n\n{table}\n\n{}",
                change.title, change.attempt.result
            );
            self.ask_choice(lesson, body, &["Choose again"]).await?;
            titles[index] = format!("{} (tried)", change.title);
        }
    }

    /// Asks for a prediction, runs the unchanged race and explains its result.
    async fn run_prediction(&mut self, lesson: &Lesson) -> Result<Run, FlowExit> {
        let outline = &lesson.outline;
        let question = format!(
            "{}\n\n`Predict:` {}",
            outline.setup.trim(),
            outline.question
        );
        let predicted_index = self
            .ask_choice(lesson, question, &outline.predictions)
            .await?;
        let run = self.run_attempt(lesson, None).await?;
        let actual = &outline.predictions[outline.answer - 1];
        let verdict = if predicted_index + 1 == outline.answer {
            format!("`✓ Your prediction held:` {actual}")
        } else {
            let predicted = &outline.predictions[predicted_index];
            format!("`✗ You predicted:` {predicted}\n\n`What happened:` {actual}")
        };
        let table = format_measurements(&[(LEARNER_TRACK, &run)]);
        let body = format!("{verdict}\n\n{table}\n\n{}", outline.cause.trim());
        self.ask_choice(lesson, body, &["Change one thing"]).await?;
        Ok(run)
    }

    async fn ask_choice(
        &mut self,
        lesson: &Lesson,
        body: String,
        choices: &[impl AsRef<str>],
    ) -> Result<usize, FlowExit> {
        let mut card = Card::new(
            format_heading(lesson),
            body,
            choices.iter().map(AsRef::as_ref),
        );
        self.tui.show_screen(&mut card).await?.ok_or(FlowExit::Back)
    }

    /// Repeats the race until it has the outcome that the lesson's text describes.
    async fn run_attempt(
        &mut self,
        lesson: &Lesson,
        change: Option<&LessonChange>,
    ) -> Result<Run, FlowExit> {
        let attempt = lesson.get_attempt(change);
        loop {
            let plan = lesson.create_plan(change, true)?;
            let catalog = Arc::clone(&self.catalog);
            let (session, _directory) =
                RunSession::start_temporary_run(plan, catalog, self.global_options).await?;
            let captioned_attempt = attempt.clone();
            let captions: Captions = Box::new(move |run| captioned_attempt.find_caption(run));
            let (outcome, route) = self.watch_session(session, Some(captions)).await;
            if matches!(route, Route::Quit) {
                return Err(FlowExit::Quit);
            }
            if attempt.matches_run(&outcome.run) {
                return Ok(outcome.run);
            }
            let caption = attempt.find_caption(&outcome.run).unwrap_or_default();
            self.ask_choice(lesson, caption, &["Race again"]).await?;
        }
    }
}

fn create_menu(lessons: &[Lesson], completed: &[bool], error_message: Option<String>) -> Card {
    let introduction = "Predict, watch it go wrong, change one thing, and see the difference.";
    let body = error_message.unwrap_or_else(|| format!("{introduction}\n\n{SCRIPTED_NOTICE}"));
    let choices = lessons.iter().zip(completed).map(|(lesson, is_completed)| {
        let mark = if *is_completed { "✓" } else { " " };
        format!(
            "{:24}{mark} {}",
            lesson.manifest.title, lesson.manifest.description
        )
    });
    Card::new("Learn", body, choices)
}
