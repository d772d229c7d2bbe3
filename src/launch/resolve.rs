//! From a server's entry and a window's variables to exactly what is started.

use std::path::PathBuf;
use std::sync::Arc;

use serde_json::json;

use super::confinement::Confinement;
use super::error::LaunchError;
use super::inheritance::Inheritance;
use super::local::{as_given, find_program, resolve_local};
use super::remote::resolve_remote;
use super::target::{Launch, Target};
use super::variables::VariableSources;
use super::{folder, sharing};
use crate::base::files::{self};
use crate::base::{Env, ListingKey, env_name};
use crate::config::{InheritEnv, Server};
use crate::secrets::Secret;
use crate::wire::{ClientFeatures, Introduction};

/// Digests all that can change what a server lists: its words, folder and variables, and what it is
/// told about its client.
fn listing_key(
    server: &Server,
    started: serde_json::Value,
    has_roots: bool,
    introduction: &Introduction,
) -> ListingKey {
    let client = (
        &introduction.client_info["name"],
        &introduction.capabilities,
        has_roots,
    );
    ListingKey::of(json!([server.launch_digest, started, client]).to_string())
}

/// Works out what to start for a window: expands the entry's variables and finds its program.
///
/// Credentials that it comes across are concealed. May block on files and the keyring.
pub fn resolve(server: &Server, sources: &VariableSources) -> Result<Launch, LaunchError> {
    if let Some(fault) = &server.fault {
        return Err(LaunchError::Entry(fault.clone()));
    }
    // A client that reached a remote server itself had a proxy that it may not pass on to the shim.
    let network = sources.network();
    // Before the defaults of a moved server apply, which could widen a grant.
    let sandbox = Confinement::of(server, sources)?;
    let login_shell = Arc::clone(&sources.login_shell);
    let is_shared = server.is_shared() || sharing::is_harmless(server, sources);
    // Whichever window starts a shared server, it may come to ask any other.
    let introduction = if is_shared {
        Arc::new(Introduction::of_router(ClientFeatures::ALL))
    } else {
        Arc::clone(&sources.introduction)
    };
    let mut sources = sources.clone();
    if let Some(sandbox) = &sandbox {
        sources.writable.clone_from(&sandbox.write);
    }
    let own_client = sources
        .client
        .clone()
        .filter(|client| server.is_from(&client.id));
    if let Some(client) = &own_client {
        sources.login_shell = Arc::default();
        sources.unset = client.unset;
    }
    let mut inherited = if server.wrapped.is_some() {
        Inheritance::of_wrapped(server, &sources)
    } else if server.is_moved() {
        Inheritance::as_in_client(server, &sources, own_client.is_some())
    } else {
        Inheritance::by_default(server, &sources)?
    };
    if server.is_moved() && sources.workspace.is_none() {
        // In a window with no project, `${workspaceFolder}` is where the client runs.
        sources.workspace = Some(inherited.folder.clone());
    }

    let has_facts = server.facts.any_folder || server.facts.same_tools;
    let is_usual_release = has_facts && !folder::may_have_own_release(server, &inherited.folder);
    if is_shared && is_usual_release && server.facts.any_folder && sandbox.is_none() {
        inherited.leave_project(server, &sources);
    }
    let has_roots = inherited.roots.is_some();
    if let Some(url) = &server.entry.url {
        let remote = resolve_remote(server, url, &sources, network)?;
        let reached = json!([remote.url.as_str(), remote.headers, remote.oauth]);
        return Ok(Launch {
            listing_key: listing_key(server, reached, has_roots, &introduction),
            target: Target::Remote(Secret::new(remote)),
            roots: inherited.roots,
            program: PathBuf::new(),
            inherited: Secret::new(Env::new()),
            chosen: Secret::new(Env::new()),
            is_shared,
            introduction,
        });
    }
    if let Some(wanted) = &server.entry.inherit_env {
        inherited.add_wanted(wanted, &sources);
    }
    let (mut local, base) = match server.wrapped {
        Some(_) => (
            as_given(&sources.command, inherited.folder.clone(), sandbox),
            inherited.folder,
        ),
        None => (
            resolve_local(server, &sources, inherited.folder, sandbox)?,
            server.folder.clone(),
        ),
    };
    let program = find_program(&mut local, &inherited.env, &base)?;
    inherited
        .env
        .retain(|name, _| name == "PATH" || !local.env.contains_key(name));

    let mut chosen = if server.is_shared() {
        sharing::chosen(&inherited.env, &login_shell)
    } else {
        sharing::effective(server, &inherited.env)
    };
    if let Some(InheritEnv::Named(names)) = &server.entry.inherit_env {
        let named = names
            .iter()
            .filter_map(|it| inherited.env.get_key_value(&env_name(it)));
        chosen.extend(named.map(|(name, value)| (name.clone(), value.clone())));
    }
    let variables = inherited.env.iter();
    let variables = variables.filter(|(name, _)| *name != "PATH" && !sharing::is_incidental(name));
    // fnm gives each shell its own link to Node's folder.
    let places = [files::in_canonical_folder(&program), local.cwd.clone()];
    let places = places.each_ref().map(|path| path.to_string_lossy());
    let started = if is_usual_release && server.facts.same_tools {
        json!([
            places[0],
            local.args,
            local.env,
            sharing::effective(server, &inherited.env)
        ])
    } else {
        json!([places, local.args, local.env, Vec::from_iter(variables)])
    };
    Ok(Launch {
        listing_key: listing_key(server, started, has_roots, &introduction),
        program,
        target: Target::Local(Secret::new(local)),
        roots: inherited.roots,
        inherited: Secret::new(inherited.env),
        chosen: Secret::new(chosen),
        is_shared,
        introduction,
    })
}
