//! A sandbox environment together with a confined handle to its workspace directory.

use std::io;
use std::sync::{Arc, Mutex};

use nix::sys::statvfs::statvfs;

use crate::files::{Directory, Files};
use crate::sandbox::{Sandbox, SandboxEnvironment, SandboxPolicy};
use crate::sync::lock_mutex;

const MIN_FREE_BYTES: u128 = 256 << 10;

pub struct Workspace {
    pub environment: SandboxEnvironment,
    directory: Arc<Mutex<Directory>>,
}

impl Workspace {
    pub fn new(sandbox: &Sandbox, policy: &SandboxPolicy) -> io::Result<Self> {
        let environment = sandbox.create_environment(policy)?;
        Ok(Self {
            directory: Arc::new(Mutex::new(Directory::open_existing(
                environment.get_workspace_path(),
            )?)),
            environment,
        })
    }

    pub async fn take_snapshot(&self) -> io::Result<Files> {
        self.access_directory(Directory::read_all).await
    }

    pub async fn restore_files(&self, files: &Files) -> io::Result<()> {
        let files = files.clone();
        self.access_directory(move |directory| directory.sync_files(&files))
            .await
    }

    /// Fails if the disk is full. Call it before attributing a failure to the model.
    pub fn ensure_free_space(&self) -> io::Result<()> {
        let disk = statvfs(self.environment.get_workspace_path())?;
        let free_bytes = u128::from(disk.blocks_available()) * u128::from(disk.fragment_size());
        if free_bytes < MIN_FREE_BYTES && disk.blocks() > 0
            || disk.files_available() == 0 && disk.files() > 0
        {
            let message = format!(
                "the disk that holds {} is full; free some disk space",
                self.environment.get_parent_directory().display()
            );
            return Err(io::Error::new(io::ErrorKind::StorageFull, message));
        }
        Ok(())
    }

    /// Like [`Self::access_directory`], on the calling thread, for a directory known to be small.
    pub fn access_small_directory<T>(&self, operation: impl FnOnce(&mut Directory) -> T) -> T {
        operation(&mut lock_mutex(&self.directory))
    }

    /// Runs `operation` on a blocking thread, so that one track's large directory does not stall
    /// another's stream.
    pub async fn access_directory<T: Send + 'static>(
        &self,
        operation: impl FnOnce(&mut Directory) -> io::Result<T> + Send + 'static,
    ) -> io::Result<T> {
        let directory = Arc::clone(&self.directory);
        tokio::task::spawn_blocking(move || operation(&mut lock_mutex(&directory))).await?
    }
}
