//! Enforces the layering of `src/`: a module imports only those before it, and no files import each
//! other in a cycle.

#![allow(clippy::unwrap_used, reason = "this is test code")]

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use regex::Regex;

/// As in `docs/architecture.md`. The first matching prefix gives a file's layer.
const LAYERS: &str = "sync clock text files assets toml_file prompt sandbox workspace events scenario setup model \
    browser tools checks agent engine::track engine::run engine report authoring exercises tui app cli";
/// The files that both halves of the engine import.
const ENGINE_BASE: [&str; 4] = [
    "engine::budget",
    "engine::event_log",
    "engine::prepared",
    "engine::termination",
];

/// By module path, such as `engine::run::plan`: its source, without comments and unit tests.
type Sources = BTreeMap<String, String>;

fn read_sources(directory: &Path, module: &str, sources: &mut Sources) {
    for entry in directory.read_dir().unwrap() {
        let path = entry.unwrap().path();
        let name = path.file_stem().unwrap().to_str().unwrap();
        let child = if name == "mod" {
            module.to_owned()
        } else {
            join_path(module, name)
        };
        if path.is_dir() {
            read_sources(&path, &child, sources);
        } else if path.extension().is_some_and(|extension| extension == "rs")
            && !["lib", "main"].contains(&&*child)
        {
            let source = std::fs::read_to_string(&path).unwrap();
            let lines = source
                .split("#[cfg(test)]\nmod tests")
                .next()
                .unwrap()
                .lines();
            sources.insert(
                child,
                lines
                    .filter(|line| !line.trim_start().starts_with("//"))
                    .collect::<Vec<_>>()
                    .join("\n"),
            );
        }
    }
}

fn join_path(module: &str, name: &str) -> String {
    if module.is_empty() {
        name.to_owned()
    } else {
        format!("{module}::{name}")
    }
}

/// Expands `a::{b, c::{d, e}}` to `a::b`, `a::c::d` and `a::c::e`.
fn expand_use_tree(tree: &str) -> Vec<String> {
    let (mut paths, mut prefixes, mut current) = (Vec::new(), Vec::new(), String::new());
    for character in tree.chars().chain([',']) {
        match character {
            '{' => prefixes.push(std::mem::take(&mut current)),
            ',' | '}' => {
                if let Some(name) = std::mem::take(&mut current).split_whitespace().next() {
                    paths.push(
                        prefixes
                            .iter()
                            .map(|prefix| prefix.trim())
                            .chain([name])
                            .collect(),
                    );
                }
                if character == '}' {
                    prefixes.pop();
                }
            }
            _ => current.push(character),
        }
    }
    paths
}

struct Graph {
    sources: Sources,
    use_statement: Regex,
    inline_path: Regex,
}

impl Graph {
    fn load_sources() -> Self {
        let mut sources = Sources::new();
        read_sources(
            &Path::new(env!("CARGO_MANIFEST_DIR")).join("src"),
            "",
            &mut sources,
        );
        let use_statement = Regex::new(r"(?m)^\s*(pub(?:\(\w+\))? )?use ([^;]+);").unwrap();
        Self {
            sources,
            use_statement,
            inline_path: Regex::new(r"(?-u)\b[a-z_]+(?:::\w+)+").unwrap(),
        }
    }

    /// Returns the paths in the `pub use` statements of `module`, or in its private ones.
    fn list_used_paths(&self, module: &str, is_public: bool) -> Vec<String> {
        let statements = self.use_statement.captures_iter(&self.sources[module]);
        statements
            .filter(|found| found.get(1).is_some() == is_public)
            .flat_map(|found| expand_use_tree(&found[2]))
            .collect()
    }

    /// Returns the module that defines `path` as seen from `module`, following re-exports.
    fn resolve_path(&self, module: &str, path: &str) -> Option<String> {
        let mut current = module.to_owned();
        for (index, name) in path.split("::").enumerate() {
            match name {
                "crate" => current.clear(),
                "super" => current.truncate(current.rfind("::").unwrap_or(0)),
                "self" => {}
                _ if self.sources.contains_key(&join_path(&current, name)) => {
                    current = join_path(&current, name)
                }
                _ if index == 0 || current.is_empty() => return None,
                _ => {
                    let mut exports = self.list_used_paths(&current, true).into_iter();
                    let export = exports.find(|export| export.rsplit("::").next() == Some(name));
                    return export
                        .and_then(|export| self.resolve_path(&current, &export))
                        .or(Some(current));
                }
            }
        }
        Some(current)
    }

    fn list_imports(&self, module: &str) -> BTreeSet<String> {
        let body = self.use_statement.replace_all(&self.sources[module], "");
        let inline_paths = self
            .inline_path
            .find_iter(&body)
            .map(|found| found.as_str().to_owned());
        let paths = self
            .list_used_paths(module, false)
            .into_iter()
            .chain(inline_paths);
        paths
            .filter_map(|path| self.resolve_path(module, &path))
            .filter(|import| import != module)
            .collect()
    }
}

fn get_layer_index(module: &str) -> usize {
    let layers: Vec<_> = LAYERS.split_whitespace().collect();
    let module = if ENGINE_BASE.contains(&module) {
        "engine::track"
    } else {
        module
    };
    let index = layers
        .iter()
        .position(|layer| module == *layer || module.starts_with(&format!("{layer}::")));
    index.unwrap_or_else(|| panic!("add `{module}` to LAYERS and to docs/architecture.md"))
}

fn load_imports() -> BTreeMap<String, BTreeSet<String>> {
    let graph = Graph::load_sources();
    let imports: BTreeMap<_, _> = graph
        .sources
        .keys()
        .map(|module| (module.clone(), graph.list_imports(module)))
        .collect();
    // The parser must see through both `super` and a re-export, or the tests below could not fail.
    assert!(
        ["engine::track::stop", "events::event"]
            .iter()
            .all(|import| imports["engine::track::agent_loop"].contains(*import))
    );
    imports
}

#[test]
fn modules_import_only_earlier_layers() {
    let mut violations = Vec::new();
    for (module, imports) in load_imports() {
        let later_imports = imports
            .iter()
            .filter(|import| get_layer_index(import) > get_layer_index(&module));
        violations.extend(later_imports.map(|import| format!("{module} imports {import}")));
    }
    assert!(violations.is_empty(), "{violations:#?}");
}

#[test]
fn files_have_no_import_cycle() {
    let imports = load_imports();
    let collect_reachable = |module| -> BTreeSet<&String> {
        let (mut reachable, mut pending) = (BTreeSet::new(), Vec::<&String>::from([module]));
        while let Some(next) = pending.pop() {
            pending.extend(
                imports[next]
                    .iter()
                    .filter(|import| reachable.insert(*import)),
            );
        }
        reachable
    };
    let reachable: BTreeMap<_, _> = imports
        .keys()
        .map(|module| (module, collect_reachable(module)))
        .collect();
    let mut cycle_edges = Vec::new();
    for (module, own_imports) in &imports {
        let cyclic_imports = own_imports
            .iter()
            .filter(|import| reachable[import].contains(module));
        cycle_edges.extend(cyclic_imports.map(|import| format!("{module} imports {import}")));
    }
    assert!(cycle_edges.is_empty(), "{cycle_edges:#?}");
}
