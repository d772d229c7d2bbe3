//! The tools of the server `router`.

use std::sync::Arc;

use serde::Deserialize;
use serde_json::Value;

use crate::base::{Json, blocking, text};
use crate::catalog::{Registration, Tool};
use crate::config::edit::{self, Draft, EditError};
use crate::config::{BUILT_IN, Settings};
use crate::downstream::Caller;
use crate::router::{Call, Failure, Router, Window, arguments};
use crate::wire;

const ALWAYS: [&str; 2] = ["read_result", "run_script"];
const MANAGING: [&str; 3] = ["add_server", "remove_server", "register_tool"];

pub fn definitions(settings: &Settings) -> Vec<Value> {
    let names = ALWAYS.into_iter().chain(
        MANAGING
            .into_iter()
            .filter(|_| settings.trust.agents_may_manage),
    );
    names
        .filter_map(super::own)
        .map(|tool| tool.definition().into())
        .collect()
}

/// The refusal for an id that would name a tool if agents were allowed to manage the router.
pub fn refuse_managing(id: &str) -> Option<Failure> {
    let is_managing = id
        .split_once("::")
        .is_some_and(|(server, name)| server == BUILT_IN && MANAGING.contains(&name));
    let reason = "agents may not manage this router. Only the user can allow it, with `trust.agentsMayManage`";
    is_managing.then(|| Failure::Denied {
        id: id.to_owned(),
        reason: reason.to_owned(),
    })
}

pub fn call_of(name: &str, arguments: Json, caller: Arc<dyn Caller>) -> Call {
    Call {
        id: format!("{BUILT_IN}::{name}"),
        arguments: arguments.into(),
        meta: Json::new(),
        caller,
    }
}

impl Router {
    pub(in crate::router) async fn run_built_in(
        self: &Arc<Self>,
        window: &Arc<Window>,
        tool: &Tool,
        given: Value,
        caller: Arc<dyn Caller>,
    ) -> Result<Json, Failure> {
        #[derive(Deserialize)]
        struct Script {
            code: String,
        }
        #[derive(Deserialize)]
        struct Named {
            name: String,
            #[serde(flatten)]
            entry: Json,
        }
        let report = match &*tool.name {
            "read_result" => {
                return self
                    .results
                    .read(
                        arguments::typed(tool, given)?,
                        self.catalog
                            .snapshot()
                            .config
                            .settings
                            .max_result_chars
                            .get(),
                    )
                    .await;
            }
            "run_script" => {
                return self
                    .run_script(
                        window,
                        arguments::typed::<Script>(tool, given)?.code,
                        caller,
                    )
                    .await;
            }
            "register_tool" => {
                let registration: Registration = arguments::typed(tool, given)?;
                let report = format!("Registered {}.", text::one_line(&registration.id, 200));
                self.catalog.register(registration).await?;
                report
            }
            "add_server" => {
                let Named { name, entry } = arguments::typed(tool, given)?;
                let added = name.clone();
                self.edit_config(move |draft| draft.add_server(&added, entry))
                    .await?;
                self.after_cold_start(window, Some(&name)).await;
                let state = self
                    .list_servers(window, Some(&name))
                    .await
                    .map(|list| list.text())
                    .unwrap_or_default();
                format!("Added {name}.\n{state}")
            }
            _ => {
                let Named { name, .. } = arguments::typed(tool, given)?;
                let report = format!("Removed {}.", self.view_now(window).server(&name)?.name);
                self.edit_config(move |draft| draft.remove_server(&name))
                    .await?;
                report
            }
        };
        Ok(wire::text_result(report))
    }

    async fn edit_config(
        self: &Arc<Self>,
        change: impl FnOnce(&mut Draft) -> Result<(), EditError> + Send + 'static,
    ) -> Result<(), Failure> {
        let router = Arc::clone(self);
        // In a task of its own, so that a cancelled call cannot leave a reload half done.
        let edited = tokio::spawn(async move {
            let home = router.home.clone();
            blocking(move || edit::update(&home, change)).await?;
            router.reload(false).await;
            Ok(())
        });
        edited.await.map_err(Failure::invalid)?
    }
}
