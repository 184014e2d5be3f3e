//! Sandbox environments for checks, created while a model generates so that grading starts at once.

use std::io;
use std::sync::Mutex;

use crate::sandbox::{Sandbox, SandboxPolicy};
use crate::sync::lock_mutex;
use crate::workspace::Workspace;

/// Each holds a process and a network.
const MAX_POOL_SIZE: usize = 512;

/// Nothing has run in any of them, so each is as clean as a new one.
#[derive(Default)]
pub struct SandboxPool(Mutex<Vec<(SandboxPolicy, Workspace)>>);

impl SandboxPool {
    pub async fn add_workspace(&self, sandbox: &Sandbox, policy: SandboxPolicy) -> io::Result<()> {
        if lock_mutex(&self.0).len() < MAX_POOL_SIZE {
            let workspace = Workspace::new(sandbox, &policy)?;
            workspace.environment.start_init_process().await?;
            lock_mutex(&self.0).push((policy, workspace));
        }
        Ok(())
    }

    pub fn take_workspace(&self, policy: &SandboxPolicy) -> Option<Workspace> {
        let mut workspaces = lock_mutex(&self.0);
        let index = workspaces
            .iter()
            .position(|(pooled_policy, _)| pooled_policy == policy)?;
        Some(workspaces.swap_remove(index).1)
    }
}
