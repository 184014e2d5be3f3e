//! Operations that the `namespaces` tier allows and another tier has to refuse.

use std::path::Path;
use std::{fmt, fs, io};

use serde::{Deserialize, Serialize};

#[cfg(target_os = "linux")]
use super::ipc::encode_line;

/// In the environment's directory, which no command can write.
const FILE_NAME: &str = "limitation.json";

/// A system call that was refused only because of the tier. A failure after it cannot be attributed
/// to the solution.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum TierLimitation {
    LiteralTmp,
    LiteralDevShm,
    PortInUse(u16),
    DatagramSocket,
    PseudoTerminal,
    SystemVIpc,
}

impl TierLimitation {
    #[cfg(target_os = "linux")]
    pub(super) fn record_in_directory(self, environment_directory: &Path) {
        let _ = encode_line(&self)
            .and_then(|line| fs::write(environment_directory.join(FILE_NAME), line));
    }

    pub(super) fn take_from_directory(environment_directory: &Path) -> io::Result<Self> {
        let path = environment_directory.join(FILE_NAME);
        let bytes = fs::read(&path)?;
        fs::remove_file(path)?;
        Ok(serde_json::from_slice(&bytes)?)
    }
}

impl fmt::Display for TierLimitation {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (operation, alternative) = match self {
            Self::LiteralTmp => (
                "creating a file in a literal /tmp".to_owned(),
                "use $TMPDIR, or ",
            ),
            Self::LiteralDevShm => (
                "creating a file in a literal /dev/shm".to_owned(),
                "use $TMPDIR, or ",
            ),
            Self::PortInUse(port) => (
                format!("port {port}, which is in use on the host"),
                "use $PORT or port 0, or ",
            ),
            Self::DatagramSocket => ("a datagram socket".to_owned(), ""),
            Self::PseudoTerminal => ("a pseudo-terminal".to_owned(), ""),
            Self::SystemVIpc => ("System V IPC".to_owned(), ""),
        };
        write!(
            formatter,
            "the landlock sandbox tier cannot allow {operation}; {alternative}enable user namespaces"
        )
    }
}
