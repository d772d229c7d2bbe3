//! The tools of the server `router`.

use std::sync::Arc;

use serde::Deserialize;
use serde_json::Value;

use super::results::Results;
use super::{arguments, script};
use crate::base::{Json, text};
use crate::catalog::{BuiltInTool, Catalog, ConfigFile, Registration, Tool};
use crate::downstream::Caller;
use crate::platform::Spawner;
use crate::reports::{Reports, servers};
use crate::session::{Failure, Purpose, Session};
use crate::wire;

#[derive(Deserialize)]
struct Script {
    code: String,
}

/// A server's name, and the keys of its entry if it is being added.
#[derive(Deserialize)]
struct NamedServer {
    name: String,
    #[serde(flatten)]
    entry: Json,
}

pub struct BuiltIns {
    pub results: Arc<Results>,
    pub spawner: Spawner,
    pub catalog: Catalog,
    pub config_file: ConfigFile,
    pub reports: Arc<Reports>,
}

impl BuiltIns {
    /// Runs one of them. `inner_call` runs the calls of a script.
    pub(super) async fn run<'a>(
        &self,
        session: &Arc<Session>,
        which: BuiltInTool,
        definition: &Tool,
        given: Value,
        caller: Arc<dyn Caller>,
        inner_call: &script::RunTool<'a>,
    ) -> Result<Json, Failure> {
        match which {
            BuiltInTool::ReadResult => {
                let request = arguments::typed(definition, given)?;
                let limit = self.catalog.config().settings.max_result_chars.get();
                self.results.read(request, limit).await
            }
            BuiltInTool::RunScript => {
                let Script { code } = arguments::typed(definition, given)?;
                script::run(&self.spawner, session, inner_call, code, caller).await
            }
            BuiltInTool::RegisterTool => self.register(arguments::typed(definition, given)?).await,
            BuiltInTool::AddServer => {
                self.add_server(session, arguments::typed(definition, given)?)
                    .await
            }
            BuiltInTool::RemoveServer => {
                self.remove_server(session, arguments::typed(definition, given)?)
                    .await
            }
        }
    }

    async fn register(&self, registration: Registration) -> Result<Json, Failure> {
        let report = format!("Registered {}.", text::one_line(&registration.id, 200));
        self.catalog.register(registration).await?;
        Ok(wire::text_result(report))
    }

    async fn add_server(
        &self,
        session: &Arc<Session>,
        server: NamedServer,
    ) -> Result<Json, Failure> {
        let name = server.name.clone();
        self.config_file
            .edit(move |draft| draft.add_server(&server.name, server.entry))
            .await?;
        session.listed_view(Some(&name)).await;
        let list =
            servers::for_session(&self.reports, session, Some(&name), Purpose::Request).await;
        let state = list.map(|list| list.text()).unwrap_or_default();
        Ok(wire::text_result(format!("Added {name}.\n{state}")))
    }

    async fn remove_server(&self, session: &Session, server: NamedServer) -> Result<Json, Failure> {
        let report = format!("Removed {}.", session.view_now().server(&server.name)?.name);
        self.config_file
            .edit(move |draft| draft.remove_server(&server.name))
            .await?;
        Ok(wire::text_result(report))
    }
}
