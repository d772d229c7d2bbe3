//! Which server a resource belongs to, and the URI under which a session is shown it.
//!
//! A URI stays as its server wrote it, unless two servers use it. Then it becomes
//! `mcp-router://SERVER/URI`, or `ui://mcp-router/SERVER/URI` for an MCP App.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::sync::Arc;

use serde_json::Value;
use serde_json::value::RawValue;

use crate::catalog::Tool;
use crate::downstream::Listing;
use crate::session::View;
use crate::wire::Payload;

const SCHEME: &str = "mcp-router://";
/// Clients show an app only if its URI has the scheme `ui`.
const APP_PREFIX: &str = "ui://mcp-router/";
/// A longer link is not remembered.
const LINK_BYTES: usize = 2048;

/// One of the two lists of resources.
#[derive(Clone, Copy)]
pub enum ResourceList {
    Resources,
    Templates,
}

impl ResourceList {
    fn of(self, listing: &Listing) -> &[Arc<RawValue>] {
        match self {
            Self::Resources => &listing.resources,
            Self::Templates => &listing.templates,
        }
    }

    fn address_key(self) -> &'static str {
        match self {
            Self::Resources => "uri",
            Self::Templates => "uriTemplate",
        }
    }
}

/// A resource's server, and the URI that the server knows it by.
pub struct Owner {
    pub server: String,
    pub uri: String,
}

/// A listed resource or template.
struct Item<'a> {
    server: &'a str,
    address: String,
    definition: Value,
}

fn items<'a>(view: &'a View<'_>, list: ResourceList) -> impl Iterator<Item = Item<'a>> {
    view.listed_groups().flat_map(move |group| {
        let definitions = group
            .listing
            .iter()
            .flat_map(move |listing| list.of(listing));
        definitions.filter_map(move |raw| {
            let definition: Value = serde_json::from_str(raw.get()).ok()?;
            let address = definition[list.address_key()].as_str()?.to_owned();
            Some(Item {
                server: &group.name,
                address,
                definition,
            })
        })
    })
}

fn host_of(server: &str) -> String {
    url::form_urlencoded::byte_serialize(server.as_bytes()).collect()
}

fn qualified(server: &str, uri: &str) -> String {
    let prefix = if uri.starts_with("ui://") {
        APP_PREFIX
    } else {
        SCHEME
    };
    format!("{prefix}{}/{uri}", host_of(server))
}

/// Returns the servers that have a tool whose app is at `uri`. They need not list that resource.
fn servers_with_app<'a>(view: &'a View<'_>, uri: &str) -> Vec<&'a str> {
    let has_it = |tool: &Arc<Tool>| tool.app_uri.as_deref() == Some(uri);
    let groups = view
        .listed_groups()
        .filter(|group| group.tools.iter().any(has_it));
    groups.map(|group| group.name.as_str()).collect()
}

/// Returns the URI under which a session reads the app of one of a server's tools.
pub fn shown_app_uri(view: &View<'_>, server: &str, uri: &str) -> String {
    if servers_with_app(view, uri) == [server] {
        return uri.to_owned();
    }
    qualified(server, uri)
}

fn has_resources(listing: &Listing) -> bool {
    listing.capabilities.get("resources").is_some()
}

/// Lists the resources or templates of all the session's servers.
pub fn list(view: &View<'_>, list: ResourceList) -> Vec<Value> {
    let all: Vec<_> = items(view, list).collect();
    let mut counts = HashMap::<String, usize>::new();
    for item in &all {
        *counts.entry(item.address.clone()).or_default() += 1;
    }
    let shown = |Item {
                     server,
                     address,
                     mut definition,
                 }| {
        if counts[&address] > 1 {
            definition[list.address_key()] = qualified(server, &address).into();
        }
        definition
    };
    all.into_iter().map(shown).collect()
}

