use std::collections::BTreeMap;

use proptest::prelude::*;

use super::*;

fn extract_pairs(reply: &str, spec: &str) -> Vec<(String, String)> {
    extract_files(reply, true, spec, &Files::new())
        .files
        .into_iter()
        .collect()
}

fn create_single_file(path: &str, content: &str) -> Vec<(String, String)> {
    vec![(path.to_owned(), content.to_owned())]
}

#[test]
fn all_label_formats_give_same_file() {
    let introductions = [
        "src/a.py\n```python",
        "**src/a.py**\n\n```",
        "### 🔧 File 2: `src\\a.py`\n\nIt holds the logic.\n\n```py",
        "Save this as ./src/a.py, next to notes.md:\n```python",
        "Here is `src/a.py`, which you can run with `python src/a.py`:\n```python",
        "### __src/a.py__ (run this first)\n```python",
        "Here is src/a.py, ready to run:\n```python",
        "文件：src/a.py\n```python",
        "src/a.py: ```python",
        "```\nsrc/a.py\n```\n```python",
        "```python:src/a.py",
        "```python title=\"src/a.py\"",
        "```python\nsrc/a.py",
        "<think>\nb.py\n```python\ndraft\n```\n</think>src/a.py\n```python",
    ];
    for introduction in introductions {
        let reply = format!(
            "{introduction}\nx = 1\n```\nRun `src/a.py`:\n```sh\npython src/a.py\n```\nOutput:\n```\n1\n```"
        );
        for reply in [reply.clone(), reply.replace('\n', "\r\n")] {
            let extracted = extract_files(&reply, true, "", &Files::new());
            assert_eq!(
                extracted,
                ExtractedFiles {
                    files: create_single_file("src/a.py", "x = 1\n")
                        .into_iter()
                        .collect(),
                    skipped_blocks: vec![]
                },
                "{reply}"
            );
        }
    }
}

#[test]
fn indented_fence_preserves_code_indentation() {
    for margin in ["", "   "] {
        let reply = format!("1. `a.py`\n   ```python\n{margin}def f():\n{margin}    pass\n```");
        assert_eq!(
            extract_pairs(&reply, ""),
            create_single_file("a.py", "def f():\n    pass\n")
        );
    }
}

#[test]
fn readme_keeps_its_inner_fences() {
    let readme = "# A\n\n```sh\nmake\n```\n\nLayout:\n\n```\nsrc/\n```\n\nBye\n";
    let files = extract_pairs(
        &format!("README.md\n```markdown\n{readme}```\n\na.py\n```\nx\n```"),
        "",
    );
    assert_eq!(
        files,
        [
            create_single_file("README.md", readme),
            create_single_file("a.py", "x\n")
        ]
        .concat()
    );
}

#[test]
fn unnamed_block_goes_to_sole_candidate_file() {
    let reply =
        "For example:\n```python\ndef f():\n    pass\n```\nUsage:\n```python\nf()\nf()\nf()\n```";
    assert_eq!(
        extract_pairs(reply, "Write f in `f.py`; test_f.py tests it."),
        create_single_file("f.py", "def f():\n    pass\n")
    );
    assert_eq!(
        extract_files(reply, true, "Write f.py and g.py.", &Files::new())
            .skipped_blocks
            .len(),
        1
    );
}

#[test]
fn one_block_can_hold_several_files() {
    for reply in [
        "```python\n# a.py\nx = 1\n\n# --- b/c.py ---\ny = 2\n```",
        "Run:\n```bash\nmkdir b\ncat > a.py << 'EOF'\nx = 1\nEOF\ncat <<END >b/c.py\ny = 2\nEND\n```",
    ] {
        assert_eq!(
            extract_pairs(reply, ""),
            [
                create_single_file("a.py", "x = 1\n"),
                create_single_file("b/c.py", "y = 2\n")
            ]
            .concat(),
            "{reply}"
        );
    }
    let script = "#!/bin/sh\ncat > a.py <<EOF\nx\nEOF\n";
    assert_eq!(
        extract_pairs(&format!("make.sh\n```sh\n{script}```"), ""),
        create_single_file("make.sh", script)
    );
}

#[test]
fn file_tags_and_forgotten_fence_still_give_each_file() {
    for reply in [
        "Here:\n<file path=\"a.py\">\nx = 1\n</file>\n\n<file path='b/c.py'>\ny = 2\n</file>\nDone.",
        "<file path=a.py>x = 1</file>\n<file path=b/c.py>\n```python\ny = 2\n```\n</file>",
        "<file path=a.py>\nx = 1\n<file path=b/c.py>\ny = 2",
        "a.py\n```python\nx = 1\n\n**b/c.py**\n```python\ny = 2\n```\nOutput:\n```\n3\n```",
        "a.py\n```\nx = 1\n\nb/c.py\n```\ny = 2\n```",
        "```python:a.py\nx = 1\n```python:b/c.py\ny = 2\n```",
    ] {
        assert_eq!(
            extract_pairs(reply, ""),
            [
                create_single_file("a.py", "x = 1\n"),
                create_single_file("b/c.py", "y = 2\n")
            ]
            .concat(),
            "{reply}"
        );
    }
    let prompt = "P = '''\nb.py\n```python\ny\n```\n<file path=c.py>\n'''\n";
    assert_eq!(
        extract_pairs(&format!("a.py\n```python\n{prompt}```"), ""),
        create_single_file("a.py", prompt)
    );
    for (reply, is_complete) in [
        ("<file path=a.py>\nx = ", false),
        ("<file path=../a.py>\nx\n</file>", true),
    ] {
        let extracted = extract_files(reply, is_complete, "", &Files::new());
        assert_eq!(
            (extracted.files.len(), extracted.skipped_blocks.len()),
            (0, 1),
            "{reply}"
        );
    }
}

