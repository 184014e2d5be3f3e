//! The agent loop. Every harness runs this one function, and differs only in its [`Policy`].
//!
//! | Policy       | `raw`    | `harness`             | `ralph`               | `best-of-n`  |
//! |--------------|----------|-----------------------|-----------------------|--------------|
//! | `prompt`     | the spec | + rules, rubric       | + rules, PROGRESS.md  | the spec     |
//! | `tools`      | none     | all                   | all                   | none         |
//! | `has_gate`   | no       | yes                   | yes                   | yes          |
//! | `context`    |          | kept                  | reset                 | reset        |
//! | `workspace`  |          | kept                  | kept                  | reset        |
//! | `feedback`   |          | findings and memory   | none                  | none         |
//! | `stop`       | at once  | no new best (plateau) | no scored file change | at the limit |
//! | `escalation` | never    | on a question         | never                 | never        |
//! | `delivery`   | last     | best checkpoint       | last                  | best         |
//!
//! Every harness also stops when the gate passes, or at a limit.
//!
//! [`Policy`]: super::policy::Policy

use super::environment::TrackEnvironment;
use super::policy::Retention;
use super::worker::Worker;
use super::{escalation, feedback, stop};
use crate::engine::termination::Termination;
use crate::events::{Event, Phase};

pub async fn run_agent_loop(track: &TrackEnvironment, worker: &mut Worker) -> Termination {
    let TrackEnvironment {
        policy,
        handle,
        context,
        workspace,
        gate,
        ..
    } = track;
    let mut iteration = 0;
    loop {
        iteration += 1;
        handle.emit_event(Event::IterationStarted(iteration));

        let attempt = async {
            // Context: `harness` appends the findings and the memory to its conversation.
            // `ralph` starts a new one with the same prompt, and reads its own PROGRESS.md.
            handle.enter_phase(Phase::Context).await;
            if iteration > 1 && policy.workspace == Retention::Reset {
                workspace.reset_files().await?;
            }
            let interface = worker.get_interface();
            if iteration == 1 || policy.context == Retention::Reset {
                context.start_conversation(interface, workspace).await?;
            } else {
                context.continue_conversation(interface).await;
            }

            // Act: the worker calls tools until it replies without a call.
            // `raw` has no tools, so it replies once, and its code blocks become files.
            handle.enter_phase(Phase::Act).await;
            worker.run_turn(track).await
        };
        // After a limit, the work so far is still checked. After a provider error it is not.
        let mut interruption = handle.run_until_interrupted(attempt).await.err();
        if interruption.is_some() {
            worker.abort_turn(track).await;
        }

        // Check: the gate scores the files, and ignores what the worker says about them.
        handle.enter_phase(Phase::Check).await;
        let checkpoint = workspace.save_checkpoint(handle, |files| worker.mask_secrets(files));
        match checkpoint.await {
            Ok(files) if let Some(gate) = gate => {
                interruption = gate.score_checkpoint(files, interruption).await
            }
            Ok(_) => {} // `raw` has no gate: its files wait for the final scoring.
            Err(termination) => interruption = interruption.or(Some(termination)),
        }

        // Remember: log each attempt with its score. The next Context phase gives the same text
        // to the model.
        handle.enter_phase(Phase::Remember).await;
        if policy.feedback.has_memory {
            let memory =
                handle.read_state(|state, _| feedback::render_memory(policy.feedback, state));
            handle.emit_event(Event::Memory(memory));
        }

        // Decide: a pure function of scores, spending and time; `raw` always stops here.
        // If the policy escalates, the user is asked and can override the decision.
        let decision = handle
            .read_state(|state, now| stop::decide_stop(&policy.stop, state, now, interruption));
        if let Some(termination) =
            escalation::confirm_decision(policy.escalation, handle, decision).await
        {
            return termination;
        }
    }
}
