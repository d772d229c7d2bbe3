//! Prompts and completions: the router's own, and servers' under their prefixes.

mod own;

use std::sync::Arc;

use indexmap::IndexMap;
use rmcp::model::ErrorCode;
use serde_json::Value;
use strum::VariantArray;

use super::resources;
use crate::base::{Json, object, offload, text};
use crate::call::{Calls, Clock};
use crate::downstream::Caller;
use crate::session::{Failure, Session, View};
use crate::wire::{Method, Payload, into_object, str_field};
use own::OwnPrompt;
pub use own::OwnPrompts;

/// A prompt as its server lists it.
struct ServerPrompt {
    server: String,
    definition: Json,
}

impl ServerPrompt {
    fn name_at_server(&self) -> Value {
        self.definition.get("name").cloned().unwrap_or_default()
    }
}

/// Collects servers' prompts by the name that they are offered under. Of two with one name, the
/// first wins.
fn offered(view: &View<'_>) -> IndexMap<String, ServerPrompt> {
    let mut prompts = IndexMap::new();
    for group in view.listed_groups() {
        let prefix = view
            .server(&group.name)
            .map(|server| server.prefix())
            .unwrap_or_default();
        for raw in group.listing.iter().flat_map(|listing| &listing.prompts) {
            let definition = into_object(serde_json::from_str::<Value>(raw.get()).ok());
            let name = format!(
                "{prefix}{}",
                str_field(&definition, "name").unwrap_or_default()
            );
            if name.parse::<OwnPrompt>().is_err() {
                let server = group.name.clone();
                prompts
                    .entry(name)
                    .or_insert(ServerPrompt { server, definition });
            }
        }
    }
    prompts
}

/// Answers `prompts/list`.
pub fn list(view: &View<'_>) -> Vec<Value> {
    let mut prompts = Vec::from_iter(OwnPrompt::VARIANTS.iter().map(|own| own.definition()));
    for (name, mut prompt) in offered(view) {
        prompt.definition.insert("name".into(), name.into());
        prompts.push(prompt.definition.into());
    }
    prompts
}

async fn find(session: &Arc<Session>, name: &str) -> Result<ServerPrompt, Failure> {
    let view = session.view().await;
    offload::if_large(view.listed_bytes()).await;
    if let Some(prompt) = offered(&view).swap_remove(name) {
        return Ok(prompt);
    }
    offered(&session.listed_view(None).await)
        .swap_remove(name)
        .ok_or_else(|| Failure::invalid(format!("Unknown prompt `{}`.", text::one_line(name, 100))))
}

/// Answers `prompts/get`.
pub async fn get(
    calls: &Calls,
    own_prompts: &OwnPrompts,
    session: &Arc<Session>,
    mut params: Json,
    caller: &Arc<dyn Caller>,
) -> Result<Payload, Failure> {
    let name = str_field(&params, "name").unwrap_or_default();
    if let Ok(own) = name.parse() {
        let arguments = into_object(params.remove("arguments"));
        return Ok(own_prompts.get(session, own, &arguments).await?.into());
    }
    let prompt = find(session, name).await?;
    params.insert("name".into(), prompt.name_at_server());
    calls
        .forward(
            session,
            &prompt.server,
            Method::GetPrompt.as_str(),
            &params.into(),
            caller,
            Clock::Router,
        )
        .await
}

/// Answers `completion/complete`, for an argument of a prompt or of a resource template.
pub async fn complete(
    calls: &Calls,
    session: &Arc<Session>,
    mut params: Json,
    caller: &Arc<dyn Caller>,
) -> Result<Payload, Failure> {
    let no_completions = || Payload::from(object! { "completion": { "values": [] } });
    let argument = params.get("argument").cloned().unwrap_or_default();
    let Some(Value::Object(reference)) = params.get_mut("ref") else {
        return Err(Failure::invalid("`ref` is missing."));
    };
    let server = match str_field(reference, "name") {
        Some(name) if name.parse::<OwnPrompt>().is_ok() => {
            return Ok(own::complete(&session.view().await, &argument).into());
        }
        Some(name) => {
            let prompt = find(session, name).await?;
            reference.insert("name".into(), prompt.name_at_server());
            prompt.server
        }
        None => {
            let uri = str_field(reference, "uri").unwrap_or_default();
            let Ok(owner) = resources::owner_of(session, uri).await else {
                return Ok(no_completions());
            };
            reference.insert("uri".into(), owner.uri.into());
            owner.server
        }
    };
    match calls
        .forward(
            session,
            &server,
            Method::Complete.as_str(),
            &params.into(),
            caller,
            Clock::Router,
        )
        .await
    {
        Err(Failure::Rpc { error, .. }) if error.code == ErrorCode::METHOD_NOT_FOUND => {
            Ok(no_completions())
        }
        outcome => outcome,
    }
}