#[test]
fn trailing_text_names_block_and_is_excluded_from_content() {
    for reply in [
        "```python\nx\ny\nz\n```\nSave this as `a.py`.",
        "a.py\n```python\nx\ny\nz```\nDone.",
        "a.py\n```python\nx\ny\nz\n```\n## Notes on a.py\nThe key line:\n```python\ny\n```\na.py output:\n```\n1\n```",
    ] {
        assert_eq!(
            extract_pairs(reply, ""),
            create_single_file("a.py", "x\ny\nz\n"),
            "{reply}"
        );
    }
}

#[test]
fn bare_code_is_file_and_prose_is_not() {
    assert_eq!(
        extract_pairs("def f():\n    pass", "Write f.py."),
        create_single_file("f.py", "def f():\n    pass\n")
    );
    assert_eq!(
        extract_pairs("I would write\ndef f():\nbut will not.", "Write f.py."),
        []
    );
}

#[test]
fn mismatched_patches_and_examples_replace_nothing() {
    let existing = Files::from(
        ["a.py", "Cargo.toml"].map(|path| (path.to_owned(), crate::files::File::new("x"))),
    );
    for reply in [
        "a.py\n```diff\n-z\n+y\n```",
        "a.py\n```\n<<<<<<< SEARCH\nx\n```",
        "Add:\n```toml\na = 1\n```",
    ] {
        let extracted = extract_files(reply, true, "", &existing);
        assert_eq!(
            (extracted.files.len(), extracted.skipped_blocks.len()),
            (0, 1),
            "{reply}"
        );
    }
}

#[test]
fn tags_truncated_blocks_and_escaping_paths_make_no_file() {
    for (reply, is_complete) in [
        ("```markdown\n# Hi\n```", true),
        ("a.py\n```python\nx = ", false),
        ("../a.py\n```python\nx\n```", true),
    ] {
        let extracted = extract_files(reply, is_complete, "", &Files::new());
        assert_eq!(
            (extracted.files.len(), extracted.skipped_blocks.len()),
            (0, 1),
            "{reply}"
        );
    }
}

#[test]
fn reply_over_fence_limit_keeps_first_files() {
    let extracted = extract_files(
        &"a.py\n```python\nx\n```\n".repeat(50_000),
        true,
        "",
        &Files::new(),
    );
    assert_eq!(
        Vec::from_iter(extracted.files),
        create_single_file("a.py", "x\n")
    );
    assert_eq!(
        extracted.skipped_blocks,
        ["all that follows the first 2000 fences"]
    );
}

const SLUG: &str =
    "import re\n\ndef slugify(text):\n    return 1\n\ndef unslug(text):\n    return re\n";

fn extract_over_slug(reply: &str) -> ExtractedFiles {
    extract_files(
        reply,
        true,
        "",
        &Files::from([("slug.py".to_owned(), crate::files::File::new(SLUG))]),
    )
}

#[test]
fn examples_tests_and_alternatives_do_not_replace_file() {
    let usage = "from slug import slugify\n\ndef main():\n    print(slugify('a'))\n";
    for (introduction, code) in [
        ("Testing `slug.py`:", usage),
        (
            "Tests for `slug.py`:",
            "import slug\nassert slug.slugify('a')\n",
        ),
        ("### Trying out slug.py", "print(slugify('a'))\n"),
        ("You can check that `slug.py` is correct with:", usage),
        ("It should now work:", usage),
    ] {
        let block = format!("{introduction}\n```python\n{code}```");
        assert_eq!(
            extract_pairs(&format!("slug.py\n```python\n{SLUG}```\n{block}"), ""),
            create_single_file("slug.py", SLUG),
            "{block}"
        );
        if introduction.contains("Test") {
            assert_eq!(extract_over_slug(&block).files, BTreeMap::new(), "{block}");
        }
    }
    for introduction in ["Alternatively:", "The original code, before the fix:"] {
        let reply = format!(
            "slug.py\n```python\n{SLUG}```\n{introduction}\n```python\n{}```",
            SLUG.replace('1', "2")
        );
        assert_eq!(
            extract_pairs(&reply, ""),
            create_single_file("slug.py", SLUG),
            "{introduction}"
        );
    }
    assert_eq!(
        extract_pairs(
            "a.py\n```\nprint(1)\n```\nIt should print:\n```\n1\n```",
            ""
        ),
        create_single_file("a.py", "print(1)\n")
    );
}

