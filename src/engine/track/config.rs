//! What a track is made of: a harness, and the worker in it.

use std::sync::Arc;

use color_eyre::eyre::Result;

use crate::agent::Agent;
use crate::events::Ablation;
use crate::model::{AGENT_PROVIDER, Catalog, Model};
use crate::scenario::Harness;

#[derive(Clone)]
pub struct TrackConfig {
    pub name: String,
    pub harness: Arc<Harness>,
    pub worker: WorkerConfig,
    pub ablation: Option<Ablation>,
}

#[derive(Clone)]
pub enum WorkerConfig {
    Model(Model),
    /// An outside agent, which calls its own model and runs its own tools.
    Agent(Arc<Agent>),
}

impl WorkerConfig {
    /// `name` is `PROVIDER/MODEL` or `agent/NAME`.
    pub fn from_name(name: &str, catalog: &Catalog) -> Result<Self> {
        Ok(match name.split_once('/') {
            Some((AGENT_PROVIDER, agent_name)) => {
                Self::Agent(Arc::new(Agent::from_name(agent_name, catalog)?))
            }
            _ => Self::Model(catalog.resolve_model(name)?),
        })
    }

    pub fn get_name(&self) -> String {
        match self {
            Self::Model(model) => model.get_name().to_owned(),
            Self::Agent(agent) => format!("{AGENT_PROVIDER}/{}", agent.name),
        }
    }

    pub fn as_model(&self) -> Option<&Model> {
        match self {
            Self::Model(model) => Some(model),
            Self::Agent(_) => None,
        }
    }
}
