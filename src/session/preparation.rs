//! Works out what a session would start for each server, finds the listing that is cached for
//! that, and has the server started if there is none or if it must run.

use std::sync::Arc;
use std::time::Duration;

use futures::future::join_all;
use tokio::time::Instant;

use super::context::Context;
use super::handle::{Session, SessionKind, Surroundings};
use super::need::{Decision, Facts, Listed, decide};
use super::slot::{Purpose, RETRY, Slot, begin_resolution};
use crate::base::{ListingKey, blocking, tasks};
use crate::config::{Server, Start};
use crate::downstream::Memo;
use crate::launch::{self, Launch, LaunchError};
use crate::platform::processes;
use crate::pool::Need;

/// Whether a slot is to be worked out again.
fn is_due(slot: &Slot, server: &Arc<Server>, context: &Context, purpose: Purpose) -> bool {
    let Some(known) = slot
        .resolution_of(server)
        .filter(|it| it.context.launches_like(context))
    else {
        return true;
    };

    let is_overdue = known.outcome.is_some() && known.renew_at <= Instant::now();
    let is_reloaded = !Arc::ptr_eq(&known.server, server);
    let may_differ = server.has_variables || known.server.entry.start != server.entry.start;
    known.purpose < purpose.min(Purpose::Listings)
        || (is_reloaded && (may_differ || known.renew_at <= Instant::now() + RETRY))
        || (is_overdue && matches!(purpose, Purpose::Overview | Purpose::Request))
}

impl Session {
    /// Notes that its client is known. A window then has its servers prepared at once.
    pub fn finish_introduction(self: &Arc<Self>) {
        self.change_context(|context| context.is_introduced = true);
        if self.kind == SessionKind::Window {
            self.prepare_soon(Purpose::Listings);
        }
    }

    /// Prepares all its servers in the background, once its workspace is known.
    pub fn prepare_soon(self: &Arc<Self>, purpose: Purpose) {
        let session = Arc::clone(self);
        tasks::spawn("preparation", async move {
            drop(session.view().await);
            session.prepare(purpose, None);
        });
    }

    /// Starts to prepare its servers, or `only` one, as far as they are not prepared yet.
    pub fn prepare(self: &Arc<Self>, purpose: Purpose, only: Option<&str>) {
        if self.kind == SessionKind::Observer || self.ended.is_cancelled() {
            return;
        }
        let view = self.view_now();
        // While the config is broken, it is not known what the user wants.
        if let Some(keeper) = self
            .keeper
            .as_ref()
            .filter(|_| view.snapshot.config.is_from_file)
        {
            keeper.end_unclaimed(|kept| match view.named(&kept.server) {
                Some(server) => !server.is_runnable() || Memo::of(kept, server).is_none(),
                None => true,
            });
        }
        let is_wanted = |server: &&Arc<Server>| {
            only.is_none_or(|name| name == server.name)
                && view.runnable_server(&server.name).is_ok()
                && (purpose != Purpose::Eager
                    || (server.entry.start == Start::Eager && server.is_shared()))
        };
        let begin = |server: &&Arc<Server>| {
            self.change_slot(&server.name, |slot| {
                let is_due = is_due(slot, server, &view.context, purpose);
                if is_due {
                    begin_resolution(slot, server, &view.context, purpose);
                }
                is_due
            })
        };
        let due = view.servers().filter(is_wanted).filter(begin).cloned();
        // A keyring or a file may take its time, and must not hold up the other servers.
        let (slow, plain): (Vec<_>, Vec<_>) =
            due.partition(|server| server.has_variables || server.has_optional_variables());
        let groups = slow.into_iter().map(|server| vec![server]).chain([plain]);
        for servers in groups.filter(|servers| !servers.is_empty()) {
            let work = Arc::clone(self).prepare_group(servers, Arc::clone(&view.context), purpose);
            tasks::spawn("preparation", work);
        }
    }

    /// Has a server run for as long as this window is open.
    pub fn open_channel(self: &Arc<Self>, server: &str) {
        self.change_slot(server, |slot| {
            slot.has_channel = true;
            slot.resolution
                .iter_mut()
                .for_each(|it| it.purpose = Purpose::Eager);
        });
        self.prepare_soon(Purpose::Listings);
    }

    async fn prepare_group(
        self: Arc<Self>,
        servers: Vec<Arc<Server>>,
        context: Arc<Context>,
        purpose: Purpose,
    ) {
        let shell = &self.around.login_shell;
        let sources = self.sources_in(&context);
        shell.wait_if_needed(&servers, &sources).await;
        let may_change = shell.is_reading();
        let sources = shell.behind(sources);
        let resolve = move |server: Arc<Server>| (launch::resolve(&server, &sources), server);
        let resolved = blocking(move || Vec::from_iter(servers.into_iter().map(resolve))).await;

        let waits = |(launch, _): &(Result<Launch, LaunchError>, _)| {
            may_change
                && launch
                    .as_ref()
                    .is_err_and(LaunchError::depends_on_environment)
        };
        let (waiting, ready): (Vec<_>, Vec<_>) = resolved.into_iter().partition(waits);
        self.act_on(ready, &context, purpose).await;
        let again = async |(_, server)| {
            (
                shell.resolve(&server, self.sources_in(&context)).await,
                server,
            )
        };
        let resolved = join_all(waiting.into_iter().map(again)).await;
        self.act_on(resolved, &context, purpose).await;
    }

