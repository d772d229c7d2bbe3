//! Carries what the user has changed in the router's copy of a server over to the client's entry.

use indexmap::IndexMap;
use serde_json::Value;

use crate::base::Json;
use crate::clients::read::form;
use crate::clients::rules::identity::{has_same_folder, one_spelling};
use crate::config::ServerEntry;

/// A client's entry with the copy's changes.
pub struct Carried {
    pub entry: Value,
    /// The keys whose changes it has.
    pub changed: Vec<String>,
    /// The keys whose changes no client could read, such as a `${secret:…}`.
    pub lost: Vec<String>,
}

/// Whether a value means the same to every client as it does to the router.
fn is_plain(value: &str) -> bool {
    !value.contains('$') && !value.starts_with('~')
}

fn is_same(ours: &str, theirs: &str) -> bool {
    one_spelling(ours) == one_spelling(theirs)
}

impl Carried {
    /// `theirs` is the entry `written` in the router's keys, and `ours` is the copy. The variables
    /// in `added` were set in the client after the copy was made.
    pub fn new(written: &Value, theirs: &ServerEntry, ours: &ServerEntry, added: &Json) -> Self {
        let mut carried = Self {
            entry: written.clone(),
            changed: Vec::new(),
            lost: Vec::new(),
        };
        if ours.url.is_some() != theirs.url.is_some() {
            carried.lost.push("type".into());
            return carried;
        }
        carried.carry_words(&theirs.words(), &ours.words());
        let launch = form::launch_keys(written);
        let present = |keys: &[&'static str]| {
            *keys
                .iter()
                .find(|key| launch.get(key).is_some())
                .unwrap_or(&keys[0])
        };
        carried.carry_map(form::variables_key(launch), &theirs.env, &ours.env, added);
        carried.carry_map(
            present(&["headers", "http_headers"]),
            &theirs.headers,
            &ours.headers,
            added,
        );
        if ours.url != theirs.url {
            carried.carry(
                &[present(&["url", "serverUrl", "httpUrl", "baseUrl"])],
                ours.url.as_ref(),
            );
        }
        if !has_same_folder(ours, theirs) {
            carried.carry(&["cwd"], ours.cwd.as_ref());
        }
        let others = [
            ("envFile", ours.env_file != theirs.env_file),
            ("oauth", ours.oauth != theirs.oauth),
        ];
        carried
            .lost
            .extend(others.iter().filter(|it| it.1).map(|it| it.0.to_owned()));
        carried
    }

    fn carry_words(&mut self, theirs: &[&str], ours: &[&str]) {
        if ours.len() == theirs.len() && ours.iter().zip(theirs).all(|(a, b)| is_same(a, b)) {
            return;
        }
        let written = form::words(&self.entry);
        // A word that the entry has already keeps the client's own spelling.
        let spelt = |word: &&str| match theirs.iter().position(|it| is_same(word, it)) {
            Some(at) if written.len() == theirs.len() => Some(written[at].clone()),
            _ => is_plain(word).then(|| (*word).into()),
        };
        match ours.iter().map(spelt).collect::<Option<Vec<_>>>() {
            Some(words) => {
                self.entry = form::with_words(&self.entry, &words);
                self.changed.push("args".into());
            }
            None => self.lost.push("args".into()),
        }
    }

    fn carry_map(
        &mut self,
        key: &str,
        theirs: &IndexMap<String, String>,
        ours: &IndexMap<String, String>,
        added: &Json,
    ) {
        let names = ours
            .keys()
            .chain(theirs.keys().filter(|name| !ours.contains_key(*name)));
        for name in names.filter(|name| !added.contains_key(*name)) {
            if !ours
                .get(name)
                .zip(theirs.get(name))
                .is_some_and(|(a, b)| is_same(a, b))
            {
                self.carry(&[key, name], ours.get(name));
            }
        }
    }

    /// Sets or removes the value at one or two keys of the launch.
    fn carry(&mut self, keys: &[&str], value: Option<&String>) {
        let launch = form::launch_keys_mut(&mut self.entry);
        let (parent, key) = match keys {
            _ if value.is_some_and(|it| !is_plain(it)) => return self.lost.push(keys.join(".")),
            [map, key] if launch[map].is_object() || launch[map].is_null() => {
                (&mut launch[map], key)
            }
            [key] => (launch, key),
            _ => return self.lost.push(keys.join(".")),
        };
        match (value, parent) {
            (Some(value), parent) => parent[key] = value.as_str().into(),
            (None, Value::Object(fields)) => drop(fields.shift_remove(*key)),
            (None, _) => {}
        }
        self.changed.push(keys.join("."));
    }
}
