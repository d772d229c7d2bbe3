//! The key that decides whether two sessions get the same instance.

use std::path::PathBuf;

use crate::base::{Env, LaunchDigest, SessionId};
use crate::config::Server;
use crate::launch::{Launch, Target};
use crate::secrets::Secret;

#[derive(PartialEq)]
pub(super) struct Key {
    pub launch_digest: LaunchDigest,
    /// The window that it belongs to. `None` where the user lets windows share it.
    pub owner: Option<SessionId>,
    target: Target,
    /// The variables by which the window has chosen an account or a host.
    variables: Secret<Env>,
    /// The URIs of a shared instance's roots. A window's own is told when they change.
    roots: Vec<String>,
    /// Where the user has not asked for sharing: the program, and whether it has roots.
    details: Option<(PathBuf, bool)>,
}

impl Key {
    pub fn new(server: &Server, launch: &Launch, window: SessionId) -> Self {
        let owner = Some(window).filter(|_| !launch.is_shared);
        let mut roots = Vec::new();
        if owner.is_none() {
            let told = launch.roots.as_deref().unwrap_or_default().iter();
            roots.extend(
                told.filter_map(|root| {
                    Some(root["uri"].as_str()?.trim_end_matches('/').to_owned())
                }),
            );
        }
        // A client that names only its folder says no more than one that has no roots.
        if let ([root], Target::Local(local)) = (&roots[..], &launch.target)
            && url::Url::parse(root)
                .is_ok_and(|it| it.to_file_path().is_ok_and(|it| it == local.expose().cwd))
        {
            roots.clear();
        }
        Self {
            launch_digest: server.launch_digest.clone(),
            owner,
            target: launch.target.clone(),
            variables: launch.chosen.clone(),
            roots,
            details: (owner.is_none() && !server.is_shared())
                .then(|| (launch.program.clone(), launch.roots.is_some())),
        }
    }

    /// Names what differs between two keys of one shared server, without any value.
    pub fn differences(&self, other: &Self) -> Vec<String> {
        let mut found = Vec::new();
        let mut compare_variables = |ours: &Env, theirs: &Env| {
            let names = ours.keys().chain(theirs.keys());
            let differing = names.filter(|name| ours.get(*name) != theirs.get(*name));
            found.extend(differing.map(|name| format!("the variable {name}")));
        };
        compare_variables(self.variables.expose(), other.variables.expose());
        let mut others = vec![
            (self.roots != other.roots, "the roots"),
            (self.details != other.details, "the program or the roots"),
        ];
        match (&self.target, &other.target) {
            (Target::Local(ours), Target::Local(theirs)) => {
                let ours = ours.expose();
                let theirs = theirs.expose();
                compare_variables(&ours.env, &theirs.env);
                others.push((ours.cwd != theirs.cwd, "the folder"));
                let has_other_words = ours.command != theirs.command || ours.args != theirs.args;
                others.push((has_other_words, "a variable in its command line"));
            }
            (ours, theirs) => others.push((ours != theirs, "a variable in its URL or headers")),
        }
        let differing = others.into_iter().filter(|(differs, _)| *differs);
        found.extend(differing.map(|(_, what)| what.to_owned()));
        found
    }
}
