//! Renders the prompt templates in `assets/prompts/`.

use std::sync::LazyLock;

use minijinja::Environment;
use minijinja::syntax::SyntaxConfig;
use minijinja::value::{Serde, Value};

use crate::{assets, files};

static TEMPLATES: LazyLock<Environment> = LazyLock::new(|| {
    let mut templates = Environment::new();
    templates.set_syntax(
        SyntaxConfig::builder()
            .trim_blocks(true)
            .lstrip_blocks(true)
            .build()
            .expect("default delimiters"),
    );
    templates.set_loader(|name| {
        Ok(Some(
            assets::get_text(&format!("prompts/{name}.md")).to_owned(),
        ))
    });
    templates
});

/// Values are inserted as they are, and never read as templates.
///
/// # Panics
/// If the built-in template is broken.
pub fn render_template(name: &str, values: &serde_json::Value) -> String {
    let rendered = TEMPLATES
        .get_template(name)
        .and_then(|template| template.render(Value::from(Serde(values))));
    rendered
        .unwrap_or_else(|error| panic!("assets/prompts/{name}.md: {error}"))
        .trim()
        .to_owned()
}

/// Returns a fingerprint of the built-in text that reaches a model: the prompts and the tool
/// definitions.
pub fn compute_version() -> String {
    let mut sources = assets::read_directory("assets/prompts");
    sources.insert(
        "tools.toml".to_owned(),
        files::File::new(assets::get_text("tools.toml")),
    );
    files::compute_fingerprint(&sources)
}
