//! Agent Skills: a directory with a SKILL.md whose front matter names and describes it.

use std::collections::BTreeMap;

use color_eyre::eyre::{Result, bail, ensure};

use super::source::SourceDirectory;
use crate::files::{self, Files};

#[derive(Clone, Debug, PartialEq)]
pub struct Skill {
    pub name: String,
    pub description: String,
    pub body: String,
    /// Its whole directory; the model reads the rest on demand.
    pub files: Files,
}

impl Skill {
    /// The direct children of `skills/`.
    pub(super) fn load_all(source: &SourceDirectory) -> Result<Vec<Self>> {
        let directories = source.files.keys().filter_map(|path| {
            let (directory, name) = path.rsplit_once('/')?;
            // A name that is nearly right gets an error, rather than a race without the skill.
            let is_skill = name
                .trim_end_matches(".txt")
                .eq_ignore_ascii_case("SKILL.md");
            (is_skill && !directory.strip_prefix("skills/")?.contains('/')).then_some(directory)
        });
        directories
            .map(|directory| {
                Self::load_skill(&SourceDirectory {
                    origin: &source.format_path(directory),
                    files: &files::extract_directory(source.files, directory),
                })
            })
            .collect()
    }

    pub(super) fn load_skill(source: &SourceDirectory) -> Result<Self> {
        let (origin, text) = (
            source.format_path("SKILL.md"),
            source.read_text("SKILL.md")?,
        );
        let Some((front, body)) = text
            .trim_start()
            .strip_prefix("---")
            .and_then(|rest| rest.split_once("\n---"))
        else {
            bail!("{origin}:1: begin with `name:` and `description:` between two `---` lines");
        };
        let directory = source
            .origin
            .trim_end_matches('/')
            .rsplit('/')
            .next()
            .unwrap_or_default();
        let name = parse_front_matter_field(front, "name").unwrap_or_else(|| directory.to_owned());
        let Some(description) = parse_front_matter_field(front, "description") else {
            bail!(
                "{origin}: add `description:` to the front matter; the model chooses a skill by it"
            );
        };
        ensure!(
            files::parse_relative_path(&name)
                .is_some_and(|path| path == name && !path.contains('/')),
            "{origin}: `name` is a word or words joined by hyphens"
        );
        Ok(Self {
            name,
            description,
            body: body.trim().to_owned(),
            files: source.files.clone(),
        })
    }
}

/// One key of the front matter, on one line. Published skills are often not quite YAML
/// (`argument-hint: [a] or b`, a colon in a description), so other keys are never parsed, and a
/// value that is not YAML is taken as it is written.
fn parse_front_matter_field(front: &str, key: &str) -> Option<String> {
    let (_, rest) = front.split_once(&format!("\n{key}:"))?;
    let mut lines = rest.lines();
    let first = lines.next();
    let continued = lines.take_while(|line| line.is_empty() || line.starts_with([' ', '\t']));
    let written = first
        .into_iter()
        .chain(continued)
        .collect::<Vec<_>>()
        .join("\n");
    let parsed = serde_saphyr::from_str::<BTreeMap<String, String>>(&format!("{key}:{written}"));
    let value = parsed
        .ok()
        .and_then(|mut entry| entry.remove(key))
        .unwrap_or(written);
    Some(value.split_whitespace().collect::<Vec<_>>().join(" ")).filter(|value| !value.is_empty())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::files::File;

    fn parse_skill(text: &str) -> Result<Skill> {
        Skill::load_skill(&SourceDirectory {
            origin: "skills/a",
            files: &Files::from([("SKILL.md".to_owned(), File::new(text))]),
        })
    }

    proptest! {
        #![proptest_config(crate::create_proptest_config())]

        #[test]
        fn any_front_matter_gives_safe_name_and_one_line_or_error(
            front in r#"(\n(name|description|x):|\n---|[\n\t >|&*!#:"'\[\]{}/.\\a回-]){0,24}"#,
        ) {
            if let Ok(skill) = parse_skill(&format!("---{front}\n---\nBody")) {
                prop_assert!(!skill.name.contains(['/', '\\']) && !["", ".", ".."].contains(&skill.name.as_str()));
                prop_assert!(!skill.description.is_empty() && !skill.description.contains('\n'));
            }
        }

        #[test]
        fn every_style_of_yaml_gives_same_description(
            words in "[a-z回]{1,6}( [a-z回]{1,6}){1,4}",
            style in prop::sample::select(&[" @", " '@'", " \"@\" # note", " >-\n  @", " |\n  @\n", "\n  @"][..]),
        ) {
            let text = format!("\u{feff}---\ndescription:{}\nname: b\n---\nBody", style.replace('@', &words));
            let skill = parse_skill(&text.replace('\n', "\r\n")).unwrap();
            prop_assert_eq!((&*skill.name, skill.description, &*skill.body), ("b", words, "Body"));
        }
    }
}
