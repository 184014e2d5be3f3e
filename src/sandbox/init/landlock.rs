//! The tier for kernels that refuse user namespaces: every path stays visible, but only permitted
//! paths can be opened.

use std::path::{Path, PathBuf};
use std::{fs, io};

use color_eyre::eyre;
use landlock::{
    ABI, Access, AccessFs, AccessNet, CompatLevel, Compatible, Ruleset, RulesetAttr,
    RulesetCreated, RulesetCreatedAttr, Scope, path_beneath_rules,
};

use crate::sandbox::ipc::InitConfig;
use crate::sandbox::policy::Network;

/// Earlier ABIs do not restrict truncation.
const MIN_ABI: ABI = ABI::V3;
const MAX_ABI: ABI = ABI::V9;
/// Landlock itself keeps other processes' environment, memory and files closed in `/proc`.
const EXTRA_READABLE_PATHS: [&str; 7] = [
    "/proc",
    "/dev/random",
    "/dev/urandom",
    "/etc/passwd",
    "/etc/group",
    "/etc/hosts",
    "/etc/nsswitch.conf",
];
const EXTRA_WRITABLE_PATHS: [&str; 3] = ["/dev/null", "/dev/zero", "/dev/full"];

pub struct LandlockRules(RulesetCreated);

pub fn build_rules(config: &InitConfig) -> eyre::Result<LandlockRules> {
    let ruleset = Ruleset::default()
        .set_compatibility(CompatLevel::HardRequirement)
        .handle_access(AccessFs::from_all(MIN_ABI))
        .map_err(|_| eyre::eyre!("this kernel has no Landlock, or one from before Linux 6.2"))?;
    let (read, write) = (AccessFs::from_read(MAX_ABI), AccessFs::from_all(MAX_ABI));
    let mut ruleset = ruleset
        .set_compatibility(CompatLevel::BestEffort)
        .handle_access(write)?;
    if config.network != Network::Host {
        // A second layer, from Linux 6.7: only the broker binds and connects TCP sockets.
        ruleset = ruleset.handle_access(AccessNet::BindTcp | AccessNet::ConnectTcp)?;
    }
    let mut ruleset = ruleset.scope(Scope::from_all(MAX_ABI))?.create()?;
    for permission in &config.permissions {
        let access = if permission.writable { write } else { read };
        ruleset = ruleset.add_rules(path_beneath_rules(
            split_around_hidden(&permission.host, &config.hidden),
            access,
        ))?;
    }
    let ruleset = ruleset.add_rules(path_beneath_rules(EXTRA_READABLE_PATHS, read))?;
    Ok(LandlockRules(ruleset.add_rules(path_beneath_rules(
        EXTRA_WRITABLE_PATHS,
        write,
    ))?))
}

impl LandlockRules {
    pub fn enforce_rules(&self) -> io::Result<()> {
        self.0
            .try_clone()?
            .restrict_self()
            .map(drop)
            .map_err(io::Error::other)
    }
}

/// Abstract sockets belong to the network namespace, so sharing the host's network would expose
/// them.
pub fn close_abstract_sockets() -> eyre::Result<()> {
    Ruleset::default()
        .scope(Scope::AbstractUnixSocket)?
        .create()?
        .restrict_self()?;
    Ok(())
}

/// Landlock has no deny rules, so a directory that contains a hidden path is permitted entry by
/// entry.
fn split_around_hidden(path: &Path, hidden: &[PathBuf]) -> Vec<PathBuf> {
    if !hidden
        .iter()
        .any(|hidden| hidden != path && hidden.starts_with(path))
    {
        return vec![path.to_owned()];
    }
    let entries = fs::read_dir(path)
        .into_iter()
        .flatten()
        .flatten()
        .map(|entry| entry.path());
    let visible_entries = entries.filter(|entry| !entry.is_symlink() && !hidden.contains(entry));
    visible_entries
        .flat_map(|entry| split_around_hidden(&entry, hidden))
        .collect()
}
