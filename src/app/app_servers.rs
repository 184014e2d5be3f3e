//! Serves each track's application to the user's browser, from the sandbox and on loopback only.

use std::collections::HashMap;
use std::net::Ipv4Addr;
use std::sync::Arc;

use color_eyre::eyre::{OptionExt, Result, eyre};
use minijinja::context;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio::task::JoinSet;
use tokio_util::task::AbortOnDropHandle;

use crate::checks::GradingContext;
use crate::checks::app::{self, StartError};
use crate::engine::PreparedScenario;
use crate::events::{Run, Scope, Track};
use crate::files::{self, Change, Files};
use crate::sandbox::{Network, SandboxPolicy};
use crate::workspace::Workspace;
use crate::{assets, text};

/// A track's index, and the addresses of its application or the reason that it did not start.
type AppStartResult = (usize, Result<AppAddresses, String>);

#[derive(Clone)]
struct AppAddresses {
    app: String,
    /// A page that shows `app` under a bar with the track's name.
    labelled: String,
}

struct RunningApp {
    changes: Vec<Change>,
    addresses: Option<AppAddresses>,
    task: AbortOnDropHandle<()>,
}

/// Dropping this stops every server.
pub struct AppServers {
    grading_contexts: Vec<Arc<GradingContext>>,
    running: HashMap<usize, RunningApp>,
    result_sender: UnboundedSender<AppStartResult>,
    result_receiver: UnboundedReceiver<AppStartResult>,
}

impl AppServers {
    pub fn new(scenarios: &[Arc<PreparedScenario>]) -> Self {
        let (result_sender, result_receiver) = unbounded_channel();
        Self {
            grading_contexts: scenarios
                .iter()
                .map(|scenario| Arc::clone(&scenario.grading_context))
                .collect(),
            running: HashMap::new(),
            result_sender,
            result_receiver,
        }
    }

    /// Starts the application from the track's latest files. A server of the same files is reused.
    pub fn start_app(&mut self, run: &Run, index: usize) {
        let track = &run.tracks[index];
        let sender = self.result_sender.clone();
        if let Some(running) = self.running.get(&index)
            && running.changes == track.get_changes()
            && !running.task.is_finished()
        {
            if let Some(addresses) = &running.addresses {
                let _ = sender.send((index, Ok(addresses.clone())));
            }
            return;
        }
        let Some(grading_context) = self
            .grading_contexts
            .iter()
            .find(|grading_context| grading_context.scenario.name == track.info.scenario)
            .cloned()
        else {
            return;
        };
        let mut files = grading_context.scenario.starter.clone();
        let render_label = create_label_renderer(track);
        files::apply_changes(&mut files, track.get_changes());
        let task = AbortOnDropHandle::new(tokio::spawn(async move {
            if let Err(error) = serve_app(&grading_context, &files, render_label, |addresses| {
                drop(sender.send((index, Ok(addresses))))
            })
            .await
            {
                let _ = sender.send((index, Err(format!("{error:#}"))));
            }
        }));
        self.running.insert(
            index,
            RunningApp {
                changes: track.get_changes().to_vec(),
                addresses: None,
                task,
            },
        );
    }

    pub async fn wait_for_start(&mut self) -> (usize, Result<String, String>) {
        let (index, started) = self
            .result_receiver
            .recv()
            .await
            .expect("`result_sender` keeps the channel open");
        if let (Ok(addresses), Some(running)) = (&started, self.running.get_mut(&index)) {
            let _ = open::that_detached(&addresses.labelled);
            running.addresses = Some(addresses.clone());
        }
        (index, started.map(|addresses| addresses.app))
    }
}

/// Returns a function that renders the labelled page, with the failed spec checks, for an address.
fn create_label_renderer(track: &Track) -> impl FnOnce(&str) -> Result<String> + use<> {
    let failed = track
        .list_failing_checks()
        .into_iter()
        .filter(|check| check.scope == Scope::Spec);
    let failed: Vec<_> = failed
        .map(|check| text::to_single_line(&check.title, 80))
        .collect();
    let name = text::to_single_line(&track.info.name, 80);
    let score = track.get_latest_score().spec.to_string();
    move |address| {
        let values = context! { name, score, failed, address };
        Ok(minijinja::Environment::new().render_named_str(
            "app.html",
            assets::get_text("report/app.html"),
            values,
        )?)
    }
}

/// The application has its own network namespace, so each connection is proxied into it.
async fn serve_app(
    grading_context: &GradingContext,
    files: &Files,
    render_label: impl FnOnce(&str) -> Result<String>,
    on_start: impl FnOnce(AppAddresses),
) -> Result<()> {
    let policy = SandboxPolicy {
        network: Network::Loopback,
        ..grading_context.tools_policy.clone()
    };
    let workspace = Workspace::new(&grading_context.sandbox, &policy)?;
    workspace.restore_files(files).await?;
    let app = grading_context
        .scenario
        .manifest
        .app
        .as_ref()
        .ok_or_eyre("this scenario has no [app]")?;
    let _server = match app::start_server(app, &workspace.environment).await {
        Ok(server) => server,
        Err(StartError::Sandbox(error)) => return Err(error.into()),
        Err(StartError::Application { result, .. }) => {
            return Err(eyre!("{}", result.get_headline()));
        }
    };
    let (app_listener, app) = bind_listener().await?;
    let (page_listener, labelled) = bind_listener().await?;
    let page = render_label(&app)?;
    on_start(AppAddresses { app, labelled });
    let mut connections = JoinSet::new();
    loop {
        tokio::select! {
            client = page_listener.accept() => connections.spawn(send_page(client?.0, page.clone())),
            client = app_listener.accept() => {
                let mut downstream = client?.0;
                let environment = &workspace.environment;
                let mut upstream = environment.connect_to_port(environment.get_port()).await?;
                connections.spawn(async move { tokio::io::copy_bidirectional(&mut downstream, &mut upstream).await.map(drop) })
            }
        };
        while connections.try_join_next().is_some() {}
    }
}

async fn bind_listener() -> Result<(TcpListener, String)> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
    let address = format!("http://{}", listener.local_addr()?);
    Ok((listener, address))
}

/// Responds to any request with `page`.
async fn send_page(mut client: TcpStream, page: String) -> std::io::Result<()> {
    let mut request = BufReader::new((&mut client).take(1 << 16)).lines();
    while request
        .next_line()
        .await?
        .is_some_and(|line| !line.is_empty())
    {}
    client
        .write_all(format!("HTTP/1.0 200 OK\r\ncontent-type: text/html\r\n\r\n{page}").as_bytes())
        .await
}
