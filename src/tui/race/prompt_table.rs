//! Compares the tracks' opening prompts, part by part.

use crate::events::Track;
use crate::text;
use crate::tui::widgets::format_column;

/// Formats a table with one row per prompt part and one column per track.
pub fn format_tokens_by_part(tracks: &[&Track]) -> String {
    let prompts: Vec<_> = tracks
        .iter()
        .map(|track| track.get_opening_prompt())
        .collect();
    let mut names: Vec<&str> = Vec::new();
    for part in prompts.iter().copied().flatten() {
        if !names.contains(&&*part.name) {
            names.push(&part.name);
        }
    }
    let format_row = |name: &str, cells: Vec<String>, remark: &str| {
        format!(
            "{}{}  {remark}\n",
            format_column(name, 17),
            cells
                .iter()
                .map(|cell| format!("{cell:>12}"))
                .collect::<String>()
        )
    };
    let mut table = "# The first prompt, in estimated tokens\n\n".to_owned()
        + &format_row(
            "",
            tracks
                .iter()
                .map(|track| text::truncate_middle(&track.info.name, 11))
                .collect(),
            "",
        );
    for name in names {
        let parts: Vec<_> = prompts
            .iter()
            .map(|parts| parts.iter().find(|part| part.name == name))
            .collect();
        let remark = if parts.iter().all(|part| *part == parts[0]) {
            "same"
        } else {
            "differs"
        };
        table += &format_row(
            name,
            parts
                .iter()
                .map(|part| part.map_or("–".to_owned(), |part| part.tokens.to_string()))
                .collect(),
            remark,
        );
    }
    table
        + &format_row(
            "total",
            prompts
                .iter()
                .map(|parts| {
                    parts
                        .iter()
                        .map(|part| part.tokens)
                        .fold(0, u64::saturating_add)
                        .to_string()
                })
                .collect(),
            "",
        )
}
