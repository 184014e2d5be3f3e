//! Finds the code of one language in a file: the whole file, or the scripts and event handlers in
//! markup.

use std::borrow::Cow;
use std::sync::LazyLock;

use ast_grep_core::Language;
use ast_grep_language::SupportLang;
use regex::Regex;

const MARKUP_EXTENSIONS: [&str; 12] = [
    "html", "htm", "xhtml", "svg", "vue", "svelte", "astro", "ejs", "hbs", "njk", "jinja", "j2",
];
const ENTITIES: [(&str, &str); 7] = [
    ("&quot;", "\""),
    ("&#34;", "\""),
    ("&apos;", "'"),
    ("&#39;", "'"),
    ("&lt;", "<"),
    ("&gt;", ">"),
    ("&amp;", "&"),
];

/// A comment, a script element or any other start tag.
static MARKUP_TOKEN: LazyLock<Regex> = LazyLock::new(|| {
    let attributes = r#"(?:=\s*"[^"]*"|=\s*'[^']*'|[^>])*"#;
    let script =
        format!(r"<script(?<script_attributes>[\s/]{attributes})?>(?<script>.*?)(?:</script|\z)");
    Regex::new(&format!(
        "(?is)<!--.*?-->|{script}|<[a-z](?<attributes>{attributes})>"
    ))
    .expect("a valid pattern")
});
static ATTRIBUTE: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"([^\s"'=/>]+)\s*=\s*(?:"([^"]*)"|'([^']*)'|([^\s>]+))"#).expect("a valid pattern")
});

pub struct SourceCode<'a> {
    pub path: &'a str,
    /// The line of the file on which `text` starts, from 1.
    pub first_line: usize,
    pub text: Cow<'a, str>,
    pub grammar: Option<SupportLang>,
}

/// With no `language`, every file is one source.
pub fn extract_sources<'a>(
    path: &'a str,
    bytes: &'a [u8],
    language: Option<SupportLang>,
) -> Vec<SourceCode<'a>> {
    // Lossy, so that an invalid byte cannot hide a file from the check.
    let text = String::from_utf8_lossy(bytes);
    let Some(language) = language else {
        return vec![SourceCode {
            path,
            first_line: 1,
            text,
            grammar: None,
        }];
    };
    let lowercase_path = path.to_lowercase();
    let mut sources = if lowercase_path
        .rsplit_once('.')
        .is_some_and(|(_, suffix)| MARKUP_EXTENSIONS.contains(&suffix))
    {
        extract_scripts(path, &text)
    } else {
        vec![SourceCode {
            path,
            first_line: 1,
            grammar: detect_grammar(&lowercase_path, &text),
            text,
        }]
    };
    sources.retain(|source| {
        source
            .grammar
            .is_some_and(|grammar| is_dialect(grammar, language))
    });
    sources
}

/// Node.js runs TypeScript, so a rule about JavaScript applies to it too.
fn is_dialect(grammar: SupportLang, language: SupportLang) -> bool {
    use SupportLang::{JavaScript, Tsx, TypeScript};
    grammar == language
        || matches!(
            (language, grammar),
            (JavaScript | TypeScript, TypeScript | Tsx)
        )
}

fn detect_grammar(path: &str, text: &str) -> Option<SupportLang> {
    let detect_from_shebang = || {
        let mut words = text
            .lines()
            .next()?
            .strip_prefix("#!")?
            .split(['/', ' ', '\t']);
        words.find_map(|word| {
            match word
                .trim_end_matches(|character: char| character.is_ascii_digit() || character == '.')
            {
                "python" | "pypy" | "uv" => Some(SupportLang::Python),
                "node" | "nodejs" => Some(SupportLang::JavaScript),
                "deno" | "bun" | "tsx" | "ts-node" => Some(SupportLang::TypeScript),
                _ => None,
            }
        })
    };
    match SupportLang::from_path(path) {
        None if path.ends_with(".pyw") => Some(SupportLang::Python),
        None | Some(SupportLang::Bash) => detect_from_shebang(),
        grammar => grammar,
    }
}

fn extract_scripts<'a>(path: &'a str, markup: &str) -> Vec<SourceCode<'a>> {
    let mut sources = Vec::new();
    let mut line = 1;
    let mut counted_bytes = 0;
    let mut add_source = |offset: usize, text: String, grammar| {
        line += markup[counted_bytes..offset].matches('\n').count();
        counted_bytes = offset;
        if !text.trim().is_empty() {
            sources.push(SourceCode {
                path,
                first_line: line,
                text: text.into(),
                grammar: Some(grammar),
            });
        }
    };
    for token in MARKUP_TOKEN.captures_iter(markup) {
        let mut script_grammar = Some(SupportLang::JavaScript);
        if let Some(attributes) = token.name("attributes").or(token.name("script_attributes")) {
            for attribute in ATTRIBUTE.captures_iter(attributes.as_str()) {
                let (_, [name, value]) = attribute.extract();
                let offset = attributes.start() + attribute.get_match().start();
                let decode_entities = |code: &str| {
                    ENTITIES
                        .iter()
                        .fold(code.to_owned(), |code, (entity, character)| {
                            code.replace(entity, character)
                        })
                };
                match (name.to_lowercase().as_str(), value.to_lowercase().trim()) {
                    ("lang", "ts") => script_grammar = Some(SupportLang::TypeScript),
                    ("lang", "tsx") => script_grammar = Some(SupportLang::Tsx),
                    ("type", script_type) if !is_executable_type(script_type) => {
                        script_grammar = None
                    }
                    (_, url) if url.starts_with("javascript:") => {
                        let (_, code) = value.split_once(':').unwrap_or_default();
                        add_source(offset, decode_entities(code), SupportLang::JavaScript);
                    }
                    (name, _) if name.starts_with("on") => {
                        add_source(offset, decode_entities(value), SupportLang::JavaScript)
                    }
                    _ => {}
                }
            }
        }
        if let Some((script, grammar)) = token.name("script").zip(script_grammar) {
            add_source(script.start(), script.as_str().to_owned(), grammar);
        }
    }
    sources
}

/// Any other `type` marks data, such as JSON or a template.
fn is_executable_type(script_type: &str) -> bool {
    script_type.is_empty()
        || script_type == "module"
        || ["script", "babel", "jsx"]
            .iter()
            .any(|suffix| script_type.ends_with(suffix))
}
