//! A code block of a reply, with the text around it.

#[derive(Default)]
pub struct CodeBlock<'a> {
    /// The lines since the previous block.
    pub prose: Vec<&'a str>,
    /// What follows the opening fence.
    pub info: &'a str,
    pub lines: Vec<&'a str>,
    pub is_closed: bool,
    /// The first line of text after it.
    pub next_line: Option<&'a str>,
}
