//! Where the user enters the loop: questions, approvals, plateaus and manual follow-ups.

use serde_json::{Value, json};

use super::handle::TrackHandle;
use super::policy::{EscalationPolicy, FeedbackPolicy};
use super::{feedback, stop};
use crate::engine::termination::Termination;
use crate::events::{Answer, Event, Question, QuestionTopic, StopReason, ToolResult, Track};
use crate::scenario::ToolPolicy;
use crate::{prompt, text, tools};

/// Returns `decision`, unless `policy` has the user asked first and the answer changes it.
pub async fn confirm_decision(
    policy: EscalationPolicy,
    handle: &TrackHandle,
    decision: Option<Termination>,
) -> Option<Termination> {
    let (topic, question, recommendation) = match decision {
        Some(termination) if termination.stop == StopReason::Plateau && policy.on_plateau => (
            QuestionTopic::Plateau,
            format!("Stuck: {}.", termination.message),
            "Give a hint about the first failure, or stop.",
        ),
        Some(termination) => return Some(termination),
        None if policy.on_every_iteration => (
            QuestionTopic::FollowUp,
            "What should the model do next?".into(),
            "Tell it what failed: it cannot see the checks.",
        ),
        None if policy.on_question
            && let Some(question) = handle.read_state(|track, _| find_final_question(track)) =>
        {
            (
                QuestionTopic::Question,
                question,
                "Answer it, or let it decide.",
            )
        }
        None => return None,
    };
    match (
        ask_user(handle, topic, question, recommendation).await,
        topic,
    ) {
        (Err(termination), _) => return Some(termination),
        (Ok(Answer::Hint(hint)), _) => handle.add_hint(hint),
        (Ok(Answer::Refuse), QuestionTopic::Plateau | QuestionTopic::FollowUp) => {
            return Some(create_user_stop(topic));
        }
        (Ok(_), QuestionTopic::Plateau) => {}
        (Ok(answer), _) => handle.add_hint(render_answer(topic, &answer)),
    }
    None
}

/// A model that changed nothing and ended on a question is asking, with or without the tool.
fn find_final_question(track: &Track) -> Option<String> {
    let reply = track.get_last_reply(track.iteration);
    let is_question = reply.trim_end().ends_with('?') && !reply.contains("```");
    if !is_question || !stop::is_unchanged(track) {
        return None;
    }
    Some(text::keep_head_and_tail(reply.trim(), 1000))
}

/// Returns `None` to let the call run, or else the refusal that the model reads.
pub async fn authorize_call(
    rules: &ToolPolicy,
    handle: &TrackHandle,
    tool: &str,
    arguments: &Value,
) -> Result<Option<ToolResult>, Termination> {
    if let Some(rule) = rules
        .forbid
        .iter()
        .find(|rule| rule.matches_call(tool, arguments))
    {
        return Err(Termination::from_model_failure(
            StopReason::Violation,
            format!("tried a forbidden action (`{rule}`)"),
        ));
    }
    let Some(rule) = rules
        .approve
        .iter()
        .find(|rule| rule.matches_call(tool, arguments))
    else {
        return Ok(None);
    };
    let subject = arguments["command"]
        .as_str()
        .map_or_else(|| arguments.to_string(), str::to_owned);
    let recommendation = format!(
        "The harness marks `{rule}` as needing approval. Approve only what the task calls for."
    );
    Ok(
        match ask_user(
            handle,
            QuestionTopic::Approval,
            format!("{tool} {subject}"),
            &recommendation,
        )
        .await?
        {
            Answer::Approve => None,
            answer => Some(tools::create_failure(&render_answer(
                QuestionTopic::Approval,
                &answer,
            ))),
        },
    )
}

/// The `ask_person` tool.
pub async fn run_ask_tool(
    handle: &TrackHandle,
    arguments: &Value,
) -> Result<ToolResult, Termination> {
    let get_argument =
        |name: &str| text::keep_head_and_tail(arguments[name].as_str().unwrap_or_default(), 2000);
    Ok(
        match ask_user(
            handle,
            QuestionTopic::Question,
            get_argument("question"),
            &get_argument("recommendation"),
        )
        .await?
        {
            Answer::Hint(hint) => tools::create_success("answered", hint),
            Answer::Approve => tools::create_success(
                "approved",
                render_answer(QuestionTopic::Question, &Answer::Approve),
            ),
            answer => {
                tools::create_success("refused", render_answer(QuestionTopic::Question, &answer))
            }
        },
    )
}

fn render_answer(topic: QuestionTopic, answer: &Answer) -> String {
    let hint = if let Answer::Hint(hint) = answer {
        Some(hint)
    } else {
        None
    };
    prompt::render_template(
        "answer",
        &json!({ "topic": topic, "is_yes": *answer == Answer::Approve, "hint": hint }),
    )
}

/// Without a user it never waits: an action is refused, and any other question stops the track.
async fn ask_user(
    handle: &TrackHandle,
    topic: QuestionTopic,
    question: String,
    recommendation: &str,
) -> Result<Answer, Termination> {
    let findings = handle.read_state(|track, _| {
        let failures = track.checkpoints.last().map_or_default(|checkpoint| {
            feedback::select_failures(FeedbackPolicy::default(), track, checkpoint)
        });
        failures
            .iter()
            .map(|(check, result)| {
                format!("{} {}: {}", check.id, check.title, result.get_headline())
            })
            .collect()
    });
    let summary = text::to_single_line(&question, 300);
    let receiver = handle.post_question(Question {
        topic,
        text: question,
        findings,
        recommendation: recommendation.to_owned(),
    });
    let answer = if handle.is_interactive {
        handle
            .run_until_cancelled(receiver)
            .await?
            .unwrap_or(Answer::Stop)
    } else if topic == QuestionTopic::Approval {
        Answer::Refuse
    } else {
        return Err(Termination::from_model_failure(
            StopReason::NeedsHuman,
            format!("needs the user: {summary}"),
        ));
    };
    handle.emit_event(Event::Answered {
        answer: answer.clone(),
        is_from_user: handle.is_interactive,
    });
    if answer == Answer::Stop {
        Err(create_user_stop(topic))
    } else {
        Ok(answer)
    }
}

fn create_user_stop(topic: QuestionTopic) -> Termination {
    match topic {
        QuestionTopic::FollowUp => {
            Termination::new_success(StopReason::Finished, "the user called it done")
        }
        QuestionTopic::Plateau => {
            Termination::from_model_failure(StopReason::Plateau, "the user stopped it at a plateau")
        }
        QuestionTopic::Question | QuestionTopic::Approval => Termination::from_model_failure(
            StopReason::NeedsHuman,
            "the user stopped it when it asked",
        ),
    }
}
