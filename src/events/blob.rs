//! File contents and images in events. Large ones are stored once, under `blobs/`, by their SHA-256
//! hash.

use std::collections::HashMap;
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::files::{self, Change, File, FileMode};

pub const DIRECTORY_NAME: &str = "blobs";
/// Smaller files stay in the log, so that a log without its blobs still shows most diffs.
const MAX_INLINE_FILE_BYTES: usize = 16 << 10;
/// Bounds the length of a log line, however many small files a checkpoint has.
const MAX_INLINE_CHECKPOINT_BYTES: usize = 1 << 20;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(into = "SerializedBlob", try_from = "SerializedBlob")]
pub struct Blob {
    /// `None` if the content is in a file under `blobs/` that has not been loaded, or is missing.
    bytes: Option<Arc<[u8]>>,
    /// `None` if the content is inline in the log.
    hash: Option<String>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum SerializedBlob {
    Text(String),
    Base64(String),
    Sha256(String),
}

impl Blob {
    pub fn new_inline(bytes: Arc<[u8]>) -> Self {
        Self {
            bytes: Some(bytes),
            hash: None,
        }
    }

    pub fn new_external(bytes: Arc<[u8]>) -> Self {
        Self {
            hash: Some(compute_hash(&bytes)),
            bytes: Some(bytes),
        }
    }

    /// Returns `None` if the blob's file is missing.
    pub fn get_bytes(&self) -> Option<&Arc<[u8]>> {
        self.bytes.as_ref()
    }

    /// Returns the hash if the blob's file is missing.
    pub(super) fn get_missing_hash(&self) -> Option<&str> {
        if self.bytes.is_none() {
            self.hash.as_deref()
        } else {
            None
        }
    }
}

fn compute_hash(bytes: &[u8]) -> String {
    Sha256::digest(bytes)
        .iter()
        .map(|byte| format!("{byte:02x}"))
        .collect()
}

impl From<Blob> for SerializedBlob {
    fn from(blob: Blob) -> Self {
        if let Some(hash) = blob.hash {
            return Self::Sha256(hash);
        }
        let bytes = blob.bytes.unwrap_or_default();
        match str::from_utf8(&bytes) {
            Ok(text) => Self::Text(text.to_owned()),
            Err(_) => Self::Base64(BASE64_STANDARD.encode(&bytes)),
        }
    }
}

impl TryFrom<SerializedBlob> for Blob {
    type Error = String;

    fn try_from(blob: SerializedBlob) -> Result<Self, String> {
        match blob {
            SerializedBlob::Text(text) => Ok(Self::new_inline(text.into_bytes().into())),
            SerializedBlob::Base64(base64) => match BASE64_STANDARD.decode(base64) {
                Ok(bytes) => Ok(Self::new_inline(bytes.into())),
                Err(error) => Err(error.to_string()),
            },
            // The hash becomes a file name, and a log may come from someone else.
            SerializedBlob::Sha256(hash)
                if hash.len() == 64 && hash.bytes().all(|byte| byte.is_ascii_hexdigit()) =>
            {
                Ok(Self {
                    bytes: None,
                    hash: Some(hash),
                })
            }
            SerializedBlob::Sha256(_) => Err("`sha256` is not 64 hexadecimal digits".to_owned()),
        }
    }
}

/// A PNG, JPEG, GIF or WebP image.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Image(pub Blob);

impl Image {
    /// Returns `None` if `bytes` is not in a supported format.
    pub fn from_bytes(bytes: Arc<[u8]>) -> Option<Self> {
        detect_media_type(&bytes)?;
        Some(Self(Blob::new_external(bytes)))
    }

    pub fn from_base64(base64: impl AsRef<[u8]>) -> Option<Self> {
        Self::from_bytes(BASE64_STANDARD.decode(base64).ok()?.into())
    }

    /// Returns the media type and the content in base64, or `None` if the blob is missing or is not
    /// an image.
    pub fn encode_base64(&self) -> Option<(&'static str, String)> {
        let bytes = self.0.get_bytes()?;
        Some((detect_media_type(bytes)?, BASE64_STANDARD.encode(bytes)))
    }

