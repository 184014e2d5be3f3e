//! Git's binary patch format: both object ids, then the new content in zlib and base 85.

use ring::digest::{Context, SHA1_FOR_LEGACY_USE_ONLY};

use super::tree::File;

const ALPHABET: &[u8; 85] =
    b"0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz!#$%&()*+-;<=>?@^_`{|}~";
/// A line starts with the number of its bytes, from 1 to 52, as one of these letters.
const LENGTH_LETTERS: &[u8; 52] = b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz";
const COMPRESSION_LEVEL: u8 = 1;

/// What follows the mode lines in the diff of a binary file.
pub fn encode_binary_patch(before: Option<&File>, after: Option<&File>) -> String {
    let content = after.map_or(&[][..], |file| &file.bytes);
    let [old_id, new_id] = [before, after].map(compute_object_id);
    let mut patch = format!(
        "index {old_id}..{new_id}\nGIT binary patch\nliteral {}\n",
        content.len()
    );
    for line in miniz_oxide::deflate::compress_to_vec_zlib(content, COMPRESSION_LEVEL)
        .chunks(LENGTH_LETTERS.len())
    {
        patch.push(LENGTH_LETTERS[line.len() - 1].into());
        for group in line.chunks(4) {
            let value = u32::from_be_bytes(std::array::from_fn(|index| {
                group.get(index).copied().unwrap_or(0)
            }));
            patch.extend(
                (0..5)
                    .rev()
                    .map(|power| char::from(ALPHABET[(value / 85_u32.pow(power) % 85) as usize])),
            );
        }
        patch.push('\n');
    }
    patch + "\n"
}

fn compute_object_id(file: Option<&File>) -> String {
    let Some(file) = file else {
        return "0".repeat(40);
    };
    let mut hash = Context::new(&SHA1_FOR_LEGACY_USE_ONLY);
    hash.update(format!("blob {}\0", file.bytes.len()).as_bytes());
    hash.update(&file.bytes);
    hash.finish()
        .as_ref()
        .iter()
        .map(|byte| format!("{byte:02x}"))
        .collect()
}
