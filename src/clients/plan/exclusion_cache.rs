//! Lets the windows of one client and project share one reading of its files.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;

use super::exclusions::Exclusions;
use crate::base::Env;
use crate::base::home::Home;
use crate::config::Config;

/// A client's id, and a window's folders.
type Key = (String, Vec<PathBuf>);

#[derive(Default)]
pub struct ExclusionCache(Mutex<HashMap<Key, Weak<Exclusions>>>);

impl ExclusionCache {
    /// Returns what the client's files say now. Blocks, and reads for one window at a time, since a
    /// file may be large.
    pub fn get(
        &self,
        home: &Home,
        config: &Arc<Config>,
        client: &str,
        env: &Env,
        folders: &[PathBuf],
    ) -> Arc<Exclusions> {
        let mut folders = folders.to_vec();
        folders.dedup();
        let key = (client.to_owned(), folders);
        let mut cache = self.0.lock();
        let known = cache.get(&key).and_then(Weak::upgrade);
        known
            .filter(|it| it.is_for(config) && it.consulted.is_unchanged(env))
            .unwrap_or_else(|| {
                let read = Arc::new(Exclusions::read(home, config, client, env, &key.1));
                cache.retain(|_, it| it.strong_count() > 0);
                cache.insert(key, Arc::downgrade(&read));
                read
            })
    }
}
