//! Model prices: the user's configured ones, and the dated lists in `assets/prices`.

use jiff::Timestamp;
use jiff::civil::{Date, Time, Weekday};
use jiff::tz::TimeZone;
use schemars::JsonSchema;
use serde::Deserialize;
use strum::Display;

use crate::assets;
use crate::events::Rates;

/// Dollars per million tokens. Cache reads and writes cost the same as other input unless they are
/// given.
#[derive(Clone, Copy, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Price {
    input: Dollars,
    cached_input: Option<Dollars>,
    cache_write: Option<Dollars>,
    output: Dollars,
}

#[derive(Clone, Copy, Debug, Deserialize, JsonSchema)]
#[serde(try_from = "f64")]
struct Dollars(f64);

impl TryFrom<f64> for Dollars {
    type Error = &'static str;

    fn try_from(amount: f64) -> Result<Self, Self::Error> {
        if (0.0..=1e9).contains(&amount) {
            Ok(Self(amount))
        } else {
            Err("expected dollars per million tokens, 0 or more")
        }
    }
}

impl Price {
    pub fn to_rates(self) -> Rates {
        Rates {
            input: self.input.0,
            cached_input: self.cached_input.unwrap_or(self.input).0,
            cache_write: self.cache_write.unwrap_or(self.input).0,
            output: self.output.0,
        }
    }
}

#[derive(Clone, Copy, Debug, Deserialize, JsonSchema, Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum PriceList {
    Anthropic,
    Deepseek,
    Google,
    Groq,
    Openai,
    Openrouter,
}

#[derive(Deserialize)]
struct PriceTable {
    models: Vec<ModelListing>,
}

#[derive(Deserialize)]
pub struct ModelListing {
    names: NameMatcher,
    pub context_window: Option<u64>,
    /// The last applicable entry is used.
    prices: Vec<ConditionalPrice>,
}

#[derive(Deserialize)]
struct ConditionalPrice {
    from: Option<Date>,
    /// In UTC, like the other conditions.
    hours: Option<(Time, Time)>,
    #[serde(default)]
    weekdays_only: bool,
    /// If the prompt exceeds this many tokens, this price applies to the whole call.
    #[serde(rename = "above")]
    above_tokens: Option<u64>,
    price: Price,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum NameMatcher {
    Equals(String),
    StartsWith(String),
    EndsWith(String),
    Contains(String),
    Regex(String),
    Or(Vec<NameMatcher>),
    And(Vec<NameMatcher>),
    Not(Box<NameMatcher>),
}

impl PriceList {
    pub fn find_listing(self, model: &str) -> Option<ModelListing> {
        let model = model.to_lowercase();
        self.load_table()
            .ok()?
            .models
            .into_iter()
            .find(|listing| listing.names.matches_name(&model))
    }

    fn load_table(self) -> serde_json::Result<PriceTable> {
        serde_json::from_str(assets::get_text(&format!("prices/{self}.json")))
    }
}

impl ModelListing {
    pub fn get_rates(&self, input_tokens: u64, time: Timestamp) -> Option<Rates> {
        let now = TimeZone::UTC.to_datetime(time);
        let is_applicable = |conditional: &&ConditionalPrice| {
            let is_within_hours = |(start, end)| {
                if start <= end {
                    (start..end).contains(&now.time())
                } else {
                    !(end..start).contains(&now.time())
                }
            };
            conditional.from.is_none_or(|from| now.date() >= from)
                && conditional.hours.is_none_or(is_within_hours)
                && !(conditional.weekdays_only
                    && matches!(now.weekday(), Weekday::Saturday | Weekday::Sunday))
                && conditional
                    .above_tokens
                    .is_none_or(|above| input_tokens > above)
        };
        Some(self.prices.iter().rfind(is_applicable)?.price.to_rates())
    }
}

impl NameMatcher {
    fn matches_name(&self, name: &str) -> bool {
        match self {
            Self::Equals(text) => name == text,
            Self::StartsWith(text) => name.starts_with(text),
            Self::EndsWith(text) => name.ends_with(text),
            Self::Contains(text) => name.contains(text),
            Self::Regex(pattern) => {
                regex::Regex::new(pattern).is_ok_and(|regex| regex.is_match(name))
            }
            Self::Or(clauses) => clauses.iter().any(|clause| clause.matches_name(name)),
            Self::And(clauses) => clauses.iter().all(|clause| clause.matches_name(name)),
            Self::Not(clause) => !clause.matches_name(name),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn dates_hours_and_prompt_size_pick_price() {
        let listing: ModelListing = serde_json::from_str(
            r#"{"names": {"equals": "m"}, "prices": [
                {"price": {"input": 1, "output": 1}},
                {"from": "2027-01-01", "price": {"input": 2, "output": 1}},
                {"from": "2027-01-01", "above": 1000, "price": {"input": 3, "output": 1}},
                {"hours": ["01:00:00", "04:00:00"], "weekdays_only": true, "price": {"input": 4, "output": 1}},
                {"from": "2028-01-01", "hours": ["16:30:00", "00:30:00"], "price": {"input": 5, "output": 1}}]}"#,
        )
        .unwrap();
        for (time, tokens, input) in [
            ("2026-12-31T23:59Z", 1001, 1.0),
            ("2027-01-01T00:00Z", 1000, 2.0),
            ("2027-01-01T00:00Z", 1001, 3.0),
            ("2027-01-01T01:00Z", 0, 4.0),
            ("2027-01-01T04:00Z", 0, 2.0),
            ("2027-01-02T01:00Z", 0, 2.0),
            ("2028-01-02T00:10Z", 0, 5.0),
        ] {
            assert_eq!(
                listing
                    .get_rates(tokens, time.parse().unwrap())
                    .unwrap()
                    .input,
                input,
                "{time}"
            );
        }
    }

    #[test]
    fn every_bundled_list_parses_and_its_patterns_compile() {
        fn compile_patterns(clause: &NameMatcher) {
            match clause {
                NameMatcher::Regex(pattern) => drop(regex::Regex::new(pattern).unwrap()),
                NameMatcher::Or(clauses) | NameMatcher::And(clauses) => {
                    for clause in clauses {
                        compile_patterns(clause);
                    }
                }
                NameMatcher::Not(clause) => compile_patterns(clause),
                _ => {}
            }
        }
        for name in assets::list_names("assets/prices") {
            let list: PriceList = serde_json::from_value(name.into()).unwrap();
            for listing in list.load_table().unwrap().models {
                compile_patterns(&listing.names);
            }
        }
    }
}