/// Finds the server of a URI: the one that it names, whose app it is, that linked to it, that
/// lists it, whose template fits it best, or the only one that has resources.
pub fn owner(view: &View<'_>, uri: &str) -> Option<Owner> {
    if let Some((host, inner)) = uri
        .strip_prefix(SCHEME)
        .or(uri.strip_prefix(APP_PREFIX))
        .and_then(|rest| rest.split_once('/'))
        && let Some(server) = view.servers().find(|server| host_of(&server.name) == host)
    {
        return Some(Owner {
            server: server.name.clone(),
            uri: inner.to_owned(),
        });
    }
    let linked = view.session.links.lock().get(uri).cloned();
    let server = servers_with_app(view, uri)
        .first()
        .copied()
        .or(linked
            .as_deref()
            .filter(|server| view.server(server).is_ok()))
        .or_else(|| listers_of(view, uri).next())
        .or_else(|| server_of_best_template(view, uri))
        .or_else(|| only_server_with_resources(view))?;
    Some(Owner {
        server: server.to_owned(),
        uri: uri.to_owned(),
    })
}

/// Returns the servers that list a resource.
fn listers_of<'a>(view: &'a View<'_>, uri: &str) -> impl Iterator<Item = &'a str> {
    let lists_it = move |listing: &Listing| listing.summary().resource_uris.contains(uri);
    view.groups()
        .filter(move |group| group.listing.as_deref().is_some_and(lists_it))
        .map(|group| group.name.as_str())
}

fn server_of_best_template<'a>(view: &'a View<'_>, uri: &str) -> Option<&'a str> {
    let (_, server) = items(view, ResourceList::Templates)
        .filter_map(|item| Some((matched_length(&item.address, uri)?, item.server)))
        .min_by_key(|(length, _)| Reverse(*length))?;
    Some(server)
}

fn only_server_with_resources<'a>(view: &'a View<'_>) -> Option<&'a str> {
    let mut able = view
        .listed_groups()
        .filter(|group| group.listing.as_deref().is_some_and(has_resources));
    let first = able.next()?;
    able.next().is_none().then_some(&first.name)
}

/// Returns how much of `uri` a template's fixed parts match, or `None` if it does not fit.
fn matched_length(template: &str, uri: &str) -> Option<usize> {
    let mut pieces = template.split('{');
    let start = pieces.next()?;
    let mut rest = uri.strip_prefix(start)?;
    let mut length = start.len();
    for piece in pieces {
        let fixed = piece.split_once('}').map_or("", |(_variable, fixed)| fixed);
        rest = rest.split_once(fixed)?.1;
        length += fixed.len();
    }
    Some(length)
}

/// Remembers which server the links in a tool's result belong to.
///
/// A link whose URI is already another server's is qualified, as it would be in a list.
pub fn claim_links(view: &View<'_>, server: &Arc<str>, result: &mut Payload) {
    let listing = view
        .group(server)
        .and_then(|group| group.listing.as_deref());
    let mut links = view.session.links.lock();
    for block in result.items_mut("content") {
        let uri = block["uri"].as_str().or(block["resource"]["uri"].as_str());
        let Some(uri) = uri.filter(|uri| uri.len() <= LINK_BYTES) else {
            continue;
        };
        let is_taken = links.get(uri).is_some_and(|other| other != server)
            || listers_of(view, uri).any(|other| other != &**server);
        // A web address means the same from any server, and a model may need it as it is.
        let is_readable_here = !uri.starts_with("http") && listing.is_some_and(has_resources);
        if !is_taken {
            links.put(uri.to_owned(), Arc::clone(server));
        } else if block["type"] == "resource_link" && is_readable_here {
            block["uri"] = qualified(server, uri).into();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::matched_length;

    #[test]
    fn a_template_fits_by_its_fixed_parts() {
        let issues = "repo://{owner}/issues/{n}";
        assert_eq!(matched_length(issues, "repo://me/issues/7"), Some(15));
        assert_eq!(matched_length(issues, "repo://me/pulls/7"), None);
        assert_eq!(matched_length("file:///{+path}", "demo://x"), None);
    }
}
