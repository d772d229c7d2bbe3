//! Servers' resources: listed from the cache, and read from the server that they belong to.
//!
//! A URI stays as its server wrote it, unless two servers use it. Then it becomes `mcp-router://SERVER/URI`.

use std::cell::LazyCell;
use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use rmcp::model::ErrorCode;
use serde_json::Value;
use serde_json::value::RawValue;
use tokio_util::task::AbortOnDropHandle;

use super::view::View;
use super::{Failure, Router, Window};
use crate::base::{Json, text};
use crate::downstream::{Caller, Listing};
use crate::wire::{RpcError, str_field};

const SCHEME: &str = "mcp-router://";
const LINK_BYTES: usize = 2048;
const RESUBSCRIBE_PAUSE: Duration = Duration::from_secs(1);

/// Which list of a listing, and the key of an item's address.
type Kind = (fn(&Listing) -> &[Arc<RawValue>], &'static str);
const RESOURCES: Kind = (|listing| &listing.resources, "uri");
const TEMPLATES: Kind = (|listing| &listing.templates, "uriTemplate");

/// Updates flow until this is dropped.
pub struct Subscription {
    _task: AbortOnDropHandle<()>,
}

fn host(server: &str) -> String {
    url::form_urlencoded::byte_serialize(server.as_bytes()).collect()
}

fn with_owner(server: &str, uri: &str) -> String {
    format!("{SCHEME}{}/{uri}", host(server))
}

fn has_resources(listing: &Listing) -> bool {
    listing.capabilities.get("resources").is_some()
}

/// Each item with its server and its address.
fn items<'a>(
    view: &'a View<'_>,
    (list, key): Kind,
) -> impl Iterator<Item = (&'a str, String, Value)> {
    view.listed_shelves().flat_map(move |shelf| {
        shelf
            .listing
            .iter()
            .flat_map(move |listing| list(listing))
            .filter_map(move |raw| {
                let item: Value = serde_json::from_str(raw.get()).ok()?;
                Some((shelf.name.as_str(), item[key].as_str()?.to_owned(), item))
            })
    })
}

fn listed(view: &View<'_>, kind: Kind) -> Vec<Value> {
    let all: Vec<_> = items(view, kind).collect();
    let mut listers = HashMap::<String, usize>::new();
    all.iter()
        .for_each(|(_, address, _)| *listers.entry(address.clone()).or_default() += 1);
    let told_apart = |(server, address, mut item): (&str, String, Value)| {
        if listers[&address] > 1 {
            item[kind.1] = with_owner(server, &address).into();
        }
        item
    };
    all.into_iter().map(told_apart).collect()
}

/// How much of `uri` the template's fixed parts explain, if it fits at all.
fn fit(template: &str, uri: &str) -> Option<usize> {
    let mut fixed = template.split('{').enumerate().map(|(at, piece)| {
        if at == 0 {
            piece
        } else {
            piece.split_once('}').map_or("", |it| it.1)
        }
    });
    let start = fixed.next()?;
    let (_, explained) = fixed.try_fold(
        (uri.strip_prefix(start)?, start.len()),
        |(rest, sum), piece| Some((rest.split_once(piece)?.1, sum + piece.len())),
    )?;
    Some(explained)
}

fn owner(view: &View<'_>, uri: &str) -> Option<(String, String)> {
    if let Some((name, inner)) = uri
        .strip_prefix(SCHEME)
        .and_then(|rest| rest.split_once('/'))
        && let Some(server) = view.servers().find(|server| host(&server.name) == name)
    {
        return Some((server.name.clone(), inner.to_owned()));
    }
    let linked = view
        .window
        .links
        .lock()
        .get(uri)
        .map(ToString::to_string)
        .filter(|server| view.server(server).is_ok());
    let listed = || {
        items(view, RESOURCES)
            .find(|(_, address, _)| address == uri)
            .map(|(server, ..)| server)
    };
    let by_template = || {
        let fits = items(view, TEMPLATES).filter_map(|(server, template, _)| {
            Some((std::cmp::Reverse(fit(&template, uri)?), server))
        });
        fits.min_by_key(|(explained, _)| *explained)
            .map(|(_, server)| server)
    };
    let sole = || {
        let mut able = view
            .listed_shelves()
            .filter(|shelf| shelf.listing.as_deref().is_some_and(has_resources));
        able.next()
            .filter(|_| able.next().is_none())
            .map(|shelf| shelf.name.as_str())
    };
    Some((
        linked.or_else(|| {
            listed()
                .or_else(by_template)
                .or_else(sole)
                .map(str::to_owned)
        })?,
        uri.to_owned(),
    ))
}

fn not_found(uri: &str) -> RpcError {
    RpcError::new(
        ErrorCode::RESOURCE_NOT_FOUND,
        format!("no server has the resource {}", text::one_line(uri, 300)),
        Some(serde_json::json!({ "uri": uri })),
    )
}

