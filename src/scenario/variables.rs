//! Catches a misspelt `$CHECKS`, `$HOLDOUT` or `$JUNIT`. A shell reads it as empty, so every track
//! would fail.

use std::collections::{BTreeMap, BTreeSet};

use color_eyre::eyre::{Result, bail};

use super::check::Check;

const PROVIDED_VARIABLES: [&str; 3] = ["CHECKS", "HOLDOUT", "JUNIT"];
const SUFFIXES: [&str; 6] = ["DIR", "FOLDER", "PATH", "FILE", "XML", "REPORT"];

/// `env` holds the variables that the scenario sets.
pub(super) fn validate_variables(check: &Check, env: &BTreeMap<String, String>) -> Result<()> {
    let Check { id, holdout, .. } = check;
    let run = check.get_shell_line();
    let assigned_names = collect_assigned_variables(run);
    let mut unset = iter_expanded_variables(run)
        .filter(|name| !env.contains_key(*name) && !assigned_names.contains(name));
    if let Some((name, intended_name)) =
        unset.find_map(|name| Some((name, find_intended_variable(name)?)))
        && !evaluates_external_code(run)
    {
        bail!(
            "check {id}: nothing sets `${name}`. Did you mean `${intended_name}`? If not, write `${{{name}:-}}`."
        );
    }
    if !holdout
        && run
            .split('$')
            .skip(1)
            .any(|rest| parse_leading_name(rest.trim_start_matches('{')) == "HOLDOUT")
    {
        bail!("check {id}: it reads $HOLDOUT, so it needs `holdout = true`");
    }
    Ok(())
}

fn find_intended_variable(name: &str) -> Option<&'static str> {
    let normalized_name = name.to_uppercase().replace('_', "");
    let stem = SUFFIXES
        .iter()
        .find_map(|suffix| normalized_name.strip_suffix(suffix))
        .unwrap_or(&normalized_name);
    let similar_name = PROVIDED_VARIABLES
        .into_iter()
        .find(|provided| strsim::osa_distance(stem, provided) <= 1);
    similar_name.filter(|provided| *provided != name)
}

/// Each `$NAME` and `${NAME}` that is not escaped or in single quotes.
fn iter_expanded_variables(line: &str) -> impl Iterator<Item = &str> {
    let (mut quote, mut is_escaped) = (None, false);
    line.char_indices().filter_map(move |(index, character)| {
        match (character, quote) {
            _ if std::mem::take(&mut is_escaped) => {}
            (_, Some(open)) if character == open => quote = None,
            ('\'' | '"', None) => quote = Some(character),
            (_, Some('\'')) => {}
            ('\\', _) => is_escaped = true,
            ('$', _) => return parse_variable(&line[index + 1..]),
            _ => {}
        }
        None
    })
}

/// `${NAME:-}` and the like expect a variable that is not set.
fn parse_variable(after_dollar: &str) -> Option<&str> {
    match after_dollar.strip_prefix('{') {
        Some(braced) => {
            Some(parse_leading_name(braced)).filter(|name| braced[name.len()..].starts_with('}'))
        }
        None => Some(parse_leading_name(after_dollar)),
    }
}

fn parse_leading_name(text: &str) -> &str {
    text.split(|character: char| !character.is_ascii_alphanumeric() && character != '_')
        .next()
        .unwrap_or_default()
}

fn split_commands(line: &str) -> impl Iterator<Item = &str> {
    line.split([';', '&', '|', '(', '\n']).map(str::trim)
}

/// The names that a line assigns, loops over or reads into.
fn collect_assigned_variables(line: &str) -> BTreeSet<&str> {
    let mut names = BTreeSet::new();
    for words in split_commands(line).map(str::split_whitespace) {
        names.extend(
            words
                .clone()
                .filter_map(|word| Some(word.split_once('=')?.0.trim_matches(['$', '{', ':']))),
        );
        names.extend(words.skip_while(|word| !["for", "read"].contains(word)));
    }
    names
}

fn evaluates_external_code(line: &str) -> bool {
    split_commands(line).any(|command| {
        [". ", "source ", "eval "]
            .iter()
            .any(|start| command.starts_with(start))
    })
}
