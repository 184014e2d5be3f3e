//! Patterns that are compiled as their file is read, so that a bad one is reported at its line.

use std::fmt;
use std::sync::Arc;

use boon::{CompileError, Compiler, SchemaIndex, Schemas, SchemeUrlLoader};
use globset::{GlobBuilder, GlobSet, GlobSetBuilder};
use regex::Regex;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use crate::files;

/// Paths such as `src/**/*.py`. As in `.gitignore`, a name with no slash matches at any depth,
/// and a directory matches every file in it.
#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(try_from = "Vec<String>")]
pub struct Globs {
    patterns: Vec<String>,
    #[schemars(skip)]
    set: GlobSet,
}

impl TryFrom<Vec<String>> for Globs {
    type Error = globset::Error;

    fn try_from(patterns: Vec<String>) -> Result<Self, Self::Error> {
        let mut set = GlobSetBuilder::new();
        for glob in &patterns {
            let prefix = if glob.contains('/') { "" } else { "**/" };
            let glob = glob.trim_start_matches("./").trim_matches('/');
            for suffix in ["", "/**"] {
                set.add(
                    GlobBuilder::new(&format!("{prefix}{glob}{suffix}"))
                        .literal_separator(true)
                        .build()?,
                );
            }
        }
        Ok(Self {
            patterns,
            set: set.build()?,
        })
    }
}

impl Globs {
    pub fn is_empty(&self) -> bool {
        self.patterns.is_empty()
    }

    pub fn matches_path(&self, path: &str) -> bool {
        self.set.is_match(path)
    }

    /// For a filter, where no globs means every file.
    pub fn selects_path(&self, path: &str) -> bool {
        self.is_empty() || self.matches_path(path)
    }
}

impl fmt::Debug for Globs {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.patterns.join(", "))
    }
}

/// A regular expression.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
pub struct TextPattern(#[schemars(with = "String")] pub Regex);

impl TryFrom<String> for TextPattern {
    type Error = regex::Error;

    fn try_from(source: String) -> Result<Self, Self::Error> {
        Regex::new(&format!("(?mR){source}")).map(Self)
    }
}

impl fmt::Display for TextPattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.0.as_str().trim_start_matches("(?mR)"))
    }
}

/// Tool calls: `TOOL` or `TOOL: REGEX`, as in `shell: pytest`. Commas separate alternatives for
/// TOOL.
/// The expression is matched against every argument but a file's content.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
pub struct CallPattern {
    tools: Vec<String>,
    #[schemars(skip)]
    argument: Option<TextPattern>,
}

impl TryFrom<String> for CallPattern {
    type Error = regex::Error;

    fn try_from(source: String) -> Result<Self, Self::Error> {
        let (tools, argument) = source
            .split_once(':')
            .map_or((&*source, None), |(tools, rest)| (tools, Some(rest)));
        Ok(Self {
            tools: tools
                .split(',')
                .map(|tool| tool.trim().to_owned())
                .collect(),
            argument: argument
                .map(|pattern| pattern.trim().to_owned().try_into())
                .transpose()?,
        })
    }
}

impl CallPattern {
    pub fn matches_call(&self, tool: &str, arguments: &Value) -> bool {
        let fields = arguments.as_object().into_iter().flatten();
        let mut arguments =
            fields.filter(|(key, _)| !matches!(key.as_str(), "content" | "old" | "new"));
        self.tools.iter().any(|name| name == tool || name == "*")
            && self.argument.as_ref().is_none_or(|pattern| {
                arguments.any(|(key, value)| {
                    let text = value
                        .as_str()
                        .map_or_else(|| value.to_string(), str::to_owned);
                    // `./tests/a.py` is `tests/a.py`, and a guard must see that.
                    let path = files::parse_workspace_path(&text);
                    pattern.0.is_match(&text)
                        || key == "path" && path.is_some_and(|path| pattern.0.is_match(&path))
                })
            })
    }

    pub fn get_tools(&self) -> &[String] {
        &self.tools
    }
}

impl fmt::Display for CallPattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.tools.join(", "))?;
        match &self.argument {
            Some(pattern) => write!(f, ": {pattern}"),
            None => Ok(()),
        }
    }
}

/// A JSON Schema for a tool's arguments.
#[derive(Clone, Deserialize)]
#[serde(try_from = "Value")]
pub struct ArgumentSchema(Arc<Schemas>, SchemaIndex);

impl TryFrom<Value> for ArgumentSchema {
    type Error = String;

    fn try_from(schema: Value) -> Result<Self, String> {
        const URL: &str = "urn:twintrack:arguments";
        let mut compiler = Compiler::new();
        // This loader supports no URL scheme, so `$ref` cannot read a file.
        compiler.use_loader(Box::new(SchemeUrlLoader::new()));
        let mut schemas = Schemas::new();
        let describe_error = |error: CompileError| format!("the schema is not valid: {error:#}");
        compiler.add_resource(URL, schema).map_err(describe_error)?;
        let index = compiler
            .compile(URL, &mut schemas)
            .map_err(describe_error)?;
        Ok(Self(Arc::new(schemas), index))
    }
}

impl ArgumentSchema {
    /// Describes the first way in which `arguments` does not match.
    pub fn find_violation(&self, arguments: &Value) -> Option<String> {
        let error = self.0.validate(arguments, self.1).err()?;
        Some(error.causes.first().unwrap_or(&error).to_string())
    }
}

impl fmt::Debug for ArgumentSchema {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("ArgumentSchema")
    }
}
