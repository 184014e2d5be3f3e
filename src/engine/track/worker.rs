//! The worker of a track: a model that uses our tools, or an outside agent with its own.

use color_eyre::eyre::Result;

use super::agent_worker::AgentWorker;
use super::config::{TrackConfig, WorkerConfig};
use super::environment::TrackEnvironment;
use super::model_worker::ModelWorker;
use super::prompt::Interface;
use crate::engine::termination::Termination;
use crate::files::Files;

pub enum Worker {
    Model(ModelWorker),
    Agent(Box<AgentWorker>),
}

impl Worker {
    pub async fn create_worker(config: &TrackConfig, track: &TrackEnvironment) -> Result<Self> {
        Ok(match &config.worker {
            WorkerConfig::Model(model) => Self::Model(
                ModelWorker::create_worker(
                    model.clone_for_track(&config.name, &config.harness.name),
                    track,
                )
                .await?,
            ),
            WorkerConfig::Agent(agent) => {
                Self::Agent(Box::new(AgentWorker::create_worker(agent, track)?))
            }
        })
    }

    pub fn get_interface(&self) -> Interface<'_> {
        match self {
            Self::Model(worker) => worker.get_interface(),
            Self::Agent(worker) => worker.get_interface(),
        }
    }

    /// Works on the latest prompt until it has nothing more to do.
    pub async fn run_turn(&mut self, track: &TrackEnvironment) -> Result<(), Termination> {
        match self {
            Self::Model(worker) => worker.run_turn(track).await,
            Self::Agent(worker) => worker.run_turn(track).await,
        }
    }

    /// Cleans up after a turn that was dropped, and keeps the files that it had finished.
    pub async fn abort_turn(&mut self, track: &TrackEnvironment) {
        match self {
            Self::Model(worker) => worker.abort_turn(track).await,
            Self::Agent(worker) => worker.session.kill_agent().await,
        }
    }

    /// Kills the processes that the worker still has.
    pub async fn shut_down(&mut self) {
        match self {
            Self::Model(_) => {}
            Self::Agent(worker) => worker.session.kill_agent().await,
        }
    }

    /// An agent holds its keys, and could have written them to a file.
    pub fn mask_secrets(&self, files: Files) -> Files {
        match self {
            Self::Model(_) => files,
            Self::Agent(worker) => worker.session.mask_secrets(files),
        }
    }
}
