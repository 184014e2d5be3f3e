//! A track's limits on cost, tokens, time and tool calls: pure functions of its state.

use crate::engine::termination::Termination;
use crate::events::{FailureCause, Rates, StopReason, Track, UsageTotals, count_repeats};
use crate::text;

/// The same call failing this many times, with no change in between, is thrashing.
pub const THRASHING_REPEAT_COUNT: usize = 4;

pub fn check_all_limits(track: &Track, now: u64) -> Result<(), Termination> {
    check_spending(track, UsageTotals::default())?;
    check_time(track, now).map(drop)
}

/// Tests the limits in the middle of a step, and returns the milliseconds that are left.
pub fn check_running_step(track: &Track, now: u64) -> Result<u64, Termination> {
    // What is already paid for is worth finishing, so spending interrupts only a call that adds to
    // it.
    let Some(call) = track.find_open_call() else {
        return check_time(track, now);
    };
    check_spending(track, UsageTotals::default())?;
    if call.is_agent_turn {
        return check_time(track, now);
    }
    // A silent provider may be reasoning, which is the track's time, or stalled, which is not.
    // So silence is counted only once output ends it.
    let limit_ms = track.info.limits.time_ms;
    if now.saturating_sub(call.last_output_at) >= limit_ms {
        let message = format!(
            "{} sent no output for the whole time limit of {}",
            call.model,
            text::format_duration(limit_ms)
        );
        return Err(Termination::from_provider_error(message));
    }
    check_time(track, call.last_output_at)?;
    Ok(limit_ms.saturating_sub(track.get_working_ms(now)))
}

/// Tests the limits on cost and tokens, with `next_call` added to what the track has spent.
pub fn check_spending(track: &Track, next_call: UsageTotals) -> Result<(), Termination> {
    let limits = track.info.limits;
    let totals: UsageTotals = [track.sum_usage(), next_call].into_iter().sum();
    let verb = if next_call == UsageTotals::default() {
        "reached"
    } else {
        "has no room for another call under"
    };
    let describe_limit = |limit: String| format!("{verb} its limit of {limit}");
    if totals.estimate_total_cost() >= limits.cost_usd {
        return Err(Termination::from_model_failure(
            StopReason::Budget,
            describe_limit(text::format_dollars(limits.cost_usd)),
        ));
    }
    if totals.estimate_total_tokens() >= limits.tokens {
        let message = describe_limit(format!("{} tokens", text::format_tokens(limits.tokens)));
        return Err(Termination::from_model_failure(StopReason::Budget, message));
    }
    // The true cost may be far lower, so this stop says nothing about the model.
    if totals.estimate_limited_cost() >= limits.cost_usd {
        let message = format!(
            "{} at the assumed price of {}; \
             set `price` under [models.\"{}\"] in the configuration, or raise --max-cost",
            describe_limit(text::format_dollars(limits.cost_usd)),
            Rates::ASSUMED,
            track
                .calls
                .iter()
                .rfind(|call| call.rates.is_none())
                .map_or(&track.info.model, |call| &call.model),
        );
        return Err(Termination::new_failure(
            StopReason::Budget,
            FailureCause::User,
            message,
        ));
    }
    Ok(())
}

/// Returns the milliseconds of working time that are left at `now`.
fn check_time(track: &Track, now: u64) -> Result<u64, Termination> {
    let limit_ms = track.info.limits.time_ms;
    match limit_ms.saturating_sub(track.get_working_ms(now)) {
        0 => Err(Termination::from_model_failure(
            StopReason::Budget,
            format!("reached its limit of {}", text::format_duration(limit_ms)),
        )),
        remaining_ms => Ok(remaining_ms),
    }
}

/// Fails if this iteration's tool calls, with `next_call_count` more, exceed the limit.
pub fn check_tool_call_count(track: &Track, next_call_count: usize) -> Result<(), Termination> {
    let call_count = track
        .iter_tool_uses()
        .rev()
        .take_while(|(step, _)| step.iteration == track.iteration)
        .count();
    let limit = track.info.limits.tool_calls;
    if call_count + next_call_count > limit as usize {
        let message = format!("reached its limit of {limit} tool calls in an iteration");
        return Err(Termination::from_model_failure(StopReason::Budget, message));
    }
    Ok(())
}

/// Fails if the latest tool call has now failed in the same way too often in this iteration.
pub fn check_thrashing(track: &Track) -> Result<(), Termination> {
    let Some((_, last_call)) = track
        .iter_tool_uses()
        .next_back()
        .filter(|(_, call)| call.has_failed())
    else {
        return Ok(());
    };
    let calls = track
        .iter_tool_uses()
        .filter(|(step, _)| step.iteration == track.iteration)
        .map(|(_, call)| call);
    match count_repeats(calls).pop() {
        Some(count @ THRASHING_REPEAT_COUNT..) => {
            let message = format!("the same `{}` call failed {count} times", last_call.name);
            Err(Termination::from_model_failure(
                StopReason::Thrashing,
                message,
            ))
        }
        _ => Ok(()),
    }
}