impl View<'_> {
    /// Remembers whose links `result` has. A link to what is another server's already is told apart, as in a list.
    pub(super) fn claim_links(&self, server: &Arc<str>, result: &mut Json) {
        let listers = LazyCell::new(|| {
            let mut listers = HashMap::<_, Vec<_>>::new();
            items(self, RESOURCES)
                .for_each(|(lister, uri, _)| listers.entry(uri).or_default().push(lister));
            listers
        });
        let listing = self
            .snapshot
            .shelf(server)
            .and_then(|shelf| shelf.listing.as_deref());
        let mut links = self.window.links.lock();
        for block in super::results::blocks_mut(result) {
            let uri = block["uri"].as_str().or(block["resource"]["uri"].as_str());
            let Some(uri) = uri.filter(|uri| uri.len() <= LINK_BYTES) else {
                continue;
            };
            let is_taken = links.get(uri).is_some_and(|other| other != server)
                || listers
                    .get(uri)
                    .is_some_and(|all| all.iter().any(|other| *other != &**server));
            // A web address means the same from any server, and a model may need it as it is.
            let is_readable_here = !uri.starts_with("http") && listing.is_some_and(has_resources);
            if !is_taken {
                links.put(uri.to_owned(), Arc::clone(server));
            } else if block["type"] == "resource_link" && is_readable_here {
                block["uri"] = with_owner(server, uri).into();
            }
        }
    }
}

impl Router {
    pub async fn list_resources(&self, window: &Window) -> Vec<Value> {
        listed(&self.view(window).await, RESOURCES)
    }

    pub async fn list_templates(&self, window: &Window) -> Vec<Value> {
        listed(&self.view(window).await, TEMPLATES)
    }

    /// The server, and the URI that it knows the resource by.
    pub(super) async fn owner_of_resource(
        self: &Arc<Self>,
        window: &Arc<Window>,
        uri: &str,
    ) -> Option<(String, String)> {
        owner(&self.after_cold_start(window, None).await.0, uri)
    }

    pub async fn read_resource(
        self: &Arc<Self>,
        window: &Arc<Window>,
        mut params: Json,
        caller: &Arc<dyn Caller>,
    ) -> Result<Json, RpcError> {
        let uri = str_field(&params, "uri")
            .ok_or_else(|| Failure::invalid("`uri` is missing.").into_rpc())?
            .to_owned();
        let (server, theirs) = self
            .owner_of_resource(window, &uri)
            .await
            .ok_or_else(|| not_found(&uri))?;
        params.insert("uri".into(), theirs.clone().into());
        let mut result = self
            .forward(window, &server, "resources/read", &params, caller)
            .await
            .map_err(Failure::into_rpc)?;
        for content in result
            .get_mut("contents")
            .and_then(Value::as_array_mut)
            .into_iter()
            .flatten()
            .filter(|it| it["uri"] == theirs)
        {
            content["uri"] = uri.clone().into();
        }
        Ok(result)
    }

    /// The subscription outlasts restarts of its server.
    pub async fn subscribe(
        self: &Arc<Self>,
        window: &Arc<Window>,
        uri: &str,
        deliver: impl Fn(Json) + Send + Sync + 'static,
    ) -> Result<Subscription, RpcError> {
        let (server, theirs) = self
            .owner_of_resource(window, uri)
            .await
            .ok_or_else(|| not_found(uri))?;
        let wrapping = uri[..uri.len() - theirs.len()].to_owned();
        let sink: Arc<dyn Fn(Json) + Send + Sync> = Arc::new(move |mut update: Json| {
            update.insert(
                "uri".into(),
                format!(
                    "{wrapping}{}",
                    str_field(&update, "uri").unwrap_or_default()
                )
                .into(),
            );
            update.remove("_meta");
            deliver(update);
        });
        let (router, window) = (Arc::clone(self), Arc::clone(window));
        let follow = move || {
            let (router, window, server, theirs, sink) = (
                Arc::clone(&router),
                Arc::clone(&window),
                server.clone(),
                theirs.clone(),
                Arc::clone(&sink),
            );
            async move {
                let (entry, connection, lease) = router.connect(&window, &server).await?;
                let followed =
                    tokio::time::timeout(entry.timeouts.call, connection.follow(&theirs, sink))
                        .await;
                let followed = followed.map_err(|_| {
                    Failure::unavailable(&server, "it did not answer the subscription")
                })?;
                Ok::<_, Failure>((
                    followed.map_err(|error| Failure::of_call(&server, error))?,
                    lease.without_call_slot(),
                    connection,
                ))
            }
        };
        let mut following = Some(follow().await.map_err(Failure::into_rpc)?);
        let task = tokio::spawn(async move {
            for failures in 0u32.. {
                match following.take() {
                    Some((_watch, _lease, connection)) => connection.ended().await,
                    None => tokio::time::sleep(RESUBSCRIBE_PAUSE * failures.min(30)).await,
                }
                following = follow().await.ok();
            }
        });
        Ok(Subscription {
            _task: AbortOnDropHandle::new(task),
        })
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_template_fits_by_its_fixed_parts() {
        assert_eq!(
            super::fit("repo://{owner}/issues/{n}", "repo://me/issues/7"),
            Some(15)
        );
        assert_eq!(
            super::fit("repo://{owner}/issues/{n}", "repo://me/pulls/7"),
            None
        );
        assert_eq!(super::fit("file:///{+path}", "demo://x"), None);
    }
}
