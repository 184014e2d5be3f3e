//! Parses the relative paths that models and users write.

/// Normalizes `raw_path` to a key of [`Files`]. Returns `None` if it is empty or leaves the root
/// directory.
pub fn parse_relative_path(raw_path: &str) -> Option<String> {
    let path = raw_path.replace('\\', "/");
    let names: Vec<_> = path
        .split('/')
        .filter(|name| !matches!(*name, "" | "."))
        .collect();
    let escapes = path.starts_with('/') || names.contains(&"..") || path.contains(char::is_control);
    if escapes || names.is_empty() {
        return None;
    }
    Some(names.join("/"))
}

/// Like [`parse_relative_path`], but also accepts the absolute workspace path, which models often
/// copy from shell output.
pub fn parse_workspace_path(raw_path: &str) -> Option<String> {
    parse_relative_path(
        ["/workspace/", "$WORKSPACE/"]
            .iter()
            .find_map(|prefix| raw_path.strip_prefix(prefix))
            .unwrap_or(raw_path),
    )
}