#[test]
fn correction_replaces_draft_or_only_its_own_definitions() {
    let corrected = SLUG.replace('1', "2");
    for introduction in [
        "Here is the corrected version:",
        "Oops, that was wrong. Let me fix `slug.py` properly:",
        "In `slug.py`:",
    ] {
        for code in [&corrected, "def slugify(text):\n    return 2\n"] {
            for label in ["slug.py", "Here goes:"] {
                let reply =
                    format!("{label}\n```python\n{SLUG}```\n{introduction}\n```python\n{code}```");
                assert_eq!(
                    extract_pairs(&reply, "Write slug.py."),
                    create_single_file("slug.py", &corrected),
                    "{reply}"
                );
            }
        }
    }
    let reply = format!(
        "slug.py\n```python\n{SLUG}```\nb.py\n```python\nb = 1\n```\nFixed:\n```python\n{corrected}```"
    );
    assert_eq!(
        extract_pairs(&reply, ""),
        [
            create_single_file("b.py", "b = 1\n"),
            create_single_file("slug.py", &corrected)
        ]
        .concat()
    );
    assert_eq!(
        extract_pairs(
            "a.txt\n```\n41\n```\nHere is the corrected version:\n```\n42\n```",
            ""
        ),
        create_single_file("a.txt", "42\n")
    );
}

#[test]
fn diffs_search_blocks_and_abridged_files_edit_existing_file() {
    let search = "<<<<<<< SEARCH\n    return 1\n=======\n    return 2\n>>>>>>> REPLACE";
    let diff = "--- a/slug.py\n+++ b/slug.py\n@@ -9,9 +9,9 @@\n def slugify(text):\n-    return 1\n+    return 2\n";
    for reply in [
        &format!("```diff\n{diff}```"),
        diff,
        "Change this:\n```diff\n-  return 1\n+  return 2\n```",
        &format!("slug.py\n```python\n{search}\n```"),
        &format!("```\nslug.py\n{search}\n```"),
        &format!("I changed one line.\n\nslug.py\n{search}"),
        "slug.py\n```python\nimport re\n\ndef slugify(text):\n    return 2\n\n# ... the rest is unchanged\n```",
        "Replace that function in `slug.py` with:\n```python\ndef slugify(text):\n    return 2\n```",
    ] {
        assert_eq!(
            Vec::from_iter(extract_over_slug(reply).files),
            create_single_file("slug.py", &SLUG.replace('1', "2")),
            "{reply}"
        );
    }
    let created =
        extract_over_slug("```diff\n--- /dev/null\n+++ b/new.py\n@@ -0,0 +1 @@\n+x = 1\n```");
    assert_eq!(
        Vec::from_iter(created.files),
        create_single_file("new.py", "x = 1\n")
    );
}

#[test]
fn incomplete_edit_changes_nothing_and_is_reported() {
    for reply in [
        "slug.py\n```python\ndef slugify(text):\n    text = 2\n    # ... existing code ...\n```",
        "slug.py\n```diff\n@@\n-    return 1\n+    return 2\n@@\n-absent\n+x\n```",
        "```diff\n--- a/../slug.py\n+++ b/../slug.py\n-    return 1\n+    return 2\n```",
    ] {
        let extracted = extract_over_slug(reply);
        assert_eq!(
            (extracted.files.len(), extracted.skipped_blocks.len()),
            (0, 1),
            "{reply}"
        );
    }
    let annotated = SLUG
        .replace("def unslug", "# unchanged\ndef unslug")
        .replace('1', "2")
        + "print(1)\n";
    assert_eq!(
        extract_over_slug(&format!("slug.py\n```python\n{annotated}```")).files["slug.py"],
        annotated
    );
    let partial = format!(
        "slug.py\n```python\n{SLUG}```\nFixed:\n```python\nX = 2\ndef slugify(text):\n    return X\n```"
    );
    assert_eq!(
        extract_pairs(&partial, ""),
        create_single_file("slug.py", SLUG)
    );
    let commented =
        "def slugify(text):\n    # Leave the rest of the text unchanged\n    return 2\n";
    assert_eq!(
        extract_over_slug(&format!("slug.py\n```python\n{commented}```")).files["slug.py"],
        commented
    );
}

proptest! {
    #![proptest_config(crate::create_proptest_config())]

    #[test]
    fn extracted_paths_stay_inside_workspace(
        lines in prop::collection::vec(
            r"([ \t]{0,5}(```|~~~~)(md|py|sh|:a\.py)?|[#a/.\\回：:\u{3000} ]{0,6}(\.py|\.md)?(```(py)?)?|</?think>|<file a\.py>|</file>|cat <<E >a\.py|E|def f)\r?",
            0..24,
        ),
        is_complete: bool,
    ) {
        for path in extract_files(&lines.join("\n"), is_complete, "a.py", &Files::new()).files.keys() {
            prop_assert_eq!(crate::files::parse_relative_path(path), Some(path.clone()));
        }
    }
}
