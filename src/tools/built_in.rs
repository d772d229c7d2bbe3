//! The tools of the server `router`, and the way to run any tool with these among them.

use std::sync::Arc;

use futures::FutureExt;
use futures::future::BoxFuture;
use serde::Deserialize;
use serde_json::Value;

use super::context::Context;
use super::{arguments, script};
use crate::base::{Json, text};
use crate::call::{BuiltInRunner, Call};
use crate::catalog::{BuiltInTool, Registration, Tool};
use crate::downstream::Caller;
use crate::reports::servers;
use crate::session::Failure;
use crate::wire::{self, Payload};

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

/// Runs a server's tool or a built-in one, and returns its result cut to `maxResultChars`.
pub async fn execute(context: Context<'_>, call: Call) -> Result<Payload, Failure> {
    context
        .router
        .executor
        .execute(context.session, call, &context)
        .await
}

impl BuiltInRunner for Context<'_> {
    fn run<'a>(
        &'a self,
        which: BuiltInTool,
        definition: &'a Tool,
        given: Value,
        caller: Arc<dyn Caller>,
    ) -> BoxFuture<'a, Result<Json, Failure>> {
        let context = *self;
        async move {
            match which {
                BuiltInTool::ReadResult => {
                    let request = arguments::typed(definition, given)?;
                    let limit = context
                        .router
                        .catalog
                        .config()
                        .settings
                        .max_result_chars
                        .get();
                    context.router.executor.results.read(request, limit).await
                }
                BuiltInTool::RunScript => {
                    let Script { code } = arguments::typed(definition, given)?;
                    script::run(context, self, code, caller).await
                }
                BuiltInTool::RegisterTool => {
                    register(context, arguments::typed(definition, given)?).await
                }
                BuiltInTool::AddServer => {
                    add_server(context, arguments::typed(definition, given)?).await
                }
                BuiltInTool::RemoveServer => {
                    remove_server(context, arguments::typed(definition, given)?).await
                }
            }
        }
        .boxed()
    }
}

async fn register(context: Context<'_>, registration: Registration) -> Result<Json, Failure> {
    let report = format!("Registered {}.", text::one_line(&registration.id, 200));
    context.router.catalog.register(registration).await?;
    Ok(wire::text_result(report))
}

async fn add_server(context: Context<'_>, server: NamedServer) -> Result<Json, Failure> {
    let name = server.name.clone();
    context
        .router
        .edit_config(move |draft| draft.add_server(&server.name, server.entry))
        .await?;
    context.listed_view(Some(&name)).await;
    let list = servers::for_session(context.router, context.session, Some(&name)).await;
    let state = list.map(|list| list.text()).unwrap_or_default();
    Ok(wire::text_result(format!("Added {name}.\n{state}")))
}

async fn remove_server(context: Context<'_>, server: NamedServer) -> Result<Json, Failure> {
    let report = format!("Removed {}.", context.view_now().server(&server.name)?.name);
    context
        .router
        .edit_config(move |draft| draft.remove_server(&server.name))
        .await?;
    Ok(wire::text_result(report))
}