    pub fn to_data_url(&self) -> Option<String> {
        let (media_type, base64) = self.encode_base64()?;
        Some(format!("data:{media_type};base64,{base64}"))
    }
}

fn detect_media_type(bytes: &[u8]) -> Option<&'static str> {
    match bytes {
        [0x89, b'P', b'N', b'G', ..] => Some("image/png"),
        [0xff, 0xd8, 0xff, ..] => Some("image/jpeg"),
        [b'G', b'I', b'F', b'8', b'7' | b'9', b'a', ..] => Some("image/gif"),
        [
            b'R',
            b'I',
            b'F',
            b'F',
            _,
            _,
            _,
            _,
            b'W',
            b'E',
            b'B',
            b'P',
            ..,
        ] => Some("image/webp"),
        _ => None,
    }
}

/// A [`Change`] as a checkpoint event holds it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LoggedChange {
    path: String,
    before: Option<LoggedFile>,
    after: Option<LoggedFile>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct LoggedFile {
    content: Blob,
    mode: FileMode,
}

impl LoggedChange {
    pub fn from_changes(changes: Vec<Change>) -> Vec<Self> {
        let mut inline_bytes = 0;
        let mut convert_file = |file: File| {
            let size = file.bytes.len();
            let is_inline =
                size <= MAX_INLINE_FILE_BYTES && inline_bytes + size <= MAX_INLINE_CHECKPOINT_BYTES;
            let content = if is_inline {
                inline_bytes += size;
                Blob::new_inline(file.bytes)
            } else {
                Blob::new_external(file.bytes)
            };
            LoggedFile {
                content,
                mode: file.mode,
            }
        };
        let convert_change = |change: Change| Self {
            path: change.path,
            before: change.before.map(&mut convert_file),
            after: change.after.map(&mut convert_file),
        };
        changes.into_iter().map(convert_change).collect()
    }

    /// A file whose blob is missing gets a line that says so as its content.
    pub(super) fn into_change(self) -> Change {
        let convert_file = |LoggedFile { content, mode }| match content.bytes {
            Some(bytes) => File { bytes, mode },
            None => File::new(format!(
                "[missing: {DIRECTORY_NAME}/{}]\n",
                content.hash.unwrap_or_default()
            )),
        };
        Change {
            path: self.path,
            before: self.before.map(convert_file),
            after: self.after.map(convert_file),
        }
    }

    pub(super) fn iter_blobs(&mut self) -> impl Iterator<Item = &mut Blob> {
        self.before
            .iter_mut()
            .chain(&mut self.after)
            .map(|file| &mut file.content)
    }
}

/// The `blobs/` directory of one run.
pub(super) struct BlobStore {
    directory: PathBuf,
    /// Equal blobs share one allocation.
    cache: HashMap<String, Arc<[u8]>>,
}

impl BlobStore {
    pub fn new(run_directory: &Path) -> Self {
        Self {
            directory: run_directory.join(DIRECTORY_NAME),
            cache: HashMap::new(),
        }
    }

    /// Writes an external blob, unless it is stored already. The rename keeps a crash from leaving
    /// a partial file.
    pub fn save_blob(&mut self, blob: &mut Blob) -> io::Result<()> {
        let (Some(hash), Some(bytes)) = (&blob.hash, &mut blob.bytes) else {
            return Ok(());
        };
        if let Some(cached) = self.cache.get(hash) {
            *bytes = Arc::clone(cached);
            return Ok(());
        }
        if self.directory.is_symlink() {
            return Err(io::Error::other(format!(
                "{} is a symbolic link",
                self.directory.display()
            )));
        }
        std::fs::create_dir_all(&self.directory)?;
        let permissions = std::fs::Permissions::from_mode(0o666);
        let mut file = tempfile::Builder::new()
            .permissions(permissions)
            .tempfile_in(&self.directory)?;
        file.write_all(bytes)?;
        file.persist(self.directory.join(hash))?;
        self.cache.insert(hash.clone(), Arc::clone(bytes));
        Ok(())
    }

    /// Fills in an external blob. One whose file is absent or does not match its hash stays
    /// missing.
    pub fn load_blob(&mut self, blob: &mut Blob) {
        let Some(hash) = &blob.hash else { return };
        if !self.cache.contains_key(hash)
            && let Ok(file) = files::Directory::open_existing(&self.directory)
                .and_then(|directory| directory.read_file(hash))
            && compute_hash(&file.bytes) == *hash
        {
            self.cache.insert(hash.clone(), file.bytes);
        }
        blob.bytes = self.cache.get(hash).cloned();
    }
}
