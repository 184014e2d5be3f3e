//! An outside agent's program, as found on this machine.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use color_eyre::eyre::{Result, ensure, eyre};

use crate::model::{AGENT_PROVIDER, AgentProtocol, Catalog};
use crate::sandbox::{self, CommandSpec, Mount, Network, Sandbox, SandboxPolicy};

type EnvironmentVariables = BTreeMap<String, String>;

pub struct Agent {
    pub name: String,
    pub protocol: AgentProtocol,
    pub(super) argv: Vec<String>,
    /// The resolved path of `argv[0]`.
    program: PathBuf,
    readable_paths: Vec<PathBuf>,
    /// The only environment variables that the agent receives.
    pub(super) env: EnvironmentVariables,
    pub(super) keys: Vec<String>,
    pub(super) user_home: Option<PathBuf>,
    pub(super) state_paths: Vec<String>,
    pub(super) login_paths: Vec<String>,
}

impl Agent {
    pub fn from_name(name: &str, catalog: &Catalog) -> Result<Self> {
        let config = catalog.get_agent_config(name)?;
        let env = catalog.get_environment();
        let dotenv = catalog.get_dotenv();
        let get_list = |list: &Option<Vec<String>>| list.clone().unwrap_or_default();
        let argv = get_list(&config.argv);
        let program_name = argv.first().map_or("", String::as_str);
        let program = sandbox::find_program(program_name, env)
            .filter(|file| file.is_file())
            .ok_or_else(|| {
                let remedy = config
                    .install
                    .as_ref()
                    .map_or("install it".to_owned(), |line| format!("run `{line}`"));
                eyre!("the agent {name} needs `{program_name}` on PATH; {remedy}")
            })?;
        let mut readable_paths = vec![find_installation_root(&program).to_owned()];
        for path in config.read.iter().flatten() {
            ensure!(
                path.exists(),
                "`read` of [agents.{name}] names {}, which does not exist",
                path.display()
            );
            readable_paths.push(path.clone());
        }
        let find_variable = |name: String, fallback: Option<&EnvironmentVariables>| {
            env.get(&name)
                .or_else(|| fallback?.get(&name))
                .map(|value| (name, value.clone()))
        };
        let mut agent_env: EnvironmentVariables = get_list(&config.keys)
            .into_iter()
            .filter_map(|name| find_variable(name, dotenv))
            .collect();
        let keys = agent_env.values().cloned().collect();
        agent_env.extend(config.env.clone());
        agent_env.extend(
            get_list(&config.variables)
                .into_iter()
                .filter_map(|name| find_variable(name, None)),
        );
        Ok(Self {
            name: name.to_owned(),
            protocol: config.protocol.unwrap_or_default(),
            argv,
            program,
            readable_paths,
            env: agent_env,
            keys,
            user_home: env
                .get("HOME")
                .map(PathBuf::from)
                .filter(|home| home.is_absolute()),
            state_paths: get_list(&config.state),
            login_paths: get_list(&config.login),
        })
    }

    /// Returns the agents that are installed, each as `agent/NAME`.
    pub fn list_installed(catalog: &Catalog) -> Vec<String> {
        let installed = catalog
            .iter_agent_names()
            .filter(|name| Self::from_name(name, catalog).is_ok());
        installed
            .map(|name| format!("{AGENT_PROVIDER}/{name}"))
            .collect()
    }

    pub fn get_program(&self) -> &Path {
        &self.program
    }

    /// Adds network access and read access to the agent's installation to `policy`.
    pub fn extend_policy(&self, policy: &mut SandboxPolicy) {
        policy.network = Network::Host;
        let paths = self.readable_paths.iter().enumerate();
        let mount = |(index, path)| Mount {
            same_path: true,
            ..Mount::new_read_only(&format!("AGENT_{index}"), path)
        };
        policy.mounts.extend(paths.map(mount));
    }

    /// Keeps a bare program name if the sandbox can resolve it, because a virtual environment's
    /// Python must be started through its symbolic link.
    pub(super) fn build_command(&self, sandbox: &Sandbox) -> CommandSpec {
        let mut argv = self.argv.clone();
        if argv[0].contains('/') || !sandbox.has_program(&argv[0], &SandboxPolicy::default()) {
            argv[0] = self.program.display().to_string();
        }
        CommandSpec {
            env: self.env.clone().into_iter().collect(),
            ..CommandSpec::new(argv)
        }
    }
}

/// Returns the outermost `node_modules` or virtual environment that contains `program`, or else
/// `program`.
fn find_installation_root(program: &Path) -> &Path {
    let roots = program.ancestors().filter(|ancestor| {
        ancestor.ends_with("node_modules") || ancestor.join("pyvenv.cfg").exists()
    });
    roots.last().unwrap_or(program)
}