    /// Loads the cached listings of these launches, and asks the pool for what must start.
    async fn act_on(
        self: &Arc<Self>,
        resolved: Vec<(Result<Launch, LaunchError>, Arc<Server>)>,
        context: &Arc<Context>,
        purpose: Purpose,
    ) {
        let keys = resolved.iter().filter_map(|(launch, server)| {
            Some((
                Arc::clone(server),
                launch.as_ref().ok()?.listing_key.clone(),
            ))
        });
        self.around.catalog.load_listings(keys.collect()).await;
        let mut command_lines = None;
        for (launch, server) in resolved {
            let launch = match launch {
                Ok(launch) => launch,
                Err(error) => {
                    self.note_outcome(&server, context, Err(&error), None);
                    continue;
                }
            };
            let key = launch.listing_key.clone();
            let (facts, fresh_for) = self.facts(&server, &launch, purpose);
            let mut spares_a_copy = false;
            let need = match decide(facts) {
                Decision::Nothing => Need::Nothing,
                Decision::Ask(need) => need,
                Decision::AskUnlessRunning(need) => {
                    spares_a_copy = self
                        .runs_elsewhere(&server, &launch, &mut command_lines)
                        .await;
                    if spares_a_copy { Need::Nothing } else { need }
                }
            };
            let has_instance = self
                .read_slot(&server.name, |slot| slot.instance_of(&server).cloned())
                .is_some();
            if (need != Need::Nothing || has_instance)
                && self.ask_pool(&server, context, launch, need).await.is_err()
                && matches!(need, Need::ListingOnly | Need::Listing)
            {
                self.list_unless_others_do(Arc::clone(&server), key.clone(), purpose);
            }
            self.note_outcome(&server, context, Ok(key), fresh_for);
            self.change_slot(&server.name, |slot| {
                slot.resolution
                    .iter_mut()
                    .for_each(|it| it.spares_a_copy = spares_a_copy);
            });
            tokio::task::coop::consume_budget().await;
        }
        self.slots_changed.send_replace(());
    }

    /// Waits for another window's instance to give a listing, and asks again if it does not.
    fn list_unless_others_do(
        self: &Arc<Self>,
        server: Arc<Server>,
        key: ListingKey,
        purpose: Purpose,
    ) {
        let session = Arc::clone(self);
        let follow = async move {
            let Surroundings { pool, catalog, .. } = &*session.around;
            pool.await_listing(&server.name, &key).await;
            if catalog.snapshot().fresh_for(&server, Some(&key)).is_none() {
                session.change_slot(&server.name, |slot| slot.resolution = None);
                session.prepare(purpose, Some(&server.name));
            }
        };
        tasks::spawn(
            "preparation",
            self.ended.clone().run_until_cancelled_owned(follow),
        );
    }

    /// Gathers the facts for a decision, and says for how much longer the listing is fresh.
    fn facts(
        &self,
        server: &Server,
        launch: &Launch,
        purpose: Purpose,
    ) -> (Facts, Option<Duration>) {
        let key = Some(&launch.listing_key).filter(|_| purpose != Purpose::Overview);
        let fresh_for = self.around.catalog.snapshot().fresh_for(server, key);
        let facts = Facts {
            kind: self.kind,
            purpose,
            listed: match fresh_for {
                None => Listed::Never,
                Some(Duration::ZERO) => Listed::LongAgo,
                Some(_) => Listed::Freshly,
            },
            is_eager: server.entry.start == Start::Eager,
            is_shared: server.is_shared(),
            has_channel: self.read_slot(&server.name, |slot| Some(slot.has_channel)) == Some(true),
            is_kept: self
                .keeper
                .as_ref()
                .is_some_and(|it| it.has_unclaimed(&server.name)),
        };
        (facts, fresh_for)
    }

    /// Whether a copy of a local server runs, in the pool or outside the router.
    async fn runs_elsewhere(
        &self,
        server: &Server,
        launch: &Launch,
        command_lines: &mut Option<Vec<String>>,
    ) -> bool {
        let pool = &self.around.pool;
        if server.entry.url.is_some() {
            return false;
        }
        if pool
            .instances_of(&server.name)
            .iter()
            .any(|it| it.is_live())
        {
            return true;
        }
        if command_lines.is_none() {
            let known = pool.process_ids();
            *command_lines = Some(blocking(move || processes::command_lines(&known)).await);
        }
        launch.is_among(command_lines.as_deref().unwrap_or_default())
    }

    /// Stores what a server resolved to, unless its entry or the context has changed meanwhile.
    pub(super) fn note_outcome(
        &self,
        server: &Arc<Server>,
        context: &Arc<Context>,
        outcome: Result<ListingKey, &LaunchError>,
        fresh_for: Option<Duration>,
    ) {
        let outcome = outcome.map_err(LaunchError::cause);
        self.change_slot(&server.name, |slot| {
            if let Some(known) = &mut slot.resolution
                && known.server.launch_digest == server.launch_digest
                && known.context.launches_like(context)
            {
                known.outcome = Some(outcome);
                known.renew_at = Instant::now() + fresh_for.unwrap_or_default().max(RETRY);
            }
        });
    }
}
